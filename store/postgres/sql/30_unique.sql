-- Adding jobs that have unique names. The comment on store.Unique gives the rules.
--
-- An enqueue locks the records of its names and no queue, so it cannot cancel a job that it replaces. It adds the new
-- job as a successor, which takes over when its arrival is absorbed: see weir.take_over.
--
-- The arrays are as for weir.add_jobs. A job's number is its position in them, and a job with no name has the name ''.

-- These are the values of store.OnDuplicate.
CREATE OR REPLACE FUNCTION weir.policy_skip() RETURNS integer LANGUAGE sql IMMUTABLE AS $$ SELECT 0 $$;
CREATE OR REPLACE FUNCTION weir.policy_replace() RETURNS integer LANGUAGE sql IMMUTABLE AS $$ SELECT 1 $$;
CREATE OR REPLACE FUNCTION weir.policy_throttle() RETURNS integer LANGUAGE sql IMMUTABLE AS $$ SELECT 2 $$;

-- These are the values of store.Admission.
CREATE OR REPLACE FUNCTION weir.admission_added() RETURNS integer LANGUAGE sql IMMUTABLE AS $$ SELECT 0 $$;
CREATE OR REPLACE FUNCTION weir.admission_skipped() RETURNS integer LANGUAGE sql IMMUTABLE AS $$ SELECT 1 $$;
CREATE OR REPLACE FUNCTION weir.admission_replaced() RETURNS integer LANGUAGE sql IMMUTABLE AS $$ SELECT 2 $$;

-- Returns the rows that an enqueue would add to weir.latest. All enqueues sort them alike, to avoid deadlocks.
CREATE OR REPLACE FUNCTION weir.new_names(_ids bigint[], _queues text[], _keys text[], _names text[], _now timestamptz)
RETURNS TABLE (id bigint, since timestamptz, queue text, key text, name text)
LANGUAGE sql IMMUTABLE AS $$
    SELECT id, _now,
           weir.nth(_queues, n) COLLATE "C" AS queue, weir.nth(_keys, n) COLLATE "C" AS key, name COLLATE "C" AS name
    FROM (SELECT generate_series(1, cardinality(_ids)) AS n, unnest(_ids) AS id, unnest(_names) AS name) AS given
    WHERE name <> ''
    ORDER BY queue, key, name
$$;

-- Adds a record for each name that has none, and locks the records of the other names. It reports whether any job
-- found a record there already.
CREATE OR REPLACE FUNCTION weir.lock_names(_ids bigint[], _queues text[], _keys text[], _names text[], _now timestamptz)
RETURNS boolean
LANGUAGE plpgsql AS $$
DECLARE
    _added integer;
BEGIN
    -- In a large batch all names are usually new. A plain INSERT is tried first, because ON CONFLICT searches the index
    -- twice for each row.
    IF cardinality(_ids) >= 100 THEN
        BEGIN
            INSERT INTO weir.latest SELECT * FROM weir.new_names(_ids, _queues, _keys, _names, _now);
            RETURN false;
        EXCEPTION WHEN unique_violation THEN
            NULL;
        END;
    END IF;
    -- DISTINCT is needed because jobs of several kinds can have one name. The update only locks the row.
    INSERT INTO weir.latest
    SELECT DISTINCT ON (queue COLLATE "C", key COLLATE "C", name COLLATE "C") *
    FROM weir.new_names(_ids, _queues, _keys, _names, _now)
    ORDER BY queue COLLATE "C", key COLLATE "C", name COLLATE "C", id
    ON CONFLICT (queue, key, name) DO UPDATE SET id = latest.id WHERE false;
    GET DIAGNOSTICS _added = ROW_COUNT;
    RETURN _added < cardinality(array_remove(_names, ''));
END $$;

