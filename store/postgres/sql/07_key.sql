-- A key's row, and how it blocks and opens the key's lanes.

-- Returns no row for a key that is blank.
CREATE OR REPLACE FUNCTION weir.find_key(_queue text, _key text) RETURNS TABLE (tid tid, k weir.key)
LANGUAGE sql STABLE AS $$ SELECT ctid, k FROM weir.key AS k WHERE queue = _queue AND key = _key ORDER BY version DESC LIMIT 1 $$;

CREATE OR REPLACE FUNCTION weir.blank_key(_queue text, _key text) RETURNS weir.key
LANGUAGE sql IMMUTABLE AS $$ SELECT (NULL, 1000000, 0, 0, 0, 0, 0, 0, 0, 0, false, _queue, _key, NULL)::weir.key $$;

-- Replaces the rows _old with those of _keys that are not blank.
CREATE OR REPLACE FUNCTION weir.put_keys(_old tid[], _keys weir.key[]) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    WITH old AS (DELETE FROM weir.key WHERE ctid = ANY (_old))
    INSERT INTO weir.key
    SELECT nextval('weir.version'), weight, seats, turn, scheduled, retrying, retry_id, snoozed_until, until, review_at, paused, queue, key, limits
    FROM unnest(_keys)
    WHERE (weight, seats, turn, scheduled, snoozed_until, until, review_at, paused) <> (1000000, 0, 0, 0, 0, 0, 0, false) OR NOT limits IS NULL;
END $$;

-- These three make stirs.

CREATE OR REPLACE FUNCTION weir.review(
    _key text, seats bigint DEFAULT 0, started bigint DEFAULT 0, ended smallint DEFAULT NULL, snoozed_until bigint DEFAULT NULL)
RETURNS weir.stir
LANGUAGE sql IMMUTABLE AS $$ SELECT (_key, true, seats, started, ended, 0, NULL, snoozed_until)::weir.stir $$;

CREATE OR REPLACE FUNCTION weir.count_scheduled(_key text, _jobs integer, _retry_id bigint) RETURNS weir.stir
LANGUAGE sql IMMUTABLE AS $$ SELECT (_key, _retry_id IS NOT NULL, 0, 0, NULL, _jobs, _retry_id, NULL)::weir.stir $$;

CREATE OR REPLACE FUNCTION weir.count_job(_j weir.job_brief, _sign integer) RETURNS weir.stir
LANGUAGE sql IMMUTABLE AS $$ SELECT weir.count_scheduled(_j.key, _sign, CASE WHEN _j.seq IS NOT NULL THEN _j.id END) $$;

-- Brings the lanes of keys that have been reviewed up to date, a key at a time.
CREATE OR REPLACE FUNCTION weir.govern(_q weir.queue, _keys weir.key[], _stirs weir.stir[], _now timestamptz) RETURNS weir.queue
LANGUAGE plpgsql AS $$
DECLARE
    _group record;
    _l record;
    _governed record;
    _was weir.tier;
    _tier weir.tier;
    _lanes weir.lane[];
    _old tid[];
BEGIN
    FOR _group IN
        SELECT (lane).priority, array_agg(tid) AS tids, array_agg(lane) AS lanes, array_agg(n) AS owners, array_agg(coalesce(e.jobs, 0)) AS ended
        FROM generate_subscripts(_keys, 1) AS n
        CROSS JOIN LATERAL weir.lanes_of(_q.name, _keys[n].key)
        LEFT JOIN (SELECT key, ended, count(*)::integer AS jobs FROM unnest(_stirs) WHERE ended IS NOT NULL GROUP BY 1, 2) AS e
            ON (e.key, e.ended) = ((lane).key, (lane).priority)
        GROUP BY 1
    LOOP
        _was := weir.get_tier(_q.name, _group.priority);
        _tier := _was;
        _lanes := '{}';
        _old := '{}';
        FOR _l IN
            SELECT * FROM (
                SELECT unnest(_group.tids) AS tid, unnest(_group.lanes) AS lane, unnest(_group.owners) AS n, unnest(_group.ended) AS ended
            ) AS found
            ORDER BY n
        LOOP
            _governed := weir.govern_lane(_tier, _l.lane, _keys[_l.n], _l.ended, weir.micros(_now));
            _tier := _governed.tier;
            CONTINUE WHEN _governed.lane *= _l.lane;
            _lanes := _lanes || _governed.lane;
            _old := _old || _l.tid;
        END LOOP;
        IF _old <> '{}' THEN
            PERFORM weir.put_lanes(_old, _lanes, _now);
            _q := CASE WHEN _tier *= _was THEN _q ELSE weir.put_tier(_q, _tier, _was.ready) END;
        END IF;
    END LOOP;
    RETURN _q;
END $$;

