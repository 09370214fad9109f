-- The statements about semaphores and buckets.

-- name: number_permit_request
-- Changes no row if the lease has made a request with this number or a later one.
INSERT INTO weir_permit_lease (lease, number) VALUES (:lease, :number)
ON CONFLICT (lease) DO UPDATE SET number = :number WHERE number < :number;

-- name: get_semaphore
-- The permits that the other leases hold and how many of them wait, and then the same for this lease.
SELECT coalesce(sum(permits) FILTER (WHERE lease <> :lease), 0),
       count(*) FILTER (WHERE lease <> :lease AND waits),
       coalesce(sum(permits) FILTER (WHERE lease = :lease), 0),
       count(*) FILTER (WHERE lease = :lease AND waits)
FROM weir_semaphore
WHERE name = :name;

-- name: put_holding
INSERT INTO weir_semaphore (name, lease, permits, waits) VALUES (:name, :lease, :permits, :waits)
ON CONFLICT (name, lease) DO UPDATE SET permits = :permits, waits = :waits;

-- name: delete_holding
DELETE FROM weir_semaphore WHERE name = :name AND lease = :lease;

-- name: delete_holdings
DELETE FROM weir_semaphore INDEXED BY weir_semaphore_lease WHERE lease = :lease;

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
