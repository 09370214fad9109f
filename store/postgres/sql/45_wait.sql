-- Held and parked jobs, and the deliveries that they wait for. internal/store/wait.go gives the rules. A job that is
-- held in this sense has nothing to do with weir.held, which has the claims of workers.

-- Reports whether a job is held, as Job.IsHeld does.
CREATE OR REPLACE FUNCTION weir.is_on_hold(_state text, _run_at timestamptz) RETURNS boolean
LANGUAGE sql IMMUTABLE AS $$ SELECT _state = 'scheduled' AND _run_at = weir.never() $$;

-- Returns the time from _from to _to. Unlike their difference it has no days, whose length depends on the time zone.
CREATE OR REPLACE FUNCTION weir.time_between(_from timestamptz, _to timestamptz) RETURNS interval
LANGUAGE sql STABLE AS $$ SELECT weir.span(weir.micros(_to) - weir.micros(_from)) $$;

-- Stands for a whole queue in weir.parked_count. No key has a control character.
CREATE OR REPLACE FUNCTION weir.all_keys() RETURNS text
LANGUAGE sql IMMUTABLE AS $$ SELECT chr(1) $$;

-- Returns how many parked jobs a key has, or no row if it has none.
CREATE OR REPLACE FUNCTION weir.parked_jobs(_queue_name text, _key text) RETURNS TABLE (tid tid, jobs bigint)
LANGUAGE sql STABLE AS $$
    SELECT ctid, jobs FROM weir.parked_count WHERE queue = _queue_name AND key = _key ORDER BY version DESC LIMIT 1
$$;

-- Marks a queue's jobs as parked and counts them or, with a _sign of -1, undoes that.
CREATE OR REPLACE FUNCTION weir.mark_parked(_queue_name text, _jobs weir.job_brief[], _sign integer) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    IF _sign > 0 THEN
        INSERT INTO weir.parked SELECT id FROM unnest(_jobs);
    ELSE
        DELETE FROM weir.parked WHERE id = ANY (ARRAY(SELECT id FROM unnest(_jobs)));
    END IF;

    WITH counts AS MATERIALIZED (
        SELECT key, stored.tid, coalesce(stored.jobs, 0) + _sign * changed.jobs AS jobs
        FROM (
            SELECT key, count(*) AS jobs FROM unnest(_jobs) GROUP BY key
            UNION ALL
            SELECT weir.all_keys(), cardinality(_jobs)
        ) AS changed
        LEFT JOIN LATERAL weir.parked_jobs(_queue_name, key) AS stored ON true
    ), old AS (
        DELETE FROM weir.parked_count WHERE ctid = ANY (ARRAY(SELECT tid FROM counts))
    )
    INSERT INTO weir.parked_count (jobs, queue, key) SELECT jobs, _queue_name, key FROM counts WHERE jobs > 0;
END $$;

-- Returns the step by which a delivery moves its job, or a step with no verb if it does not.
CREATE OR REPLACE FUNCTION weir.step_of_delivery(_delivery weir.delivery, _job weir.job_brief, _now timestamptz)
RETURNS weir.step
LANGUAGE plpgsql STABLE AS $$
DECLARE
    _applies boolean := CASE _delivery.effect
        WHEN 'wake' THEN _job.parked
        WHEN 'unhold' THEN weir.is_on_hold(_job.state, _job.run_at) AND _delivery.at <> weir.never()
        WHEN 'reject' THEN weir.is_on_hold(_job.state, _job.run_at)
    END;
    _step weir.step;
BEGIN
    IF _applies THEN
        _step := weir.step(_delivery.effect, NULL, _job.id);
    END IF;
    IF _step.verb = 'unhold' THEN
        _step.delay := weir.time_between(_now, _delivery.at);
    ELSIF _step.verb = 'reject' THEN
        _step.data := convert_to(_delivery.error, 'UTF8');
    END IF;
    RETURN _step;
END $$;

-- Makes the deliveries to one job, which has _count attachments, and answers each. At most one answer has a step, and
-- the caller must apply it.
CREATE OR REPLACE FUNCTION weir.deliver_to_job(
    _job weir.job_brief, _count integer, _deliveries weir.delivery[], _now timestamptz)
RETURNS SETOF weir.delivered
LANGUAGE plpgsql AS $$
DECLARE
    _delivery weir.delivery;
    _answer weir.delivered;
