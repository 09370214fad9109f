-- The sweep, which is the store's periodic upkeep.
--
-- Each part looks for its work with no lock, because under an old snapshot that can mean walking many dead rows. Then
-- it does the work for one queue or lease at a time, each in a transaction of its own. A part does a bounded amount of
-- work, and sets more if some may be left.

-- Absorbs the arrivals that no claim has absorbed. It visits only the queues that have some.
CREATE OR REPLACE PROCEDURE weir.sweep_arrivals(_now timestamptz, INOUT more boolean)
LANGUAGE plpgsql AS $$
DECLARE
    _oldest record; -- a queue's arrival with the lowest transaction id
    _old weir.queue;
    _queue weir.queue;
BEGIN
    FOR _oldest IN SELECT DISTINCT ON (queue) queue, xact FROM weir.arrival ORDER BY queue, xact LOOP
        CALL weir.start_afresh();
        _old := weir.lock_queue(_oldest.queue);
        _queue := _old;
        -- An arrival that should have been absorbed already is from a restored dump, and has another server's id.
        IF _oldest.xact < _queue.seen_below AND _oldest.xact <> ALL (_queue.unseen)
           AND EXISTS (SELECT FROM weir.arrival WHERE queue = _queue.name AND xact = _oldest.xact) THEN
            _queue.seen_below := '0';
            _queue.unseen := '{}';
        END IF;
        _queue := weir.absorb(_queue, _now);
        IF _queue.arrived - _old.arrived >= weir.max_absorbed() AND _queue.seen_below IN (_old.seen_below, '0') THEN
            more := true;
        END IF;
        PERFORM weir.put_queue(_old, _queue);
    END LOOP;
END $$;

-- Ends the leases that have run out, and takes their jobs back.
CREATE OR REPLACE PROCEDURE weir.sweep_leases(
    _now timestamptz, INOUT more boolean, INOUT notices text[], INOUT stalled weir.job_brief[])
LANGUAGE plpgsql AS $$
DECLARE
    _jobs_left integer := 1000;
    _lease bigint;
    _abandoned record;
BEGIN
    FOR _lease IN SELECT id FROM weir.lease_record WHERE lost OR expires_at <= _now ORDER BY id LOOP
        CALL weir.start_afresh();
        -- Skip a lease that is being renewed, that has a handler in the middle of a commit, or that has been renewed.
        CONTINUE WHEN NOT pg_try_advisory_xact_lock(weir.lease_lock(_lease));
        PERFORM FROM weir.worker WHERE lease = _lease FOR UPDATE SKIP LOCKED;
        CONTINUE WHEN NOT FOUND;
        CONTINUE WHEN NOT EXISTS (SELECT FROM weir.lease_record WHERE id = _lease AND (lost OR expires_at <= _now));

        PERFORM weir.lose_lease(_lease);
        _abandoned := weir.abandon(_lease, _jobs_left, _now);
        _jobs_left := _jobs_left - _abandoned.taken;
        stalled := stalled || _abandoned.stalled;
        notices := notices || _abandoned.notices;
    END LOOP;
    more := more OR _jobs_left = 0;
END $$;

-- Ends the waiting jobs whose time is up. A claim leaves a job marked as expiring, so this also removes the mark from
-- jobs that no longer wait.
CREATE OR REPLACE PROCEDURE weir.sweep_expired(
    _now timestamptz, INOUT more boolean, INOUT notices text[], INOUT expired weir.job_brief[])
LANGUAGE plpgsql AS $$
DECLARE
    _limit CONSTANT integer := 1000;
    _group record;
    _old weir.queue;
    _queue weir.queue;
    _steps weir.step[];
    _moved record;
