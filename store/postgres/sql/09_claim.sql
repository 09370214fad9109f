-- Giving jobs to a lease.

-- Moves due jobs into their lanes, and leaves due_from exact.
CREATE OR REPLACE FUNCTION weir.promote(_q weir.queue, _now timestamptz) RETURNS weir.queue
LANGUAGE plpgsql AS $$
BEGIN
    IF _q.due_from <= _now THEN
        _q := (weir.move(_q, NULL, ARRAY(
            SELECT weir.step('promote', NULL, id) FROM weir.status
            WHERE scheduled AND queue = _q.name AND run_at BETWEEN _q.due_from AND _now
            ORDER BY run_at, id
            LIMIT 1000), _now)).q;
    END IF;
    _q.due_from := (
        SELECT run_at FROM weir.status WHERE scheduled AND queue = _q.name AND run_at >= _q.due_from ORDER BY run_at LIMIT 1);
    RETURN _q;
END $$;

-- Reads the jobs of a deal in the order of their turns, for as long as they fit.
-- started are those that get a slot and need not run alone. runs has them all.
CREATE OR REPLACE FUNCTION weir.read_deal(
    _served weir.lane[], _taken integer[], _turns integer[], INOUT want weir.want,
    OUT ids bigint[], OUT started bigint[], OUT runs tid[])
LANGUAGE plpgsql AS $$
DECLARE
    _ids bigint[];
    _sizes integer[];
    _alone boolean[];
    _next integer[] := '{1}'; -- for each lane, where its next job is in those three
    _bytes bigint := want.bytes;
    _turn integer := 0;
    _l integer;
    _i integer;
BEGIN
    SELECT array_agg(j.id), array_agg(j.size), array_agg(j.alone), array_agg(j.tid) FILTER (WHERE j.id = j.first)
    INTO _ids, _sizes, _alone, runs
    FROM (SELECT unnest(_served) AS l, unnest(_taken) AS taken) AS hand, LATERAL (
        SELECT unnest(r.ids) AS id, unnest(r.sizes) AS size, r.alone, r.ctid AS tid, r.ids[1] AS first
        FROM weir.ready AS r
        WHERE queue = (l).queue AND priority = (l).priority AND key = (l).key AND seq >= (l).head
        ORDER BY seq
        LIMIT hand.taken
    ) AS j;
    IF cardinality(_ids) IS DISTINCT FROM cardinality(_turns) THEN
        RAISE 'the counts of ready jobs do not match the jobs; something other than weir has changed its tables';
    END IF;
    FOR _l IN 1..cardinality(_taken) LOOP
        _next[_l + 1] := _next[_l] + _taken[_l];
    END LOOP;

    ids := '{}';
    started := '{}';
    FOREACH _l IN ARRAY _turns LOOP
        _i := _next[_l];
        IF _turn >= want.slots THEN
            _bytes := _bytes - _sizes[_i];
            EXIT WHEN _bytes < 0;
        ELSE
            EXIT WHEN want.room <= 0;
            want.room := want.room - _sizes[_i];
            IF NOT _alone[_i] THEN
                started := started || _ids[_i];
            END IF;
        END IF;
        _next[_l] := _i + 1;
        _turn := _turn + 1;
        ids[_turn] := _ids[_i];
    END LOOP;
    want := ROW(want.count - _turn, greatest(0, want.slots - _turn), _bytes, want.room);
END $$;

-- Gives a lease jobs of one tier, and lowers want by as much. If they turn out too
-- large it deals again, for as many as fit.
CREATE OR REPLACE FUNCTION weir.take(
    INOUT tier weir.tier, INOUT want weir.want, _lease bigint, _token bigint, _now timestamptz,
    OUT ids bigint[], OUT started bigint[])
LANGUAGE plpgsql AS $$
DECLARE
    _n integer := least(want.count, tier.ready);
    _lanes weir.lane[];
    _old tid[];
    _deal record;
    _read record;
    _all int8multirange;
    _started int8multirange;
