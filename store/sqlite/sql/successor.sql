-- The statements about successors. weir_status.behind is the id of a job's predecessor, or 0.
-- A job that waits for its turn in a sequence has its own id there, and is no successor.

-- name: freed_successors
-- The successors of those among the jobs that are no longer claimed.
SELECT id FROM weir_status AS s INDEXED BY weir_status_behind
WHERE behind > 0 AND behind {ids} AND behind <> id AND NOT EXISTS (SELECT 1 FROM weir_held WHERE id = s.behind);

-- name: trade_ready
-- Gives a place in a lane to another job.
UPDATE weir_ready SET id = :id WHERE lane = :lane AND seq = :seq;