BEGIN
    FOR _group IN
        SELECT queue, array_agg(id) AS ids, sum(count(*)) OVER () AS total
        FROM (
            SELECT queue, id FROM weir.status WHERE expiring AND expires_at <= _now ORDER BY expires_at, id LIMIT _limit
        ) AS due
        GROUP BY queue
    LOOP
        CALL weir.start_afresh();
        _old := weir.lock_queue(_group.queue);
        _queue := weir.absorb_all(_old, _now);
        _steps := ARRAY(
            SELECT weir.step('expire', NULL, id) FROM weir.load(_group.ids)
            WHERE counted_state IN ('scheduled', 'ready') AND expires_at <= _now);
        _moved := weir.move_unclaimed(_queue, _steps, _now);
        UPDATE weir.status SET expiring = false WHERE id = ANY (_group.ids) AND expiring IS NOT FALSE;
        expired := expired || _moved.reported;
        _queue := weir.advance_sequences(_moved.queue, _group.ids, _now);
        notices := notices || weir.put_queue(_old, _queue);
        more := more OR _group.total = _limit;
    END LOOP;
    expired := ARRAY(SELECT job FROM unnest(expired) AS job ORDER BY expires_at, id);
END $$;

-- Recomputes the keys whose time for that has come.
CREATE OR REPLACE PROCEDURE weir.sweep_keys(_now timestamptz, INOUT more boolean, INOUT notices text[])
LANGUAGE plpgsql AS $$
DECLARE
    _limit CONSTANT integer := 1000;
    _group record;
    _old weir.queue;
    _queue weir.queue;
BEGIN
    FOR _group IN
        SELECT queue, array_agg(weir.mark_dirty(key)) AS key_changes, sum(count(*)) OVER () AS total
        FROM (
            SELECT queue, key FROM weir.key
            WHERE review_at > 0 AND review_at <= weir.micros(_now)
            ORDER BY review_at
            LIMIT _limit
        ) AS due
        GROUP BY queue
    LOOP
        CALL weir.start_afresh();
        _old := weir.lock_queue(_group.queue);
        _queue := weir.absorb(_old, _now);
        _queue := weir.change_keys(_queue, _group.key_changes, _now);
        notices := notices || weir.put_queue(_old, _queue);
        more := more OR _group.total = _limit;
    END LOOP;
END $$;

-- Deletes the lanes that have no debt and have been empty for a minute. Looking for a lane that is gone walks all its
-- dead versions, and the minute spares that cost to a key that keeps coming back.
CREATE OR REPLACE PROCEDURE weir.sweep_lanes(_now timestamptz, INOUT more boolean)
LANGUAGE plpgsql AS $$
DECLARE
    _limit CONSTANT integer := 4096;
    _cutoff timestamptz := _now - interval '1 minute';
    _group record;
    _queue weir.queue;
    _band weir.tier;
BEGIN
    FOR _group IN
        SELECT queue, priority, array_agg(tid) AS tids, sum(count(*)) OVER () AS total
        FROM (
            SELECT queue, priority, ctid AS tid FROM weir.lane
            WHERE ready = 0 AND lent = 0 -- the condition of the index lane_empty
              AND since <= _cutoff AND pass <= (weir.get_band(queue, priority)).level
            ORDER BY since
            LIMIT _limit
        ) AS unused
        GROUP BY queue, priority
    LOOP
        CALL weir.start_afresh();
        _queue := weir.lock_queue(_group.queue);
        _band := weir.get_band(_group.queue, _group.priority);
        WITH deleted AS (
            DELETE FROM weir.lane WHERE ctid = ANY (_group.tids) AND head IS NULL AND since <= _cutoff RETURNING 1
        )
        SELECT _band.lanes - count(*) INTO _band.lanes FROM deleted;
        PERFORM weir.put_band(_queue, _band, _band.ready);
        more := more OR _group.total = _limit;
    END LOOP;
END $$;

-- Reports whether a queue has no jobs, no settings and no keys.
CREATE OR REPLACE FUNCTION weir.is_unused(_queue weir.queue) RETURNS boolean
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN _queue.scheduled = 0 AND _queue.ready = 0 AND _queue.running = 0 AND _queue.stopping = 0
       AND _queue.succeeded = 0 AND _queue.failed = 0 AND _queue.cancelled = 0 AND _queue.expired = 0
       AND _queue.keep = 0 AND _queue.keep_failed = 0 AND _queue.keep_count = 0
       AND NOT _queue.paused AND NOT _queue.ordered
       AND _queue.limits IS NULL AND _queue.key_limits IS NULL
       AND NOT EXISTS (SELECT FROM weir.job_sharing WHERE queue = _queue.name)
       AND NOT EXISTS (SELECT FROM weir.key WHERE queue = _queue.name);
