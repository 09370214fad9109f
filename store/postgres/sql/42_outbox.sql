-- Writing messages to the outbox. A message is a record, and so a row of weir.schedule. internal/store/outbox.go gives
-- the rules.

-- Returns the row for a new message. The arguments are the fields of store.Message.
--
-- The number in the name puts a job's messages in order. A crash can take back a message that someone has read,
-- together with its number. So the name also has the time, which keeps that reader from acknowledging another message.
CREATE OR REPLACE FUNCTION weir.message(
    _queue_name text, _topic text, _change text, _id bigint, _data bytea, _now timestamptz,
    _output bytea DEFAULT NULL, _was text DEFAULT NULL, _count bigint DEFAULT 1)
RETURNS weir.schedule
LANGUAGE sql AS $$
    SELECT ROW(
        1,    -- version
        NULL, -- next_at
        0,    -- job
        0,    -- admission
        chr(1) || 'outbox ' || _topic || ' ' || lpad(to_hex(nextval('weir.version')), 16, '0')
            || ' ' || to_hex(weir.micros(clock_timestamp())),
        _queue_name,
        convert_to(concat_ws(' ', _change, coalesce(_was, '-'), _id, _count, weir.micros(_now), length(_data)), 'UTF8')
            || convert_to(chr(10), 'UTF8') || _data || coalesce(_output, '')
    )::weir.schedule
$$;

-- Returns the highest number in a name that weir.message has made. The Go code writes messages with other names.
CREATE OR REPLACE FUNCTION weir.last_message_number() RETURNS bigint
LANGUAGE sql STABLE AS $$
    SELECT max(('x' || split_part(name, ' ', 3))::bit(64)::bigint)
    FROM weir.schedule
    WHERE name ~ ('^' || chr(1) || 'outbox [[:alnum:]]+ [0-9a-f]{16} [0-9a-f]+$')
$$;

-- Remembers, until the transaction ends, that it has written a message. An exchange tells its worker so.
CREATE OR REPLACE FUNCTION weir.mark_posted() RETURNS text
LANGUAGE sql AS $$ SELECT set_config('weir_session.posted', 'on', true) $$;

CREATE OR REPLACE FUNCTION weir.has_posted() RETURNS boolean
LANGUAGE sql STABLE AS $$ SELECT current_setting('weir_session.posted', true) IS NOT DISTINCT FROM 'on' $$;

-- Returns a row for each message that a tag needs for the same change of some jobs. If the tag's flags allow it, all
-- the jobs share a message, except for those in _apart.
CREATE OR REPLACE FUNCTION weir.merge_jobs(_ids int8multirange, _flags integer, _apart int8multirange)
RETURNS TABLE (id bigint, jobs bigint)
LANGUAGE sql IMMUTABLE AS $$
    SELECT min(lower(run)), sum(upper(run) - lower(run))::bigint
    FROM unnest(_ids - _apart) AS run
    WHERE weir.has_flag(_flags, weir.tag_mergeable())
    HAVING count(*) > 0
    UNION ALL
    SELECT id, 1
    FROM weir.each_id(CASE WHEN weir.has_flag(_flags, weir.tag_mergeable()) THEN _ids * _apart ELSE _ids END) AS id
$$;

-- Writes the messages for successes that have just been stored in weir.finished. _with_results has those of the jobs
-- whose workers have reported a result.
CREATE OR REPLACE FUNCTION weir.post_successes(
    _queue_name text, _ids int8multirange, _with_results int8multirange, _now timestamptz)
RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    _completed int8multirange; -- A success that a handler has committed overrides what its worker has reported.
    _ignored text;
BEGIN
    SELECT coalesce(range_agg(int8range(id, id + 1)), '{}'),
           _with_results + coalesce(range_agg(int8range(id, id + 1)) FILTER (WHERE has_result), '{}')
    INTO _completed, _with_results
    FROM unnest(_ids) AS run, LATERAL (
        SELECT id, result IS NOT NULL AS has_result FROM weir.completion
        WHERE id >= lower(run) AND id < upper(run)
        OFFSET 0
    ) AS completion;

    WITH tags AS (
        SELECT topic, flags, data, range_agg(ids) AS ids
        FROM unnest(_ids) AS run,
             LATERAL (SELECT * FROM weir.tags_of(lower(run), upper(run) - 1, _on_success => '{t}') OFFSET 0) AS tag
        GROUP BY topic, flags, data
    )
    INSERT INTO weir.schedule
    SELECT (weir.message(_queue_name, topic, 'succeeded', merged.id, data, _now, output, _count => jobs)).*
    FROM tags, weir.merge_jobs(ids, flags, _apart => _with_results) AS merged, LATERAL (
        SELECT CASE
            WHEN NOT _with_results @> merged.id THEN NULL
            WHEN _completed @> merged.id THEN (SELECT result FROM weir.completion WHERE id = merged.id)
            ELSE (SELECT result FROM weir.finished WHERE last_id = merged.id)
        END AS output
        OFFSET 0
    ) AS ending;
    IF FOUND THEN
        _ignored := weir.mark_posted();
    END IF;
END $$;

-- Describes the change of a job that has finished, or that is retried after it had.
CREATE OR REPLACE FUNCTION weir.change_of(_old weir.job_brief, _new weir.job_brief) RETURNS weir.job_change
LANGUAGE sql IMMUTABLE AS $$
    SELECT CASE
        WHEN weir.is_unfinished(_new.state) THEN ROW(_new.id, 'retried', _old.state, '')::weir.job_change
        ELSE ROW(_new.id, _new.state, NULL, _new.error)::weir.job_change
    END
$$;

-- Writes the messages for changes of a queue's jobs. Only a success that a handler has committed comes this way.
CREATE OR REPLACE FUNCTION weir.post_changes(_queue_name text, _changes weir.job_change[], _now timestamptz)
RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    _ignored text;
BEGIN
    INSERT INTO weir.schedule
    SELECT (weir.message(_queue_name, topic, change, job.id, data, _now, output, was)).*
    FROM unnest(_changes) AS job, LATERAL (
        SELECT topic, data,
               CASE change
                   WHEN 'succeeded' THEN (SELECT result FROM weir.completion WHERE id = job.id)
                   ELSE convert_to(error, 'UTF8')
               END AS output
        FROM weir.tags_of(job.id, job.id)
        WHERE weir.wants_change(flags, change)
        OFFSET 0
    ) AS tag;
    IF FOUND THEN
        _ignored := weir.mark_posted();
    END IF;
END $$;

-- Writes the post of a success that a handler records in its own transaction. It runs with its owner's rights, so that
-- the handler's role need not be able to write records.
CREATE OR REPLACE FUNCTION weir.post_completion(
    _queue_name text, _id bigint, _topic text, _data bytea, _now timestamptz)
RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    _checked boolean := weir.check_may_insert('weir.completion');
BEGIN
    INSERT INTO weir.schedule SELECT (weir.message(_queue_name, _topic, 'posted', _id, _data, _now)).*;
END $$;
