-- What operators do to jobs: retry (whose verb here is revive), restart, cancel, delete and urge.

-- Ends the claims of jobs whose handlers have committed a success that the worker has yet to report. The queue then
-- counts them as succeeded.
CREATE OR REPLACE FUNCTION weir.settle_completions(_queue weir.queue, _ids bigint[], _now timestamptz)
RETURNS weir.queue
LANGUAGE plpgsql AS $$
DECLARE
    _job weir.job_brief;
BEGIN
    FOR _job IN
        SELECT * FROM weir.load(ARRAY(SELECT id FROM weir.completion WHERE id = ANY (_ids)))
        WHERE state <> counted_state
    LOOP
        -- The verb does not matter, because the success overrides it.
        _queue := (weir.settle(_queue, _job.lease, ARRAY[weir.step('release', _job.token, _job.id)], _now)).queue;
    END LOOP;
    RETURN _queue;
END $$;

-- Asks workers to stop whichever of the jobs they hold.
CREATE OR REPLACE FUNCTION weir.request_stops(_queue weir.queue, _jobs weir.job_brief[], _deleted boolean)
RETURNS weir.queue
LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO weir.stop (lease, id, deleted)
    SELECT lease, id, _deleted FROM unnest(_jobs) WHERE lease IS NOT NULL
    ON CONFLICT (lease, id) DO UPDATE SET deleted = excluded.deleted;

    SELECT _queue.stopping + count(*) FILTER (WHERE NOT cancelling), _queue.work + count(*)
    INTO _queue.stopping, _queue.work
    FROM unnest(_jobs)
    WHERE lease IS NOT NULL;
    RETURN _queue;
END $$;

-- Deletes jobs of one queue. The claim and the permit of a running job stay until its worker gives them up.
CREATE OR REPLACE FUNCTION weir.delete_jobs(_queue weir.queue, _jobs weir.job_brief[], _now timestamptz)
RETURNS weir.queue
LANGUAGE plpgsql AS $$
DECLARE
    _ids bigint[] := ARRAY(SELECT id FROM unnest(_jobs));
    -- A job is counted as unfinished also if its handler has only just committed a success.
    _changes weir.job_change[] := ARRAY(
        SELECT ROW(id, CASE state WHEN 'succeeded' THEN state ELSE 'deleted' END, NULL, '')::weir.job_change
        FROM unnest(_jobs)
        WHERE weir.is_unfinished(counted_state));
    _key_changes weir.stir[];
BEGIN
    PERFORM weir.post_changes(_queue.name, _changes, _now);
    _queue := weir.detach_jobs(_queue, _jobs, _now);
    _queue.ended := _queue.ended + 1;

    PERFORM weir.retire(
        _ids => array_agg(id),
        _kept_untils => array_agg(_now),
        _held_ids => coalesce(array_agg(id) FILTER (WHERE lease IS NOT NULL), '{}'),
        _now => _now)
    FROM unnest(_jobs)
    WHERE unique_name IS NOT NULL
    HAVING count(*) > 0;
    PERFORM weir.erase(_ids, weir.ranges(_ids));

    SELECT array_agg(weir.count_scheduled_job(job, -1)) INTO _key_changes
    FROM unnest(_jobs) AS job
    WHERE counted_state = 'scheduled';
    RETURN weir.change_keys(_queue, _key_changes, _now);
END $$;

-- Makes waiting jobs of one queue urgent. They move one at a time, because a lane that all its jobs left together would
-- lose its place among the others.
CREATE OR REPLACE FUNCTION weir.urge_jobs(_queue weir.queue, _jobs weir.job_brief[], _now timestamptz)
RETURNS weir.queue
LANGUAGE plpgsql AS $$
DECLARE
    _id bigint;
BEGIN
    FOR _id IN SELECT id FROM unnest(_jobs) WHERE NOT urgent LOOP
        _queue := (weir.move_unclaimed(_queue, ARRAY[weir.step('urge', NULL, _id)], _now)).queue;
    END LOOP;
    INSERT INTO weir.ordering (id, urgent, queue, key)
    SELECT id, true, queue, key FROM unnest(_jobs) WHERE NOT urgent
    ON CONFLICT (id) DO UPDATE SET urgent = true;
    RETURN _queue;
END $$;

