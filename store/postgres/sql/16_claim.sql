-- Giving jobs to a lease. weir.claim answers one want, by taking jobs from one band after another.

-- Returns the scheduled jobs that are due between two times, the earliest first. _fresh chooses between the jobs that
-- have been scheduled since they were added, and all others. Successors are never due.
CREATE OR REPLACE FUNCTION weir.due_jobs(
    _queue_name text, _fresh boolean, _from timestamptz, _to timestamptz, _limit integer)
RETURNS TABLE (id bigint, run_at timestamptz)
LANGUAGE sql STABLE AS $$
    SELECT id, run_at FROM weir.status
    WHERE scheduled AND behind IS NULL AND queue = _queue_name AND fresh = _fresh AND run_at BETWEEN _from AND _to
    ORDER BY run_at, id
    LIMIT _limit
$$;

-- The most due jobs that one want moves into their lanes. It is store.MaxPromote.
CREATE OR REPLACE FUNCTION weir.max_promoted() RETURNS integer
LANGUAGE sql IMMUTABLE AS $$ SELECT 1000 $$;

-- Finds a queue's next scheduled job, given that none is due before _from. run_at is when it is due. counts_as_due is
-- when the first job will count as due, which for a fresh job is sooner by _ahead.
CREATE OR REPLACE FUNCTION weir.next_due(
    _queue_name text, _from timestamptz, _ahead interval, OUT run_at timestamptz, OUT counts_as_due timestamptz)
LANGUAGE plpgsql STABLE AS $$
BEGIN
    SELECT least(next_fresh, next_other), least(next_fresh - _ahead, next_other)
    INTO run_at, counts_as_due
    FROM (
        SELECT (SELECT job.run_at FROM weir.due_jobs(_queue_name, true, _from, 'infinity', 1) AS job) AS next_fresh,
               (SELECT job.run_at FROM weir.due_jobs(_queue_name, false, _from, 'infinity', 1) AS job) AS next_other
        OFFSET 0
    ) AS next;
END $$;

-- Moves due jobs into their lanes, and makes the queue's due_from exact. Fresh jobs count as due sooner by _ahead.
-- next_due is when the next scheduled job will count as due.
CREATE OR REPLACE FUNCTION weir.promote(
    INOUT queue weir.queue, _ahead interval, _now timestamptz, OUT next_due timestamptz)
LANGUAGE plpgsql AS $$
DECLARE
    _steps weir.step[];
    _next record;
BEGIN
    IF queue.due_from <= _now + _ahead THEN
        _steps := ARRAY(
            SELECT weir.step('promote', NULL, id)
            FROM (
                SELECT * FROM weir.due_jobs(queue.name, true, queue.due_from, _now + _ahead, weir.max_promoted())
                UNION ALL
                SELECT * FROM weir.due_jobs(queue.name, false, queue.due_from, _now, weir.max_promoted())
            ) AS jobs
            ORDER BY run_at, id
            LIMIT weir.max_promoted());
        queue := (weir.move_unclaimed(queue, _steps, _now)).queue;
    END IF;
    _next := weir.next_due(queue.name, queue.due_from, _ahead);
    queue.due_from := _next.run_at;
    next_due := _next.counts_as_due;
END $$;

-- Makes a weir.want.
CREATE OR REPLACE FUNCTION weir.new_want(_count integer, _slots integer, _bytes bigint, _slot_bytes bigint)
RETURNS weir.want
LANGUAGE sql IMMUTABLE AS $$ SELECT ROW(_count, _slots, _bytes, _slot_bytes)::weir.want $$;

-- Finds the jobs that weir.select_jobs has picked, and subtracts them from the want. It stops at the first job that
-- does not fit in the want's bytes. The results are:
--
--   ids      the jobs that fit, in the order of the picks
--   started  those of them that get a slot, and need not run alone
--   runs     the rows of weir.ready that have the picked jobs
CREATE OR REPLACE FUNCTION weir.read_selection(
    _served weir.lane[], _taken integer[], _picks integer[], INOUT want weir.want,
    OUT ids bigint[], OUT started bigint[], OUT runs tid[])
