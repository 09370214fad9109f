-- The statements that answer a worker's want, apart from the selection of its jobs.

-- name: queue_loads
-- The waiting and the running jobs of those of the queues in :names that have any. json_each gives an element's
-- index as key.
SELECT n.key, q.scheduled + q.ready, max(q.running, q.seats)
FROM json_each(:names) AS n
CROSS JOIN weir_queue AS q ON q.name = n.value
WHERE q.scheduled + q.ready + q.running + q.seats > 0;

-- name: due_jobs
-- The scheduled jobs that are due, earliest first. A fresh job counts as due sooner by :ahead.
-- A job that waits behind a predecessor is never due. The third column says whether the job is parked.
SELECT s.id, s.seq, s.scheduled = 2, coalesce(o.urgent, FALSE), j.key, j.priority
FROM (
    SELECT run_at, id, seq, scheduled FROM weir_status INDEXED BY weir_status_due
    WHERE queue = :queue AND scheduled AND behind = 0 AND fresh = 0 AND run_at <= :now
    UNION ALL
    SELECT run_at, id, seq, scheduled FROM weir_status INDEXED BY weir_status_due
    WHERE queue = :queue AND scheduled AND behind = 0 AND fresh = 1 AND run_at <= :now + :ahead
    ORDER BY run_at, id
    LIMIT +:limit
) AS s
CROSS JOIN weir_job AS j ON j.id = s.id
LEFT JOIN weir_option AS o ON o.id = s.id
ORDER BY s.run_at, s.id;

-- name: promote
UPDATE weir_status SET scheduled = 0, fresh = 0, seq = :seq, updated_at = :now WHERE id = :id;

-- name: next_due
-- When the first rescheduled job is due, and when the first fresh job is.
SELECT (SELECT min(run_at) FROM weir_status INDEXED BY weir_status_due
        WHERE queue = :queue AND scheduled AND behind = 0 AND fresh = 0),
       (SELECT min(run_at) FROM weir_status INDEXED BY weir_status_due
        WHERE queue = :queue AND scheduled AND behind = 0 AND fresh = 1);

-- name: insert_claims
INSERT OR FAIL INTO weir_held (id, lease, token, queue, claimed_at, started_at)
SELECT id, :lease, :token, :queue, :now, :started_at FROM weir_job WHERE id {ids};

-- name: stop_expiring
-- A job that has been claimed is no longer one for a sweep to expire.
UPDATE weir_status SET expiring = 0 WHERE id = :id;
