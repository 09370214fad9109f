-- From format 2 on, keys share worker time by default, and it is the workers that charge them for it.

-- The queues whose keys share starts instead. Programs of format 1 would drop a new field from
-- weir_queue, and delete the row of an empty queue. So a queue that is named here need not have a row there.
CREATE TABLE weir_share_jobs (
    queue TEXT PRIMARY KEY
) WITHOUT ROWID;

-- In a queue with the flag share_time, programs of format 1 charge a lane a deposit for each running
-- job. Without the flag they stop. The columns lent, charged and used remain only for those programs.
UPDATE weir_queue
SET limits = nullif(json_remove(limits, '$.share_time'), '{}')
WHERE json_extract(limits, '$.share_time');

UPDATE weir_seat SET lent = 0 WHERE lent;

-- A sweep deletes only lanes in the phase 'empty', which a lane with deposits never has.
UPDATE weir_lane SET lent = 0, charged = 0, phase = iif(ready = 0, 'empty', phase) WHERE lent <> 0;
