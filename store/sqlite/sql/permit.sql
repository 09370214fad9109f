-- The statements about permits, which are rows of weir_seat.

-- name: put_permits
-- The last two columns are for the deposits that programs of format 1 make.
INSERT OR FAIL INTO weir_seat SELECT value, :queue, :key, 0, 0 FROM json_each(:ids);

-- name: ended_permits
-- Counts for each key the permits of those among the jobs that are no longer claimed.
SELECT queue, key, count(*) FROM weir_seat AS s
WHERE id {ids} AND NOT EXISTS (SELECT 1 FROM weir_held WHERE id = s.id)
GROUP BY queue, key;

-- name: delete_ended_permits
DELETE FROM weir_seat AS s WHERE id {ids} AND NOT EXISTS (SELECT 1 FROM weir_held WHERE id = s.id);

-- name: claims_without_permits
SELECT h.id, j.key
FROM weir_held AS h
CROSS JOIN weir_job AS j ON j.id = h.id
WHERE h.queue = :queue AND NOT EXISTS (SELECT 1 FROM weir_seat WHERE id = h.id);
