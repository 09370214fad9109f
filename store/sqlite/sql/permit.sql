-- The statements about permits, which are rows of weir_seat.

-- name: put_permit
-- The last two columns are for the deposits that programs of format 1 make.
INSERT INTO weir_seat VALUES (:id, :queue, :key, 0, 0);

-- name: release_permits
-- Deletes the permits of those among the jobs that are no longer claimed.
DELETE FROM weir_seat AS s
WHERE id {ids} AND NOT EXISTS (SELECT 1 FROM weir_held WHERE id = s.id)
RETURNING queue, key;

-- name: claims_without_permits
SELECT h.id, j.key
FROM weir_held AS h
CROSS JOIN weir_job AS j ON j.id = h.id
WHERE h.queue = :queue AND NOT EXISTS (SELECT 1 FROM weir_seat WHERE id = h.id);
