-- The statements that add jobs.
--
-- INSERT OR FAIL, here and in other files, saves SQLite the journal that could undo one statement of many
-- rows. None is needed, since any failure rolls back the whole call.

-- name: insert_jobs
-- Adds jobs that differ only in key, payload and name. One statement for many rows is twice as fast as one
-- for each. {rows} has an id, a key, a payload and perhaps a name for each job, which SQLite calls column1
-- to column4. {name} is column4 or NULL.
INSERT OR FAIL INTO weir_job (seq, queue, kind, priority, created_at, policy, unique_for, meta, id, key, payload, name)
SELECT column1 + :seq_offset, :queue, :kind, :priority, :now, :policy, :unique_for, :meta,
       column1, column2, column3, {name}
FROM (VALUES {rows});

-- name: insert_ready
-- Puts the new jobs in their lanes. :lanes has a lane for each job, or 0 to leave the job out.
-- json_each gives an element's index as key.
INSERT OR FAIL INTO weir_ready (lane, seq, id)
SELECT value, :first_seq + key, :first_id + key FROM json_each(:lanes) WHERE value != 0;

-- name: insert_ready_in_lane
-- Does the same for jobs that are all in one lane. Reading their rows costs less than reading JSON.
INSERT OR FAIL INTO weir_ready (lane, seq, id)
SELECT :lane, seq, id FROM weir_job WHERE id BETWEEN :first_id AND :last_id;

-- name: restore_job
INSERT INTO weir_job
VALUES (:id, :seq, :queue, :key, :kind, :priority, :created_at, :policy,
        iif(:name = '', NULL, :unique_for), nullif(:name, ''), :meta, :payload);
