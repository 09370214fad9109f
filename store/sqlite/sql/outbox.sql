-- The statements that write messages.

-- name: insert_messages
-- {rows} has a name, a queue and a value for each message.
INSERT OR FAIL INTO weir_schedule (version, job, admission, name, queue, record)
SELECT :version, 0, 0, column1, column2, column3 FROM (VALUES {rows});

-- name: get_result
SELECT result FROM weir_finished WHERE id = :id;
