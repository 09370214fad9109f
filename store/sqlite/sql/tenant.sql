-- The statements about one key in all queues.

-- name: key_backlogs
-- For each of :keys, its index in that array and how many jobs it has waiting, with those that are parked.
SELECT k.key, sum(
    coalesce((SELECT scheduled FROM weir_key WHERE queue = q.name AND key = k.value), 0) +
    coalesce((SELECT sum(ready) FROM weir_lane INDEXED BY weir_lane_name WHERE queue = q.name AND key = k.value), 0)
)
FROM json_each(:keys) AS k
CROSS JOIN weir_queue AS q
WHERE q.scheduled + q.ready > 0
GROUP BY k.key;

-- name: queues_with_keys
-- The queues that can have keys or lanes. A queue's bands can outlast its own row.
SELECT name FROM weir_queue
UNION
SELECT queue FROM weir_tier;

-- name: first_path_from
SELECT path FROM weir_name WHERE path >= :from ORDER BY path LIMIT 1;

-- name: queues_running_key
SELECT DISTINCT h.queue FROM weir_held AS h CROSS JOIN weir_job AS j ON j.id = h.id WHERE j.key = :key;

-- name: delete_lanes_of_key
DELETE FROM weir_lane INDEXED BY weir_lane_name WHERE queue = :queue AND key = :key;

-- name: delete_names_between
DELETE FROM weir_name WHERE path >= :from AND path < :until;
