-- The statements that begin and end transactions, and those about the counters in weir_meta.

-- name: begin
BEGIN IMMEDIATE;

-- name: commit
COMMIT;

-- name: rollback
ROLLBACK;

-- name: savepoint
SAVEPOINT weir;

-- name: undo_savepoint
ROLLBACK TO weir;

-- name: release_savepoint
RELEASE weir;

-- name: take_write_lock
-- Changes nothing, but takes the write lock for a transaction that began without it.
UPDATE weir_meta SET version = version;

-- name: get_meta
-- The last two columns save a store that has no sequence, or no successor, all statements about them.
SELECT version, last_id, last_seq, last_lane, last_signal, last_message, last_tagged, heard_at, swept_at,
       EXISTS (SELECT 1 FROM weir_sequence),
       EXISTS (SELECT 1 FROM weir_status INDEXED BY weir_status_behind WHERE behind > 0)
FROM weir_meta;

-- name: put_meta
UPDATE weir_meta
SET last_id = :last_id, last_seq = :last_seq, last_lane = :last_lane, last_signal = :last_signal,
    last_message = :last_message, last_tagged = :last_tagged, heard_at = :heard_at, swept_at = :swept_at;
