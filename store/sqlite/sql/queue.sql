-- The statements about queues. The columns seats and turn hold a queue's Permits and NextAllowedAt.

-- name: get_queue
SELECT scheduled, ready, running, succeeded, failed, cancelled, expired,
       paused, keep, keep_failed, keep_count, limits, seats, turn, work_signal, ended_signal
FROM weir_queue
WHERE name = :name;

-- name: put_queue
INSERT OR REPLACE INTO weir_queue
VALUES (:name, :scheduled, :ready, :running, :succeeded, :failed, :cancelled, :expired,
        :paused, :keep, :keep_failed, :keep_count, :limits, :seats, :turn, :work_signal, :ended_signal);

-- name: queue_names
SELECT name FROM weir_queue ORDER BY name;

-- name: occupied_queues
SELECT name FROM weir_queue WHERE scheduled > 0 OR ready > 0 OR running > 0 ORDER BY name;

-- name: shares_jobs
SELECT 1 FROM weir_share_jobs WHERE queue = :queue;

-- name: queues_that_share_jobs
SELECT queue FROM weir_share_jobs ORDER BY queue;

-- name: share_jobs
INSERT OR IGNORE INTO weir_share_jobs VALUES (:queue);

-- name: share_time
DELETE FROM weir_share_jobs WHERE queue = :queue;
