-- The arithmetic of package fair, which gives the reasons. It reads no table.

CREATE OR REPLACE FUNCTION weir.stride(_weight bigint) RETURNS bigint
LANGUAGE sql IMMUTABLE AS $$ SELECT greatest(1, 27720000000000 / _weight) $$;

-- Keeps the tier's sums as a lane enters or leaves the order.
CREATE OR REPLACE FUNCTION weir.change_lane(INOUT tier weir.tier, INOUT lane weir.lane, _ready bigint, _paused boolean)
LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    _was boolean := lane.ready > 0 AND NOT lane.paused;
BEGIN
    IF _was THEN
        tier.weight := tier.weight - lane.weight;
        tier.ready := tier.ready - lane.ready;
    END IF;
    lane.ready := _ready;
    lane.paused := _paused;
    IF _ready > 0 AND NOT _paused THEN
        tier.weight := tier.weight + lane.weight;
        tier.ready := tier.ready + _ready;
        IF NOT _was THEN
            lane.pass := greatest(lane.pass, tier.level);
        END IF;
        IF tier.ready = _ready OR (lane.pass, lane.ticket) < (tier.from_pass, tier.from_ticket) THEN
            tier.from_pass := lane.pass;
            tier.from_ticket := lane.ticket;
        END IF;
    END IF;
    IF tier.ready = 0 THEN
        tier.level := greatest(tier.level, tier.top);
    END IF;
END $$;

CREATE OR REPLACE FUNCTION weir.weigh_lane(INOUT tier weir.tier, INOUT lane weir.lane, _weight bigint)
LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    _runnable boolean := lane.ready > 0 AND NOT lane.paused;
BEGIN
    IF _runnable THEN
        tier.weight := tier.weight + _weight - lane.weight;
    END IF;
    IF lane.pass > tier.level OR _runnable AND _weight > lane.weight THEN
        lane.pass := tier.level + trunc((lane.pass - tier.level)::float8 * lane.weight::float8 / _weight::float8)::bigint;
        tier.top := greatest(tier.top, lane.pass);
    END IF;
    lane.weight := _weight;
END $$;

CREATE OR REPLACE FUNCTION weir.before(_pass bigint[], _ticket bigint[], _a integer, _b integer) RETURNS boolean
LANGUAGE sql IMMUTABLE AS $$ SELECT (_pass[_a], _ticket[_a]) < (_pass[_b], _ticket[_b]) $$;

-- Serves _n jobs from _lanes, which are the tier's first _n + 1 runnable lanes, or
-- all of them, in order. The lanes that it serves are the first few of those.
-- taken has the number of jobs for each, and turns the lane of each job.
CREATE OR REPLACE FUNCTION weir.deal(
    INOUT tier weir.tier, _lanes weir.lane[], _n integer,
    OUT served weir.lane[], OUT taken integer[], OUT turns integer[])
LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    _lane weir.lane;
    _pass bigint[];
    _ticket bigint[];
    _stride bigint[];
    _left bigint[];
    _line integer[]; -- a lane that has been served mostly goes to the back of this,
    _first integer := 1;
    _last integer := 0;
    _heap integer[]; -- and waits in this if it is due again sooner
    _size integer := 0;
    _level bigint := tier.level;
    _step bigint := weir.stride(tier.weight);
    _l integer := 1;
    _moved integer;
    _at integer;
    _child integer;
BEGIN
    FOREACH _lane IN ARRAY _lanes LOOP
        _last := _last + 1;
        _line[_last] := _last;
        _pass[_last] := _lane.pass;
        _ticket[_last] := _lane.ticket;
        _stride[_last] := weir.stride(_lane.weight);
        _left[_last] := _lane.ready;
    END LOOP;

    FOR _turn IN 1.._n LOOP
        turns[_turn] := _l;
        IF _l = _line[_first] THEN
            _first := _first + 1;
        ELSE
            _moved := _heap[_size];
            _size := _size - 1;
            _at := 1;
            LOOP
                _child := 2 * _at;
                EXIT WHEN _child > _size;
                IF _child < _size AND weir.before(_pass, _ticket, _heap[_child + 1], _heap[_child]) THEN
                    _child := _child + 1;
                END IF;
                EXIT WHEN weir.before(_pass, _ticket, _moved, _heap[_child]);
                _heap[_at] := _heap[_child];
                _at := _child;
            END LOOP;
            _heap[_at] := _moved;
        END IF;

        _pass[_l] := _pass[_l] + _stride[_l];
        _left[_l] := _left[_l] - 1;
        IF _left[_l] = 0 THEN
            tier.weight := tier.weight - _lanes[_l].weight;
            EXIT WHEN _first > _last AND _size = 0;
        ELSIF _first > _last OR weir.before(_pass, _ticket, _line[_last], _l) THEN
            _last := _last + 1;
            _line[_last] := _l;
        ELSE
            _size := _size + 1;
            _at := _size;
            WHILE _at > 1 AND weir.before(_pass, _ticket, _l, _heap[_at / 2]) LOOP
                _heap[_at] := _heap[_at / 2];
                _at := _at / 2;
            END LOOP;
            _heap[_at] := _l;
        END IF;

        _moved := _l;
        _l := CASE WHEN _size = 0 OR _first <= _last AND weir.before(_pass, _ticket, _line[_first], _heap[1]) THEN _line[_first] ELSE _heap[1] END;
        _level := greatest(_level, _pass[_l], least(_level + _step, _pass[_l] + _stride[_l] - 1));
        IF _left[_moved] = 0 THEN
            _step := weir.stride(tier.weight);
        END IF;
    END LOOP;

    FOR _i IN 1..cardinality(_lanes) LOOP
        _lane := _lanes[_i];
        EXIT WHEN _left[_i] = _lane.ready;
        taken[_i] := _lane.ready - _left[_i];
        _lane.ready := _left[_i];
        _lane.pass := _pass[_i];
        served[_i] := _lane;
        tier.top := greatest(tier.top, _lane.pass);
    END LOOP;
    tier.ready := tier.ready - _n;
    tier.level := CASE WHEN tier.ready = 0 THEN greatest(_level, tier.top) ELSE _level END;
    tier.from_pass := _pass[_l];
    tier.from_ticket := _ticket[_l];
END $$;
