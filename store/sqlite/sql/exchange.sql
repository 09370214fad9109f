-- name: unheard_holds
SELECT id FROM weir_held WHERE lease = :lease AND token > :heard ORDER BY id;

-- name: earlier_holds
SELECT id, queue, token FROM weir_held WHERE lease = :lease AND token < :number ORDER BY id;

-- name: get_hold
SELECT stop IS 'delete' FROM weir_held
WHERE id = :id AND lease = :lease AND token = :token AND queue = :queue;

-- name: start_hold
UPDATE weir_held SET started_at = :now
WHERE id = :id AND lease = :lease AND token = :token AND queue = :queue AND started_at IS NULL;

-- name: put_report
INSERT INTO weir_report VALUES (:id, :now, :progress, :checkpoint)
ON CONFLICT (id) DO UPDATE
SET reported_at = :now, progress = coalesce(:progress, progress), checkpoint = coalesce(:checkpoint, checkpoint);

-- name: succeed
INSERT OR FAIL INTO weir_finished (id, queue, state, started_at, finished_at, result)
SELECT id, queue, 'succeeded', :started_at, :now, :result
FROM weir_held
WHERE id {ids} AND lease = :lease AND token = :token AND queue = :queue AND stop IS NOT 'delete';

-- name: delete_holds
DELETE FROM weir_held WHERE id {ids} AND lease = :lease AND token = :token AND queue = :queue;

-- name: stopped_holds
SELECT id FROM weir_held INDEXED BY weir_held_stop WHERE lease = :lease AND stop IS NOT NULL ORDER BY id;