LANGUAGE plpgsql AS $$
DECLARE
    -- These three arrays have the picked jobs, lane after lane.
    _ids bigint[];
    _sizes integer[];
    _alone boolean[];
    _next_of_lane integer[] := '{1}'; -- for each lane, the index of its next job in those arrays

    _bytes_left bigint := want.bytes;
    _unslotted_bytes bigint; -- the size of the picked jobs that have not been given a slot
    _count integer := 0;
    _lane integer;
    _job integer;
BEGIN
    SELECT array_agg(job.id), array_agg(job.size), array_agg(job.alone),
           array_agg(job.tid) FILTER (WHERE job.id = job.first_of_run), sum(job.size)
    INTO _ids, _sizes, _alone, runs, _unslotted_bytes
    FROM (SELECT unnest(_served) AS lane, unnest(_taken) AS taken) AS served, LATERAL (
        SELECT unnest(run.ids) AS id, unnest(run.sizes) AS size, run.alone, run.ctid AS tid, run.ids[1] AS first_of_run
        FROM weir.ready AS run
        WHERE queue = (lane).queue AND priority = (lane).priority AND key = (lane).key AND seq >= (lane).head
        ORDER BY seq
        LIMIT served.taken
    ) AS job;
    IF cardinality(_ids) IS DISTINCT FROM cardinality(_picks) THEN
        RAISE 'the counts of ready jobs do not match the jobs; something other than weir has changed its tables';
    END IF;
    FOR _i IN 1..cardinality(_taken) LOOP
        _next_of_lane[_i + 1] := _next_of_lane[_i] + _taken[_i];
    END LOOP;

    ids := '{}';
    started := '{}';
    FOREACH _lane IN ARRAY _picks LOOP
        _job := _next_of_lane[_lane];
        IF _count = want.slots AND cardinality(_taken) = 1 AND _unslotted_bytes <= _bytes_left THEN
            -- The slots are filled and all the other jobs fit. They come from one lane, so they are in order already.
            ids := _ids;
            _count := cardinality(_ids);
            _bytes_left := _bytes_left - _unslotted_bytes;
            EXIT;
        ELSIF _count >= want.slots THEN -- The job goes to the worker's prefetch buffer.
            _bytes_left := _bytes_left - _sizes[_job];
            EXIT WHEN _bytes_left < 0;
        ELSE -- The job gets a slot.
            EXIT WHEN want.room <= 0;
            want.room := want.room - _sizes[_job];
            _unslotted_bytes := _unslotted_bytes - _sizes[_job];
            IF NOT _alone[_job] THEN
                started := started || _ids[_job];
            END IF;
        END IF;
        _next_of_lane[_lane] := _job + 1;
        _count := _count + 1;
        ids[_count] := _ids[_job];
    END LOOP;
    want.count := want.count - _count;
    want.slots := greatest(0, want.slots - _count);
    want.bytes := _bytes_left;
END $$;

-- Gives a lease jobs from one band, and subtracts them from the want. The caller must write the band, and then apply
-- key_changes. If some lanes' keys are out of date it claims nothing, and key_changes marks those keys dirty.
-- weights is as weir.weights_of gives it.
CREATE OR REPLACE FUNCTION weir.claim_from_band(
    _queue weir.queue, INOUT band weir.tier, INOUT want weir.want, INOUT limit_status weir.note,
    _steering weir.steering, _run integer, _lease bigint, _token bigint, _now timestamptz,
    OUT ids bigint[], OUT started bigint[], OUT weights json[], OUT key_changes weir.stir[])
LANGUAGE plpgsql AS $$
DECLARE
    _count integer := least(want.count, band.ready);
    _whole integer := want.count;
    _lanes weir.lane[];
    _old_rows tid[];
    _caps integer[];
    _first_barred bigint[];
    _skipped_jobs bigint := 0;
    _steered record;
    _capacities integer[];
    _prefetchable integer[];
    _spacings bigint[];
    _selection record;
    _jobs record;
    _permits record;
    _all int8multirange;
    _started int8multirange;
