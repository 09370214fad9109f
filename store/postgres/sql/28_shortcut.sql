-- Shortcuts for a light load, in which an exchange moves one job each way. Each function handles only the simplest
-- case, and has the same effect there as the general code.
--
-- The general statements are written for thousands of jobs, and cost more to start than to run. The shortcuts are kept
-- because, measured together, they markedly cut the time from a job's enqueue to its start.

-- Stands in for weir.record_successes if one step covers exactly one row of weir.held, and the jobs have no stops and
-- no successors. In any other case it does nothing.
CREATE OR REPLACE FUNCTION weir.succeed_whole_claim(
    _queue weir.queue, _lease bigint, _token bigint, _first_id bigint, _last_id bigint, _ran interval, _result bytea,
    _now timestamptz)
RETURNS weir.queue
LANGUAGE plpgsql AS $$
DECLARE
    _count bigint := _last_id - _first_id + 1;
BEGIN
    DELETE FROM weir.held
    WHERE lease = _lease AND token = _token AND queue = _queue.name AND _queue.stopping = 0
      AND (_queue.scheduled = 0
           OR NOT EXISTS (SELECT FROM weir.status WHERE behind > 0 AND behind BETWEEN _first_id AND _last_id))
      -- With the operator = in place of this function, the planner could choose the index on ids.
      AND multirange_eq(ids, int8multirange(int8range(_first_id, _last_id + 1)));
    IF FOUND THEN
        INSERT INTO weir.finished (first_id, last_id, started_at, finished_at, queue, state, result)
        VALUES (_first_id, _last_id, _now - _ran, _now, _queue.name, 'succeeded', _result);
        _queue.running := _queue.running - _count;
        _queue.succeeded := _queue.succeeded + _count;
        _queue.ended := _queue.ended + _count;
    END IF;
    RETURN _queue;
END $$;

-- Stands in for weir.absorb and weir.claim if exactly one job has arrived at a queue that has nothing else to run. It
-- gives the job to a free slot. The job's lane would end up with no debt, so no lane or band is written, and the
-- want's charges would be forgiven at once. In any other case it does nothing, and ids is NULL.
CREATE OR REPLACE FUNCTION weir.claim_lone_arrival(
    INOUT queue weir.queue, _steering_json text, _lease bigint, _token bigint, _ahead interval, _now timestamptz,
    OUT ids bigint[], OUT size integer, OUT weights json[])
LANGUAGE plpgsql AS $$
DECLARE
    _snapshot pg_snapshot;
    _arrivals tid[];
    _steering weir.steering;
    _taken record;
BEGIN
    size := 0;
    SELECT pg_current_snapshot(),
           ARRAY(SELECT tid FROM weir.arrivals(queue.name, queue.seen_below, queue.unseen) LIMIT 2)
    INTO _snapshot, _arrivals;
    IF cardinality(_arrivals) <> 1 OR queue.paused OR queue.due_from <= _now + _ahead THEN
        RETURN;
    END IF;

    IF _steering_json <> '' THEN
        _steering := weir.parse_steering(_steering_json);
    END IF;
    DELETE FROM weir.arrival
    WHERE ctid = _arrivals[1] AND cardinality(arrival.ids) = 1 AND NOT scheduled
      AND (key = ANY (_steering.barred)) IS NOT TRUE
      AND (SELECT until > 0 FROM weir.key AS stored -- The job's key must not be blocked.
           WHERE stored.queue = arrival.queue AND stored.key = arrival.key
           ORDER BY version DESC
           LIMIT 1) IS NOT TRUE
    RETURNING arrival.ids, sizes[1] AS size, ARRAY(SELECT pg_snapshot_xip(_snapshot)) AS unseen, key,
              (SELECT (key_row).weight FROM weir.find_key(arrival.queue, arrival.key)) AS weight
    INTO _taken;
    IF FOUND THEN
        ids := _taken.ids;
        size := _taken.size;
        IF _taken.weight <> weir.default_weight() THEN
            weights := ARRAY[json_build_object('key', _taken.key, 'weight', _taken.weight)];
        END IF;
        INSERT INTO weir.held (lease, token, claimed_at, started_at, queue, ids)
        VALUES (_lease, _token, _now, _now, queue.name, weir.ranges(ids));
        queue.arrived := queue.arrived + 1;
        queue.running := queue.running + 1;
        queue.seen_below := pg_snapshot_xmax(_snapshot);
        queue.unseen := _taken.unseen;
    END IF;
END $$;

-- Stands in for weir.read_selection and the writes that follow it if a claim is of one job for a free slot. It claims
-- the first job of a lane, and replaces _old_row with _lane, which has been charged for the job already.
CREATE OR REPLACE FUNCTION weir.claim_first_of_lane(
    _old_row tid, _lane weir.lane, _lease bigint, _token bigint, _now timestamptz,
    OUT ids bigint[], OUT started bigint[], OUT size integer)
LANGUAGE plpgsql AS $$
DECLARE
    _run weir.ready;
BEGIN
    DELETE FROM weir.ready
    WHERE queue = _lane.queue AND priority = _lane.priority AND key = _lane.key AND seq = _lane.head
    RETURNING * INTO STRICT _run;
    IF cardinality(_run.ids) = 1 THEN
        PERFORM weir.put_lanes(ARRAY[_old_row], ARRAY[_lane], _now);
    ELSE -- The rest of the run becomes the head of the lane.
        INSERT INTO weir.ready (seq, run_at, priority, alone, queue, key, ids, sizes)
        VALUES (_run.ids[2], _run.run_at, _run.priority, false, _run.queue, _run.key, _run.ids[2:], _run.sizes[2:]);
        UPDATE weir.lane
        SET version = nextval('weir.version'), ready = _lane.ready, pass = _lane.pass, head = _run.ids[2],
            charged = 0, lent = 0
        WHERE ctid = _old_row;
    END IF;
    ids := _run.ids[:1];
    started := CASE WHEN NOT _run.alone THEN ids END;
    size := _run.sizes[1];
    INSERT INTO weir.held (lease, token, claimed_at, started_at, queue, ids)
    VALUES (_lease, _token, _now, CASE WHEN NOT _run.alone THEN _now END, _lane.queue, weir.ranges(ids));
END $$;
