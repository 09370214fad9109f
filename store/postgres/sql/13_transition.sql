-- The state machine of a job. It restates internal/store/transition.go, and reads no table.

-- Makes a step for one job. _token is NULL for a job that nobody holds.
CREATE OR REPLACE FUNCTION weir.step(_verb text, _token bigint, _id bigint, _delay interval DEFAULT NULL)
RETURNS weir.step
LANGUAGE sql IMMUTABLE AS $$
    SELECT ROW(
        _verb,
        _token,
        _id,  -- first_id
        _id,  -- last_id
        NULL, -- ran
        _delay,
        NULL, -- data
        NULL  -- checkpoint
    )::weir.step
$$;

-- Makes the step that puts a successor behind a predecessor or, if that is 0, makes it a job like any other. With 0
-- it also gives a job its turn in its sequence.
CREATE OR REPLACE FUNCTION weir.follow_step(_id bigint, _predecessor bigint) RETURNS weir.step
LANGUAGE sql IMMUTABLE AS $$
    SELECT ROW(
        'follow',
        NULL,         -- token
        _id,          -- first_id
        _predecessor, -- last_id
        NULL,         -- ran
        NULL,         -- delay
        NULL,         -- data
        NULL          -- checkpoint
    )::weir.step
$$;

-- Makes an event for a job's history. The job's count of events must include it already.
CREATE OR REPLACE FUNCTION weir.new_event(
    _job weir.job_brief, _type text, _at timestamptz, _attempt integer, _worker text DEFAULT '', _error text DEFAULT '')
RETURNS weir.event
LANGUAGE sql IMMUTABLE AS $$ SELECT ROW(_job.id, _at, _job.events, _attempt, _type, _worker, _error)::weir.event $$;

-- Applies a step to a job, and returns the job and the events to add to its history. The verbs are:
--
--   from a worker    fail, retry, snooze, step aside, snooze key, park, interrupt, release, expire
--   from an operator cancel, revive, restart, urge
--   from a delivery  wake, unhold, reject
--   from the store   promote, expire, abandon, follow, replace
--
-- A job that is to go to the back of its lane comes out with no seq. As in weir.status, spent does not count a success.
CREATE OR REPLACE FUNCTION weir.transition(
    INOUT job weir.job_brief, _step weir.step, _ordered boolean, _now timestamptz, OUT events weir.event[])
LANGUAGE plpgsql STABLE AS $$
DECLARE
    _verb text := _step.verb;
    _error text := coalesce(convert_from(_step.data, 'UTF8'), '');
    _worker text := job.worker;
    _attempt integer := 0;
    _early boolean := job.run_at > greatest(_now, job.created_at); -- It was claimed ahead, and is not due yet.
    _reschedules boolean;
    _event_type text;
