-- The statements about semaphores and buckets.

-- name: number_permit_request
-- Changes no row if the lease has made a request with this number or a later one.
INSERT INTO weir_permit_lease (lease, number) VALUES (:lease, :number)
ON CONFLICT (lease) DO UPDATE SET number = :number WHERE number < :number;

-- name: others_holdings
-- What the other leases have of some semaphores, each with the index of its name.
SELECT asked.key, permits, waits
FROM json_each(:names) AS asked CROSS JOIN weir_semaphore ON name = asked.value
WHERE lease <> :lease;

-- name: put_holding
INSERT INTO weir_semaphore (name, lease, permits, waits) VALUES (:name, :lease, :permits, :waits)
ON CONFLICT (name, lease) DO UPDATE SET permits = :permits, waits = :waits;

-- name: delete_some_holdings
DELETE FROM weir_semaphore WHERE name IN (SELECT value FROM json_each(:names)) AND lease = :lease;

-- name: delete_holdings
-- This is rare, and the table has at most about a row for each running job. So it does without an index.
DELETE FROM weir_semaphore WHERE lease = :lease;

-- name: ended_permit_leases
SELECT lease FROM weir_permit_lease AS p
WHERE NOT EXISTS (SELECT 1 FROM weir_lease WHERE id = p.lease AND NOT lost);

-- name: delete_permit_lease
DELETE FROM weir_permit_lease WHERE lease = :lease;

-- name: get_bucket
SELECT paid_until FROM weir_bucket WHERE name = :name;

-- name: put_bucket
INSERT INTO weir_bucket (name, paid_until) VALUES (:name, :paid_until)
ON CONFLICT (name) DO UPDATE SET paid_until = :paid_until;

-- name: forget_buckets
DELETE FROM weir_bucket
WHERE name IN (SELECT name FROM weir_bucket INDEXED BY weir_bucket_age WHERE paid_until <= :through LIMIT +:limit);
