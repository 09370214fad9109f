-- Records, which are named values with versions, stored in weir.schedule. Schedules are records, and weir also uses
-- records for its own purposes. Only the Go code knows what a value means.

-- Returns a page of the records with _names. If that is NULL, the page has with _due the records that are due, in order
-- of time. Otherwise it has the records from _prefix to just before _before, in order of name. Either can be ''.
--
-- The first row is not a record. It has an empty name, the time, and when the first record after the cursor is due.
CREATE OR REPLACE FUNCTION weir.records(
    _format integer, _clock timestamptz, _names text[], _due boolean, _after text, _after_at timestamptz,
    _limit integer, _max_bytes bigint, _prefix text DEFAULT '', _before text DEFAULT '')
RETURNS TABLE (
    now timestamptz, version bigint, next_at timestamptz, job bigint, admission integer, name text, queue text,
    value bytea)
LANGUAGE plpgsql STABLE
SET plan_cache_mode = force_generic_plan SET jit = off
SET enable_seqscan = off SET enable_bitmapscan = off SET enable_sort = off AS $$
DECLARE
    _checked boolean := weir.check_format(_format);
    _after_all CONSTANT text := repeat(chr(1114111), 64); -- This is greater than any name.
BEGIN
    now := coalesce(_clock, clock_timestamp());
    version := 0;
    job := 0;
    admission := 0;
    name := '';
    queue := '';
    SELECT min(stored.next_at) INTO next_at
    FROM weir.schedule AS stored
    WHERE (stored.next_at, stored.name) > (_after_at, _after);
    RETURN NEXT;
    IF _names IS NULL AND _due AND (next_at <= now) IS NOT TRUE THEN
        RETURN;
    END IF;

    FOR version, next_at, job, admission, name, queue, value IN
        (SELECT found.*
         FROM (SELECT unnest(_names) AS name) AS wanted,
              LATERAL (SELECT * FROM weir.schedule AS stored WHERE stored.name = wanted.name OFFSET 0) AS found
         LIMIT _limit)
        UNION ALL
        (SELECT * FROM weir.schedule AS stored
         WHERE _names IS NULL AND _due
           AND (stored.next_at, stored.name) > (_after_at, _after) AND stored.next_at <= now
         ORDER BY stored.next_at, stored.name
         LIMIT _limit)
        UNION ALL
        (SELECT * FROM weir.schedule AS stored
         WHERE _names IS NULL AND NOT _due AND stored.name > _after
           AND stored.name >= _prefix AND stored.name < coalesce(nullif(_before, ''), _after_all)
         ORDER BY stored.name
         LIMIT _limit)
    LOOP
        RETURN NEXT;
        _max_bytes := _max_bytes - length(value);
        EXIT WHEN _max_bytes <= 0;
    END LOOP;
END $$;

-- This is weir.records for a role that may only add jobs. It reads by name, and only names with store.PublicPrefix.
CREATE OR REPLACE FUNCTION weir.public_records(
    _format integer, _clock timestamptz, _names text[], _after text, _after_at timestamptz,
    _limit integer, _max_bytes bigint)
RETURNS TABLE (
    now timestamptz, version bigint, next_at timestamptz, job bigint, admission integer, name text, queue text,
    value bytea)
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    _public text[] := ARRAY(SELECT asked FROM unnest(_names) AS asked WHERE starts_with(asked, chr(1) || 'quota '));
BEGIN
    RETURN QUERY SELECT * FROM weir.records(_format, _clock, _public, false, _after, _after_at, _limit, _max_bytes);
END $$;

-- Raises the error for a record that does not have the expected version. It has a result type only so that
-- weir.lock_records can call it inside coalesce.
CREATE OR REPLACE FUNCTION weir.raise_conflict(_name text) RETURNS tid
LANGUAGE plpgsql AS $$
BEGIN
    RAISE 'the schedule % has changed', _name USING ERRCODE = 'WE004';
END $$;

-- Locks records, in one order for all calls, and returns their rows. It fails at the first record that does not have
-- its old version. An old version of 0 is for a new record, which has no row to lock.
--
-- Looking for the new records now keeps two calls from each waiting to create a record that the other has locked.
CREATE OR REPLACE FUNCTION weir.lock_records(_names text[], _old_versions bigint[]) RETURNS tid[]
LANGUAGE plpgsql AS $$
BEGIN
    RETURN array_remove(ARRAY(
        SELECT CASE
            WHEN old_version = 0 THEN (SELECT weir.raise_conflict(name) FROM weir.schedule WHERE name = given.name)
            ELSE coalesce(
                (SELECT ctid FROM weir.schedule WHERE name = given.name AND version = old_version FOR UPDATE),
                weir.raise_conflict(name))
        END
        FROM (
            SELECT * FROM unnest(_names, _old_versions) AS given (name, old_version)
            ORDER BY name COLLATE "C"
            OFFSET 0
        ) AS given), NULL);