-- Returns the numbers of the jobs that must use qualified records, as Names.Qualifier decides. The enqueue has locked
-- their plain records, and _contested says whether any of those was there before.
--
-- It runs with its owner's rights, so that a producer's role need not be able to see jobs.
CREATE OR REPLACE FUNCTION weir.to_qualify(
    _ids bigint[], _kinds text[], _queues text[], _keys text[], _names text[], _contested boolean, _now timestamptz)
RETURNS integer[]
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp
SET plan_cache_mode = force_generic_plan SET jit = off SET enable_seqscan = off SET enable_bitmapscan = off AS $$
DECLARE
    -- These have an element for each job that needs a closer look.
    _numbers integer[];
    _has_qualified boolean[];
    _plain_records weir.latest[];
BEGIN
    -- Most jobs clearly use the plain record. Their kind has no qualified record, and the plain record is new or has a
    -- job of their kind.
    SELECT array_agg(n), array_agg(has_qualified), array_agg(plain) INTO _numbers, _has_qualified, _plain_records
    FROM (
        SELECT n, id, kind,
               (SELECT true FROM weir.latest
                WHERE (latest.queue, latest.key, latest.name) = (named.queue, named.key, weir.qualify(named.name, kind))
               ) IS NOT NULL AS has_qualified
        FROM (
            SELECT n, id, name, weir.nth(_kinds, n) AS kind, weir.nth(_queues, n) AS queue, weir.nth(_keys, n) AS key
            FROM (
                SELECT generate_series(1, cardinality(_ids)) AS n, unnest(_ids) AS id, unnest(_names) AS name
            ) AS given
            WHERE name <> ''
        ) AS named
        OFFSET 0
    ) AS adding, LATERAL (
        SELECT latest AS plain FROM weir.latest
        WHERE (has_qualified OR _contested)
          AND (queue, key, name) = (weir.nth(_queues, n), weir.nth(_keys, n), _names[n])
        OFFSET 0
    ) AS found
    WHERE has_qualified
       OR cardinality(_kinds) > 1
       OR ((plain).id <> adding.id AND (SELECT kind FROM weir.job WHERE id = (plain).id) IS DISTINCT FROM adding.kind);
    IF _numbers IS NULL THEN
        RETURN '{}';
    END IF;

    RETURN ARRAY(
        SELECT n FROM (
            SELECT n, has_qualified, owner,
                   weir.nth(_kinds, n) AS kind,
                   coalesce(kept_until > _now, false) AS kept,
                   coalesce(holder, deleted) IS NOT NULL AS busy,
                   row_number() OVER (PARTITION BY queue, key, name, has_qualified ORDER BY n) AS place
            FROM ROWS FROM (unnest(_numbers), unnest(_has_qualified), unnest(_plain_records),
                            weir.holders(_plain_records))
                AS joined (n, has_qualified, id, since, queue, key, name,
                           holder, state, run_at, spent, fresh, deleted, kept_until, owner)
        ) AS jobs
        WHERE CASE
            WHEN owner = kind AND (busy OR kept) THEN false
            WHEN has_qualified THEN true
            WHEN owner IS NOT NULL THEN owner <> kind
            ELSE place > 1 AND NOT kept -- A record with no owner goes to the first job of the call that has its name.
        END);
END $$;

-- Locks the records that the jobs are to use, adds those that are missing, and returns their names. contested says
-- whether any record may have been there before.
--
-- Every kind locks the plain record first. So no enqueue can change which record another enqueue is about to use.
CREATE OR REPLACE FUNCTION weir.lock_name_records(
    _ids bigint[], _kinds text[], _queues text[], _keys text[], _now timestamptz,
    INOUT names text[], OUT contested boolean)
LANGUAGE plpgsql AS $$
DECLARE
    _to_qualify integer[];
    _n integer;
