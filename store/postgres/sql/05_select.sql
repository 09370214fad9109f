-- Choosing the lanes that a claim takes its jobs from. This restates Band.Select of the Go package fair, and reads no
-- table.

-- Reports whether lane number _a goes before lane number _b.
CREATE OR REPLACE FUNCTION weir.precedes(_pass bigint[], _tie_breaker bigint[], _a integer, _b integer) RETURNS boolean
LANGUAGE sql IMMUTABLE AS $$ SELECT (_pass[_a], _tie_breaker[_a]) < (_pass[_b], _tie_breaker[_b]) $$;

-- Selects up to _jobs jobs from _lanes, which are the band's first _jobs + 1 runnable lanes, or all of them, in order.
-- The lanes that the want bars are left out, and _first_barred has the pass and the tie-breaker of the first of them.
-- The other arguments are the fields of fair.Terms, with NULL for no limit. The results are:
--
--   served      the lanes that gave jobs, as they now are; these are always the first few of _lanes
--   taken       for each of those lanes, how many jobs it gave
--   picks       for each job, in order, the number of its lane
--   needs_slot  whether the selection stopped at a job that may not be prefetched, and would have got no slot
--
-- The loop runs once for each job, and a call in PL/pgSQL is slow. So the function is long, and keeps the lanes' fields
-- in plain arrays. The lanes that wait to be picked are in two places. A lane that has just been served usually belongs
-- behind all others, and goes to the end of a sorted list. If it belongs further forward, it goes into a binary heap.
CREATE OR REPLACE FUNCTION weir.select_jobs(
    INOUT band weir.tier,
    _lanes weir.lane[],
    _jobs integer,
    _capacity integer[] DEFAULT NULL,
    _slots integer DEFAULT NULL,
    _prefetchable integer DEFAULT NULL,
    _lane_prefetchable integer[] DEFAULT NULL,
    _caps integer[] DEFAULT NULL,
    _run integer DEFAULT 0,
    _whole integer DEFAULT NULL,
    _first_barred bigint[] DEFAULT NULL,
    OUT served weir.lane[], OUT taken integer[], OUT picks integer[], OUT needs_slot boolean)
LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    _lane weir.lane;
    _virtual_time bigint := band.level;
    _band_stride bigint := weir.stride(band.weight);
    _skipped integer := 0;
    _left_in_run integer := 0;
    _is_spent boolean; -- the lane that has just been served can give no more
    _first bigint[] := _first_barred; -- the pass and the tie-breaker of the first lane that stays runnable

    -- These arrays have an element for each lane.
    _pass bigint[];
    _tie_breaker bigint[];
    _stride bigint[];
    _ready bigint[];
    _had bigint[]; -- _ready as it was before the selection

    -- These variables hold numbers of lanes.
    _best integer := 1; -- the lane that goes next
    _previous integer;  -- the lane that has just been served
    _pacer integer;     -- the lane that the virtual time keeps up with
    _sinking integer;   -- the lane that is moving down the heap
    _list integer[];
    _heap integer[];

    -- These are positions in the list and the heap.
    _front integer := 1;
    _back integer := 0;
    _heap_size integer := 0;
    _node integer;
    _child integer;
