-- Setting the sequences: those that hold a time, and those that are behind after logical replication.
--
-- Several functions here run with their owner's rights, because a role that has only USAGE and SELECT on a sequence
-- may not call setval. Such a function must change search_path, after which every cached plan is checked again. So
-- those that each call needs are used only by a role that lacks the right.

CREATE OR REPLACE FUNCTION weir.write_heard_as_owner(_micros bigint) RETURNS bigint
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN setval('weir.heard', coalesce(_micros, weir.last_heard()));
END $$;

-- Records when an exchange or a sweep was heard. With NULL it changes nothing, but still writes to the WAL.
CREATE OR REPLACE FUNCTION weir.set_heard(_micros bigint) RETURNS bigint
LANGUAGE plpgsql AS $$
BEGIN
    IF has_sequence_privilege('weir.heard'::regclass, 'UPDATE')
       AND has_sequence_privilege('weir.heard'::regclass, 'SELECT') THEN
        RETURN setval('weir.heard', coalesce(_micros, weir.last_heard()));
    END IF;
    RETURN weir.write_heard_as_owner(_micros);
END $$;

-- Asks for notifications of ended jobs, for a while. Sending them all the time would wake every worker's listener after
-- every exchange. They are only hints, so this does not wait for the disk.
CREATE OR REPLACE FUNCTION weir.await(_for interval) RETURNS bigint
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM set_config('synchronous_commit', 'off', true);
    RETURN setval('weir.awaited', weir.micros(clock_timestamp() + _for));
END $$;

CREATE OR REPLACE FUNCTION weir.awaited_until_as_owner() RETURNS bigint
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN pg_sequence_last_value('weir.awaited');
END $$;

-- Reports whether anyone wants notifications of ended jobs now.
CREATE OR REPLACE FUNCTION weir.is_awaited() RETURNS boolean
LANGUAGE sql AS $$
    SELECT (weir.micros(clock_timestamp()) < CASE
        WHEN has_sequence_privilege('weir.awaited'::regclass, 'SELECT') THEN pg_sequence_last_value('weir.awaited')
        ELSE weir.awaited_until_as_owner()
    END) IS TRUE
$$;

-- Repairs the sequences if this session has not checked them yet. It must be called before anything draws from one.
--
-- After a cut-over by logical replication the sequences are behind the rows. Every session on the new server is new, so
-- one check for each session is enough.
CREATE OR REPLACE FUNCTION weir.check_sequences() RETURNS boolean
LANGUAGE plpgsql AS $$
DECLARE
    _setting text := 'weir_session.sequences_' || weir.schema_id()::oid;
BEGIN
    IF current_setting(_setting, true) IS DISTINCT FROM 'checked' THEN
        PERFORM weir.repair_sequences();
        PERFORM set_config(_setting, 'checked', false);
    END IF;
    RETURN true;
END $$;

-- Reports whether a sequence has yet to reach a value that is in use.
CREATE OR REPLACE FUNCTION weir.is_behind(_sequence regclass, _used bigint) RETURNS boolean
LANGUAGE sql AS $$ SELECT coalesce(pg_sequence_last_value(_sequence), 0) < coalesce(_used, 0) $$;

-- Moves the sequences past the values in the rows, if they are behind.
CREATE OR REPLACE FUNCTION weir.repair_sequences() RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp
SET lock_timeout = 0 SET jit = off SET enable_seqscan = on AS $$
DECLARE
    -- Jobs that were added and deleted since the last sweep have left no trace, and their ids must not be used again.
    _margin CONSTANT bigint := 1000000;
    _repair_lock CONSTANT integer := -2; -- The locks of queues are not negative.
    _number bigint := (SELECT last_number FROM weir.meta);
    _version bigint := (SELECT max(version) FROM weir.queue);
BEGIN
    -- A quick look comes first. Serializable enqueues that all read the end of weir.job would make each other fail, so
    -- they read it only if the sequence has never been used.
    IF current_setting('transaction_isolation') <> 'serializable' OR pg_sequence_last_value('weir.number') IS NULL THEN
        _number := greatest(_number, (SELECT max(id) FROM weir.job));
    END IF;
    IF NOT weir.is_behind('weir.number', _number) AND NOT weir.is_behind('weir.version', _version) THEN
        RETURN;
    END IF;

    _number := greatest(
        _number,
        (SELECT max(id) FROM weir.job),
        (SELECT max(seq) FROM weir.status),
        (SELECT max(ticket) FROM weir.lane),
        (SELECT max(id) FROM weir.latest),
        (SELECT max(id) FROM weir.retired),
        (SELECT max(id) FROM weir.stop),
        (SELECT max(job) FROM weir.schedule),
        1);
    _version := greatest(
        _version,
        (SELECT max(version) FROM weir.key),
        (SELECT max(version) FROM weir.tier),
        (SELECT max(version) FROM weir.lane),
        (SELECT max(version) FROM weir.held),
        (SELECT max(version) FROM weir.parked_count),
        weir.last_message_number());
    BEGIN
        PERFORM pg_advisory_xact_lock(weir.schema_id(), _repair_lock);
        PERFORM setval('weir.number', _number + _margin) WHERE weir.is_behind('weir.number', _number);
        PERFORM setval('weir.version', _version) WHERE weir.is_behind('weir.version', _version);
        PERFORM setval('weir.heard', heard)
        FROM (SELECT weir.micros(max(seen_at)) AS heard FROM weir.lease) AS leases
        WHERE weir.is_behind('weir.heard', heard);
        -- Rolling the block back frees the lock, which a caller's transaction would otherwise keep. It does not undo
        -- setval.
        RAISE USING ERRCODE = 'WE005';
    EXCEPTION WHEN SQLSTATE 'WE005' THEN
        RETURN;
    END;
END $$;

-- Returns how many values have been drawn for job ids and versions, or NULL if a transaction that drew one may still be
-- open. Every change to a signal draws a value. So while the result stays at _known, no signal changes.
--
-- A transaction keeps a lock on a sequence from its first draw until it ends.
CREATE OR REPLACE FUNCTION weir.settled_draws(_known bigint) RETURNS bigint
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    _draws bigint :=
        coalesce(pg_sequence_last_value('weir.number'), 0) + coalesce(pg_sequence_last_value('weir.version'), 0);
BEGIN
    IF _draws = _known THEN
        RETURN _draws;
    END IF;
    PERFORM FROM pg_locks
    WHERE relation IN ('weir.number'::regclass, 'weir.version'::regclass) AND pid IS DISTINCT FROM pg_backend_pid();
    RETURN CASE WHEN NOT FOUND THEN _draws END;
END $$;
