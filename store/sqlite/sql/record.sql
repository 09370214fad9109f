-- The statements about records, which are rows of weir_schedule.

-- name: records_named
SELECT r.* FROM json_each(:names) AS n CROSS JOIN weir_schedule AS r ON r.name = n.value;

-- name: records_due
SELECT * FROM weir_schedule INDEXED BY weir_schedule_due
WHERE (next_at, name) > (:after_at, :after) AND next_at <= :now
ORDER BY next_at, name;

-- name: records_after
SELECT * FROM weir_schedule WHERE name > :after ORDER BY name;

-- name: next_record_due
SELECT next_at FROM weir_schedule INDEXED BY weir_schedule_due
WHERE (next_at, name) > (:after_at, :after) AND next_at IS NOT NULL
ORDER BY next_at, name
LIMIT 1;

-- name: record_version
SELECT version FROM weir_schedule WHERE name = :name;

-- name: put_record
INSERT INTO weir_schedule VALUES (:name, :queue, :version, :next_at, :job, :admission, :record)
ON CONFLICT (name) DO UPDATE
SET queue = :queue, version = :version, next_at = :next_at, job = :job, admission = :admission, record = :record;

-- name: delete_record
DELETE FROM weir_schedule WHERE name = :name;
