-- Unique names, as an enqueue meets them. Package store gives the rules.
--
-- An enqueue locks its names' rows and no queue, so it cannot cancel the job that it
-- replaces. It adds a follower, which takes over as its arrival is absorbed.

-- What each of some names' latest jobs leaves of the name: the job that holds it, or else
-- until when it is kept. It runs with its owner's rights, so that a producer's role need
-- not be able to see jobs.
CREATE OR REPLACE FUNCTION weir.holders(_names weir.latest[])
RETURNS TABLE (holder bigint, state text, run_at timestamptz, spent integer, kept_until timestamptz)
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp
SET plan_cache_mode = force_generic_plan SET enable_seqscan = off SET enable_bitmapscan = off SET enable_sort = off SET jit = off AS $$
#variable_conflict use_column
BEGIN
    RETURN QUERY
    SELECT h.id, h.state, h.run_at, h.spent,
           CASE WHEN last.id IS NULL THEN (SELECT until FROM weir.retired WHERE id = n.id)
                WHEN last.state = 'succeeded' THEN last.finished_at + last.unique_for END
    FROM unnest(_names) AS n
    LEFT JOIN LATERAL (SELECT id, state, run_at, spent, finished_at, unique_for FROM weir.job_brief WHERE id = n.id OFFSET 0) AS last ON true
    LEFT JOIN LATERAL (
        SELECT last.id, last.state, last.run_at, last.spent WHERE weir.is_unfinished(last.state)
        UNION ALL
        SELECT id, state, run_at, spent FROM weir.job_brief
        WHERE id = (SELECT id FROM weir.leader WHERE queue = n.queue AND key = n.key AND name = n.name) AND weir.is_unfinished(state)
        LIMIT 1
    ) AS h ON true;
END $$;

CREATE OR REPLACE FUNCTION weir.holder(_format integer, _queue text, _key text, _name text) RETURNS bigint
LANGUAGE plpgsql STABLE SET enable_seqscan = off AS $$
DECLARE
    _checked boolean := weir.check_format(_format);
BEGIN
    RETURN coalesce((SELECT holder FROM weir.holders(ARRAY(
        SELECT l FROM weir.latest AS l WHERE queue = _queue AND key = _key AND name = _name))), 0);
END $$;

-- Decides on the jobs of an enqueue whose names were there before, and which it has locked.
-- _policies has 0 to skip, 1 to replace and 2 to throttle.
CREATE OR REPLACE FUNCTION weir.contest(_ids bigint[], _queues text[], _keys text[], _names text[], _policies integer[], _now timestamptz)
RETURNS weir.plan[]
LANGUAGE plpgsql AS $$
DECLARE
    _numbers integer[];
    _found weir.latest[];
BEGIN
    SELECT array_agg(n), array_agg(l) INTO _numbers, _found
    FROM (SELECT generate_series(1, cardinality(_ids)) AS n, unnest(_ids) AS id, unnest(_names) AS name) AS given, LATERAL (
        SELECT l FROM weir.latest AS l WHERE queue = weir.nth(_queues, n) AND key = weir.nth(_keys, n) AND name = given.name OFFSET 0
    ) AS found
    WHERE (l).id <> given.id;
    RETURN ARRAY(
        SELECT CASE
            WHEN holder IS NULL AND kept_until > _now THEN (n, 1, id, since, NULL)::weir.plan
            WHEN holder IS NOT NULL AND weir.nth(_policies, n) = 0 THEN (n, 1, holder, since, NULL)::weir.plan
            WHEN holder IS NULL OR state = 'running' THEN (n, 0, holder, _now, NULL)::weir.plan
            ELSE (n, 2, holder, CASE spent WHEN 0 THEN since ELSE _now END, CASE weir.nth(_policies, n) WHEN 2 THEN run_at END)::weir.plan
        END
        FROM ROWS FROM (unnest(_numbers), unnest(_found), weir.holders(_found))
            AS joined (n, id, since, queue, key, name, holder, state, run_at, spent, kept_until));
