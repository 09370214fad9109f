-- The statements about records, which are rows of weir_schedule.

-- name: records_named
SELECT r.* FROM json_each(:names) AS n CROSS JOIN weir_schedule AS r ON r.name = n.value;

-- name: records_due
SELECT * FROM weir_schedule INDEXED BY weir_schedule_due
WHERE (next_at, name) > (:after_at, :after) AND next_at <= :now
ORDER BY next_at, name;

-- name: records_after
-- An empty :before is no bound. A blob stands in for it, since blobs sort after all text.
SELECT * FROM weir_schedule
WHERE name >= :from AND name <> :after AND name < iif(:before = '', x'', :before)
ORDER BY name;

-- name: next_record_due
SELECT next_at FROM weir_schedule INDEXED BY weir_schedule_due
WHERE (next_at, name) > (:after_at, :after) AND next_at IS NOT NULL
ORDER BY next_at, name
LIMIT 1;

-- name: record_version
SELECT version FROM weir_schedule WHERE name = :name;

-- name: record_versions
-- For each of :names in order, the version of its record, or 0.
SELECT coalesce((SELECT version FROM weir_schedule WHERE name = n.value), 0) FROM json_each(:names) AS n;

-- name: any_record
SELECT 1 FROM json_each(:names) AS n CROSS JOIN weir_schedule AS r ON r.name = n.value;

-- name: put_records
INSERT OR FAIL INTO weir_schedule (name, queue, version, next_at, job, admission, record) VALUES {rows}
ON CONFLICT (name) DO UPDATE
SET queue = excluded.queue, version = excluded.version, next_at = excluded.next_at,
    job = excluded.job, admission = excluded.admission, record = excluded.record;

-- name: delete_records
DELETE FROM weir_schedule WHERE name IN (SELECT value FROM json_each(:names));