BEGIN
    IF _steering.barred IS NULL AND _steering.caps IS NULL THEN
        SELECT array_agg(lane), array_agg(tid) INTO _lanes, _old_rows FROM weir.first_lanes(band, _count + 1);
    ELSE
        _steered := weir.steered_lanes(band, _steering, _count + 1);
        _lanes := _steered.lanes;
        _old_rows := _steered.tids;
        _caps := _steered.caps;
        _first_barred := _steered.first_barred;
        _skipped_jobs := _steered.skipped_jobs;
    END IF;
    IF _lanes IS NULL THEN
        IF band.ready > _skipped_jobs THEN -- A cap of 0 holds jobs back, and no job of a later band may overtake them.
            want.count := 0;
        END IF;
        RETURN;
    END IF;

    IF _queue.governed THEN
        SELECT * INTO _capacities, _prefetchable, _spacings, key_changes
        FROM weir.lane_capacities(_queue, _lanes, weir.micros(_now));
        IF key_changes IS NOT NULL THEN
            RETURN;
        END IF;
    ELSIF _count = 1 AND _run <= 1 AND want.slots > 0 AND want.room > 0 THEN -- The claim is one job for a free slot.
        _selection := weir.select_jobs(band, _lanes, _jobs => 1, _first_barred => _first_barred);
        _jobs := weir.claim_first_of_lane(_old_rows[1], _selection.served[1], _lease, _token, _now);
        band := _selection.band;
        want := weir.new_want(want.count - 1, want.slots - 1, want.bytes, want.room - _jobs.size);
        ids := _jobs.ids;
        started := _jobs.started;
        weights := weir.weights_of(_selection.served);
        RETURN;
    END IF;

    -- Select the jobs. If they turn out too large, select again for as many as fit, so that no lane pays for the rest.
    LOOP
        _selection := weir.select_jobs(
            band, _lanes, _count,
            _capacity => _capacities,
            _slots => want.slots,
            _prefetchable => weir.prefetchable(_queue.limits, _queue.seats),
            _lane_prefetchable => _prefetchable,
            _caps => _caps,
            _run => _run,
            _whole => _whole,
            _first_barred => _first_barred);
        _count := coalesce(cardinality(_selection.picks), 0);
        EXIT WHEN _count = 0;
        _jobs := weir.read_selection(_selection.served, _selection.taken, _selection.picks, want);
        ids := _jobs.ids;
        IF cardinality(ids) = _count THEN
            want := _jobs.want;
            EXIT;
        END IF;
        _count := cardinality(ids);
        want.count := _count;
    END LOOP;
    -- No job of a later band may go before those that are left in this one, unless their keys are skipped.
    IF (_selection.band).ready > _skipped_jobs THEN
        want.count := 0;
    END IF;
    IF _selection.needs_slot THEN
        limit_status.needs_slot := true;
    END IF;
    IF _count = 0 THEN
        RETURN;
    END IF;
    band := _selection.band;
    started := _jobs.started;
    weights := weir.weights_of(_selection.served);

    IF _capacities IS NOT NULL THEN
        _permits := weir.take_permits(
            _selection.served, _selection.taken, _selection.picks, ids, _capacities, _spacings);
        key_changes := _permits.key_changes;
        limit_status.seated := limit_status.seated OR key_changes IS NOT NULL;
        limit_status.spacing := least(limit_status.spacing, _permits.spacing);
    END IF;

    -- Move the jobs from weir.ready to weir.held, in one row for those that start and one for the others.
    _all := weir.ranges(ids);
    _started := CASE WHEN started = ids THEN _all ELSE weir.ranges(started) END;
    PERFORM weir.cut_ready(_jobs.runs, _all);
    PERFORM weir.put_lanes(_old_rows[:cardinality(_selection.served)], _selection.served, _now);
    INSERT INTO weir.held (lease, token, claimed_at, started_at, queue, ids)
    SELECT _lease, _token, _now, part.started_at, band.queue, part.jobs
    FROM (VALUES (_now, _started), (NULL, _all - _started)) AS part (started_at, jobs)
    WHERE NOT isempty(part.jobs);
END $$;

