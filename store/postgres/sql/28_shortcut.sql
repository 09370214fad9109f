-- Shortcuts for a light load, in which an exchange moves a few jobs in each queue. Each function handles only a simple
-- case, and has the same effect there as the general code.
--
-- The general statements are written for thousands of jobs, and cost more to start than to run. The shortcuts are kept
-- because, measured together, they markedly cut the time from a job's enqueue to its start.

-- Stands in for weir.change_keys when one job takes a permit or, with a _sign of -1, frees one. Usually that neither
-- blocks nor unblocks anything, so the key's lanes need not be read.
CREATE OR REPLACE FUNCTION weir.count_permit(_queue weir.queue, _key_name text, _sign integer, _now timestamptz)
RETURNS weir.queue
LANGUAGE plpgsql AS $$
DECLARE
    _now_micros bigint := weir.micros(_now);
    _started integer := greatest(_sign, 0);
    _found record;
    _key weir.key;
    _limits weir.limits;
    _ignored text;
BEGIN
    SELECT * INTO _found FROM weir.find_key(_queue.name, _key_name);
    _key := coalesce(_found.key_row, weir.blank_key(_queue.name, _key_name));
    _limits := weir.limits_of(_queue, _key.limits);
    _key.seats := _key.seats + _sign;
    _key.turn := weir.advance_rate(_limits, _key.turn, _started, _now_micros);
    _key := weir.recompute_key(_queue, _key, _limits, _now_micros);
    IF _key.until > 0 OR (_found.key_row).until > 0 OR weir.slows(_queue.limits) THEN
        RETURN weir.change_keys(_queue, ARRAY[weir.mark_dirty(_key_name, _sign, _started)], _now);
    END IF;
    _ignored := weir.put_keys(ARRAY[_found.tid], ARRAY[_key]);
    _queue.seats := _queue.seats + _sign;
    RETURN _queue;
END $$;

-- Stands in for weir.record_successes if one step covers exactly one row of weir.held, and the jobs have no stops and
-- hold no other job back. If the queue has permits, the step must be for one job, and no job may be waiting in a lane.
-- In any other case it does nothing.
CREATE OR REPLACE FUNCTION weir.succeed_whole_claim(
    _queue weir.queue, _lease bigint, _token bigint, _first_id bigint, _last_id bigint, _ran interval, _result bytea,
    _now timestamptz)
RETURNS weir.queue
LANGUAGE plpgsql AS $$
DECLARE
    _count bigint := _last_id - _first_id + 1;
    _has_tags boolean;
    _permit weir.seat;
BEGIN
    IF _queue.stopping > 0 OR (_queue.seats > 0 AND (_count > 1 OR _queue.ready > 0)) THEN
        RETURN _queue;
    END IF;
    IF _queue.scheduled > 0 THEN
        IF EXISTS (SELECT FROM weir.status WHERE behind > 0 AND behind BETWEEN _first_id AND _last_id)
           OR EXISTS (SELECT FROM weir.ordering WHERE id BETWEEN _first_id AND _last_id AND stage IS NOT NULL) THEN
            RETURN _queue;
        END IF;
    END IF;
    -- With the operator = in place of multirange_eq, the planner could choose the index on ids.
    DELETE FROM weir.held
    WHERE lease = _lease AND token = _token AND queue = _queue.name
      AND multirange_eq(ids, int8multirange(int8range(_first_id, _last_id + 1)));
    IF NOT FOUND THEN
        RETURN _queue;
    END IF;

    INSERT INTO weir.finished (first_id, last_id, started_at, finished_at, queue, state, result)
    VALUES (_first_id, _last_id, _now - _ran, _now, _queue.name, 'succeeded', _result)
    RETURNING EXISTS (SELECT FROM weir.tags_of(_first_id, _last_id, _on_success => '{t}')) INTO _has_tags;
    IF _has_tags THEN
        PERFORM weir.post_successes(
            _queue.name,
            _ids => int8multirange(int8range(_first_id, _last_id + 1)),
            _with_results => weir.ranges(CASE WHEN _result IS NULL THEN '{}' ELSE ARRAY[_first_id] END),
            _now => _now);
    END IF;
    _queue.running := _queue.running - _count;
    _queue.succeeded := _queue.succeeded + _count;
    _queue.ended := _queue.ended + _count;
    IF _queue.seats > 0 THEN
        DELETE FROM weir.seat WHERE id = _first_id RETURNING * INTO _permit;
        IF _permit.lent THEN -- A program of format 1 has charged the job's lane, which must be written again.
            _queue := weir.change_keys(
                _queue, ARRAY[weir.mark_dirty(_permit.key, _permits => -1), weir.mark_dirty(_permit.key)], _now);
        ELSIF FOUND THEN
            _queue := weir.count_permit(_queue, _permit.key, -1, _now);
        END IF;
    END IF;
    RETURN _queue;