BEGIN
    FOREACH _delivery IN ARRAY _deliveries LOOP
        IF (_answer.step).verb IS NOT NULL THEN -- This delivery finds the job as the one before has left it.
            _job := (weir.transition(_job, _answer.step, false, _now)).job;
        END IF;
        _answer.n := _delivery.n;
        _answer.state := _job.state;
        _answer.added := false;
        _answer.existing := NULL;

        IF _delivery.name <> ''
           AND (_delivery.most = 0 OR (weir.is_unfinished(_job.state) AND _count < _delivery.most)) THEN
            INSERT INTO weir.attachment (id, at, reported, name, value)
            VALUES (_job.id, _now, false, _delivery.name, _delivery.value)
            ON CONFLICT DO NOTHING;
            _answer.added := FOUND;
            _count := _count + FOUND::integer;
        END IF;
        IF _delivery.name <> '' AND NOT _answer.added THEN
            _answer.existing := (SELECT value FROM weir.attachment WHERE id = _job.id AND name = _delivery.name);
        END IF;
        _answer.count := _count;

        IF _delivery.effect = 'wake' AND _job.state = 'running' THEN
            INSERT INTO weir.wake (id, lease, token) VALUES (_job.id, _job.lease, _job.token)
            ON CONFLICT (id) DO UPDATE SET lease = excluded.lease, token = excluded.token;
        END IF;
        _answer.step := weir.step_of_delivery(_delivery, _job, _now);
        RETURN NEXT _answer;
    END LOOP;
END $$;

-- Makes the deliveries to the jobs of a queue that has absorbed its arrivals. A job that is gone gets no answers.
CREATE OR REPLACE FUNCTION weir.deliver_in_queue(
    INOUT queue weir.queue, _deliveries weir.delivery[], _now timestamptz, OUT answers weir.delivered[])
LANGUAGE plpgsql AS $$
DECLARE
    _steps weir.step[];
BEGIN
    SELECT array_agg(answer), array_agg(answer.step ORDER BY answer.n) FILTER (WHERE (answer.step).verb IS NOT NULL)
    INTO answers, _steps
    FROM (
        SELECT id, array_agg(delivery ORDER BY n) AS deliveries FROM unnest(_deliveries) AS delivery GROUP BY id
    ) AS given,
    LATERAL (SELECT job FROM weir.job_brief AS job WHERE id = given.id OFFSET 0) AS found,
    LATERAL (SELECT count(*)::integer AS attachments FROM weir.attachment WHERE id = given.id) AS counted,
    weir.deliver_to_job(found.job, attachments, deliveries, _now) AS answer;

    IF _steps IS NOT NULL THEN
        queue := (weir.move_unclaimed(queue, _steps, _now)).queue;
        queue := weir.advance_sequences(queue, ARRAY(SELECT first_id FROM unnest(_steps)), _now);
    END IF;
END $$;

-- Makes deliveries. The arrays are the fields of weir.delivery, and the results are those of weir.delivered. The
-- results are in no order, and leave out the deliveries to jobs that do not exist.
CREATE OR REPLACE PROCEDURE weir.deliver(
    _format integer, _clock timestamptz,
    _ids bigint[], _names text[], _values bytea[], _limits integer[], _effects text[], _ats timestamptz[],
    _errors text[],
    INOUT numbers bigint[], INOUT states text[], INOUT added boolean[], INOUT existing bytea[], INOUT counts integer[],
    INOUT notices text[])
LANGUAGE plpgsql AS $$
DECLARE
    _checked boolean := weir.check_format(_format);
    _now timestamptz;
    _job_queues text[]; -- for each delivery, the queue of its job
    _queue_names text[];
    _name text;
    _deliveries weir.delivery[];
    _old weir.queue;
    _delivered record;
    _answers weir.delivered[];
BEGIN
    CALL weir.start_afresh();
    notices := '{}';
    -- A job that is committed after this statement counts as missing, because its arrival may not be absorbed below.
    _job_queues := ARRAY(SELECT (SELECT queue FROM weir.job WHERE id = wanted) FROM unnest(_ids) AS wanted);
    _queue_names := ARRAY(SELECT DISTINCT name FROM unnest(_job_queues) AS name WHERE name IS NOT NULL);
    PERFORM weir.lock_queues(_queue_names);
    _now := coalesce(_clock, clock_timestamp());

    FOREACH _name IN ARRAY _queue_names LOOP
        _deliveries := ARRAY(
            SELECT ROW(n, _ids[n], _names[n], _values[n], _limits[n], _effects[n], _ats[n], _errors[n])::weir.delivery
            FROM unnest(array_positions(_job_queues, _name)) AS n);
        _old := weir.get_queue(_name);
        _delivered := weir.deliver_in_queue(weir.absorb_all(_old, _now), _deliveries, _now);
        _answers := _answers || _delivered.answers;
        notices := notices || weir.put_queue(_old, _delivered.queue);
    END LOOP;

    SELECT array_agg(n), array_agg(state), array_agg(answer.added), array_agg(answer.existing), array_agg(count)
    INTO numbers, states, added, existing, counts
    FROM unnest(_answers) AS answer;
    CALL weir.finish(notices, _heard_at => NULL, _flush => true);
END $$;
