-- name: insert_jobs
-- Jobs that differ only in key, payload and name. One statement for many rows is
-- twice as fast as one for each.
INSERT OR FAIL INTO weir_job (seq, queue, kind, priority, created_at, policy, unique_for, meta, id, key, payload, name)
SELECT column1 + :seq_offset, :queue, :kind, :priority, :now, :policy, :unique_for, :meta, column1, column2, column3, {name}
FROM (VALUES {rows});

-- name: insert_ready
-- :lanes has a lane for each job in turn, or 0 if the job is not ready.
INSERT OR FAIL INTO weir_ready (lane, seq, id)
SELECT value, :first_seq + key, :first_id + key FROM json_each(:lanes) WHERE value != 0;

-- name: insert_ready_in_lane
-- The same for jobs that are all in one lane. Reading their rows costs less than reading JSON.
INSERT OR FAIL INTO weir_ready (lane, seq, id)
SELECT :lane, seq, id FROM weir_job WHERE id BETWEEN :first_id AND :last_id;

-- name: restore_job
INSERT INTO weir_job VALUES (:id, :seq, :queue, :key, :kind, :priority, :created_at, :policy,
                             iif(:name = '', NULL, :unique_for), nullif(:name, ''), :meta, :payload);
