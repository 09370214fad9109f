-- The records of unique names, which are the rows of weir.latest: who holds a name, whether a name allows a retry, and
-- when a record can be deleted. internal/store/name.go gives the rules.
--
-- Jobs of different kinds can have the same name. The first kind uses the plain record, and each other kind uses a
-- record whose name is qualified by the kind. The column unique_name of weir.job has the name of the job's record.

-- The character between a name and the kind that qualifies it. Neither can contain it.
CREATE OR REPLACE FUNCTION weir.kind_separator() RETURNS text
LANGUAGE sql IMMUTABLE AS $$ SELECT chr(31) $$;

CREATE OR REPLACE FUNCTION weir.qualify(_name text, _kind text) RETURNS text
LANGUAGE sql IMMUTABLE AS $$ SELECT _name || weir.kind_separator() || _kind $$;

-- Returns a record's name without its kind, if it has one.
CREATE OR REPLACE FUNCTION weir.plain_name(_name text) RETURNS text
LANGUAGE sql IMMUTABLE AS $$ SELECT split_part(_name, weir.kind_separator(), 1) $$;

-- Reports whether a job was deleted as it ran, and its worker still holds it.
CREATE OR REPLACE FUNCTION weir.is_deleted_but_held(_id bigint) RETURNS boolean
LANGUAGE plpgsql STABLE STRICT AS $$
BEGIN
    IF EXISTS (SELECT FROM weir.job WHERE id = _id) THEN
        RETURN false;
    END IF;
    RETURN EXISTS (SELECT FROM weir.held WHERE ids @> _id);
END $$;

-- Returns a row for each record, in order, that says what takes its name:
--
--   holder      the unfinished job that has the name; state, run_at, spent and fresh are this job's
--   deleted     if there is no holder, a job of the name that was deleted as it ran and is still held
--   kept_until  until when the success of the latest job keeps the name
--   owner       the kind that the record belongs to, or NULL if any kind can use it
--
-- It runs with its owner's rights, so that a producer's role need not be able to see jobs.
CREATE OR REPLACE FUNCTION weir.holders(_records weir.latest[])
RETURNS TABLE (
    holder bigint, state text, run_at timestamptz, spent integer, fresh boolean,
    deleted bigint, kept_until timestamptz, owner text)
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp
SET plan_cache_mode = force_generic_plan SET jit = off
SET enable_seqscan = off SET enable_bitmapscan = off SET enable_sort = off AS $$
#variable_conflict use_column
BEGIN
    RETURN QUERY
    SELECT unfinished.id, unfinished.state, unfinished.run_at, unfinished.spent, unfinished.fresh,
           still_held.id AS deleted,
           CASE
               WHEN last.id IS NULL THEN (SELECT until FROM weir.retired WHERE id = given.id)
               WHEN last.state = 'succeeded' THEN last.finished_at + last.unique_for
           END AS kept_until,
           coalesce(unfinished.kind, last.kind, ( -- The kind of an erased job is in its tombstone: see weir.retire.
               SELECT split_part(name, weir.kind_separator(), 2) FROM weir.retired
               WHERE id = -coalesce(still_held.id, given.id)
           )) COLLATE "default" AS owner
    FROM unnest(_records) AS given
    -- The job that was added last.
    LEFT JOIN LATERAL (
        SELECT id, kind, state, run_at, spent, fresh, finished_at, unique_for FROM weir.job_brief
        WHERE id = given.id
        OFFSET 0
    ) AS last ON true
    -- If that job is finished or gone, an earlier job may still be running.
    LEFT JOIN LATERAL (
        SELECT id FROM weir.leader
        WHERE queue = given.queue AND key = given.key AND name = given.name
          AND weir.is_unfinished(last.state) IS NOT TRUE
        OFFSET 0
    ) AS leader ON true
    LEFT JOIN LATERAL (
        SELECT last.id, last.kind, last.state, last.run_at, last.spent, last.fresh WHERE weir.is_unfinished(last.state)
        UNION ALL
        SELECT id, kind, state, run_at, spent, fresh FROM weir.job_brief
        WHERE id = leader.id AND weir.is_unfinished(state)
        LIMIT 1
    ) AS unfinished ON true
    CROSS JOIN LATERAL (
        SELECT CASE
            WHEN unfinished.id IS NOT NULL THEN NULL
            WHEN last.id IS NULL AND weir.is_deleted_but_held(given.id) THEN given.id
            WHEN weir.is_deleted_but_held(leader.id) THEN leader.id
        END AS id
        OFFSET 0
    ) AS still_held;