END $$;

-- The rows of weir.latest that an enqueue would add, in one order for all enqueues.
CREATE OR REPLACE FUNCTION weir.new_names(_ids bigint[], _queues text[], _keys text[], _names text[], _now timestamptz)
RETURNS TABLE (id bigint, since timestamptz, queue text, key text, name text)
LANGUAGE sql IMMUTABLE AS $$
    SELECT id, _now, weir.nth(_queues, n) COLLATE "C", weir.nth(_keys, n) COLLATE "C", name COLLATE "C"
    FROM (SELECT generate_series(1, cardinality(_ids)) AS n, unnest(_ids) AS id, unnest(_names) AS name) AS given
    WHERE name <> ''
    ORDER BY 3, 4, 5
$$;

-- Adds the names that are new and locks the others, and reports whether there were any of those.
CREATE OR REPLACE FUNCTION weir.take_names(_ids bigint[], _queues text[], _keys text[], _names text[], _now timestamptz) RETURNS boolean
LANGUAGE plpgsql AS $$
DECLARE
    _new integer;
BEGIN
    IF cardinality(_ids) >= 100 THEN -- mostly all are new, and ON CONFLICT searches the index twice for each
        BEGIN
            INSERT INTO weir.latest SELECT * FROM weir.new_names(_ids, _queues, _keys, _names, _now);
            RETURN false;
        EXCEPTION WHEN unique_violation THEN
            NULL;
        END;
    END IF;
    INSERT INTO weir.latest AS l SELECT * FROM weir.new_names(_ids, _queues, _keys, _names, _now)
    ON CONFLICT (queue, key, name) DO UPDATE SET id = l.id WHERE false;
    GET DIAGNOSTICS _new = ROW_COUNT;
    RETURN _new < cardinality(array_remove(_names, ''));
END $$;

-- Is weir.add_jobs for jobs of which some have names, and the others ''. admissions is as
-- in weir.plan, or NULL if all were added. With refusals, as weir.refusals gives them, none was.
CREATE OR REPLACE FUNCTION weir.add_unique(
    _format integer, _clock timestamptz, _payloads bytea[], _kinds text[], _queues text[], _keys text[], _priorities smallint[],
    _attempts integer[], _max_stalls integer[], _backoffs bigint[], _timeouts bigint[], _metas bytea[],
    _delays interval[], _ats timestamptz[], _expires interval[], _names text[], _periods interval[], _policies integer[], _max_waits interval[],
    OUT ids bigint[], OUT admissions integer[], OUT refusals json)
LANGUAGE plpgsql SET plan_cache_mode = force_generic_plan SET enable_seqscan = off SET enable_bitmapscan = off SET jit = off AS $$
DECLARE
    _now timestamptz := coalesce(_clock, clock_timestamp());
    _count integer := cardinality(_payloads);
    _ids bigint[] := ARRAY(SELECT nextval('weir.number') FROM generate_series(1, _count));
    _plans weir.plan[];
    _elders bigint[];
