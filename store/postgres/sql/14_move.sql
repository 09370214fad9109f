-- Moving jobs from one state to another. Every change of state goes through weir.move, except the three that the usual
-- job has: being added, being claimed, and succeeding.

-- Takes jobs out of their lanes, out of weir.finished and out of their queue's counts. It leaves their claims and their
-- rows in weir.status.
CREATE OR REPLACE FUNCTION weir.detach_jobs(_queue weir.queue, _jobs weir.job_brief[], _now timestamptz)
RETURNS weir.queue
LANGUAGE plpgsql AS $$
DECLARE
    _ready weir.job_brief[];
    _parked weir.job_brief[];
    _finished_runs tid[];
    _finished_ids bigint[];
BEGIN
    SELECT array_agg(job) FILTER (WHERE counted_state = 'ready'),
           array_agg(job) FILTER (WHERE parked),
           array_agg(finished_tid) FILTER (WHERE finished_tid IS NOT NULL),
           array_agg(id) FILTER (WHERE finished_tid IS NOT NULL)
    INTO _ready, _parked, _finished_runs, _finished_ids
    FROM unnest(_jobs) AS job;
    IF _ready IS NOT NULL THEN
        _queue := weir.leave_lanes(_queue, _ready, _now);
    END IF;
    IF _parked IS NOT NULL THEN
        PERFORM weir.mark_parked(_queue.name, _parked, -1);
    END IF;
    IF _finished_ids IS NOT NULL THEN
        PERFORM weir.cut_finished(_finished_runs, weir.ranges(_finished_ids));
    END IF;
    RETURN weir.count_jobs(_queue, _jobs, -1);
END $$;

-- Stores waiting or finished jobs. It writes their statuses, puts them into their lanes or into weir.finished, and
-- counts them. A ready job with no seq goes to the back of its lane.
CREATE OR REPLACE FUNCTION weir.attach_jobs(_queue weir.queue, _jobs weir.job_brief[], _now timestamptz)
RETURNS weir.queue
LANGUAGE plpgsql AS $$
DECLARE
    _entries weir.entry[];
    _has_parked boolean;
BEGIN
    WITH jobs AS MATERIALIZED (
        SELECT *,
               state IN ('scheduled', 'ready') AS waiting,
               CASE state
                   WHEN 'ready' THEN coalesce(seq, weir.seq_at(nextval('weir.number'), urgent))
                   WHEN 'scheduled' THEN seq
               END AS new_seq
        FROM unnest(_jobs)
    ), statuses AS (
        INSERT INTO weir.status (
            id, seq, run_at, updated_at, expires_at, spent, stalls, events,
            scheduled, expiring, suspect, queue, error, fresh, behind)
        SELECT id, new_seq, run_at, updated_at, expires_at, spent, stalls, events,
               state = 'scheduled', waiting AND expires_at IS NOT NULL, suspect, queue, error, fresh, behind
        FROM jobs
        ON CONFLICT (id) DO UPDATE
        SET (id, seq, run_at, updated_at, expires_at, spent, stalls, events,
             scheduled, expiring, suspect, queue, error, fresh, behind) = ROW(excluded.*)
    ), finished AS (
        INSERT INTO weir.finished (first_id, last_id, started_at, finished_at, queue, state)
        SELECT id, id, started_at, finished_at, queue, state FROM jobs WHERE NOT waiting
    )
    SELECT array_agg(weir.lane_entry(
               priority, key, new_seq, run_at, ARRAY[id], ARRAY[size + checkpoint_size],
               _alone => stalls > 0 AND stalls >= max_stalls,
               _returned => seq IS NOT NULL)) FILTER (WHERE state = 'ready'),
           least(_queue.due_from, min(run_at) FILTER (WHERE state = 'scheduled')),
           _queue.work + count(*) FILTER (WHERE waiting),
           _queue.ended + count(*) FILTER (WHERE NOT waiting),
           bool_or(parked)
    INTO _entries, _queue.due_from, _queue.work, _queue.ended, _has_parked
    FROM jobs;
    IF _has_parked THEN
        PERFORM weir.mark_parked(_queue.name, ARRAY(SELECT job FROM unnest(_jobs) AS job WHERE parked), +1);
    END IF;
    IF _entries IS NOT NULL THEN
        _queue := weir.join_lanes(_queue, _entries, _now);
    END IF;
    RETURN weir.count_jobs(_queue, _jobs, +1);
END $$;