END $$;

-- Returns the ids of the unfinished jobs of all kinds that hold a name, in order.
CREATE OR REPLACE FUNCTION weir.holder_ids(_format integer, _queue_name text, _key text, _name text) RETURNS bigint[]
LANGUAGE plpgsql STABLE SET enable_seqscan = off AS $$
DECLARE
    _checked boolean := weir.check_format(_format);
    -- The separator comes just before the space, so the range has the plain record and the qualified records only.
    _records weir.latest[] := ARRAY(
        SELECT latest FROM weir.latest
        WHERE queue = _queue_name AND key = _key AND name >= _name AND name < _name || ' ');
BEGIN
    RETURN ARRAY(SELECT holder FROM weir.holders(_records) WHERE holder IS NOT NULL ORDER BY holder);
END $$;

-- Reports whether a finished job is the latest of its record, and no job of its kind waits or runs under its name.
CREATE OR REPLACE FUNCTION weir.name_allows_retry(_job weir.job_brief) RETURNS boolean
LANGUAGE plpgsql STABLE AS $$
DECLARE
    _plain text := weir.plain_name(_job.unique_name);
    _records weir.latest[] := ARRAY(
        SELECT latest FROM weir.latest
        WHERE queue = _job.queue AND key = _job.key AND name IN (_plain, weir.qualify(_plain, _job.kind)));
BEGIN
    RETURN EXISTS (SELECT FROM unnest(_records) WHERE name = _job.unique_name AND id = _job.id)
       AND NOT EXISTS (
               SELECT FROM weir.holders(_records) WHERE coalesce(holder, deleted) IS NOT NULL AND owner = _job.kind);
END $$;

-- Returns the ids among _ids that a retry would act on. It changes nothing.
CREATE OR REPLACE FUNCTION weir.retryable(_format integer, _ids bigint[]) RETURNS bigint[]
LANGUAGE plpgsql STABLE SET jit = off SET enable_seqscan = off AS $$
DECLARE
    _checked boolean := weir.check_format(_format);
    _job weir.job_brief;
    _allowed bigint[] := '{}';
BEGIN
    FOR _job IN SELECT * FROM weir.load(_ids) WHERE state NOT IN ('ready', 'running') LOOP
        CONTINUE WHEN weir.is_on_hold(_job.state, _job.run_at);
        IF _job.unique_name IS NULL OR _job.state = 'scheduled' OR weir.name_allows_retry(_job) THEN
            _allowed := _allowed || _job.id;
        END IF;
    END LOOP;
    RETURN _allowed;
END $$;

-- Returns the jobs that may be retried now. It leaves out each finished job whose name does not allow a retry, or is
-- locked by an enqueue. It rewrites the records of the other finished jobs, so that a transaction with an older
-- snapshot fails instead of finding the name free.
CREATE OR REPLACE FUNCTION weir.revivable(_jobs weir.job_brief[]) RETURNS weir.job_brief[]
LANGUAGE plpgsql AS $$
DECLARE
    _job weir.job_brief;
    _allowed weir.job_brief[] := '{}';
BEGIN
    FOREACH _job IN ARRAY _jobs LOOP
        -- A held job is not retried, and neither is one whose handler has committed a success only just now.
        CONTINUE WHEN weir.is_on_hold(_job.state, _job.run_at) OR _job.state <> _job.counted_state;
        IF _job.unique_name IS NOT NULL AND _job.state <> 'scheduled' THEN
            CONTINUE WHEN NOT weir.name_allows_retry(_job);
            UPDATE weir.latest SET id = id WHERE ctid = (
                SELECT ctid FROM weir.latest AS stored
                WHERE queue = _job.queue AND key = _job.key AND name = _job.unique_name AND id = _job.id
                  AND (SELECT holder FROM weir.holders(ARRAY[stored])) IS NULL
                FOR UPDATE SKIP LOCKED);
            CONTINUE WHEN NOT FOUND;
        END IF;
        _allowed := _allowed || _job;
    END LOOP;
    RETURN _allowed;
