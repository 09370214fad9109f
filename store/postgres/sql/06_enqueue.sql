-- Adding jobs, and counting them afterwards.

-- Adds a job for each payload, and returns their ids. Any other array can have a
-- single element, which is then for all of them.
CREATE OR REPLACE FUNCTION weir.add_jobs(
    _format integer, _clock timestamptz, _payloads bytea[], _kinds text[], _queues text[], _keys text[], _priorities smallint[],
    _attempts integer[], _max_stalls integer[], _backoffs bigint[], _timeouts bigint[], _metas bytea[],
    _delays interval[], _ats timestamptz[], _expires interval[]) RETURNS bigint[]
LANGUAGE plpgsql SET plan_cache_mode = force_generic_plan SET jit = off AS $$
DECLARE
    _now timestamptz := coalesce(_clock, clock_timestamp());
    _checked boolean := weir.check_format(_format);
    _ids bigint[];
BEGIN
    WITH spec AS MATERIALIZED (
        SELECT nextval('weir.number') AS id, payload,
               coalesce(kind, _kinds[1]) COLLATE "C" AS kind,
               coalesce(queue, _queues[1]) COLLATE "C" AS queue,
               coalesce(key, _keys[1]) COLLATE "C" AS key,
               coalesce(priority, _priorities[1]) AS priority,
               coalesce(attempts, _attempts[1]) AS attempts,
               coalesce(max_stalls, _max_stalls[1]) AS max_stalls,
               coalesce(backoff, _backoffs[1]) AS backoff,
               coalesce(timeout, _timeouts[1]) AS timeout,
               nullif(coalesce(meta, _metas[1]), '') AS meta,
               greatest(_now + coalesce(delay, _delays[1]), coalesce(at, _ats[1])) AS run_at,
               nullif(coalesce(expire, _expires[1]), '0') AS expire
        FROM (
            SELECT unnest(_payloads) AS payload, unnest(_kinds) AS kind, unnest(_queues) AS queue, unnest(_keys) AS key,
                   unnest(_priorities) AS priority, unnest(_attempts) AS attempts, unnest(_max_stalls) AS max_stalls,
                   unnest(_backoffs) AS backoff, unnest(_timeouts) AS timeout, unnest(_metas) AS meta,
                   unnest(_delays) AS delay, unnest(_ats) AS at, unnest(_expires) AS expire
        ) AS given
    ), jobs AS (
        INSERT INTO weir.job
        SELECT id, _now, backoff, timeout, attempts, max_stalls, priority, queue, key, kind, meta, payload FROM spec
    ), statuses AS (
        INSERT INTO weir.status (id, queue, run_at, updated_at, expires_at, scheduled, expiring)
        SELECT id, queue, run_at, _now, run_at + expire, run_at > _now, expire IS NOT NULL
        FROM spec
        WHERE run_at > _now OR expire IS NOT NULL
    ), arrivals AS (
        -- A run has up to 100 jobs. Taking one job from a longer one would rewrite too much.
        INSERT INTO weir.arrival (seq, run_at, priority, scheduled, rings, queue, key, ids, sizes)
        SELECT min(id), min(run_at), priority, scheduled, min(id) = min(min(id)) OVER (PARTITION BY queue), queue, key,
               array_agg(id ORDER BY id), array_agg(size ORDER BY id)
        FROM (
            SELECT id, run_at, priority, run_at > _now AS scheduled, queue, key, length(payload) + coalesce(length(meta), 0) AS size,
                   (row_number() OVER (PARTITION BY queue, key, priority ORDER BY id) - 1) / 100 AS run
            FROM spec
        ) AS numbered
        GROUP BY queue, key, priority, run, scheduled
    )
    SELECT array_agg(id) INTO _ids FROM spec;
    RETURN _ids;
END $$;