BEGIN
    IF weir.take_names(_ids, _queues, _keys, _names, _now) THEN
        _now := coalesce(_clock, clock_timestamp());
        _plans := weir.contest(_ids, _queues, _keys, _names, _policies, _now);
    END IF;

    ids := _ids;
    IF _plans IS NOT NULL OR _max_waits <> '{0}' THEN
        SELECT array_agg(CASE WHEN admission = 1 THEN holder ELSE id END), array_agg(coalesce(admission, 0)),
               array_agg(CASE WHEN admission = 1 THEN NULL ELSE id END), array_agg(CASE WHEN admission <> 1 THEN holder END),
               array_agg(least(coalesce(run_at, greatest(_now + weir.nth(_delays, n), weir.nth(_ats, n))),
                               coalesce(since, _now) + nullif(weir.nth(_max_waits, n), '0')))
        INTO ids, admissions, _ids, _elders, _ats
        FROM (SELECT * FROM (SELECT generate_series(1, _count) AS n, unnest(_ids) AS id) AS given LEFT JOIN unnest(_plans) USING (n) ORDER BY n) AS jobs;
        _delays := '{0}';
    END IF;

    IF EXISTS (SELECT FROM weir.capped WHERE array_position(_queues, queue) > 0) THEN
        SELECT weir.refusals(array_agg(weir.nth(_queues, n)), array_agg(weir.nth(_keys, n)), count(*)::integer) INTO refusals
        FROM generate_series(1, _count) AS n
        WHERE admissions IS NULL OR admissions[n] = 0;
    END IF;
    IF refusals IS NOT NULL THEN
        DELETE FROM weir.latest WHERE ctid = ANY (ARRAY(
            SELECT (SELECT ctid FROM weir.latest
                    WHERE queue = weir.nth(_queues, n) AND key = weir.nth(_keys, n) AND name = _names[n] AND id = _ids[n])
            FROM generate_series(1, _count) AS n));
        ids := NULL;
        RETURN;
    END IF;

    IF _plans IS NOT NULL THEN
        INSERT INTO weir.latest AS l
        SELECT _ids[n], since, weir.nth(_queues, n), weir.nth(_keys, n), _names[n] FROM unnest(_plans) WHERE admission <> 1
        ON CONFLICT (queue, key, name) DO UPDATE SET id = excluded.id, since = excluded.since;
    END IF;
    PERFORM weir.add_jobs(_format, _now, _payloads, _kinds, _queues, _keys, _priorities, _attempts, _max_stalls, _backoffs, _timeouts,
                          _metas, _delays, _ats, _expires, _names, _periods, _ids, _elders);
END $$;

-- Ends a call that has added jobs in a transaction of its own. If some may be followers it
-- absorbs them, so that the caller does not find a replaced job still waiting.
CREATE OR REPLACE PROCEDURE weir.finish_adding(_clock timestamptz, _queues text[], _policies integer[], _admissions integer[], INOUT notices text[])
LANGUAGE plpgsql AS $$
DECLARE
    _name text;
    _old weir.queue;
BEGIN
    notices := '{}';
    IF _admissions IS NOT NULL AND _policies <> '{0}' THEN
        FOR _name IN SELECT DISTINCT unnest(_queues) LOOP
            CALL weir.start_afresh();
            _old := weir.lock_queue(_name);
            notices := notices || weir.put_queue(_old, weir.absorb(_old, coalesce(_clock, clock_timestamp())));
        END LOOP;
    END IF;
    CALL weir.finish(notices, NULL, true);
END $$;

-- Is to weir.add_unique what weir.add_durably is to weir.add_jobs.
CREATE OR REPLACE PROCEDURE weir.add_unique_durably(
    _format integer, _clock timestamptz, _payloads bytea[], _kinds text[], _queues text[], _keys text[], _priorities smallint[],
    _attempts integer[], _max_stalls integer[], _backoffs bigint[], _timeouts bigint[], _metas bytea[],
    _delays interval[], _ats timestamptz[], _expires interval[], _names text[], _periods interval[], _policies integer[], _max_waits interval[],
    INOUT ids bigint[], INOUT admissions integer[], INOUT refusals json, INOUT notices text[])
LANGUAGE plpgsql AS $$
BEGIN
    CALL weir.start_afresh();
    SELECT * INTO ids, admissions, refusals
    FROM weir.add_unique(_format, _clock, _payloads, _kinds, _queues, _keys, _priorities, _attempts, _max_stalls, _backoffs, _timeouts,
                         _metas, _delays, _ats, _expires, _names, _periods, _policies, _max_waits);
    IF refusals IS NULL THEN
        CALL weir.finish_adding(_clock, _queues, _policies, admissions, notices);
    END IF;
END $$;