BEGIN
    contested := weir.lock_names(_ids, _queues, _keys, names, _now);
    _to_qualify := weir.to_qualify(_ids, _kinds, _queues, _keys, names, contested, _now);
    IF _to_qualify = '{}' THEN
        RETURN;
    END IF;
    FOREACH _n IN ARRAY _to_qualify LOOP
        -- The job gives up the plain record if it has just added that.
        DELETE FROM weir.latest
        WHERE queue = weir.nth(_queues, _n) AND key = weir.nth(_keys, _n) AND name = names[_n] AND id = _ids[_n];
        names[_n] := weir.qualify(names[_n], weir.nth(_kinds, _n));
    END LOOP;
    contested := weir.lock_names(_ids, _queues, _keys, names, _now);
END $$;

-- Makes a weir.plan.
CREATE OR REPLACE FUNCTION weir.new_plan(
    _n integer, _admission integer, _holder bigint, _since timestamptz, _run_at timestamptz DEFAULT NULL)
RETURNS weir.plan
LANGUAGE sql IMMUTABLE AS $$ SELECT ROW(_n, _admission, _holder, _since, _run_at)::weir.plan $$;

-- Decides what becomes of each job whose record was there before the enqueue locked it.
CREATE OR REPLACE FUNCTION weir.plan_duplicates(
    _ids bigint[], _queues text[], _keys text[], _names text[], _policies integer[],
    _delays interval[], _run_ats timestamptz[], _now timestamptz)
RETURNS weir.plan[]
LANGUAGE plpgsql AS $$
DECLARE
    _numbers integer[];
    _records weir.latest[];
BEGIN
    SELECT array_agg(n), array_agg(stored) INTO _numbers, _records
    FROM (SELECT generate_series(1, cardinality(_ids)) AS n, unnest(_ids) AS id, unnest(_names) AS name) AS given,
         LATERAL (
             SELECT stored FROM weir.latest AS stored
             WHERE queue = weir.nth(_queues, n) AND key = weir.nth(_keys, n) AND name = given.name
             OFFSET 0
         ) AS found
    WHERE (stored).id <> given.id;

    RETURN ARRAY(
        SELECT CASE
            -- A success keeps the name.
            WHEN holder IS NULL AND kept_until > _now
                THEN weir.new_plan(n, weir.admission_skipped(), latest_id, since)
            -- An unfinished job has the name, and is to stay.
            WHEN holder IS NOT NULL AND weir.nth(_policies, n) = weir.policy_skip()
                THEN weir.new_plan(n, weir.admission_skipped(), holder, since)
            -- No job is waiting. If one is running, the new job becomes its successor.
            WHEN holder IS NULL OR state = 'running'
                THEN weir.new_plan(n, weir.admission_added(), coalesce(holder, deleted), _now)
            -- The new job replaces a waiting job. To throttle, it takes that job's time, but not a backoff or a snooze.
            ELSE weir.new_plan(
                n, weir.admission_replaced(), holder,
                _since => CASE WHEN spent = 0 THEN since ELSE _now END,
                _run_at => CASE
                    WHEN weir.nth(_policies, n) <> weir.policy_throttle() THEN NULL
                    WHEN fresh THEN run_at
                    ELSE least(run_at, greatest(_now + weir.nth(_delays, n), weir.nth(_run_ats, n)))
                END)
        END
        FROM ROWS FROM (unnest(_numbers), unnest(_records), weir.holders(_records))
            AS joined (n, latest_id, since, queue, key, name,
                       holder, state, run_at, spent, fresh, deleted, kept_until, owner));
END $$;

