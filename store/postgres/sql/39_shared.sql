-- Semaphores and buckets. internal/store/shared.go gives the rules.
--
-- A request locks rows, so only requests that have a name in common wait for each other. It locks its lease's row in
-- weir.permit_request, then its semaphores in order of name, and then its buckets in order of name. It takes no lock
-- that an exchange takes. The functions ignore the role's lock_timeout, because all these locks are held briefly.

-- Locks the semaphores _names, and adds those that are missing. With _reset it also locks all that the lease holds or
-- waits for, and gives that up. It returns the names that it has locked.
CREATE OR REPLACE FUNCTION weir.lock_semaphores(_lease bigint, _names text[], _reset boolean) RETURNS text[]
LANGUAGE plpgsql AS $$
BEGIN
    IF _reset THEN
        WITH dropped AS (DELETE FROM weir.holding WHERE lease = _lease RETURNING name)
        SELECT _names || array_agg(name) INTO _names FROM dropped;
    END IF;
    INSERT INTO weir.semaphore
    SELECT DISTINCT name COLLATE "C" FROM unnest(_names) AS name ORDER BY 1
    ON CONFLICT (name) DO UPDATE SET name = excluded.name WHERE false; -- The update only locks the row.
    RETURN _names;
END $$;

-- Deletes those of some locked semaphores that no lease holds or waits for.
CREATE OR REPLACE FUNCTION weir.delete_unused_semaphores(_names text[]) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    DELETE FROM weir.semaphore WHERE name = ANY (ARRAY(
        SELECT wanted FROM unnest(_names) AS wanted
        WHERE (SELECT lease FROM weir.holding WHERE name = wanted LIMIT 1) IS NULL));
END $$;

-- Answers asks for semaphores, which must be locked. The arrays are the fields of store.SemaphoreAsk. The result is a
-- JSON array of store.SemaphoreAnswer.
CREATE OR REPLACE FUNCTION weir.ask_semaphores(
    _lease bigint, _names text[], _limits bigint[], _keeps bigint[], _wants bigint[])
RETURNS json
LANGUAGE plpgsql AS $$
DECLARE
    _answers json;
BEGIN
    WITH asks AS MATERIALIZED (
        SELECT n, ask.name, found.*, granted, keep + granted AS permits, granted < want AS waits
        FROM unnest(_names, _limits, _keeps, _wants) WITH ORDINALITY AS ask (name, most, keep, want, n), LATERAL (
            SELECT coalesce(sum(permits) FILTER (WHERE lease <> _lease), 0)::bigint AS held_by_others,
                   count(*) FILTER (WHERE lease <> _lease AND waits) AS others_waiting,
                   (array_agg(ctid) FILTER (WHERE lease = _lease))[1] AS own_row
            FROM weir.holding
            WHERE name = ask.name
        ) AS found, greatest(0, least(want, most - held_by_others - keep)) AS granted
    ), deleted AS (
        DELETE FROM weir.holding WHERE ctid = ANY (ARRAY(SELECT own_row FROM asks WHERE permits = 0 AND NOT waits))
    ), written AS (
        INSERT INTO weir.holding (lease, permits, waits, name)
        SELECT _lease, permits, waits, name FROM asks WHERE permits > 0 OR waits
        ON CONFLICT (name, lease) DO UPDATE SET permits = excluded.permits, waits = excluded.waits
        WHERE (holding.permits, holding.waits) <> (excluded.permits, excluded.waits)
    )
    SELECT json_agg(
        json_build_object('Granted', granted, 'HeldByOthers', held_by_others, 'OthersWaiting', others_waiting)
        ORDER BY n)
    INTO _answers
    FROM asks;
    RETURN _answers;
END $$;

-- Locks buckets and takes from them, as BucketAsk.Take does. The arrays are the fields of store.BucketAsk, with
-- durations in microseconds. The result is a JSON array of store.BucketAnswer.
CREATE OR REPLACE FUNCTION weir.ask_buckets(
    _clock timestamptz,
    _names text[], _adjustments bigint[], _counts bigint[], _units bigint[], _slacks bigint[],
    _catch_ups bigint[], _max_debts bigint[])
RETURNS json
LANGUAGE plpgsql AS $$
DECLARE
    _now bigint;
    _answers json;