-- Applies _verb to jobs of one queue. The caller must then advance their sequences.
CREATE OR REPLACE FUNCTION weir.apply_in_queue(_queue weir.queue, _verb text, _jobs weir.job_brief[], _now timestamptz)
RETURNS weir.queue
LANGUAGE plpgsql AS $$
DECLARE
    _steps weir.step[];
    _afresh bigint[];
BEGIN
    _queue := weir.request_stops(_queue, _jobs, _deleted => _verb = 'delete');
    IF _verb = 'delete' THEN
        RETURN weir.delete_jobs(_queue, _jobs, _now);
    ELSIF _verb = 'urge' THEN
        RETURN weir.urge_jobs(_queue, _jobs, _now);
    END IF;

    -- The steps have no token, so they do not move the running jobs. A tag can ask that a retry hold its job.
    _steps := ARRAY(
        SELECT weir.step(_verb, NULL, id, _delay => (
            SELECT weir.time_between(_now, weir.never()) FROM weir.tags_of(id, id)
            WHERE NOT weir.is_unfinished(state) AND weir.has_flag(flags, weir.tag_hold_on_retry())
            LIMIT 1))
        FROM unnest(_jobs));
    _queue := (weir.move_unclaimed(_queue, _steps, _now)).queue;

    -- Only a retry acts on finished jobs.
    PERFORM weir.join_sequences(array_agg(id))
    FROM unnest(_jobs)
    WHERE sequence IS NOT NULL AND NOT weir.is_unfinished(state)
    HAVING count(*) > 0;

    -- A job that is restarted, or is retried after a success, starts from the beginning.
    _afresh := ARRAY(SELECT id FROM unnest(_jobs) WHERE state = 'succeeded' OR _verb = 'restart');
    DELETE FROM weir.report WHERE id = ANY (_afresh);
    DELETE FROM weir.completion WHERE id = ANY (_afresh);
    DELETE FROM weir.attachment WHERE id = ANY (_afresh) AND NOT starts_with(name, '!'); -- store.LastingPrefix
    RETURN _queue;
END $$;

-- Applies _verb to each of the jobs that is in one of _states. done has the ids of those jobs.
CREATE OR REPLACE PROCEDURE weir.apply(
    _format integer, _clock timestamptz, _verb text, _ids bigint[], _states text[],
    INOUT done bigint[], INOUT notices text[])
LANGUAGE plpgsql AS $$
DECLARE
    _checked boolean := weir.check_format(_format);
    _now timestamptz;
    _job_queues text[]; -- the queue of each job
    _queue_names text[];
    _name text;
    _ids_in_queue bigint[];
    _jobs weir.job_brief[];
    _old weir.queue;
    _queue weir.queue;
BEGIN
    CALL weir.start_afresh();
    notices := '{}';
    -- A job that is committed after this statement is left alone, because it may not be in its lane.
    SELECT array_agg(id), array_agg(job.queue), coalesce(array_agg(DISTINCT job.queue), '{}')
    INTO _ids, _job_queues, _queue_names
    FROM unnest(_ids) AS wanted, LATERAL (SELECT id, queue FROM weir.job WHERE id = wanted OFFSET 0) AS job;
    PERFORM weir.lock_queues(_queue_names);
    _now := coalesce(_clock, clock_timestamp());

    FOREACH _name IN ARRAY _queue_names LOOP
        _ids_in_queue := ARRAY(SELECT id FROM unnest(_ids, _job_queues) AS given (id, queue) WHERE queue = _name);
        _old := weir.get_queue(_name);
        _queue := weir.absorb_all(_old, _now);
        _queue := weir.settle_completions(_queue, _ids_in_queue, _now);
        _jobs := ARRAY(SELECT job FROM weir.load(_ids_in_queue) AS job WHERE state = ANY (_states));
        IF _verb IN ('revive', 'restart') THEN
            _jobs := weir.revivable(_jobs);
        END IF;
        IF _jobs <> '{}' THEN
            _queue := weir.apply_in_queue(_queue, _verb, _jobs, _now);
            _queue := weir.advance_sequences(_queue, _ids_in_queue, _now);
            done := done || ARRAY(SELECT id FROM unnest(_jobs));
        END IF;
        notices := notices || weir.put_queue(_old, _queue);
    END LOOP;
    CALL weir.finish(notices, _heard_at => NULL, _flush => true);
END $$;