-- Applies each step to its job, in order. A step counts only if _lease holds the job with the step's token, or if both
-- are NULL and nobody holds the job.
--
-- The caller must end the jobs' claims and apply key_changes. reported has the jobs that stalled or expired, which a
-- sweep tells its caller of.
CREATE OR REPLACE FUNCTION weir.move(
    INOUT queue weir.queue, _lease bigint, _steps weir.step[], _now timestamptz,
    OUT reported weir.job_brief[], OUT key_changes weir.stir[])
LANGUAGE plpgsql AS $$
DECLARE
    _max_history CONSTANT integer := 50; -- events for each job
    _old record; -- a step, and its job before the step
    _new record; -- the job after the step, and its new events
    _step weir.step;
    _event weir.event;
    _old_jobs weir.job_brief[] := '{}';
    _new_jobs weir.job_brief[] := '{}';
    _events weir.event[] := '{}';
    _changes weir.job_change[];
BEGIN
    reported := '{}';
    FOR _old IN
        SELECT step, job,
               (SELECT (lease, token) = (_lease, step.token) FROM weir.wake
                WHERE step.verb = 'park' AND id = step.first_id) AS woken
        FROM unnest(_steps) AS step,
             LATERAL (SELECT * FROM weir.job_brief WHERE id = step.first_id OFFSET 0) AS found,
             LATERAL (SELECT ROW(found.*)::weir.job_brief AS job) AS typed
        WHERE found.queue = queue.name AND (found.lease, found.token) IS NOT DISTINCT FROM (_lease, step.token)
    LOOP
        _step := _old.step;
        IF _old.woken THEN -- What the job is to wait for has come while it ran.
            _step.delay := '0';
        END IF;
        _new := weir.transition(_old.job, _step, queue.ordered, _now);
        _old_jobs := _old_jobs || _old.job;
        _new_jobs := _new_jobs || _new.job;
        FOREACH _event IN ARRAY _new.events LOOP
            _events := _events || _event;
        END LOOP;
        IF (_new.job).stalls > (_old.job).stalls OR (_new.job).state = 'expired' THEN
            reported := reported || _new.job;
        END IF;
        IF weir.is_unfinished((_old.job).counted_state) <> weir.is_unfinished((_new.job).counted_state) THEN
            _changes := _changes || weir.change_of(_old.job, _new.job);
        END IF;

        -- A job can stay scheduled, which changes nothing for its key.
        CONTINUE WHEN (_old.job).counted_state = 'scheduled' AND (_new.job).state = 'scheduled';
        IF (_old.job).counted_state = 'scheduled' THEN
            key_changes := key_changes || weir.count_scheduled_job(_old.job, -1);
        ELSIF (_new.job).state = 'scheduled' THEN
            key_changes := key_changes || weir.count_scheduled_job(_new.job, +1);
        END IF;
        IF _step.verb = 'snooze key' OR (_step.verb = 'release' AND _step.delay > '0') THEN
            key_changes := key_changes
                || weir.mark_dirty((_old.job).key, _snoozed_until => weir.micros(_now + _step.delay));
        END IF;
    END LOOP;
    IF _old_jobs = '{}' THEN
        RETURN;
    END IF;

    queue := weir.detach_jobs(queue, _old_jobs, _now);
    queue := weir.attach_jobs(queue, _new_jobs, _now);
    IF _changes IS NOT NULL THEN
        PERFORM weir.post_changes(queue.name, _changes, _now);
    END IF;
    IF cardinality(_events) > 0 THEN -- Once a history is full, each new event pushes out the oldest.
        WITH added AS (INSERT INTO weir.event SELECT * FROM unnest(_events))
        DELETE FROM weir.event WHERE ctid = ANY (ARRAY(
            SELECT (SELECT ctid FROM weir.event WHERE id = latest.id AND n = latest.n - _max_history)
            FROM unnest(_events) AS latest
            WHERE latest.n > _max_history));
    END IF;
END $$;

-- Moves jobs that nobody holds, as weir.move does, and applies the changes to their keys.
CREATE OR REPLACE FUNCTION weir.move_unclaimed(
    INOUT queue weir.queue, _steps weir.step[], _now timestamptz, OUT reported weir.job_brief[])
LANGUAGE plpgsql AS $$
DECLARE
    _moved record;
BEGIN
    _moved := weir.move(queue, NULL, _steps, _now);
    queue := weir.change_keys(_moved.queue, _moved.key_changes, _now);
    reported := _moved.reported;
END $$;
