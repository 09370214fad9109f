-- Under a light load an exchange moves one job each way, and statements that are
-- written for thousands cost more to start than to run. Each of these does for the
-- simplest case just what the general way would.

-- Records the success of all the jobs of one hold. In any other case it does nothing.
CREATE OR REPLACE FUNCTION weir.succeed_at_once(
    _q weir.queue, _lease bigint, _token bigint, _first_id bigint, _last_id bigint, _ran interval, _result bytea, _now timestamptz)
RETURNS weir.queue
LANGUAGE plpgsql AS $$
DECLARE
    _n bigint := _last_id - _first_id + 1;
BEGIN
    DELETE FROM weir.held
    WHERE lease = _lease AND token = _token AND queue = _q.name AND _q.stopping = 0
      AND (_q.scheduled = 0 OR NOT EXISTS (SELECT FROM weir.status WHERE behind > 0 AND behind BETWEEN _first_id AND _last_id))
      AND multirange_eq(ids, int8multirange(int8range(_first_id, _last_id + 1))); -- an operator would invite the wrong index
    IF FOUND THEN
        INSERT INTO weir.finished VALUES (_first_id, _last_id, _now - _ran, _now, _q.name, 'succeeded', _result);
        _q.running := _q.running - _n;
        _q.succeeded := _q.succeeded + _n;
        _q.ended := _q.ended + _n;
    END IF;
    RETURN _q;
END $$;

-- Gives a free slot the one job that has arrived at a queue with nothing else to
-- run. Its lane would be left with no debt, and so it needs none. In any other
-- case this does nothing, and ids is NULL.
CREATE OR REPLACE FUNCTION weir.hand_over(
    INOUT q weir.queue, _lease bigint, _token bigint, _ahead interval, _now timestamptz, OUT ids bigint[], OUT size integer)
LANGUAGE plpgsql AS $$
DECLARE
    _snapshot pg_snapshot;
    _found tid[];
    _taken record;
BEGIN
    size := 0;
    SELECT pg_current_snapshot(), ARRAY(SELECT tid FROM weir.arrivals(q.name, q.seen_below, q.unseen) LIMIT 2) INTO _snapshot, _found;
    IF cardinality(_found) <> 1 OR q.paused OR q.due_from <= _now + _ahead THEN
        RETURN;
    END IF;
    DELETE FROM weir.arrival AS a
    WHERE ctid = _found[1] AND cardinality(a.ids) = 1 AND NOT scheduled
      AND (SELECT until > 0 FROM weir.key WHERE queue = a.queue AND key = a.key ORDER BY version DESC LIMIT 1) IS NOT TRUE
    RETURNING a.ids, sizes[1] AS size, ARRAY(SELECT pg_snapshot_xip(_snapshot)) AS open INTO _taken;
    IF FOUND THEN
        ids := _taken.ids;
        size := _taken.size;
        INSERT INTO weir.held VALUES (_lease, _token, _now, _now, q.name, weir.ranges(ids));
        q.arrived := q.arrived + 1;
        q.running := q.running + 1;
        q.seen_below := pg_snapshot_xmax(_snapshot);
        q.unseen := _taken.open;
    END IF;
END $$;

-- Gives a free slot the first job of a lane, and replaces the row _old with the
-- lane as that leaves it.
CREATE OR REPLACE FUNCTION weir.take_first(
    _old tid, _lane weir.lane, _lease bigint, _token bigint, _now timestamptz, OUT ids bigint[], OUT started bigint[], OUT size integer)
LANGUAGE plpgsql AS $$
DECLARE
    _run weir.ready;
BEGIN
    DELETE FROM weir.ready WHERE queue = _lane.queue AND priority = _lane.priority AND key = _lane.key AND seq = _lane.head
    RETURNING * INTO STRICT _run;
    IF cardinality(_run.ids) = 1 THEN
        PERFORM weir.put_lanes(ARRAY[_old], ARRAY[_lane], _now);
    ELSE
        INSERT INTO weir.ready VALUES (_run.ids[2], _run.run_at, _run.priority, false, _run.queue, _run.key, _run.ids[2:], _run.sizes[2:]);
        UPDATE weir.lane SET version = nextval('weir.version'), ready = _lane.ready, pass = _lane.pass, head = _run.ids[2] WHERE ctid = _old;
    END IF;
    ids := _run.ids[:1];
    started := CASE WHEN NOT _run.alone THEN ids END;
    size := _run.sizes[1];
    INSERT INTO weir.held VALUES (_lease, _token, _now, CASE WHEN NOT _run.alone THEN _now END, _lane.queue, weir.ranges(ids));
END $$;
