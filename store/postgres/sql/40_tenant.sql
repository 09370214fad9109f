-- The calls that are about a key in all queues.

-- Returns for each key how many jobs it has scheduled or ready, except those that are parked. It runs with its owner's
-- rights, so that a producer's role need not be able to see jobs.
CREATE OR REPLACE FUNCTION weir.key_backlogs(_format integer, _keys text[]) RETURNS bigint[]
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp
SET plan_cache_mode = force_generic_plan SET jit = off
SET enable_seqscan = off SET enable_bitmapscan = off SET enable_sort = off AS $$
DECLARE
    _checked boolean := weir.check_format(_format);
    _next_xid bigint := weir.next_xid();
BEGIN
    RETURN ARRAY(
        WITH queues AS MATERIALIZED (
            SELECT name, scheduled, ready, seen_below, unseen FROM weir.queue_names, weir.glance(name, _next_xid)
        ), given AS MATERIALIZED (
            SELECT key COLLATE "C", n FROM unnest(_keys) WITH ORDINALITY AS keys (key, n)
        ), counts AS (
            SELECT key, n, 0 AS jobs FROM given
            UNION ALL
            SELECT key, NULL, (key_row).scheduled - coalesce((SELECT jobs FROM weir.parked_jobs(queues.name, key)), 0)
            FROM queues, given, weir.find_key(queues.name, given.key)
            WHERE queues.scheduled > 0
            UNION ALL
            SELECT key, NULL, (lane).ready
            FROM queues, given, weir.lanes_of(queues.name, given.key)
            WHERE queues.ready > 0
            UNION ALL
            SELECT key COLLATE "C", NULL, jobs
            FROM queues, LATERAL (SELECT * FROM weir.arrivals(name, seen_below, unseen) OFFSET 0) AS arrival
        )
        SELECT sum(jobs) FROM counts GROUP BY key HAVING count(n) > 0 ORDER BY min(n));
END $$;

-- Reports whether a key has an unfinished job or a permit in a queue, or a sequence that waits for a deleted job's
-- claim to end. The queue must have absorbed its arrivals.
CREATE OR REPLACE FUNCTION weir.is_key_busy(_queue weir.queue, _key text) RETURNS boolean
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN EXISTS (SELECT FROM weir.find_key(_queue.name, _key) WHERE (key_row).scheduled + (key_row).seats > 0)
        OR EXISTS (SELECT FROM weir.lanes_of(_queue.name, _key) WHERE (lane).ready > 0)
        OR EXISTS (SELECT FROM weir.held_jobs(_queue.name) WHERE _queue.running > 0 AND key = _key)
        OR EXISTS (
               SELECT FROM weir.stop, LATERAL (SELECT * FROM weir.ordering WHERE id = stop.id OFFSET 0) AS ordering
               WHERE _queue.stopping > 0 AND queue = _queue.name AND key = _key AND stage = 'first');
END $$;

-- Deletes a key's row and its lanes, which must be empty.
CREATE OR REPLACE FUNCTION weir.delete_key(_queue weir.queue, _key text) RETURNS weir.queue
LANGUAGE plpgsql AS $$
DECLARE
    _priority smallint;
    _band weir.tier;
    _deleted weir.key;
BEGIN
    FOR _priority IN DELETE FROM weir.lane WHERE queue = _queue.name AND key = _key RETURNING priority LOOP
        _band := weir.get_band(_queue.name, _priority);
        _band.lanes := _band.lanes - 1;
        PERFORM weir.put_band(_queue, _band, _band.ready);
    END LOOP;

    DELETE FROM weir.key WHERE queue = _queue.name AND key = _key RETURNING * INTO _deleted;
    IF NOT FOUND THEN
        RETURN _queue;
    END IF;
    _queue.slowed_keys := _queue.slowed_keys - weir.slows(_deleted.limits)::integer;
    _queue.capped_keys := _queue.capped_keys - weir.has_cap(_deleted.limits)::integer;
    RETURN weir.settings_changed(_queue);
END $$;

-- Forgets a key in a queue that is locked, unless the key is busy there. _retired has the ids of the key's rows in
-- weir.retired. It waits for no row: a name that an enqueue or a sweep has locked makes the key count as busy.
CREATE OR REPLACE FUNCTION weir.forget_key_in_queue(
    INOUT queue weir.queue, _key text, _retired bigint[], _now timestamptz, OUT forgotten boolean)
LANGUAGE plpgsql AS $$
DECLARE
    _name text := queue.name;
    _names tid[];
    _locked_retired bigint[];
BEGIN
    -- The names are locked first. So each job that has one of them has been committed, and is absorbed below.
    _names := ARRAY(SELECT ctid FROM weir.latest WHERE latest.queue = _name AND key = _key FOR UPDATE SKIP LOCKED);
    _locked_retired := ARRAY(SELECT id FROM weir.retired WHERE id = ANY (_retired) FOR UPDATE SKIP LOCKED);
    queue := weir.absorb_all(queue, _now);
    forgotten := NOT weir.is_key_busy(queue, _key)
        AND cardinality(_names) = (SELECT count(*) FROM weir.latest WHERE latest.queue = _name AND key = _key)
        AND cardinality(_locked_retired) = (SELECT count(*) FROM weir.retired WHERE id = ANY (_retired));
    IF NOT forgotten THEN
        RETURN;
    END IF;

    DELETE FROM weir.latest WHERE ctid = ANY (_names);
    DELETE FROM weir.leader WHERE leader.queue = _name AND key = _key;
    DELETE FROM weir.retired WHERE id = ANY (_locked_retired);
    -- A program of format 1 leaves a job's row in weir.ordering when it deletes the job.
    DELETE FROM weir.ordering
    WHERE key = _key AND ordering.queue = _name AND (SELECT id FROM weir.job WHERE id = ordering.id) IS NULL;
    queue := weir.delete_key(queue, _key);
END $$;

-- Forgets a key in one queue after another, each in a transaction of its own. Lanes and unique names can outlast their
-- queue's row, so it also visits the queues that only they mention.
CREATE OR REPLACE PROCEDURE weir.forget_key(
    _format integer, _clock timestamptz, _key text, INOUT forgotten boolean, INOUT notices text[])
LANGUAGE plpgsql AS $$
DECLARE
    _checked boolean := weir.check_format(_format);
    _group record;
    _old weir.queue;
    _result record;
BEGIN
    CALL weir.start_afresh();
    forgotten := true;
    notices := '{}';
    FOR _group IN
        SELECT name, array_agg(retired_id) FILTER (WHERE retired_id IS NOT NULL) AS retired_ids
        FROM (
            SELECT name, NULL::bigint AS retired_id FROM weir.queue_names
            UNION ALL
            SELECT queue, NULL FROM weir.tier
            UNION ALL
            SELECT DISTINCT queue, NULL::bigint FROM weir.ordering WHERE key = _key
            UNION ALL
            SELECT queue, id FROM weir.retired WHERE key = _key
        ) AS mentions
        GROUP BY name
    LOOP
        CALL weir.start_afresh();
        _old := weir.lock_queue(_group.name);
        _result := weir.forget_key_in_queue(_old, _key, _group.retired_ids, coalesce(_clock, clock_timestamp()));
        forgotten := forgotten AND _result.forgotten;
        notices := notices || weir.put_queue(_old, _result.queue);
    END LOOP;
    CALL weir.finish(notices, _heard_at => NULL, _flush => true);
END $$;
