-- The statements about parked jobs.

-- name: wake_claim
UPDATE weir_held SET woken = TRUE WHERE id = :id;

-- name: get_parked
SELECT jobs FROM weir_parked WHERE key = :key AND queue = :queue;

-- name: put_parked
INSERT OR REPLACE INTO weir_parked (key, queue, jobs) VALUES (:key, :queue, :jobs);

-- name: delete_parked
DELETE FROM weir_parked WHERE key = :key AND queue = :queue;

-- name: parked_of_keys
-- For each of :keys and each queue in which it has parked jobs, its index in that array and their number.
SELECT k.key, p.jobs FROM json_each(:keys) AS k CROSS JOIN weir_parked AS p ON p.key = k.value;