END $$;

-- Returns jobs in the order in which a claim takes them, if their lanes have equal weights and no debts.
CREATE OR REPLACE FUNCTION weir.in_fair_order(_ids bigint[], _priorities smallint[], _keys text[]) RETURNS bigint[]
LANGUAGE plpgsql IMMUTABLE AS $$
BEGIN
    RETURN ARRAY(
        SELECT id
        FROM (SELECT unnest(_ids) AS id, unnest(_priorities) AS priority, unnest(_keys) COLLATE "C" AS key) AS jobs
        WINDOW lane AS (PARTITION BY priority, key ORDER BY id)
        ORDER BY priority, row_number() OVER lane, first_value(id) OVER lane);
END $$;

-- Stands in for weir.absorb and weir.claim if a few single jobs have arrived at a queue that has no other job to run,
-- and all of them can start at once. Their lanes would end up with no debt, so no lane or band is written, and the
-- want's charges would be forgiven at once. In any other case it does nothing, and ids is NULL.
--
-- _room is the bytes that the jobs may have. size is the bytes that they do have. The other results are as for
-- weir.claim.
CREATE OR REPLACE FUNCTION weir.claim_arrivals(
    INOUT queue weir.queue, _slots integer, _room bigint, _steering_json text, _run integer,
    _lease bigint, _token bigint, _now timestamptz,
    OUT ids bigint[], OUT size bigint, OUT weights json[], OUT limit_status weir.note)
LANGUAGE plpgsql AS $$
DECLARE
    -- Steering and runs can change the order of jobs, which matters only if there are several.
    _max_jobs integer := CASE WHEN _steering_json = '' AND _run <= 1 THEN least(_slots, 16) ELSE 1 END;
    _job record;
    _rows tid[];
    _ids bigint[] := '{}';
    _priorities smallint[];
    _keys text[];

    -- These are about limits.
    _limits weir.limits;
    _limited_ids bigint[];
    _spacing bigint;
BEGIN
    size := 0;
    FOR _job IN
        SELECT arrival.*, found.key_row,
               pg_snapshot_xmax(pg_current_snapshot()) AS seen_below,
               ARRAY(SELECT pg_snapshot_xip(pg_current_snapshot())) AS unseen
        FROM weir.arrivals(queue.name, queue.seen_below, queue.unseen) AS arrival
        LEFT JOIN LATERAL weir.find_key(queue.name, arrival.key) AS found ON true
    LOOP
        IF _job.jobs > 1 OR _job.scheduled OR (_job.key_row).until > 0 THEN
            RETURN;
        END IF;
        IF _job.seq < 0 THEN -- The job is urgent, which changes the order if there are others.
            _max_jobs := least(_max_jobs, 1);
        END IF;
        IF _steering_json <> '' THEN
            IF _job.key = ANY ((weir.parse_steering(_steering_json)).barred) THEN
                RETURN;
            END IF;
        END IF;
        IF (_job.key_row).weight <> weir.default_weight() THEN
            weights := ARRAY[json_build_object('key', _job.key, 'weight', (_job.key_row).weight)];
            _max_jobs := 1;
        END IF;
        IF queue.governed THEN
            _limits := weir.limits_of(queue, (_job.key_row).limits);
            IF weir.needs_permits(queue, _limits) THEN
                _max_jobs := least(
                    _max_jobs,
                    weir.capacity(queue.limits, queue.seats, queue.turn, weir.micros(_now)),
                    weir.capacity(
                        _limits, coalesce((_job.key_row).seats, 0), coalesce((_job.key_row).turn, 0),
                        weir.micros(_now)));
                _limited_ids := _limited_ids || _job.first_id;
                _spacing := least(_spacing, _limits.spacing, (queue.limits).spacing);
            END IF;
        END IF;
        IF cardinality(_ids) >= _max_jobs THEN
            RETURN;
        END IF;
        _rows := _rows || _job.tid;
        _ids := _ids || _job.first_id;
        _priorities := _priorities || _job.priority;
        _keys := _keys || _job.key;
        size := size + _job.first_size;
    END LOOP;

    IF _rows IS NULL THEN
        ids := '{}';
        RETURN;
    ELSIF cardinality(_ids) = 1 THEN
        ids := _ids;
    ELSIF size < _room THEN
        ids := weir.in_fair_order(_ids, _priorities, _keys);
    ELSE
        RETURN;
    END IF;

    DELETE FROM weir.arrival WHERE ctid = ANY (_rows);
    FOR _i IN 1..cardinality(_ids) LOOP -- Each job gets a row of its own, so that its success covers a whole row.
        INSERT INTO weir.held (lease, token, claimed_at, started_at, queue, ids)
        VALUES (_lease, _token, _now, _now, queue.name, int8multirange(int8range(_ids[_i], _ids[_i] + 1)));
        IF _ids[_i] = ANY (_limited_ids) THEN
            INSERT INTO weir.seat (id, priority, lent, key) VALUES (_ids[_i], _priorities[_i], false, _keys[_i]);
            queue := weir.count_permit(queue, _keys[_i], 1, _now);
            limit_status.seated := true;
            limit_status.spacing := _spacing;
        END IF;
    END LOOP;
    queue.arrived := queue.arrived + cardinality(ids);
    queue.running := queue.running + cardinality(ids);
    queue.seen_below := _job.seen_below;
    queue.unseen := _job.unseen;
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

