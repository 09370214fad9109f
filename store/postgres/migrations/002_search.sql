-- The indexes that find jobs by key and by unique name.
--
-- Building an index here keeps everyone from adding jobs, and waits for every open transaction that has added one.
-- So this builds them only if the table is small and free. Otherwise a worker builds them later: see index.go. Until
-- then listings give the same results, more slowly. statements.sql repeats the definitions.
DO $$
DECLARE
    _max_bytes CONSTANT bigint := 8 << 20;
    _lock_timeout text := current_setting('lock_timeout');
BEGIN
    IF pg_relation_size('weir.job') > _max_bytes THEN
        RETURN;
    END IF;
    PERFORM set_config('lock_timeout', '50ms', true);
    CREATE INDEX job_key ON weir.job (key, id) WHERE key <> '';
    CREATE INDEX job_name ON weir.job (split_part(unique_name, chr(31), 1), id) WHERE unique_name IS NOT NULL;
    PERFORM set_config('lock_timeout', _lock_timeout, true);
EXCEPTION WHEN lock_not_available THEN
    RETURN;
END $$;
