-- The statements that read the selected jobs and take them out of their lanes.

-- name: lane_jobs
-- The first jobs of a lane. Each column costs as much to return as the row does to find, so
-- the few jobs that have a status get it from claim_status.
SELECT r.seq, r.id, j.kind, j.created_at, j.policy, j.meta, j.payload, s.id IS NOT NULL
FROM weir_ready AS r
CROSS JOIN weir_job AS j ON j.id = r.id
LEFT JOIN weir_status AS s ON s.id = r.id
WHERE r.lane = :lane
ORDER BY r.seq
LIMIT +:limit;

-- name: claim_status
SELECT s.spent, s.stalls, s.suspect, s.run_at, s.expires_at, r.checkpoint,
       EXISTS (SELECT 1 FROM weir_attachment WHERE id = s.id)
FROM weir_status AS s
LEFT JOIN weir_report AS r ON r.id = s.id
WHERE s.id = :id;

-- name: take_ready
-- Removes a lane's jobs up to and including a place.
DELETE FROM weir_ready WHERE lane = :lane AND seq <= :seq;