-- Stands in for weir.add_jobs if there is one job, which is ready at once and does not expire. It notifies without the
-- trigger, so its transaction must commit straight away.
CREATE OR REPLACE FUNCTION weir.add_plain_job(
    _format integer, _clock timestamptz, _payload bytea, _kind text, _queue text, _key text, _priority smallint,
    _attempts integer, _max_stalls integer, _backoff bigint, _timeout bigint, _meta bytea)
RETURNS bigint
LANGUAGE plpgsql AS $$
DECLARE
    _now timestamptz := coalesce(_clock, clock_timestamp());
    _checked boolean := weir.check_format(_format) AND weir.check_sequences();
    _id bigint := nextval('weir.number');
    _ignored text;
BEGIN
    INSERT INTO weir.job (
        id, created_at, backoff, timeout, attempts, max_stalls, priority, queue, key, kind, meta, payload)
    VALUES (_id, _now, _backoff, _timeout, _attempts, _max_stalls, _priority, _queue, _key, _kind, _meta, _payload);
    INSERT INTO weir.arrival (seq, run_at, priority, scheduled, rings, queue, key, ids, sizes)
    VALUES (_id, _now, _priority, false, false, _queue, _key, ARRAY[_id],
            ARRAY[length(_payload) + coalesce(length(_meta), 0)]);
    _ignored := weir.notify('work ' || _queue);
    RETURN _id;
END $$;

-- Stands in for weir.add_durably, for a job that weir.add_plain_job can add.
CREATE OR REPLACE PROCEDURE weir.add_plain_job_durably(
    _format integer, _clock timestamptz, _payload bytea, _kind text, _queue text, _key text, _priority smallint,
    _attempts integer, _max_stalls integer, _backoff bigint, _timeout bigint, _meta bytea,
    INOUT id bigint, INOUT refusals json)
LANGUAGE plpgsql AS $$
DECLARE
    _ignored text;
BEGIN
    IF current_setting('transaction_isolation') <> 'read committed' THEN
        COMMIT;
        SET TRANSACTION ISOLATION LEVEL READ COMMITTED;
    END IF;
    _ignored := set_config('synchronous_commit', 'off', true) || weir.only_warnings();
    refusals := weir.refusals(ARRAY[_queue], ARRAY[_key], 1);
    IF refusals IS NOT NULL THEN
        RETURN;
    END IF;
    id := weir.add_plain_job(
        _format, _clock, _payload, _kind, _queue, _key, _priority, _attempts, _max_stalls, _backoff, _timeout, _meta);
    CALL weir.finish(_notices => '{}', _heard_at => NULL, _flush => true);
END $$;