BEGIN
    events := '{}';
    job.updated_at := _now;
    IF job.state <> job.counted_state THEN -- The handler has committed a success, which overrides any step.
        job.counted_state := job.state;
        job.spent := job.spent - 1;
        job.parked := false;
        RETURN;
    END IF;
    IF _verb = 'step aside' THEN -- This is a snooze that gives up the job's place, even in an ordered queue.
        _verb := 'snooze';
        _ordered := false;
    ELSIF _verb = 'restart' THEN
        _verb := 'revive';
        job.checkpoint_size := 0;
    END IF;

    -- Do what is particular to the verb.
    CASE _verb
    WHEN 'fail', 'retry', 'snooze', 'snooze key', 'park', 'interrupt' THEN
        _attempt := job.spent + 1;
        job.started_at := _now - _step.ran;
    WHEN 'abandon' THEN
        IF job.started_at IS NOT NULL THEN
            job.stalls := job.stalls + 1;
            job.events := job.events + 1;
            events := events || weir.new_event(job, 'stalled', _now, _attempt => job.spent + 1, _worker => _worker);
        END IF;
        job.suspect := true;
        job.started_at := NULL;
        _worker := '';
        IF job.stalls > job.max_stalls AND NOT job.cancelling THEN
            _verb := 'give up';
            _error := format(
                'stalled too often (stall %s, with %s allowed): its worker died or was cut off while running it',
                job.stalls, job.max_stalls);
        END IF;
    WHEN 'follow' THEN
        job.behind := nullif(_step.last_id, 0);
        IF job.behind IS NOT NULL OR job.run_at > _now THEN
            RETURN;
        END IF;
    WHEN 'urge' THEN
        job.urgent := true;
        IF job.state = 'ready' THEN
            job.seq := NULL;
        END IF;
        RETURN;
    WHEN 'replace' THEN
        job.error := 'replaced by a later job with the same unique name';
    WHEN 'wake' THEN
        _early := false;
    WHEN 'unhold' THEN
        _early := false;
        job.expires_at := greatest(_now, _now + _step.delay) + weir.time_between(weir.never(), job.expires_at);
    WHEN 'reject' THEN
        _verb := 'cancel';
        job.error := _error;
    WHEN 'revive' THEN
        _early := false;
        IF job.state = 'succeeded' THEN -- A success has no event until the job is retried.
            job.events := job.events + 1;
            events := events || weir.new_event(job, 'succeeded', job.finished_at, _attempt => job.spent);
            job.checkpoint_size := 0;
        END IF;
        IF job.state <> 'scheduled' THEN
            job.seq := NULL;
            job.spent := 0;
            job.stalls := 0;
            job.error := '';
            job.finished_at := NULL;
            job.expires_at := NULL;
            job.behind := CASE WHEN job.sequence IS NOT NULL THEN job.id END; -- It waits for its turn again.
        END IF;
    ELSE
        job.started_at := NULL;
    END CASE;
    IF _error <> '' THEN
        job.error := _error;
    END IF;
    IF job.cancelling THEN
        _verb := 'cancel';
    ELSIF _verb IN ('fail', 'retry') THEN
        job.spent := job.spent + 1;
    END IF;

    -- End the job, or make it wait again.
    IF _verb IN ('fail', 'give up', 'cancel', 'replace', 'expire') THEN
        job.state := CASE
            WHEN _verb IN ('fail', 'give up') THEN 'failed'
            WHEN _verb IN ('cancel', 'replace') THEN 'cancelled'
            ELSE 'expired'
        END;
        job.behind := NULL;
        job.finished_at := _now;
    ELSE
        _reschedules := _verb IN ('retry', 'snooze', 'park', 'revive', 'wake', 'unhold');
        IF _reschedules THEN
            job.run_at := greatest(_now, _now + _step.delay, CASE WHEN _early THEN job.run_at END);
        END IF;
        IF (_verb IN ('retry', 'snooze', 'park') AND NOT _ordered) OR (_verb = 'release' AND _early) THEN
            job.seq := NULL;
        END IF;
        job.state := CASE
            WHEN _reschedules AND job.run_at > _now THEN 'scheduled'
            WHEN _verb = 'release' AND _early THEN 'scheduled'
            WHEN job.behind IS NOT NULL THEN 'scheduled'
            ELSE 'ready'
        END;
        job.started_at := NULL;
    END IF;
    job.counted_state := job.state;
    job.fresh := false;
    job.parked := _verb = 'park' AND job.state = 'scheduled';
    job.worker := '';
    job.cancelling := false;

    _event_type := CASE _verb
        WHEN 'fail' THEN 'failed'
        WHEN 'give up' THEN 'failed'
        WHEN 'cancel' THEN 'cancelled'
        WHEN 'replace' THEN 'replaced'
        WHEN 'expire' THEN 'expired'
        WHEN 'retry' THEN 'retrying'
        WHEN 'snooze' THEN 'snoozed'
        WHEN 'snooze key' THEN 'snoozed'
        WHEN 'park' THEN 'parked'
        WHEN 'revive' THEN 'retried'
        WHEN 'interrupt' THEN 'interrupted'
    END;
    IF _event_type IS NOT NULL THEN
        job.events := job.events + 1;
        events := events || weir.new_event(job, _event_type, _now, _attempt, _worker, _error);
    END IF;
END $$;