BEGIN
    INSERT INTO weir.bucket (paid_until, name)
    SELECT 0, name FROM unnest(_names) AS name ORDER BY name COLLATE "C"
    ON CONFLICT (name) DO UPDATE SET paid_until = 0 WHERE false; -- The update only locks the row.
    _now := weir.micros(coalesce(_clock, clock_timestamp()));

    WITH asks AS MATERIALIZED (
        SELECT n, tid, slack, granted,
               least(adjusted + granted * unit, _now + max_debt) AS paid_until,
               granted > 0 OR adjustment <> 0 OR old.paid_until > _now + max_debt AS changes
        FROM unnest(_names, _adjustments, _counts, _units, _slacks, _catch_ups, _max_debts)
                 WITH ORDINALITY AS ask (name, adjustment, most, unit, slack, catch_up, max_debt, n),
             LATERAL (SELECT ctid AS tid, paid_until FROM weir.bucket WHERE name = ask.name OFFSET 0) AS old,
             greatest(weir.next_start(old.paid_until, catch_up, _now) + adjustment, _now - catch_up) AS adjusted,
             LATERAL (
                 SELECT CASE
                     WHEN adjusted > _now + slack THEN 0
                     ELSE least(most, (_now + slack - adjusted) / unit + 1)
                 END AS granted
             ) AS taken
    ), written AS (
        UPDATE weir.bucket SET paid_until = asks.paid_until FROM asks WHERE asks.changes AND bucket.ctid = asks.tid
    )
    SELECT json_agg(
        json_build_object('Granted', granted, 'OpensIn', 1000 * greatest(0, paid_until - slack - _now))
        ORDER BY n)
    INTO _answers
    FROM asks;
    RETURN _answers;
END $$;

-- Answers a store.PermitRequest, and then waits for the disk.
CREATE OR REPLACE PROCEDURE weir.ask_permits(
    _format integer, _clock timestamptz, _lease bigint, _number bigint, _reset boolean,
    -- The semaphores, as for weir.ask_semaphores.
    _semaphores text[], _limits bigint[], _keeps bigint[], _wants bigint[],
    -- The buckets, as for weir.ask_buckets.
    _buckets text[], _adjustments bigint[], _counts bigint[], _units bigint[], _slacks bigint[],
    _catch_ups bigint[], _max_debts bigint[],
    INOUT semaphores json, INOUT buckets json)
LANGUAGE plpgsql AS $$
DECLARE
    _checked boolean := weir.check_format(_format);
    _locked text[];
    _ignored text;
BEGIN
    CALL weir.start_afresh();
    _ignored := set_config('lock_timeout', '0', true);
    INSERT INTO weir.permit_request AS latest (lease, number) VALUES (_lease, _number)
    ON CONFLICT (lease) DO UPDATE SET number = _number WHERE latest.number < _number;
    IF NOT FOUND THEN
        RAISE 'request % for permits has been overtaken', _number USING ERRCODE = 'WE002';
    END IF;

    IF _reset OR cardinality(_semaphores) > 0 THEN
        _locked := weir.lock_semaphores(_lease, _semaphores, _reset);
        semaphores := weir.ask_semaphores(_lease, _semaphores, _limits, _keeps, _wants);
        IF _reset OR 0 = ANY (_wants) THEN -- A lease that wants permits either holds some or waits.
            PERFORM weir.delete_unused_semaphores(_locked);
        END IF;
    END IF;
    IF cardinality(_buckets) > 0 THEN
        buckets := weir.ask_buckets(_clock, _buckets, _adjustments, _counts, _units, _slacks, _catch_ups, _max_debts);
    END IF;
    CALL weir.finish(_notices => '{}', _heard_at => NULL, _flush => true);
END $$;

-- Frees the semaphores of leases that have ended, and deletes the buckets that are as good as new.
CREATE OR REPLACE PROCEDURE weir.sweep_shared(_now timestamptz, INOUT more boolean)
LANGUAGE plpgsql AS $$
DECLARE
    _limit CONSTANT integer := 4096;
    _lease bigint;
    _deleted integer;
BEGIN
    FOR _lease IN
        SELECT lease FROM weir.permit_request AS latest
        WHERE (SELECT lost FROM weir.worker WHERE lease = latest.lease) IS NOT FALSE
    LOOP
        PERFORM set_config('lock_timeout', '0', true);
        DELETE FROM weir.permit_request WHERE lease = _lease;
        PERFORM weir.delete_unused_semaphores(weir.lock_semaphores(_lease, '{}', _reset => true));
        CALL weir.start_afresh();
    END LOOP;

    DELETE FROM weir.bucket WHERE ctid = ANY (ARRAY(
        SELECT ctid FROM weir.bucket
        WHERE paid_until <= weir.micros(_now) - weir.idle_micros()
        ORDER BY paid_until
        LIMIT _limit
        FOR UPDATE SKIP LOCKED));
    GET DIAGNOSTICS _deleted = ROW_COUNT;
    more := more OR _deleted = _limit;
END $$;