-- Adds jobs with any options. Each argument from _names on can be NULL if no job needs it. _unless has the names of the
-- records that bar the call. The results are:
--
--   ids             for each job its id or, if it was skipped, the id of the job that has its name
--   admissions      what became of each job, or NULL if all were added
--   refusals        as weir.refusals gives them; if it is not NULL, no job was added
--   barred          whether one of _unless exists, in which case no job was added
--   must_absorb     whether any job is a successor, has a sequence or is urgent, and so has yet to get its place
CREATE OR REPLACE FUNCTION weir.add_unique(
    _format integer, _clock timestamptz,
    _payloads bytea[], _kinds text[], _queues text[], _keys text[], _priorities smallint[],
    _attempts integer[], _max_stalls integer[], _backoffs bigint[], _timeouts bigint[], _metas bytea[],
    _delays interval[], _run_ats timestamptz[], _expires interval[],
    _names text[], _periods interval[], _policies integer[], _max_waits interval[],
    _sequences text[], _urgent boolean[],
    _uncapped boolean[] DEFAULT NULL, _unless text[] DEFAULT NULL, _tagging weir.tagging DEFAULT NULL,
    OUT ids bigint[], OUT admissions integer[], OUT refusals json, OUT barred boolean, OUT must_absorb boolean)
LANGUAGE plpgsql
SET plan_cache_mode = force_generic_plan SET jit = off SET enable_seqscan = off SET enable_bitmapscan = off AS $$
DECLARE
    _now timestamptz := coalesce(_clock, clock_timestamp());
    _count integer := cardinality(_payloads);
    _checked boolean := weir.check_sequences();
    _new_ids bigint[]; -- with NULL for a job that is skipped
    _contested boolean;
    _locked record;
    _plans weir.plan[];
    _predecessors bigint[];
BEGIN
    barred := CASE WHEN _unless IS NULL THEN false ELSE weir.is_barred(_unless) END;
    IF barred THEN
        RETURN;
    END IF;
    _new_ids := ARRAY(SELECT nextval('weir.number') FROM generate_series(1, _count));
    IF _names IS NOT NULL THEN
        _locked := weir.lock_name_records(_new_ids, _kinds, _queues, _keys, _now, _names);
        _names := _locked.names;
        _contested := _locked.contested;
    END IF;
    IF _contested THEN
        _now := coalesce(_clock, clock_timestamp()); -- The locks may have taken a while.
        _plans := weir.plan_duplicates(_new_ids, _queues, _keys, _names, _policies, _delays, _run_ats, _now);
    END IF;

    -- Spread the plans over the arrays, and work out when each job is due.
    ids := _new_ids;
    IF _plans IS NOT NULL OR _max_waits <> '{0}' THEN
        SELECT array_agg(CASE WHEN admission = weir.admission_skipped() THEN holder ELSE id END),
               array_agg(coalesce(admission, weir.admission_added())),
               array_agg(CASE WHEN admission = weir.admission_skipped() THEN NULL ELSE id END),
               array_agg(CASE
                   WHEN admission = weir.admission_skipped() THEN NULL
                   WHEN weir.nth(_sequences, n) <> '' THEN NULL -- A job with a sequence is never a successor.
                   ELSE holder
               END),
               array_agg(least(coalesce(run_at, greatest(_now + weir.nth(_delays, n), weir.nth(_run_ats, n))),
                               coalesce(since, _now) + nullif(weir.nth(_max_waits, n), '0')))
        INTO ids, admissions, _new_ids, _predecessors, _run_ats
        FROM (
            SELECT *
            FROM (SELECT generate_series(1, _count) AS n, unnest(_new_ids) AS id) AS given
            LEFT JOIN unnest(_plans) USING (n)
            ORDER BY n
        ) AS jobs;
        _delays := '{0}';
    END IF;
    must_absorb := _sequences IS NOT NULL OR _urgent IS NOT NULL OR coalesce(0 < ANY (_predecessors), false);

    -- Only a job that neither is skipped nor replaces another makes a backlog longer.
    IF EXISTS (SELECT FROM weir.capped WHERE array_position(_queues, queue) > 0) THEN
        SELECT weir.refusals(array_agg(weir.nth(_queues, n)), array_agg(weir.nth(_keys, n)), count(*)::integer)
        INTO refusals
        FROM generate_series(1, _count) AS n
        WHERE (admissions IS NULL OR admissions[n] = weir.admission_added()) AND weir.nth(_uncapped, n) IS NOT TRUE;
    END IF;
    IF refusals IS NOT NULL AND _names IS NOT NULL THEN -- The caller may still commit, so the new records must go.
        DELETE FROM weir.latest WHERE ctid = ANY (ARRAY(
            SELECT (SELECT ctid FROM weir.latest
                    WHERE queue = weir.nth(_queues, n) AND key = weir.nth(_keys, n) AND name = _names[n]
                      AND id = _new_ids[n])
            FROM generate_series(1, _count) AS n));
    END IF;
    IF refusals IS NOT NULL THEN
        ids := NULL;
        RETURN;
    END IF;

    IF _plans IS NOT NULL THEN
        INSERT INTO weir.latest (id, since, queue, key, name)
        SELECT _new_ids[n], since, weir.nth(_queues, n), weir.nth(_keys, n), _names[n]
        FROM unnest(_plans)
        WHERE admission <> weir.admission_skipped()
        ON CONFLICT (queue, key, name) DO UPDATE SET id = excluded.id, since = excluded.since;
    END IF;
    PERFORM weir.add_jobs(
        _format, _now, _payloads, _kinds, _queues, _keys, _priorities,
        _attempts, _max_stalls, _backoffs, _timeouts, _metas, _delays, _run_ats, _expires,
        _sequences, _urgent, _names, _periods, _new_ids, _predecessors);
    IF _tagging.topics IS NOT NULL THEN
        PERFORM weir.tag_new_jobs(_tagging, _new_ids, _queues, _now);
    END IF;