-- The arrivals that a queue has yet to count. They are found by the transactions
-- that it has yet to see the end of, which neither skips a late commit nor walks
-- over the dead rows of earlier ones.
CREATE OR REPLACE FUNCTION weir.arrivals(_name text, _seen_below xid8, _unseen xid8[])
RETURNS TABLE (tid tid, key text, run_at timestamptz, scheduled boolean, jobs integer)
LANGUAGE sql STABLE AS $$
    SELECT late.* FROM unnest(_unseen) AS open, LATERAL (
        SELECT ctid, key, run_at, scheduled, cardinality(ids) FROM weir.arrival WHERE queue = _name AND xact = open OFFSET 0
    ) AS late
    UNION ALL
    SELECT ctid, key, run_at, scheduled, cardinality(ids) FROM weir.arrival WHERE queue = _name AND xact >= _seen_below
$$;

-- Counts a bounded number of arrivals, and moves the ready ones into their lanes.
CREATE OR REPLACE FUNCTION weir.absorb(_q weir.queue, _now timestamptz) RETURNS weir.queue
LANGUAGE plpgsql AS $$
DECLARE
    _limit CONSTANT integer := 2000;
    _snapshot pg_snapshot;
    _found tid[];
    _entries weir.entry[];
BEGIN
    SELECT pg_current_snapshot(), ARRAY(SELECT tid FROM weir.arrivals(_q.name, _q.seen_below, _q.unseen) LIMIT _limit)
    INTO _snapshot, _found;
    IF _found = '{}' THEN
        RETURN _q;
    END IF;

    WITH a AS (DELETE FROM weir.arrival WHERE ctid = ANY (_found) RETURNING *)
    SELECT _q.arrived + sum(cardinality(ids)),
           _q.scheduled + coalesce(sum(cardinality(ids)) FILTER (WHERE scheduled), 0),
           _q.ready + coalesce(sum(cardinality(ids)) FILTER (WHERE NOT scheduled), 0),
           least(_q.due_from, min(run_at) FILTER (WHERE scheduled)),
           array_agg((priority, key, seq, run_at, ids, sizes, false, false)::weir.entry ORDER BY seq) FILTER (WHERE NOT scheduled),
           CASE WHEN count(*) < _limit THEN pg_snapshot_xmax(_snapshot) ELSE _q.seen_below END,
           CASE WHEN count(*) < _limit THEN ARRAY(SELECT pg_snapshot_xip(_snapshot)) ELSE _q.unseen END
    INTO _q.arrived, _q.scheduled, _q.ready, _q.due_from, _entries, _q.seen_below, _q.unseen
    FROM a;
    RETURN CASE WHEN _entries IS NULL THEN _q ELSE weir.join_lanes(_q, _entries, _now) END;
END $$;

-- Absorbs every arrival that there is now, so that any job can be found in its
-- lane. It trusts no transaction ids: in a restored dump they are another server's.
CREATE OR REPLACE FUNCTION weir.absorb_all(_q weir.queue, _now timestamptz) RETURNS weir.queue
LANGUAGE plpgsql AS $$
DECLARE
    _before bigint;
BEGIN
    IF NOT EXISTS (SELECT FROM weir.arrival WHERE queue = _q.name) THEN
        RETURN _q;
    END IF;
    _q.seen_below := '0';
    _q.unseen := '{}';
    LOOP
        _before := _q.arrived;
        _q := weir.absorb(_q, _now);
        EXIT WHEN _q.arrived = _before OR _q.seen_below <> '0';
    END LOOP;
    RETURN _q;
END $$;

-- Lets a producer absorb, so that arrivals do not pile up while no worker is
-- there. It passes over a queue that is busy.
CREATE OR REPLACE PROCEDURE weir.tidy(_format integer, _clock timestamptz, _queues text[])
LANGUAGE plpgsql AS $$
DECLARE
    _checked boolean := weir.check_format(_format);
    _name text;
    _old weir.queue;
    _q weir.queue;
BEGIN
    FOREACH _name IN ARRAY _queues LOOP
        FOR _round IN 1..50 LOOP -- enough for the largest enqueue
            CALL weir.begin();
            EXIT WHEN NOT pg_try_advisory_xact_lock(weir.space(), weir.queue_lock(_name));
            _old := weir.get_queue(_name);
            _q := weir.absorb(_old, coalesce(_clock, clock_timestamp()));
            PERFORM weir.put_queue(_old, _q);
            EXIT WHEN _q.arrived = _old.arrived OR _q.seen_below <> _old.seen_below;
        END LOOP;
    END LOOP;
    COMMIT;
END $$;