BEGIN
    FOREACH _lane IN ARRAY _lanes LOOP
        _back := _back + 1;
        _list[_back] := _back;
        _pass[_back] := _lane.pass;
        _tie_breaker[_back] := _lane.ticket;
        _stride[_back] := weir.stride(_lane.weight);
        _ready[_back] := _lane.ready;
    END LOOP;
    _had := _ready;

    -- The band's only runnable lane gives all but its last job in one step.
    IF band.weight = _lane.weight AND _run <= 1 THEN
        _skipped := least(_jobs, _caps[1], _capacity[1], _prefetchable, _lane_prefetchable[1]) - 1;
        _skipped := greatest(0, _skipped);
    END IF;
    IF _skipped > 0 THEN
        _caps[1] := _caps[1] - _skipped;
        _capacity[1] := _capacity[1] - _skipped;
        picks := array_fill(1, ARRAY[_skipped]);
        _pass[1] := _pass[1] + _skipped * _stride[1];
        _ready[1] := _ready[1] - _skipped;
        _virtual_time := greatest(
            _virtual_time,
            _pass[1],
            least(_virtual_time + _skipped * _band_stride, _pass[1] + _stride[1] - 1));
    END IF;

    FOR _pick IN _skipped + 1.._jobs LOOP
        -- Apply limits, caps and runs. The usual job skips all this with one test.
        IF _capacity[_best] IS NOT NULL OR _caps[_best] IS NOT NULL OR _run > 1 THEN
            needs_slot := _capacity[_best] IS NOT NULL AND _pick > _slots AND (
                _run > 1 OR _pick > _prefetchable OR _had[_best] - _ready[_best] >= _lane_prefetchable[_best]);
            EXIT WHEN needs_slot;
            IF _run > 1 AND _left_in_run = 0 THEN -- A run begins, as in Terms.RunLength.
                _left_in_run := least(
                    _run,
                    _ready[_best],
                    _caps[_best],
                    _capacity[_best],
                    CASE WHEN _capacity[_best] IS NOT NULL THEN _slots - _pick + 1 END);
                EXIT WHEN _pick - 1 + _left_in_run > _whole;
                _left_in_run := least(_left_in_run, _jobs - _pick + 1);
            END IF;
            _capacity[_best] := _capacity[_best] - 1;
            _caps[_best] := _caps[_best] - 1;
            IF _left_in_run > 0 THEN
                _left_in_run := _left_in_run - 1;
                IF _left_in_run > 0 THEN -- The lane stays first until its run ends, as in Band.ServeInRun.
                    picks[_pick] := _best;
                    _pass[_best] := _pass[_best] + _stride[_best];
                    _ready[_best] := _ready[_best] - 1;
                    CONTINUE;
                END IF;
            END IF;
        END IF;

        -- Take the lane off the front of the list, or off the top of the heap.
        IF _best = _list[_front] THEN
            _front := _front + 1;
        ELSE
            _sinking := _heap[_heap_size];
            _heap_size := _heap_size - 1;
            _node := 1;
            LOOP
                _child := 2 * _node;
                EXIT WHEN _child > _heap_size;
                IF _child < _heap_size AND weir.precedes(_pass, _tie_breaker, _heap[_child + 1], _heap[_child]) THEN
                    _child := _child + 1;
                END IF;
                EXIT WHEN weir.precedes(_pass, _tie_breaker, _sinking, _heap[_child]);
                _heap[_node] := _heap[_child];
                _node := _child;
            END LOOP;
            _heap[_node] := _sinking;
        END IF;

        -- Serve one job.
        picks[_pick] := _best;
        _pass[_best] := _pass[_best] + _stride[_best];
        _ready[_best] := _ready[_best] - 1;

        -- Put the lane back, unless it has run out of jobs or capacity, or has reached its cap.
        _is_spent := _ready[_best] = 0 OR _capacity[_best] = 0 OR _caps[_best] = 0;
        IF _is_spent THEN
            IF _ready[_best] = 0 OR _capacity[_best] = 0 THEN
                band.weight := band.weight - _lanes[_best].weight;
            ELSE
                _first := least(_first, ARRAY[_pass[_best], _tie_breaker[_best]]);
            END IF;
        ELSIF _front > _back OR weir.precedes(_pass, _tie_breaker, _list[_back], _best) THEN
            _back := _back + 1;
            _list[_back] := _best;
        ELSE
            _heap_size := _heap_size + 1;
            _node := _heap_size;
            WHILE _node > 1 AND weir.precedes(_pass, _tie_breaker, _best, _heap[_node / 2]) LOOP
                _heap[_node] := _heap[_node / 2];
                _node := _node / 2;
            END LOOP;
            _heap[_node] := _best;
        END IF;

        -- Find the lane that goes next. It is NULL if no lane is left.
        _previous := _best;
        _best := CASE
            WHEN _heap_size = 0 THEN _list[_front]
            WHEN _front <= _back AND weir.precedes(_pass, _tie_breaker, _list[_front], _heap[1]) THEN _list[_front]
            ELSE _heap[1]
        END;

        -- Move the virtual time, as Band.Serve does. A lane that has just used up its capacity or its cap drops out
        -- only after that, so it still counts here.
        _pacer := CASE
            WHEN _is_spent AND _ready[_previous] > 0
                 AND weir.precedes(_pass, _tie_breaker, _best, _previous) IS NOT TRUE THEN _previous
            ELSE _best
        END;
        IF _pacer IS NOT NULL THEN
            _virtual_time := greatest(
                _virtual_time,
                _pass[_pacer],
                least(_virtual_time + _band_stride, _pass[_pacer] + _stride[_pacer] - 1));
        END IF;
        IF _is_spent THEN
            EXIT WHEN _best IS NULL;
            _band_stride := weir.stride(band.weight);
        END IF;
    END LOOP;

    -- Copy the arrays back into the rows of the lanes that were served, and of the band.
    FOR _i IN 1..cardinality(_lanes) LOOP
        _lane := _lanes[_i];
        EXIT WHEN _ready[_i] = _lane.ready;
        taken[_i] := _lane.ready - _ready[_i];
        IF _capacity[_i] = 0 THEN
            _lane.until := weir.until_full();
            band.ready := band.ready - _ready[_i];
        END IF;
        band.ready := band.ready - taken[_i];
        _lane.ready := _ready[_i];
        _lane.pass := _pass[_i];
        served[_i] := _lane;
        band.top := greatest(band.top, _lane.pass + _stride[_i]);
    END LOOP;
    IF band.ready = 0 THEN
        band.level := greatest(_virtual_time, band.top);
    ELSE
        band.level := _virtual_time;
        IF _best IS NOT NULL THEN
            _first := least(_first, ARRAY[_pass[_best], _tie_breaker[_best]]);
        END IF;
        band.from_pass := _first[1];
        band.from_ticket := _first[2];
    END IF;
END $$;
