-- name: get_queue
SELECT scheduled, ready, running, succeeded, failed, cancelled, expired,
       paused, keep, keep_failed, keep_count, work_signal, ended_signal
FROM weir_queue
WHERE name = :name;

-- name: put_queue
INSERT OR REPLACE INTO weir_queue
VALUES (:name, :scheduled, :ready, :running, :succeeded, :failed, :cancelled, :expired,
        :paused, :keep, :keep_failed, :keep_count, :work_signal, :ended_signal);

-- name: queue_names
SELECT name FROM weir_queue ORDER BY name;

-- name: get_key
SELECT weight, paused FROM weir_key WHERE queue = :queue AND key = :key;

-- name: put_key
INSERT OR REPLACE INTO weir_key VALUES (:queue, :key, :weight, :paused);

-- name: delete_key
DELETE FROM weir_key WHERE queue = :queue AND key = :key;
