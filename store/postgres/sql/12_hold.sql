-- What becomes of held jobs. A step whose hold is stale changes nothing.

-- Takes the jobs that the steps name out of their holds, and returns those parts of them.
CREATE OR REPLACE FUNCTION weir.let_go(_lease bigint, _queue text, _steps weir.step[]) RETURNS weir.held[]
LANGUAGE plpgsql AS $$
DECLARE
    _parts weir.held[];
BEGIN
    WITH found AS (
        SELECT h.*, named.ids AS named
        FROM (SELECT token, range_agg(int8range(first_id, last_id + 1)) AS ids FROM unnest(_steps) GROUP BY token) AS named,
             LATERAL (SELECT ctid AS tid, * FROM weir.held WHERE lease = _lease AND token = named.token OFFSET 0) AS h
        WHERE h.queue = _queue AND h.ids && named.ids
    ), old AS (
        DELETE FROM weir.held WHERE ctid = ANY (ARRAY(SELECT tid FROM found))
    ), rest AS (
        INSERT INTO weir.held SELECT lease, token, claimed_at, started_at, queue, ids - named FROM found WHERE NOT ids <@ named
    )
    SELECT array_agg((lease, token, claimed_at, started_at, queue, ids * named, version)::weir.held) INTO _parts FROM found;
    RETURN _parts;
END $$;

-- Forgets that jobs which have been let go were to stop, and returns those that were deleted.
CREATE OR REPLACE FUNCTION weir.end_stops(INOUT q weir.queue, _lease bigint, _parts weir.held[], OUT gone bigint[])
LANGUAGE plpgsql AS $$
DECLARE
    _ids int8multirange := (SELECT range_agg(run) FROM unnest(_parts) AS part, unnest(part.ids) AS run);
BEGIN
    WITH ended AS (DELETE FROM weir.stop WHERE lease = _lease AND _ids @> id RETURNING *)
    SELECT q.stopping - count(*), coalesce(array_agg(id) FILTER (WHERE deleted), '{}') INTO q.stopping, gone FROM ended;
    DELETE FROM weir.completion WHERE id = ANY (gone); -- one may have been committing as its job was deleted
END $$;

CREATE OR REPLACE FUNCTION weir.start(_lease bigint, _queue text, _steps weir.step[], _now timestamptz) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    _parts weir.held[] := weir.let_go(_lease, _queue, _steps);
BEGIN
    INSERT INTO weir.held SELECT lease, token, claimed_at, coalesce(started_at, _now), queue, ids FROM unnest(_parts);
END $$;

CREATE OR REPLACE FUNCTION weir.holds(_lease bigint, _token bigint, _queue text, _id bigint) RETURNS boolean
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN EXISTS (SELECT FROM (SELECT * FROM weir.held WHERE lease = _lease AND token = _token OFFSET 0) AS h
                   WHERE queue = _queue AND ids @> _id)
       AND NOT EXISTS (SELECT FROM weir.stop WHERE lease = _lease AND id = _id AND deleted);
END $$;

CREATE OR REPLACE FUNCTION weir.record(_lease bigint, _queue text, _steps weir.step[], _now timestamptz) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    _s weir.step;
BEGIN
    FOREACH _s IN ARRAY _steps LOOP
        CONTINUE WHEN NOT weir.holds(_lease, _s.token, _queue, _s.first_id);
        INSERT INTO weir.report AS r VALUES (_s.first_id, _now, _s.data, _s.checkpoint)
        ON CONFLICT (id) DO UPDATE
        SET reported_at = _now, progress = coalesce(_s.data, r.progress), checkpoint = coalesce(_s.checkpoint, r.checkpoint);
    END LOOP;
END $$;

-- Records successes, a run at a time.
CREATE OR REPLACE FUNCTION weir.succeed(_q weir.queue, _lease bigint, _steps weir.step[], _now timestamptz) RETURNS weir.queue
LANGUAGE plpgsql AS $$
DECLARE
    _parts weir.held[] := weir.let_go(_lease, _q.name, _steps);
    _gone int8multirange := '{}';
    _stops record;
    _n bigint;
BEGIN
    IF _q.stopping > 0 THEN
        _stops := weir.end_stops(_q, _lease, _parts);
        _q := _stops.q;
        _gone := weir.ranges(_stops.gone);
    END IF;
    WITH won AS (
        SELECT token, range_agg(run) - _gone AS ids FROM unnest(_parts) AS part, unnest(part.ids) AS run GROUP BY token
    ), added AS (
        INSERT INTO weir.finished
        SELECT lower(run), upper(run) - 1, _now - s.ran, _now, _q.name, 'succeeded', s.data
        FROM unnest(_steps) AS s JOIN won USING (token), int8range(s.first_id, s.last_id + 1) AS named,
             -- The test is a binary search, and the intersection is not.
             unnest(CASE WHEN won.ids @> named THEN int8multirange(named) ELSE won.ids * int8multirange(named) END) AS run
        RETURNING last_id - first_id + 1 AS jobs
    )
    SELECT coalesce(sum(jobs), 0) INTO _n FROM added;
    _q.running := _q.running - _n;
    _q.succeeded := _q.succeeded + _n;
    _q.ended := _q.ended + _n;
    IF _q.seats > 0 THEN
        _q := weir.stir_keys(_q, weir.free_seats(_parts), _now);
    END IF;
    RETURN CASE WHEN _q.scheduled = 0 THEN _q ELSE weir.free_followers(_q, _parts, _now) END;
END $$;

-- Ends holds in any other way, one job to a step. moved is as for weir.move.
CREATE OR REPLACE FUNCTION weir.settle(INOUT q weir.queue, _lease bigint, _steps weir.step[], _now timestamptz, OUT moved weir.job_brief[])
LANGUAGE plpgsql AS $$
DECLARE
    _move record := weir.move(q, _lease, _steps, _now);
    _parts weir.held[] := weir.let_go(_lease, q.name, _steps);
BEGIN
    q := weir.stir_keys(_move.q, _move.stirs || CASE WHEN q.seats > 0 THEN weir.free_seats(_parts) END, _now);
    moved := _move.moved;
    IF q.stopping > 0 THEN
        q := (weir.end_stops(q, _lease, _parts)).q;
    END IF;
    IF q.scheduled > 0 THEN
        q := weir.free_followers(q, _parts, _now);
    END IF;
END $$;

-- A step for each job that a lease holds in a queue under a token above _after, in order of id.
CREATE OR REPLACE FUNCTION weir.steps_for_held(_verb text, _lease bigint, _queue text, _after bigint) RETURNS weir.step[]
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN ARRAY(
        SELECT weir.step(_verb, token, id) FROM weir.held, weir.each_id(ids) AS id
        WHERE lease = _lease AND token > _after AND queue = _queue
        ORDER BY id);
END $$;
