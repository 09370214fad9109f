-- The indexes that find jobs by key and by unique name. SQLite maintains them for programs of format 1 too.
-- A job that has no key and no name is in neither.

CREATE INDEX weir_job_key ON weir_job (key) WHERE key <> '';

-- weir_job.name can go on with char(31) and a kind: see store.Qualify. The index has the part before that.
CREATE INDEX weir_job_name ON weir_job (substr(name, 1, instr(name || char(31), char(31)) - 1)) WHERE name IS NOT NULL;