-- Applies stirs to their keys and to the queue, and reviews the keys that call for it.
CREATE OR REPLACE FUNCTION weir.stir_keys(_q weir.queue, _stirs weir.stir[], _now timestamptz) RETURNS weir.queue
LANGUAGE plpgsql AS $$
DECLARE
    _micros bigint;
    _s record;
    _k weir.key;
    _limits weir.limits;
    _keys weir.key[] := '{}';
    _reviewed weir.key[] := '{}';
    _old tid[] := '{}';
BEGIN
    IF _stirs IS NULL THEN
        RETURN _q;
    END IF;
    _micros := weir.micros(_now);
    FOR _s IN
        SELECT s.*, found.tid, coalesce(found.k, weir.blank_key(_q.name, s.key)) AS k
        FROM (
            SELECT key, bool_or(review) AS review, sum(seats) AS seats, sum(started) AS started, sum(scheduled) AS scheduled,
                   coalesce(sum(scheduled) FILTER (WHERE retry_id IS NOT NULL), 0) AS retrying, max(snoozed_until) AS snoozed_until,
                   max(retry_id) FILTER (WHERE scheduled > 0) AS came, array_agg(retry_id) FILTER (WHERE scheduled < 0) AS went
            FROM unnest(_stirs)
            GROUP BY key
        ) AS s
        LEFT JOIN LATERAL weir.find_key(_q.name, s.key) AS found ON true
        ORDER BY s.key COLLATE "C"
    LOOP
        _k := _s.k;
        _k.scheduled := _k.scheduled + _s.scheduled;
        IF _s.review THEN
            _limits := weir.limits_of(_q, _k.limits);
            _k.retrying := _k.retrying + _s.retrying;
            _k.retry_id := CASE WHEN _k.retry_id = ANY (_s.went) THEN 0 ELSE greatest(_k.retry_id, _s.came) END;
            _k.snoozed_until := greatest(_k.snoozed_until, _s.snoozed_until);
            _k.seats := _k.seats + _s.seats;
            _k.turn := weir.next_turn(_limits, _k.turn, _s.started, _micros);
            _k := weir.reviewed(_q, _k, _limits, _micros);
            _reviewed := _reviewed || _k;

            _q.freed := (_q.freed OR _k.until < (_s.k).until OR _s.seats < 0 AND _q.seats >= (_q.limits).concurrency) IS TRUE;
            _q.seats := _q.seats + _s.seats;
            _q.turn := weir.next_turn(_q.limits, _q.turn, _s.started, _micros);
        END IF;
        CONTINUE WHEN _k *= _s.k;
        _keys := _keys || _k;
        _old := _old || _s.tid;
    END LOOP;
    PERFORM weir.put_keys(_old, _keys);
    RETURN CASE WHEN cardinality(_reviewed) = 0 THEN _q ELSE weir.govern(_q, _reviewed, _stirs, _now) END;
END $$;

-- The lanes that have jobs and are blocked until a time, the soonest first.
CREATE OR REPLACE FUNCTION weir.timed_lanes(_queue text, _up_to bigint, _n integer) RETURNS TABLE (key text, until bigint)
LANGUAGE sql STABLE AS $$
    SELECT key, until FROM weir.lane
    WHERE queue = _queue AND ready > 0 AND until BETWEEN 1 AND 9007199254740989 AND until <= _up_to
    ORDER BY until
    LIMIT _n
$$;

-- Does what comes before a claim: it reviews the keys whose time has come, and Tier.Follow.
CREATE OR REPLACE FUNCTION weir.open_keys(_q weir.queue, _now timestamptz) RETURNS weir.queue
LANGUAGE plpgsql AS $$
DECLARE
    _micros bigint := weir.micros(_now);
    _tier weir.tier;
    _next weir.lane;
BEGIN
    IF _q.ready > _q.runnable THEN
        _q := weir.stir_keys(_q, (SELECT array_agg(weir.review(key)) FROM weir.timed_lanes(_q.name, _micros, 1000)), _now);
    END IF;
    IF _q.share_time AND _q.runnable > 0 AND NOT _q.paused THEN
        _tier := weir.get_tier(_q.name, lower(_q.priorities));
        _next := (SELECT lane FROM weir.first_lanes(_tier, 1));
        IF _next.lent > 0 AND _next.pass - weir.deposits(_next) > _tier.level THEN
            _tier.level := _next.pass - weir.deposits(_next);
            _q := weir.put_tier(_q, _tier, _tier.ready);
        END IF;
    END IF;
    RETURN _q;
END $$;

-- When ready jobs that wait for a rate or a snoozed key may go, or NULL if there are none.
CREATE OR REPLACE FUNCTION weir.throttled_until(_q weir.queue, _now bigint) RETURNS bigint
LANGUAGE plpgsql STABLE AS $$
DECLARE
    _until bigint := CASE WHEN _q.runnable > 0 THEN weir.opens(_q.limits, _q.turn, _now) END;
BEGIN
    IF _until IS NULL AND _q.ready > _q.runnable THEN
        SELECT until INTO _until FROM weir.timed_lanes(_q.name, weir.until_full(), 1);
    END IF;
    RETURN CASE WHEN NOT _q.paused THEN _until END;
END $$;
