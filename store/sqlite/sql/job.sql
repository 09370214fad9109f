-- The statements that move or delete jobs outside the fast paths.

-- name: put_status
-- The column scheduled is 2 for a parked job.
INSERT OR REPLACE INTO weir_status
VALUES (:id, :queue, :seq, :scheduled + :parked, :fresh, :behind, :run_at, :expiring, :expires_at,
        :spent, :stalls, :suspect, :updated_at, :error);

-- name: put_options
INSERT OR REPLACE INTO weir_option (id, sequence, urgent) VALUES (:id, :sequence, :urgent);

-- name: put_ready
INSERT INTO weir_ready VALUES (:lane, :seq, :id);

-- name: delete_ready
DELETE FROM weir_ready WHERE lane = :lane AND seq = :seq;

-- name: stop_claim
UPDATE weir_held SET stop = :stop WHERE id = :id;

-- name: delete_claim
DELETE FROM weir_held WHERE id = :id;

-- name: put_finished
INSERT INTO weir_finished VALUES (:id, :queue, :state, :started_at, :finished_at, :result);

-- name: delete_finished
DELETE FROM weir_finished WHERE id {ids};

-- name: delete_jobs
DELETE FROM weir_job WHERE id {ids};

-- name: delete_statuses
DELETE FROM weir_status WHERE id {ids};

-- name: delete_reports
DELETE FROM weir_report WHERE id {ids};

-- name: delete_events
DELETE FROM weir_event WHERE id {ids};

-- name: last_event
SELECT coalesce(max(n), 0) FROM weir_event WHERE id = :id;

-- name: put_event
INSERT INTO weir_event VALUES (:id, :n, :at, :type, :attempt, :worker, :error);

-- name: trim_events
DELETE FROM weir_event WHERE id = :id AND n <= :n;

-- name: get_events
SELECT at, type, attempt, worker, error FROM weir_event WHERE id = :id ORDER BY n;
