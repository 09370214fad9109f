-- name: due_jobs
SELECT s.id, s.seq, j.key, j.priority
FROM (
    SELECT run_at, id, seq FROM weir_status INDEXED BY weir_status_due
    WHERE queue = :queue AND scheduled AND behind = 0 AND fresh = 0 AND run_at <= :now
    UNION ALL
    SELECT run_at, id, seq FROM weir_status INDEXED BY weir_status_due
    WHERE queue = :queue AND scheduled AND behind = 0 AND fresh = 1 AND run_at <= :now + :ahead
    ORDER BY run_at, id
    LIMIT +:limit
) AS s
CROSS JOIN weir_job AS j ON j.id = s.id
ORDER BY s.run_at, s.id;

-- name: promote
UPDATE weir_status SET scheduled = 0, fresh = 0, seq = :seq, updated_at = :now WHERE id = :id;

-- name: next_due
SELECT (SELECT min(run_at) FROM weir_status INDEXED BY weir_status_due WHERE queue = :queue AND scheduled AND behind = 0 AND fresh = 0),
       (SELECT min(run_at) FROM weir_status INDEXED BY weir_status_due WHERE queue = :queue AND scheduled AND behind = 0 AND fresh = 1);

-- name: lane_jobs
-- Each column costs as much to return as the row does to find, so the few jobs
-- that have a status get it from claim_status.
SELECT r.seq, r.id, j.kind, j.created_at, j.policy, j.meta, j.payload, s.id IS NOT NULL
FROM weir_ready AS r
CROSS JOIN weir_job AS j ON j.id = r.id
LEFT JOIN weir_status AS s ON s.id = r.id
WHERE r.lane = :lane
ORDER BY r.seq
LIMIT +:limit;

-- name: claim_status
SELECT s.spent, s.stalls, s.suspect, s.run_at, s.expires_at, r.checkpoint
FROM weir_status AS s
LEFT JOIN weir_report AS r ON r.id = s.id
WHERE s.id = :id;

-- name: take_ready
DELETE FROM weir_ready WHERE lane = :lane AND seq <= :seq;

-- name: insert_holds
INSERT OR FAIL INTO weir_held (id, lease, token, queue, claimed_at, started_at)
SELECT id, :lease, :token, :queue, :now, :started_at FROM weir_job WHERE id {ids};

-- name: stop_expiring
UPDATE weir_status SET expiring = 0 WHERE id = :id;