END $$;

-- Commits and ends a call that has added jobs. With _must_absorb it absorbs them, so that the caller does not find a
-- replaced job still waiting, the first job of a sequence still scheduled, or an urgent job outside its lane.
CREATE OR REPLACE PROCEDURE weir.finish_adding(
    _clock timestamptz, _queues text[], _must_absorb boolean, INOUT notices text[])
LANGUAGE plpgsql AS $$
DECLARE
    _name text;
BEGIN
    notices := '{}';
    IF _must_absorb THEN
        FOR _name IN SELECT DISTINCT unnest(_queues) LOOP
            CALL weir.start_afresh();
            notices := notices || (weir.absorb_queue(_name, _clock)).notices;
        END LOOP;
    END IF;
    CALL weir.finish(notices, _heard_at => NULL, _flush => true);
END $$;

-- Runs weir.add_unique in a transaction of its own, and then waits for the disk.
CREATE OR REPLACE PROCEDURE weir.add_unique_durably(
    _format integer, _clock timestamptz,
    _payloads bytea[], _kinds text[], _queues text[], _keys text[], _priorities smallint[],
    _attempts integer[], _max_stalls integer[], _backoffs bigint[], _timeouts bigint[], _metas bytea[],
    _delays interval[], _run_ats timestamptz[], _expires interval[],
    _names text[], _periods interval[], _policies integer[], _max_waits interval[],
    _sequences text[], _urgent boolean[], _uncapped boolean[], _unless text[], _tagging weir.tagging,
    INOUT ids bigint[], INOUT admissions integer[], INOUT refusals json, INOUT barred boolean, INOUT notices text[])
LANGUAGE plpgsql AS $$
DECLARE
    _must_absorb boolean;
BEGIN
    CALL weir.start_afresh();
    SELECT * INTO ids, admissions, refusals, barred, _must_absorb
    FROM weir.add_unique(
        _format, _clock, _payloads, _kinds, _queues, _keys, _priorities,
        _attempts, _max_stalls, _backoffs, _timeouts, _metas, _delays, _run_ats, _expires,
        _names, _periods, _policies, _max_waits, _sequences, _urgent, _uncapped, _unless, _tagging);
    IF ids IS NOT NULL THEN
        CALL weir.finish_adding(_clock, _queues, _must_absorb, notices);
    END IF;
END $$;
