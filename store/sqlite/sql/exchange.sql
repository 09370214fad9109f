-- The statements that record a worker's starts, reports and outcomes. A claim is a row of weir_held.
-- A statement that names a claim matches its lease and token too, so a stale claim changes nothing.

-- name: undelivered_claims
-- The claims that were made in replies which never reached the worker.
SELECT id FROM weir_held WHERE lease = :lease AND token > :last_reply ORDER BY id;

-- name: earlier_claims
SELECT id, queue, token FROM weir_held WHERE lease = :lease AND token < :number ORDER BY id;

-- name: find_claims
-- With each claim it returns whether its job has been deleted, and whether it has been woken.
SELECT id, queue, token, stop IS 'delete', woken IS NOT NULL FROM weir_held WHERE id {ids} AND lease = :lease;

-- name: start_claim
UPDATE weir_held SET started_at = :now
WHERE id = :id AND lease = :lease AND token = :token AND queue = :queue AND started_at IS NULL;

-- name: put_report
INSERT INTO weir_report VALUES (:id, :now, :progress, :checkpoint)
ON CONFLICT (id) DO UPDATE
SET reported_at = :now, progress = coalesce(:progress, progress), checkpoint = coalesce(:checkpoint, checkpoint);

-- name: touch_reports
-- Records reports that have no progress or checkpoint.
INSERT OR FAIL INTO weir_report (id, reported_at) SELECT id, :now FROM weir_held WHERE id {ids}
ON CONFLICT (id) DO UPDATE SET reported_at = :now;

-- name: succeed
-- Skips the jobs that were deleted while they ran.
INSERT OR FAIL INTO weir_finished (id, queue, state, started_at, finished_at, result)
SELECT id, queue, 'succeeded', :started_at, :now, :result
FROM weir_held
WHERE id {ids} AND lease = :lease AND token = :token AND queue = :queue AND stop IS NOT 'delete';

-- name: delete_claims
DELETE FROM weir_held WHERE id {ids} AND lease = :lease AND token = :token AND queue = :queue;

-- name: stopped_claims
-- The claims whose jobs have been cancelled or deleted.
SELECT id FROM weir_held INDEXED BY weir_held_stop WHERE lease = :lease AND stop IS NOT NULL ORDER BY id;
