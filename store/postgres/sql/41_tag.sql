-- The tags of jobs. internal/store/outbox.go gives the rules. An enqueue writes the tags of its own jobs, and after
-- that they change only under their queue's lock.

-- These are the values of store.TagFlags.
CREATE OR REPLACE FUNCTION weir.tag_on_open() RETURNS integer LANGUAGE sql IMMUTABLE AS $$ SELECT 1 $$;
CREATE OR REPLACE FUNCTION weir.tag_on_success() RETURNS integer LANGUAGE sql IMMUTABLE AS $$ SELECT 2 $$;
CREATE OR REPLACE FUNCTION weir.tag_on_other_end() RETURNS integer LANGUAGE sql IMMUTABLE AS $$ SELECT 4 $$;
CREATE OR REPLACE FUNCTION weir.tag_mergeable() RETURNS integer LANGUAGE sql IMMUTABLE AS $$ SELECT 8 $$;
CREATE OR REPLACE FUNCTION weir.tag_hold_on_retry() RETURNS integer LANGUAGE sql IMMUTABLE AS $$ SELECT 16 $$;

CREATE OR REPLACE FUNCTION weir.has_flag(_flags integer, _flag integer) RETURNS boolean
LANGUAGE sql IMMUTABLE AS $$ SELECT _flags & _flag <> 0 $$;

-- Reports whether a tag asks for a change, as TagFlags.Wants does.
CREATE OR REPLACE FUNCTION weir.wants_change(_flags integer, _change text) RETURNS boolean
LANGUAGE sql IMMUTABLE AS $$
    SELECT weir.has_flag(_flags, CASE
        WHEN _change IN ('added', 'retried') THEN weir.tag_on_open()
        WHEN _change = 'succeeded' THEN weir.tag_on_success()
        ELSE weir.tag_on_other_end()
    END)
$$;

-- Returns a short value that is the same for two tags only if they are equal.
CREATE OR REPLACE FUNCTION weir.tag_digest(_topic text, _flags integer, _data bytea) RETURNS bytea
LANGUAGE sql STABLE AS $$ SELECT substr(sha256(convert_to(_topic || ' ' || _flags || ' ', 'UTF8') || _data), 1, 16) $$;

-- Returns the last id in an id's block of 128. The runs of weir.tag can overlap, but each stays within one block. So a
-- short scan of their last ids finds all the runs that have a job.
CREATE OR REPLACE FUNCTION weir.end_of_block(_id bigint) RETURNS bigint
LANGUAGE sql IMMUTABLE AS $$ SELECT _id | 127 $$;

-- Returns the rows of weir.tag that have any job from _first_id to _last_id. ids has those jobs.
--
-- The rows of single jobs are looked up apart, because a neighbor in the block can have thousands.
CREATE OR REPLACE FUNCTION weir.tags_of(_first_id bigint, _last_id bigint, _on_success boolean[] DEFAULT '{f, t}')
RETURNS TABLE (tid tid, ids int8range, shared boolean, flags integer, digest bytea, topic text, data bytea)
LANGUAGE sql STABLE AS $$
    SELECT ctid, int8range(first_id, last_id + 1), false, flags, digest, topic, data
    FROM weir.tag
    WHERE on_success = ANY (_on_success) AND NOT shared AND last_id BETWEEN _first_id AND _last_id
    UNION ALL
    SELECT ctid, int8range(greatest(first_id, _first_id), least(last_id, _last_id) + 1), true,
           flags, digest, topic, data
    FROM weir.tag
    WHERE on_success = ANY (_on_success) AND shared
      AND last_id BETWEEN _first_id AND weir.end_of_block(_last_id) AND first_id <= _last_id
$$;

-- Raises an error unless the session's role may insert into a table. A function that writes with its owner's rights
-- calls this, so that it lends them only to roles that can do as much already.
CREATE OR REPLACE FUNCTION weir.check_may_insert(_table regclass) RETURNS boolean
LANGUAGE plpgsql STABLE AS $$
BEGIN
    IF NOT has_table_privilege(coalesce(nullif(current_setting('role'), 'none'), session_user), _table, 'INSERT') THEN
        RAISE 'permission denied for table %', _table USING ERRCODE = 'insufficient_privilege';
    END IF;
    RETURN true;
END $$;

-- Makes a weir.tagging, or returns NULL if there are no tags.
CREATE OR REPLACE FUNCTION weir.new_tagging(
    _topics text[], _flags integer[], _data bytea[], _first_jobs integer[], _last_jobs integer[])
RETURNS weir.tagging
LANGUAGE sql IMMUTABLE AS $$
    SELECT CASE WHEN _topics IS NOT NULL THEN ROW(_topics, _flags, _data, _first_jobs, _last_jobs)::weir.tagging END
$$;

-- Tags the jobs that a call has just added or restored, and writes the messages that say so. _ids has NULL for a job
-- that was skipped, and _queues is read with weir.nth. The jobs in _finished get no message.
--
-- It runs with its owner's rights, so that a producer's role need not be able to write records.
CREATE OR REPLACE FUNCTION weir.tag_new_jobs(
    _tagging weir.tagging, _ids bigint[], _queues text[], _now timestamptz, _finished int8multirange DEFAULT '{}')
RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp
SET plan_cache_mode = force_generic_plan SET jit = off AS $$
DECLARE
    _checked boolean := weir.check_may_insert('weir.job');
BEGIN
    WITH runs AS MATERIALIZED (
        SELECT topic, flags, data, weir.nth(_queues, first_job) AS queue, run
        FROM unnest(_tagging.topics, _tagging.flags, _tagging.data, _tagging.first_jobs, _tagging.last_jobs)
                 AS given (topic, flags, data, first_job, last_job),
             LATERAL (
                 SELECT unnest(range_agg(int8range(id, id + 1))) AS run
                 FROM (SELECT _ids[generate_series(first_job, last_job)] AS id) AS jobs
                 WHERE id IS NOT NULL
                 GROUP BY weir.end_of_block(id)
             ) AS blocks
    ), stored AS (
        INSERT INTO weir.tag (first_id, last_id, flags, on_success, shared, digest, topic, data)
        SELECT lower(run), upper(run) - 1, flags, weir.wants_change(flags, 'succeeded'), upper(run) - lower(run) > 1,
               weir.tag_digest(topic, flags, data), topic, data
        FROM runs
    ), opened AS (
        SELECT topic, flags, data, queue, range_agg(run) - _finished AS ids
        FROM runs
        WHERE weir.wants_change(flags, 'added')
        GROUP BY topic, flags, data, queue
    )
    INSERT INTO weir.schedule
    SELECT (weir.message(queue, topic, 'added', id, data, _now, _count => jobs)).*
    FROM opened, weir.merge_jobs(ids, flags, _apart => '{}');
END $$;

-- Takes the tags off jobs that are being erased.
CREATE OR REPLACE FUNCTION weir.erase_tags(_ids int8multirange) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    WITH old AS (
        DELETE FROM weir.tag WHERE ctid = ANY (ARRAY(
            SELECT found.tid
            FROM unnest(_ids) AS run,
                 LATERAL (SELECT tid FROM weir.tags_of(lower(run), upper(run) - 1) OFFSET 0) AS found))
        RETURNING *
    )
    INSERT INTO weir.tag (first_id, last_id, flags, on_success, shared, digest, topic, data)
    SELECT lower(rest), upper(rest) - 1, flags, on_success, upper(rest) - lower(rest) > 1, digest, topic, data
    FROM old, unnest(int8multirange(int8range(first_id, last_id + 1)) - _ids) AS rest
    WHERE shared;
END $$;

-- Gives each job a tag or, if the job has finished, writes the message for its ending. exist says which jobs do.
--
-- It absorbs no arrivals, since a tag does not depend on where its job is. A success that a handler has committed
-- counts as an ending. If that commit comes later, the job gets the tag, and the end of its claim writes the message.
CREATE OR REPLACE PROCEDURE weir.subscribe(
    _format integer, _clock timestamptz, _ids bigint[], _topics text[], _flags integer[], _data bytea[],
    INOUT exist boolean[], INOUT notices text[])
LANGUAGE plpgsql AS $$
DECLARE
    _checked boolean := weir.check_format(_format);
    _queue_names text[];
    _now timestamptz;
BEGIN
    CALL weir.start_afresh();
    _queue_names := ARRAY(SELECT DISTINCT queue FROM weir.job WHERE id = ANY (_ids));
    PERFORM weir.lock_queues(_queue_names);
    _now := coalesce(_clock, clock_timestamp());

    WITH given AS MATERIALIZED (
        SELECT given.*, weir.tag_digest(topic, flags, data) AS digest, job.*
        FROM unnest(_ids, _topics, _flags, _data) WITH ORDINALITY AS given (id, topic, flags, data, n)
        LEFT JOIN LATERAL (
            SELECT queue, state, CASE state WHEN 'succeeded' THEN result ELSE convert_to(error, 'UTF8') END AS output
            FROM weir.job_record
            WHERE id = given.id
            OFFSET 0
        ) AS job ON job.queue = ANY (_queue_names)
    ), tagged AS (
        INSERT INTO weir.tag (first_id, last_id, flags, on_success, shared, digest, topic, data)
        SELECT id, id, flags, weir.wants_change(flags, 'succeeded'), false, digest, topic, data
        FROM given
        WHERE weir.is_unfinished(state)
          AND (SELECT true FROM weir.tags_of(id, id) AS tag WHERE shared AND tag.digest = given.digest) IS NULL
        ON CONFLICT DO NOTHING
    ), written AS (
        INSERT INTO weir.schedule
        SELECT (weir.message(queue, topic, state, id, data, _now, output)).*
        FROM given
        WHERE NOT weir.is_unfinished(state) AND weir.wants_change(flags, state)
    )
    SELECT array_agg(state IS NOT NULL ORDER BY n) INTO exist FROM given;

    notices := '{}';
    CALL weir.finish(notices, _heard_at => NULL, _flush => true);
END $$;
