-- How every call that changes a queue begins and ends.
--
-- Such a call is a procedure that runs its own transactions. So it holds no lock
-- while it waits for the disk, or for a client that is slow to read the reply.

CREATE OR REPLACE FUNCTION weir.format() RETURNS integer
LANGUAGE sql IMMUTABLE AS 'SELECT {version}';

-- Keeps a running program off a schema that a newer one has migrated.
CREATE OR REPLACE FUNCTION weir.check_format(_known integer) RETURNS boolean
LANGUAGE plpgsql STABLE AS $$
BEGIN
    IF _known < weir.format() THEN
        RAISE 'its format is version %, and this program knows up to %', weir.format(), _known USING ERRCODE = 'WE001';
    END IF;
    RETURN true;
END $$;

-- Sets this schema's advisory locks and notifications apart from all others.
CREATE OR REPLACE FUNCTION weir.space() RETURNS integer
LANGUAGE sql STABLE AS $$ SELECT 'weir.meta'::regclass::oid::integer $$;

CREATE OR REPLACE FUNCTION weir.micros(_at timestamptz) RETURNS bigint
LANGUAGE sql STABLE AS $$ SELECT (extract(epoch FROM _at) * 1000000)::bigint $$;

CREATE OR REPLACE FUNCTION weir.span(_micros bigint) RETURNS interval
LANGUAGE sql IMMUTABLE AS $$ SELECT _micros * interval '1 microsecond' $$;

-- Begins a transaction in which each statement sees what the last holder of a
-- lock has committed. It commits without waiting for the disk: see weir.finish.
--
-- The tables are often empty when they are analysed, so the planner is left no
-- choice but the index that each statement was written for.
CREATE OR REPLACE PROCEDURE weir.begin()
LANGUAGE plpgsql AS $$
BEGIN
    COMMIT;
    IF current_setting('transaction_isolation') <> 'read committed' THEN
        COMMIT;
        SET TRANSACTION ISOLATION LEVEL READ COMMITTED;
    END IF;
    PERFORM set_config('synchronous_commit', 'off', true), set_config('plan_cache_mode', 'force_generic_plan', true),
            set_config('enable_seqscan', 'off', true), set_config('enable_bitmapscan', 'off', true),
            set_config('enable_sort', 'off', true), set_config('jit', 'off', true);
END $$;

-- Makes the transaction's commit wait for the disk, whatever the default is.
CREATE OR REPLACE FUNCTION weir.durably() RETURNS text
LANGUAGE sql AS $$
    SELECT CASE current_setting('synchronous_commit') WHEN 'off' THEN set_config('synchronous_commit', 'on', true) END
$$;

-- Commits, which frees the locks. Then it sends the notices, and notes the time
-- if the call counts as being heard. That is a write, and so if _flush is set its
-- commit waits until all that came before is on the disk.
CREATE OR REPLACE PROCEDURE weir.finish(_notices text[], _heard_at timestamptz, _flush boolean)
LANGUAGE plpgsql AS $$
DECLARE
    _notice text;
BEGIN
    COMMIT;
    PERFORM CASE WHEN _flush THEN weir.durably() ELSE set_config('synchronous_commit', 'off', true) END,
            setval('weir.heard', coalesce(weir.micros(_heard_at), (SELECT last_value FROM weir.heard)));
    FOREACH _notice IN ARRAY _notices LOOP
        PERFORM weir.ring(_notice)
        WHERE _notice LIKE 'work %' OR (SELECT last_value FROM weir.awaited) > weir.micros(clock_timestamp());
    END LOOP;
    COMMIT;
END $$;