BEGIN
    SELECT array_agg(lane), array_agg(tid) INTO _lanes, _old FROM (
        SELECT l AS lane, ctid AS tid FROM weir.lane AS l
        WHERE l.queue = tier.queue AND l.priority = tier.priority AND l.ready > 0 AND NOT l.paused
          AND (l.pass, l.ticket) >= (tier.from_pass, tier.from_ticket)
        ORDER BY l.pass, l.ticket
        LIMIT _n + 1
    ) AS first;
    IF _n = 1 AND want.slots > 0 AND want.room > 0 THEN
        _deal := weir.deal(tier, _lanes, 1);
        _read := weir.take_first(_old[1], _deal.served[1], _lease, _token, _now);
        tier := _deal.tier;
        want := ROW(want.count - 1, want.slots - 1, want.bytes, want.room - _read.size);
        ids := _read.ids;
        started := _read.started;
        RETURN;
    END IF;

    LOOP
        _deal := weir.deal(tier, _lanes, _n);
        _read := weir.read_deal(_deal.served, _deal.taken, _deal.turns, want);
        ids := _read.ids;
        EXIT WHEN cardinality(ids) = _n;
        _n := cardinality(ids);
        want.count := _n;
        IF _n = 0 THEN
            RETURN;
        END IF;
    END LOOP;
    tier := _deal.tier;
    want := _read.want;
    started := _read.started;

    _all := weir.ranges(ids);
    _started := CASE WHEN started = ids THEN _all ELSE weir.ranges(started) END;
    PERFORM weir.cut_ready(_read.runs, _all);
    PERFORM weir.put_lanes(_old[:cardinality(_deal.served)], _deal.served, _now);
    INSERT INTO weir.held
    SELECT _lease, _token, _now, part.started_at, tier.queue, part.jobs
    FROM (VALUES (_now, _started), (NULL, _all - _started)) AS part (started_at, jobs)
    WHERE NOT isempty(part.jobs);
END $$;

-- Answers one want. ready and priority are of the best tier that is left.
CREATE OR REPLACE FUNCTION weir.claim(
    INOUT q weir.queue, INOUT want weir.want, _lease bigint, _token bigint, _now timestamptz,
    OUT ids bigint[], OUT started bigint[], OUT ready bigint, OUT priority smallint)
LANGUAGE plpgsql AS $$
DECLARE
    _tier weir.tier;
    _take record;
BEGIN
    IF q.due_from IS NOT NULL THEN
        q := weir.promote(q, _now);
    END IF;
    ids := '{}';
    ready := 0;
    priority := 0;
    WHILE ready = 0 AND NOT q.paused AND NOT isempty(q.priorities) LOOP
        _tier := weir.get_tier(q.name, lower(q.priorities));
        IF want.count > 0 THEN
            _take := weir.take(_tier, want, _lease, _token, _now);
            q := weir.put_tier(q, _take.tier, _tier.ready);
            _tier := _take.tier;
            want := _take.want;
            ids := ids || _take.ids;
            started := started || _take.started;
        END IF;
        ready := _tier.ready;
        priority := CASE WHEN ready > 0 THEN _tier.priority ELSE 0 END;
    END LOOP;
    q.ready := q.ready - cardinality(ids);
    q.running := q.running + cardinality(ids);
END $$;

-- Reads the jobs that have just been claimed, in order of id, as an array for each
-- column. The few that have a status or a checkpoint get them from a second set.
CREATE OR REPLACE FUNCTION weir.read_claims(_ids bigint[], OUT jobs record, OUT statuses record)
LANGUAGE plpgsql STABLE
SET plan_cache_mode = force_generic_plan SET enable_seqscan = off SET enable_bitmapscan = off SET jit = off AS $$
DECLARE
    _runs int8multirange := weir.ranges(_ids);
BEGIN
    SELECT array_agg(id), array_agg(kind), array_agg(key), array_agg(priority), array_agg(created_at), array_agg(attempts),
           array_agg(max_stalls), array_agg(backoff), array_agg(timeout), array_agg(meta), array_agg(payload)
    INTO jobs
    FROM unnest(_runs) AS run, LATERAL (SELECT * FROM weir.job WHERE id >= lower(run) AND id < upper(run) OFFSET 0) AS j;

    SELECT array_agg(id), array_agg(spent), array_agg(stalls), array_agg(suspect), array_agg(run_at), array_agg(expires_at),
           array_agg((SELECT checkpoint FROM weir.report WHERE id = s.id))
    INTO statuses
    FROM unnest(_runs) AS run, LATERAL (SELECT * FROM weir.status WHERE id >= lower(run) AND id < upper(run) OFFSET 0) AS s;
END $$;
