-- The statements about leases. Times are microseconds but ttl is nanoseconds, so ttl / 1000 is
-- the length of a lease and ttl / 3000 is a third of it.

-- name: get_lease
-- It also reads the version of a record. Every exchange asks for one, and a statement costs far more than a lookup.
SELECT number, lost, coalesce((SELECT version FROM weir_schedule WHERE name = :record), 0)
FROM weir_lease
WHERE id = :lease;

-- name: open_lease
-- renew_lease always follows, and sets number, ttl and expires_at.
INSERT INTO weir_lease (id, name, concurrency, queues, started_at, seen_at, expires_at, number, ttl, spared, lost)
VALUES (:lease, :name, :concurrency, :queues, :now, :now, :now, 0, 0, FALSE, FALSE);

-- name: put_lease_format
INSERT INTO weir_lease_format (lease, format) VALUES (:lease, :format);

-- name: lease_formats
SELECT lease, format FROM weir_lease_format;

-- name: renew_lease
UPDATE weir_lease
SET number = :number, ttl = :ttl, seen_at = :now, expires_at = :now + :ttl / 1000, spared = 0
WHERE id = :lease;

-- name: spare_leases
-- Extends the leases after a silence from everyone: see recordContact. The first long silence gives a
-- lease its full length again. Later ones add only what they last beyond a third of it.
UPDATE weir_lease
SET expires_at = iif(spared, expires_at + :silence - ttl / 3000, :now + ttl / 1000), spared = 1
WHERE :silence > ttl / 3000;

-- name: shorten_leases
-- Cuts short the leases that were renewed or extended while the clock was fast.
UPDATE weir_lease
SET seen_at = :now, expires_at = :now + ttl / 1000, spared = 0
WHERE expires_at > :now + ttl / 1000 + :tolerance;

-- name: overdue_leases
SELECT id FROM weir_lease WHERE lost OR expires_at <= :now ORDER BY id;

-- name: lease_claims
SELECT id FROM weir_held WHERE lease = :lease ORDER BY id LIMIT +:limit;

-- name: lose_lease
-- Ends a lease that has more claims than one sweep can take back.
UPDATE weir_lease SET lost = 1 WHERE id = :lease;

-- name: delete_lease
DELETE FROM weir_lease WHERE id = :lease;