-- Charges a queue's lanes, and then gives a lease jobs from one band after another until the want is met. The queue
-- must have runnable jobs. first_band is the most urgent band that still has some, or NULL.
CREATE OR REPLACE FUNCTION weir.claim_from_bands(
    INOUT queue weir.queue, INOUT want weir.want,
    _steering weir.steering, _run integer, _lease bigint, _token bigint, _now timestamptz,
    OUT ids bigint[], OUT started bigint[], OUT weights json[], OUT limit_status weir.note, OUT first_band weir.tier)
LANGUAGE plpgsql AS $$
DECLARE
    _priority integer := lower(queue.priorities);
    _old_band weir.tier := weir.get_band(queue.name, _priority);
    _band weir.tier := _old_band;
    _key_changes weir.stir[];
    _claimed record;
BEGIN
    IF _steering.charges IS NOT NULL THEN
        _band := weir.charge_bands(queue, _band, _steering.charges, _now);
    END IF;

    LOOP
        IF want.count > 0 THEN
            _claimed := weir.claim_from_band(queue, _band, want, limit_status, _steering, _run, _lease, _token, _now);
            _band := _claimed.band;
            want := _claimed.want;
            limit_status := _claimed.limit_status;
            ids := ids || _claimed.ids;
            started := started || _claimed.started;
            weights := weights || _claimed.weights;
            _key_changes := _claimed.key_changes;
        END IF;
        IF NOT _band *= _old_band THEN
            queue := weir.put_band(queue, _band, _old_band.ready);
        END IF;
        IF _key_changes IS NULL THEN
            _priority := _priority + 1;
        ELSE -- The changes may block lanes, so the band must be read again.
            queue := weir.change_keys(queue, _key_changes, _now);
        END IF;

        EXIT WHEN want.count = 0;
        _priority := weir.next_priority(queue, _priority);
        EXIT WHEN _priority IS NULL;
        _old_band := weir.get_band(queue.name, _priority);
        _band := _old_band;
    END LOOP;

    -- The last band will usually do, unless key changes or a rebase have altered its row.
    IF _band.priority = lower(queue.priorities) AND _key_changes IS NULL AND _band.level < weir.rebase_at() THEN
        first_band := _band;
    ELSIF queue.runnable > 0 THEN
        first_band := weir.get_band(queue.name, lower(queue.priorities));
    END IF;
END $$;

-- Answers one want. _steering_json is as weir.parse_steering takes it. The results are:
--
--   ids              the jobs that it has claimed, in order
--   started          those of them that count as started
--   weights          the weights of their keys, as weir.weights_of gives them
--   ready, priority  the jobs that could still be claimed from the best band, and that band's priority
--   next_lanes       the answer of weir.peek, or NULL
--   next_due         when the next scheduled job is due
--   limit_status     what limits add to the answer; its fields are all NULL if no limit plays a part
CREATE OR REPLACE FUNCTION weir.claim(
    INOUT queue weir.queue, INOUT want weir.want,
    _steering_json text, _peek integer, _run integer, _lease bigint, _token bigint, _ahead interval, _now timestamptz,
    OUT ids bigint[], OUT started bigint[], OUT weights json[], OUT ready bigint, OUT priority smallint,
    OUT next_lanes json, OUT next_due timestamptz, OUT limit_status weir.note)
LANGUAGE plpgsql AS $$
DECLARE
    _was_freed boolean := queue.freed;
    _limited boolean;
    _capacity integer;
    _steering weir.steering;
    _first_band weir.tier;
    _promoted record;
    _claimed record;
