-- The statements that read whole jobs. {source} is one of the source_ queries below, whichever is
-- the narrowest that has every match. {order} is ASC or DESC. {options} is weir_option, or no_options.
-- {attachments} is weir_attachment, or no_attachments.

-- name: select_jobs
SELECT v.id, v.kind, v.queue, v.key, v.priority, v.state, v.seq, v.spent, v.stalls, v.suspect,
       v.error, v.worker, v.cancelling, v.created_at, v.updated_at, v.run_at, v.started_at,
       v.finished_at, v.expires_at, v.fresh, v.behind, v.name, v.unique_for, v.policy,
       iif(:brief, NULL, v.meta), iif(:brief, NULL, v.payload), iif(:brief, NULL, v.result),
       iif(:brief, NULL, v.progress), iif(:brief, NULL, v.checkpoint),
       coalesce(o.sequence, ''), coalesce(o.urgent, FALSE),
       iif(v.state = 'scheduled', (SELECT scheduled = 2 FROM weir_status WHERE id = v.id), FALSE),
       iif(:brief, FALSE, EXISTS (SELECT 1 FROM {attachments} WHERE id = v.id))
FROM ({source}) AS source
CROSS JOIN weir_jobs AS v ON v.id = source.id
LEFT JOIN {options} AS o ON o.id = source.id
WHERE source.id BETWEEN :low AND :high
  AND (:queues IS NULL OR v.queue IN (SELECT value FROM json_each(:queues)))
  AND (:keys IS NULL OR v.key IN (SELECT value FROM json_each(:keys)))
  AND (:kinds IS NULL OR v.kind IN (SELECT value FROM json_each(:kinds)))
  AND (:states IS NULL OR v.state IN (SELECT value FROM json_each(:states)))
  AND (:name = '' OR v.name = :name OR instr(v.name, :name || char(31)) = 1)
  AND (:error = '' OR instr(v.error, :error) > 0)
  AND (NOT :erring OR v.error != '')
  AND v.updated_at BETWEEN :earliest AND :latest
ORDER BY source.id {order};

-- name: no_options
-- Stands in for weir_option in a file of format 1.
(SELECT 0 AS id, '' AS sequence, FALSE AS urgent);

-- name: no_attachments
-- Stands in for weir_attachment in a file of format 1.
(SELECT 0 AS id);

-- name: existing_jobs
SELECT j.id FROM json_each(:ids) AS given CROSS JOIN weir_job AS j ON j.id = given.value ORDER BY given.key;

-- name: scan_end
-- The id of the job that comes :scan jobs after the first in the range, if there is one.
SELECT id FROM ({source}) WHERE id BETWEEN :low AND :high ORDER BY id {order} LIMIT 1 OFFSET :scan;

-- name: source_all
SELECT id FROM weir_job;

-- name: source_ids
SELECT id FROM weir_job WHERE id IN (SELECT value FROM json_each(:ids));

-- name: source_held
SELECT id FROM weir_held;

-- name: source_status
SELECT id FROM weir_status;

-- name: source_name
-- The conditions must be those of the index, letter for letter.
SELECT id FROM weir_job INDEXED BY weir_job_name
WHERE name IS NOT NULL AND substr(name, 1, instr(name || char(31), char(31)) - 1) = :name;

-- name: source_key
SELECT id FROM weir_job INDEXED BY weir_job_key WHERE key <> '' AND key = :key;

-- name: source_keys
-- SQLite sorts all the ids that the inner query finds, so that query needs the range too.
SELECT id FROM weir_job
WHERE id IN (
    SELECT j.id
    FROM json_each(:keys) AS k
    CROSS JOIN weir_job AS j INDEXED BY weir_job_key ON j.key = k.value
    WHERE j.key <> '' AND j.id BETWEEN :low AND :high
);
