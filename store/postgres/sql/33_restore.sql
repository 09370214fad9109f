-- Restoring exported jobs, together with their states and histories. The Go package internal/store gives the rules.

-- Moves the sequence of ids past a range, and reports true, if no id of the range has been used. It reports false too
-- if the role may not change the sequence, or cannot lock it soon.
CREATE OR REPLACE FUNCTION weir.reserve_ids(_first bigint, _last bigint) RETURNS boolean
LANGUAGE plpgsql SET lock_timeout = '1s' AS $$
BEGIN
    IF pg_sequence_last_value('weir.number') >= _first THEN
        RETURN false;
    END IF;
    -- The ALTER changes nothing, but takes a lock under which nobody can draw a number. The commit must not keep that
    -- lock through a wait for a standby.
    PERFORM set_config('synchronous_commit', 'off', true);
    ALTER SEQUENCE weir.number INCREMENT 1;
    IF pg_sequence_last_value('weir.number') >= _first THEN
        RETURN false;
    END IF;
    PERFORM setval('weir.number', _last);
    RETURN true;
EXCEPTION WHEN insufficient_privilege OR lock_not_available THEN
    RETURN false;
END $$;

-- Reads a JSON array of rows of weir.job_brief, in which each id is a position in _ids.
CREATE OR REPLACE FUNCTION weir.parse_briefs(_briefs json, _ids bigint[]) RETURNS weir.job_brief[]
LANGUAGE plpgsql STABLE AS $$
DECLARE
    _job weir.job_brief;
    _jobs weir.job_brief[] := '{}';
BEGIN
    FOR _job IN SELECT * FROM json_populate_recordset(NULL::weir.job_brief, _briefs) LOOP
        _job.id := _ids[_job.id];
        IF _job.sequence IS NOT NULL AND weir.is_unfinished(_job.state) THEN -- It waits for its turn.
            _job.state := 'scheduled';
            _job.behind := _job.id;
        END IF;
        _job.seq := CASE _job.state WHEN 'ready' THEN weir.seq_at(_job.id, _job.urgent) END;
        _job.counted_state := _job.state;
        _job.unique_for := weir.span(nullif(_job.unique_micros, 0));
        _jobs := _jobs || _job;
    END LOOP;
    RETURN _jobs;
END $$;

-- Makes each job that is marked in _named the latest of its unique name, unless an unfinished job holds the name. It
-- returns the name of each job's record, which is '' for a job that is not marked.
CREATE OR REPLACE FUNCTION weir.restore_names(_jobs weir.job_brief[], _ids bigint[], _named boolean[], _now timestamptz)
RETURNS text[]
LANGUAGE plpgsql AS $$
DECLARE
    _names text[];
BEGIN
    SELECT (weir.lock_name_records(_ids, kinds, queues, keys, _now, names)).names INTO _names
    FROM (
        SELECT array_agg(kind) AS kinds, array_agg(queue) AS queues, array_agg(key) AS keys,
               array_agg(CASE WHEN _named[ordinality] THEN unique_name ELSE '' END) AS names
        FROM unnest(_jobs) WITH ORDINALITY
    ) AS given;

    INSERT INTO weir.latest AS stored (id, since, queue, key, name)
    SELECT DISTINCT ON (queue, key, name) id, created_at, queue, key, _names[ordinality] AS name
    FROM unnest(_jobs) WITH ORDINALITY
    WHERE _named[ordinality]
    ON CONFLICT (queue, key, name) DO UPDATE SET id = excluded.id, since = excluded.since
    WHERE (SELECT holder FROM weir.holders(ARRAY[stored])) IS NULL;
    RETURN _names;
END $$;

-- Locks the queues of jobs that have just been inserted, and attaches each job to its queue. It returns the notices.
CREATE OR REPLACE FUNCTION weir.attach_restored(_jobs weir.job_brief[], _now timestamptz) RETURNS text[]
LANGUAGE plpgsql AS $$
DECLARE
    _group record;
    _old weir.queue;
    _queue weir.queue;
    _notices text[] := '{}';
BEGIN
    PERFORM weir.lock_queues(ARRAY(SELECT DISTINCT queue FROM unnest(_jobs)));
    FOR _group IN
        SELECT queue,
               array_agg(job) AS jobs,
               array_agg(id ORDER BY id) FILTER (WHERE behind = id) AS joining,
               array_agg(weir.count_scheduled_job(job, +1)) FILTER (WHERE state = 'scheduled') AS key_changes
        FROM unnest(_jobs) AS job
        GROUP BY queue
    LOOP
        _old := weir.get_queue(_group.queue);
        _queue := weir.attach_jobs(_old, _group.jobs, _now);
        _queue := weir.change_keys(_queue, _group.key_changes, _now);
        IF _group.joining IS NOT NULL THEN
            PERFORM weir.join_sequences(_group.joining);
            _queue := weir.advance_sequences(_queue, _group.joining, _now);
        END IF;
        _notices := _notices || weir.put_queue(_old, _queue);
    END LOOP;
    RETURN _notices;