BEGIN
    IF queue.due_from IS NOT NULL THEN
        _promoted := weir.promote(queue, _ahead, _now);
        queue := _promoted.queue;
        next_due := _promoted.next_due;
    END IF;
    _limited := queue.governed OR queue.freed OR queue.ready > queue.runnable;
    IF _limited THEN
        queue := weir.unblock_keys(queue, _now);
        _capacity := weir.capacity(queue.limits, queue.seats, queue.turn, weir.micros(_now));
        want.count := least(want.count, _capacity);
        _run := least(_run, _capacity);
    END IF;

    ids := '{}';
    ready := 0;
    IF queue.runnable > 0 AND _steering_json <> '' THEN
        _steering := weir.parse_steering(_steering_json);
    END IF;
    IF queue.runnable > 0 AND NOT queue.paused THEN
        _claimed := weir.claim_from_bands(queue, want, _steering, _run, _lease, _token, _now);
        queue := _claimed.queue;
        want := _claimed.want;
        ids := ids || _claimed.ids;
        started := _claimed.started;
        weights := _claimed.weights;
        limit_status := _claimed.limit_status;
        _first_band := _claimed.first_band;
        ready := coalesce(_first_band.ready, 0);
        queue.ready := queue.ready - cardinality(ids);
        queue.running := queue.running + cardinality(ids);
    ELSIF _steering.charges IS NOT NULL THEN
        PERFORM weir.charge_bands(queue, NULL, _steering.charges, _now);
    END IF;

    IF _limited THEN
        limit_status.until := weir.throttled_until(queue, weir.micros(_now));
        ready := least(ready, weir.capacity(queue.limits, queue.seats, queue.turn, weir.micros(_now)));
        -- Other workers need to hear of released jobs only if this claim has left some.
        queue.freed := _was_freed AND (ready > 0 OR limit_status.until IS NOT NULL);
    END IF;
    priority := CASE WHEN ready > 0 THEN _first_band.priority ELSE 0 END;
    IF _first_band.ready > 0 AND _peek > 0 THEN
        next_lanes := weir.peek(queue, _first_band, _steering, _peek);
    END IF;
END $$;

-- Returns as JSON until when limits block a queue, and each blocked key among those of the jobs _ids. _want is the
-- number of the want that claimed the jobs.
CREATE OR REPLACE FUNCTION weir.blocks(_queue weir.queue, _want integer, _ids bigint[], _now timestamptz) RETURNS json
LANGUAGE plpgsql STABLE AS $$
DECLARE
    _until bigint := weir.rate_opens_at(_queue.limits, _queue.turn, weir.micros(_now));
    _keys json;
BEGIN
    IF _queue.seats >= (_queue.limits).concurrency THEN
        _until := weir.until_full();
    END IF;
    SELECT json_agg(json_build_object(
        'key', claimed.key,
        'until', (found.key_row).until,
        'backlog', EXISTS (SELECT FROM weir.lanes_of(_queue.name, claimed.key) WHERE (lane).ready > 0)))
    INTO _keys
    FROM (SELECT DISTINCT (SELECT key FROM weir.job WHERE id = wanted) AS key FROM unnest(_ids) AS wanted) AS claimed,
         LATERAL weir.find_key(_queue.name, claimed.key) AS found
    WHERE (found.key_row).until > 0;
    RETURN json_build_object('want', _want, 'until', _until, 'keys', _keys);
END $$;

-- Reads the jobs that have just been claimed, in order of id, as an array for each column. statuses has further columns
-- for the few jobs that have a row in weir.status, and then lists the jobs that have attachments.
CREATE OR REPLACE FUNCTION weir.read_claims(_ids bigint[], OUT jobs record, OUT statuses record)
LANGUAGE plpgsql STABLE
SET plan_cache_mode = force_generic_plan SET jit = off SET enable_seqscan = off SET enable_bitmapscan = off AS $$
DECLARE
    _runs int8multirange := weir.ranges(_ids);
BEGIN
    SELECT array_agg(id), array_agg(kind), array_agg(key), array_agg(priority), array_agg(created_at),
           array_agg(attempts), array_agg(max_stalls), array_agg(backoff), array_agg(timeout),
           array_agg(meta), array_agg(payload)
    INTO jobs
    FROM unnest(_runs) AS run,
         LATERAL (SELECT * FROM weir.job WHERE id >= lower(run) AND id < upper(run) OFFSET 0) AS job;

    SELECT array_agg(id), array_agg(spent), array_agg(stalls), array_agg(suspect), array_agg(run_at),
           array_agg(expires_at), array_agg((SELECT checkpoint FROM weir.report WHERE id = status.id)),
           CASE WHEN EXISTS (SELECT FROM weir.attachment WHERE id >= lower(_runs) AND id < upper(_runs)) THEN
               weir.attached_among(_ids)
           END
    INTO statuses
    FROM unnest(_runs) AS run,
         LATERAL (SELECT * FROM weir.status WHERE id >= lower(run) AND id < upper(run) OFFSET 0) AS status;
END $$;
