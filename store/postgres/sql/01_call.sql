-- How every call that changes a queue begins and ends.
--
-- Such a call is a procedure that runs its own transactions. So it holds no lock while it waits for the disk, or for
-- a client that is slow to read the reply.

-- Raises an error if a migration has locked out programs that know only the format _known.
CREATE OR REPLACE FUNCTION weir.check_format(_known integer) RETURNS boolean
LANGUAGE plpgsql STABLE AS $$
BEGIN
    IF _known < weir.format() THEN
        RAISE 'it needs version % of the format, and this program knows up to %', weir.format(), _known
            USING ERRCODE = 'WE001';
    END IF;
    RETURN true;
END $$;

-- Returns a number that sets this schema's advisory locks and notifications apart from those of other schemas.
CREATE OR REPLACE FUNCTION weir.schema_id() RETURNS integer
LANGUAGE sql STABLE AS $$ SELECT 'weir.meta'::regclass::oid::integer $$;

-- Converts a time to Unix microseconds.
CREATE OR REPLACE FUNCTION weir.micros(_at timestamptz) RETURNS bigint
LANGUAGE sql STABLE AS $$ SELECT (extract(epoch FROM _at) * 1000000)::bigint $$;

-- Converts a number of microseconds to an interval.
CREATE OR REPLACE FUNCTION weir.span(_micros bigint) RETURNS interval
LANGUAGE sql IMMUTABLE AS $$ SELECT _micros * interval '1 microsecond' $$;

-- Makes the server send warnings to the client, and no lesser messages. The client takes any message from a call's
-- last commit to mean that the wait for a standby was cancelled.
CREATE OR REPLACE FUNCTION weir.only_warnings() RETURNS text
LANGUAGE sql AS $$ SELECT set_config('client_min_messages', 'warning', true) $$;

-- Makes the transaction's commit wait for the disk, whatever the default is.
CREATE OR REPLACE FUNCTION weir.commit_durably() RETURNS text
LANGUAGE sql AS $$
    SELECT CASE current_setting('synchronous_commit') WHEN 'off' THEN set_config('synchronous_commit', 'on', true) END
$$;

-- Gives the transaction the settings that it needs to change queues. It will commit without waiting for the disk: see
-- weir.finish.
--
-- The tables are often empty when they are analysed, so their statistics mislead. The settings leave the planner no
-- choice but the index that each statement was written for.
CREATE OR REPLACE FUNCTION weir.set_up_transaction() RETURNS text[]
LANGUAGE sql AS $$
    SELECT ARRAY[
        set_config('synchronous_commit', 'off', true),
        set_config('plan_cache_mode', 'force_generic_plan', true),
        set_config('enable_seqscan', 'off', true),
        set_config('enable_bitmapscan', 'off', true),
        set_config('enable_sort', 'off', true),
        set_config('jit', 'off', true),
        weir.only_warnings()]
$$;

-- Commits, which frees all locks, and begins a READ COMMITTED transaction. Each statement then sees what the last
-- holder of a lock has committed.
CREATE OR REPLACE PROCEDURE weir.start_afresh()
LANGUAGE plpgsql AS $$
DECLARE
    _ignored text[];
    _checked boolean;
BEGIN
    COMMIT;
    IF current_setting('transaction_isolation') <> 'read committed' THEN
        COMMIT;
        SET TRANSACTION ISOLATION LEVEL READ COMMITTED;
    END IF;
    _ignored := weir.set_up_transaction();
    _checked := weir.check_sequences();
END $$;

-- Returns when the store last heard an exchange or a sweep, in Unix microseconds.
CREATE OR REPLACE FUNCTION weir.last_heard() RETURNS bigint
LANGUAGE sql AS $$ SELECT coalesce(pg_sequence_last_value('weir.heard'), 1) $$;

-- Ends a call. It commits, which frees the locks, sends the notices, and begins the call's last transaction.
--
-- The last transaction records _heard_at, which only exchanges and sweeps give. It writes to the WAL in any case. So
-- if _flush is set, the reply waits until all the call's earlier commits are on the disk and the synchronous standbys.
--
-- The caller must not commit after this, because statement_timeout would cut short a wait inside the procedure.
CREATE OR REPLACE PROCEDURE weir.finish(_notices text[], _heard_at timestamptz, _flush boolean)
LANGUAGE plpgsql AS $$
DECLARE
    _notice text;
    _notified boolean := false;
    _awaited boolean; -- NULL until it matters
    _ignored text;
BEGIN
    COMMIT;
    FOREACH _notice IN ARRAY _notices LOOP
        IF NOT starts_with(_notice, 'work ') THEN
            _awaited := coalesce(_awaited, weir.is_awaited());
            CONTINUE WHEN NOT _awaited;
        END IF;
        _ignored := weir.notify(_notice);
        _notified := true;
    END LOOP;
    -- A transaction that has notified keeps all others from notifying, so it must end before the wait for the disk.
    IF _notified OR current_setting('transaction_isolation') <> 'read committed' THEN
        COMMIT;
        SET TRANSACTION ISOLATION LEVEL READ COMMITTED;
    END IF;
    _ignored := CASE WHEN _flush THEN weir.commit_durably() ELSE set_config('synchronous_commit', 'off', true) END;
    _ignored := weir.only_warnings();
    _ignored := weir.set_heard(weir.micros(_heard_at))::text;
END $$;