END $$;

-- Replaces the rows that weir.lock_records has locked. A value that is NULL deletes its record. It fails if another
-- call has meanwhile created one of the new records.
--
-- A record can keep the receipt of a job that the call has added. _job_numbers then has the job's position in _ids and
-- _admissions, and otherwise 0.
CREATE OR REPLACE FUNCTION weir.put_records(
    _locked tid[], _names text[], _queues text[], _versions bigint[], _next_ats timestamptz[], _values bytea[],
    _job_numbers integer[], _ids bigint[] DEFAULT NULL, _admissions integer[] DEFAULT NULL)
RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    _written integer;
BEGIN
    DELETE FROM weir.schedule WHERE ctid = ANY (_locked);
    INSERT INTO weir.schedule (version, next_at, job, admission, name, queue, record)
    SELECT version, next_at, coalesce(_ids[job_number], 0), coalesce(_admissions[job_number], 0), name, queue, value
    FROM unnest(_names, _queues, _versions, _next_ats, _values, _job_numbers)
        AS given (name, queue, version, next_at, value, job_number)
    WHERE value IS NOT NULL
    ORDER BY name COLLATE "C" -- Two calls that create the same records must not deadlock.
    ON CONFLICT DO NOTHING;
    GET DIAGNOSTICS _written = ROW_COUNT;
    IF _written < cardinality(array_remove(_values, NULL)) THEN
        PERFORM weir.raise_conflict('');
    END IF;
END $$;

-- Creates all of the records inside a caller's transaction, or reports false if one of them exists. The arrays are as
-- for weir.swap.
CREATE OR REPLACE FUNCTION weir.create_records(
    _format integer, _names text[], _queues text[], _versions bigint[], _next_ats timestamptz[], _values bytea[])
RETURNS boolean
LANGUAGE plpgsql AS $$
DECLARE
    _checked boolean := weir.check_format(_format);
BEGIN
    INSERT INTO weir.schedule (version, next_at, job, admission, name, queue, record)
    SELECT version, next_at, 0, 0, name, queue, value
    FROM unnest(_names, _queues, _versions, _next_ats, _values) AS given (name, queue, version, next_at, value)
    ORDER BY name COLLATE "C";
    RETURN true;
EXCEPTION WHEN unique_violation THEN
    RETURN false;
END $$;

-- Changes records and adds jobs in one transaction, or does nothing.
CREATE OR REPLACE PROCEDURE weir.swap(
    _format integer, _clock timestamptz,
    -- The jobs, as for weir.add_unique.
    _payloads bytea[], _kinds text[], _queues text[], _keys text[], _priorities smallint[],
    _attempts integer[], _max_stalls integer[], _backoffs bigint[], _timeouts bigint[], _metas bytea[],
    _delays interval[], _run_ats timestamptz[], _expires interval[],
    _names text[], _periods interval[], _policies integer[], _max_waits interval[],
    _sequences text[], _urgent boolean[], _uncapped boolean[], _unless text[], _tagging weir.tagging,
    -- The records, as an array for each field of store.Swap.
    _record_names text[], _record_queues text[], _old_versions bigint[], _versions bigint[], _next_ats timestamptz[],
    _values bytea[], _job_numbers integer[],
    INOUT ids bigint[], INOUT admissions integer[], INOUT refusals json, INOUT barred boolean, INOUT notices text[])
LANGUAGE plpgsql AS $$
DECLARE
    _checked boolean := weir.check_format(_format);
    _locked tid[];
    _must_absorb boolean := false;
BEGIN
    CALL weir.start_afresh();
    barred := false;
    _locked := weir.lock_records(_record_names, _old_versions);
    IF cardinality(_payloads) > 0 THEN
        SELECT * INTO ids, admissions, refusals, barred, _must_absorb
        FROM weir.add_unique(
            _format, _clock, _payloads, _kinds, _queues, _keys, _priorities,
            _attempts, _max_stalls, _backoffs, _timeouts, _metas, _delays, _run_ats, _expires,
            _names, _periods, _policies, _max_waits, _sequences, _urgent, _uncapped, _unless, _tagging);
        IF ids IS NULL THEN
            RETURN;
        END IF;
    END IF;
    PERFORM weir.put_records(
        _locked, _record_names, _record_queues, _versions, _next_ats, _values, _job_numbers, ids, admissions);
    CALL weir.finish_adding(_clock, _queues, _must_absorb, notices);
END $$;