END $$;

-- Remembers jobs with unique names that are about to be erased, and until when each keeps its name. _held_ids has those
-- of them that a worker still holds.
--
-- An erased job still takes its name while it keeps the name or is held, and its kind then matters. So such a job also
-- gets a tombstone: a second row of weir.retired, under minus its id, whose name is qualified by its kind.
CREATE OR REPLACE FUNCTION weir.retire(_ids bigint[], _kept_untils timestamptz[], _held_ids bigint[], _now timestamptz)
RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    WITH erased AS (
        SELECT given.id, until, queue, key, kind, unique_name AS name, given.id = ANY (_held_ids) AS held
        FROM unnest(_ids, _kept_untils) AS given (id, until),
             LATERAL (SELECT * FROM weir.job WHERE id = given.id OFFSET 0) AS job
    ), added AS (
        INSERT INTO weir.retired (id, until, queue, key, name)
        SELECT id, until, queue, key, name FROM erased
        UNION ALL
        SELECT -id, until, queue, key, weir.qualify(weir.plain_name(name), kind) FROM erased WHERE held OR until > _now
    )
    DELETE FROM weir.leader WHERE ctid = ANY (ARRAY(
        SELECT (SELECT ctid FROM weir.leader
                WHERE (queue, key, name, id) = (erased.queue, erased.key, erased.name, erased.id))
        FROM erased
        WHERE NOT held));
END $$;

-- Deletes the rows of weir.retired whose time has passed, and the records that then have nothing to remember. It
-- reports whether there may be more. It leaves a name for the next sweep if an enqueue has locked it, or if its deleted
-- job is still held.
CREATE OR REPLACE FUNCTION weir.forget_names(_now timestamptz) RETURNS boolean
LANGUAGE plpgsql AS $$
DECLARE
    _limit CONSTANT integer := 8192;
    _count integer;
BEGIN
    IF ((SELECT min(until) FROM weir.retired) <= _now) IS NOT TRUE THEN
        RETURN false;
    END IF;
    WITH still_held AS MATERIALIZED (
        SELECT id FROM weir.stop WHERE deleted
    ), due AS MATERIALIZED (
        SELECT ctid AS tid, * FROM weir.retired
        WHERE until <= _now AND abs(id) NOT IN (SELECT id FROM still_held)
        ORDER BY until
        LIMIT _limit
    ), deleted_leaders AS ( -- Only a job that was deleted as it ran can still be a leader.
        DELETE FROM weir.leader WHERE ctid = ANY (ARRAY(
            SELECT (SELECT ctid FROM weir.leader
                    WHERE (queue, key, name, id) = (due.queue, due.key, due.name, due.id)
                    FOR UPDATE SKIP LOCKED)
            FROM due))
    ), checked AS MATERIALIZED (
        -- A record is unused if its latest job is gone, is not held and does not keep it, and it has no other leader.
        SELECT due.tid, (
            SELECT ctid FROM weir.latest
            WHERE (queue, key, name) = (due.queue, due.key, due.name)
              AND (SELECT id FROM weir.job WHERE id = latest.id) IS NULL
              AND latest.id NOT IN (SELECT id FROM still_held)
              AND (SELECT until > _now FROM weir.retired WHERE id = latest.id) IS NOT TRUE
              AND (SELECT id FROM weir.leader
                   WHERE (queue, key, name) = (latest.queue, latest.key, latest.name) AND id <> due.id) IS NULL
        ) AS unused_record
        FROM due
    ), locked AS MATERIALIZED (
        SELECT ctid AS tid FROM weir.latest
        WHERE ctid = ANY (ARRAY(SELECT unused_record FROM checked))
        FOR UPDATE SKIP LOCKED
    ), deleted_records AS (
        DELETE FROM weir.latest WHERE ctid = ANY (ARRAY(SELECT tid FROM locked))
    )
    DELETE FROM weir.retired WHERE ctid = ANY (ARRAY(
        SELECT checked.tid FROM checked LEFT JOIN locked ON locked.tid = unused_record
        WHERE unused_record IS NULL OR locked.tid IS NOT NULL));
    GET DIAGNOSTICS _count = ROW_COUNT;
    RETURN _count = _limit;
END $$;