END $$;

-- Restores jobs and changes a record in one transaction. kept_ids says whether the jobs have kept their ids.
CREATE OR REPLACE PROCEDURE weir.restore(
    _format integer, _clock timestamptz,
    -- The jobs. _briefs has rows of weir.job_brief, and _events has rows of weir.event. In both, an id is the job's
    -- position in the arrays. _usual marks the jobs that need no row in weir.status.
    _ids bigint[], _briefs json, _events json, _usual boolean[], _named boolean[],
    _metas bytea[], _payloads bytea[], _results bytea[], _progresses bytea[], _checkpoints bytea[],
    _tagging weir.tagging,
    -- The attachments. _attached_to has the positions of their jobs.
    _attached_to integer[], _attachment_names text[], _attachment_values bytea[], _attachment_times timestamptz[],
    -- The record, as for weir.swap.
    _record_names text[], _record_queues text[], _old_versions bigint[], _versions bigint[], _next_ats timestamptz[],
    _values bytea[], _job_numbers integer[],
    INOUT kept_ids boolean, INOUT notices text[])
LANGUAGE plpgsql AS $$
DECLARE
    _checked boolean := weir.check_format(_format) AND weir.check_sequences();
    _now timestamptz := coalesce(_clock, clock_timestamp());
    _locked tid[];
    _jobs weir.job_brief[];
    _names text[];
BEGIN
    kept_ids := weir.reserve_ids(_ids[1], _ids[cardinality(_ids)]);
    CALL weir.start_afresh();
    _locked := weir.lock_records(_record_names, _old_versions);
    IF NOT kept_ids THEN
        _ids := ARRAY(SELECT nextval('weir.number') FROM unnest(_ids));
    END IF;
    IF substring(_values[1] FROM length(_values[1]) - 4) = convert_to(E'\nids:', 'UTF8') THEN -- See store.IDsFollow.
        _values[1] := _values[1] || convert_to(' ' || array_to_string(_ids, ' '), 'UTF8');
    END IF;
    PERFORM weir.put_records(_locked, _record_names, _record_queues, _versions, _next_ats, _values, _job_numbers);
    _jobs := weir.parse_briefs(_briefs, _ids);
    _names := weir.restore_names(_jobs, _ids, _named, _now);

    INSERT INTO weir.job (
        id, created_at, backoff, timeout, attempts, max_stalls, priority, queue, key, kind, meta, payload,
        unique_name, unique_for)
    SELECT id, created_at, backoff, timeout, attempts, max_stalls, priority, queue, key, kind,
           _metas[ordinality], _payloads[ordinality], coalesce(nullif(_names[ordinality], ''), unique_name), unique_for
    FROM unnest(_jobs) WITH ORDINALITY;

    INSERT INTO weir.ordering (id, urgent, queue, key, sequence)
    SELECT id, urgent, queue, key, sequence FROM unnest(_jobs) WHERE urgent OR sequence IS NOT NULL;

    INSERT INTO weir.report (id, reported_at, progress, checkpoint)
    SELECT id, updated_at, _progresses[ordinality], _checkpoints[ordinality]
    FROM unnest(_jobs) WITH ORDINALITY
    WHERE coalesce(_progresses[ordinality], _checkpoints[ordinality]) IS NOT NULL;

    INSERT INTO weir.event (id, at, n, attempt, type, worker, error)
    SELECT _ids[id], at, n, attempt, type, worker, error FROM json_populate_recordset(NULL::weir.event, _events);

    INSERT INTO weir.attachment (id, at, reported, name, value)
    SELECT _ids[n], at, false, name, value
    FROM unnest(_attached_to, _attachment_names, _attachment_values, _attachment_times) AS given (n, name, value, at);

    IF _tagging.topics IS NOT NULL THEN
        PERFORM weir.tag_new_jobs(
            _tagging, _ids, ARRAY(SELECT queue FROM unnest(_jobs)), _now,
            _finished => weir.ranges(ARRAY(SELECT id FROM unnest(_jobs) WHERE NOT weir.is_unfinished(state))));
    END IF;

    -- weir.attach_jobs gives every job a status, and stores no results. The next two statements put that right.
    notices := weir.attach_restored(_jobs, _now);
    DELETE FROM weir.status
    WHERE id = ANY (ARRAY(SELECT id FROM unnest(_ids, _usual) AS given (id, usual) WHERE usual));
    UPDATE weir.finished SET result = _results[array_position(_ids, last_id)]
    WHERE last_id = ANY (ARRAY(SELECT id FROM unnest(_ids, _results) AS given (id, result) WHERE result IS NOT NULL));
    CALL weir.finish(notices, _heard_at => NULL, _flush => true);
END $$;
