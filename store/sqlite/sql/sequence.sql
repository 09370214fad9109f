-- The statements about sequences.

-- name: join_sequence
-- The job has a row already if a program of format 1 has ended it.
INSERT OR REPLACE INTO weir_sequence (id, queue, key, name, position, has_turn)
SELECT :id, :queue, :key, :name, coalesce(max(position), 0) + 1, FALSE
FROM weir_sequence INDEXED BY weir_sequence_order
WHERE key = :key AND queue = :queue AND name = :name;

-- name: leave_sequences
-- Takes out those among the jobs that have finished, or have been deleted and are not claimed.
DELETE FROM weir_sequence AS s NOT INDEXED
WHERE id {ids}
  AND NOT EXISTS (SELECT 1 FROM weir_held WHERE id = s.id)
  AND (EXISTS (SELECT 1 FROM weir_finished WHERE id = s.id) OR NOT EXISTS (SELECT 1 FROM weir_job WHERE id = s.id))
RETURNING id, queue, key, name;

-- name: first_of_sequence
SELECT id, has_turn FROM weir_sequence INDEXED BY weir_sequence_order
WHERE key = :key AND queue = :queue AND name = :name
ORDER BY position
LIMIT 1;

-- name: give_turns
UPDATE weir_sequence NOT INDEXED SET has_turn = TRUE WHERE id {ids};

-- name: turns_after
SELECT id FROM weir_sequence INDEXED BY weir_sequence_turn WHERE has_turn AND id > :after ORDER BY id LIMIT +:limit;

-- name: turns_of_key
SELECT id FROM weir_sequence INDEXED BY weir_sequence_order WHERE key = :key AND has_turn;

-- name: queues_sequencing_key
SELECT DISTINCT queue FROM weir_sequence INDEXED BY weir_sequence_order WHERE key = :key;