END $$;

-- Deletes the queues that are unused.
CREATE OR REPLACE PROCEDURE weir.sweep_queues()
LANGUAGE plpgsql AS $$
DECLARE
    _name text;
    _queue weir.queue;
BEGIN
    FOR _name IN SELECT name FROM weir.queue_name WHERE weir.is_unused(weir.get_queue(name)) LOOP
        CALL weir.start_afresh();
        _queue := weir.lock_queue(_name);
        CONTINUE WHEN NOT weir.is_unused(_queue);
        DELETE FROM weir.queue WHERE name = _name;
        DELETE FROM weir.queue_name WHERE name = _name;
    END LOOP;
END $$;

-- Runs every part, unless another sweep has begun within _interval. The results are the fields of store.Swept.
-- _brief leaves out the parts that visit every queue.
CREATE OR REPLACE PROCEDURE weir.sweep(
    _format integer, _clock timestamptz, _interval interval, _brief boolean,
    INOUT stalled json, INOUT expired json, INOUT finished json, INOUT more boolean, INOUT set_back interval,
    INOUT notices text[])
LANGUAGE plpgsql AS $$
DECLARE
    _checked boolean := weir.check_format(_format);
    _now timestamptz := coalesce(_clock, clock_timestamp());
    _latest bigint; -- the latest time that the clock is known to have shown
    _stalled weir.job_brief[];
    _expired weir.job_brief[];
BEGIN
    CALL weir.start_afresh();
    more := false;
    notices := '{}';
    set_back := '0';
    SELECT greatest(weir.micros(swept_at), weir.last_heard()) INTO _latest
    FROM weir.meta
    WHERE swept_at <= _now - _interval OR swept_at > _now + _interval
    FOR UPDATE;
    IF NOT FOUND THEN
        RETURN;
    END IF;
    _now := coalesce(_clock, clock_timestamp()); -- The row lock may have taken a while.
    IF _latest > weir.micros(_now + weir.clock_tolerance()) THEN
        set_back := weir.span(_latest - weir.micros(_now));
    END IF;
    UPDATE weir.meta
    SET swept_at = _now, heard_at = least(heard_at, _now), last_number = pg_sequence_last_value('weir.number');
    PERFORM weir.end_silence(_now);

    -- Each part starts by freeing the locks of the part before.
    CALL weir.start_afresh();
    CALL weir.sweep_arrivals(_now, more);
    CALL weir.start_afresh();
    CALL weir.shorten_leases(_clock);
    CALL weir.start_afresh();
    CALL weir.sweep_leases(_now, more, notices, _stalled);
    CALL weir.start_afresh();
    CALL weir.sweep_shared(_now, more);
    IF weir.format() = 1 THEN
        CALL weir.start_afresh();
        CALL weir.sweep_sequences(_now, notices);
    END IF;
    CALL weir.start_afresh();
    CALL weir.sweep_expired(_now, more, notices, _expired);
    CALL weir.start_afresh();
    CALL weir.sweep_keys(_now, more, notices);
    CALL weir.start_afresh();
    IF weir.forget_names(_now) THEN
        more := true;
    END IF;
    IF NOT _brief THEN
        CALL weir.start_afresh();
        finished := weir.finished_stats(_now);
        CALL weir.sweep_lanes(_now, more);
        CALL weir.start_afresh();
        CALL weir.sweep_queues();
    END IF;

    IF more THEN -- Let the next sweep begin at once.
        CALL weir.start_afresh();
        UPDATE weir.meta SET swept_at = 'epoch';
    END IF;
    CALL weir.finish(notices, _heard_at => _now, _flush => notices <> '{}');
    stalled := to_json(_stalled);
    expired := to_json(_expired);
END $$;
