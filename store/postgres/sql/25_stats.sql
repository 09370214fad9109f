-- Describing queues, keys and workers. These functions take no locks, and each sees one snapshot. They count the jobs
-- of arrivals that have yet to be absorbed.

-- The name of every queue. A queue that has only arrivals has no row yet. Such queues are looked for in the gaps
-- between the known names, which skips the dead arrivals of the known queues.
--
-- A sweep of format 1 deletes the row of a queue that has nothing but its entry in weir.job_sharing.
CREATE OR REPLACE VIEW weir.queue_names AS
WITH known AS (SELECT name FROM weir.queue_name UNION SELECT queue FROM weir.job_sharing)
SELECT name FROM known
UNION ALL
SELECT new.queue
FROM (
    -- The last gap ends at a text that is greater than any name: 64 times the highest code point.
    SELECT name AS low, lead(name, 1, repeat(chr(1114111), 64)) OVER (ORDER BY name) AS high
    FROM (SELECT name FROM known UNION ALL SELECT '') AS bounds
) AS gap, LATERAL (SELECT DISTINCT queue FROM weir.arrival WHERE queue > low AND queue < high) AS new;

-- Returns a row for each queue, with the fields of store.QueueStats.
CREATE OR REPLACE FUNCTION weir.stats(_format integer, _clock timestamptz)
RETURNS TABLE (
    name text, scheduled bigint, ready bigint, running bigint,
    succeeded bigint, failed bigint, cancelled bigint, expired bigint,
    blocked bigint, oldest_micros bigint, paused boolean, keep bigint, keep_failed bigint, keep_count bigint,
    ordered boolean, share_jobs boolean, limits json, key_limits json, permits bigint, next_allowed_at bigint)
LANGUAGE plpgsql STABLE
SET plan_cache_mode = force_generic_plan SET jit = off
SET enable_seqscan = off SET enable_bitmapscan = off SET enable_sort = off AS $$
#variable_conflict use_column
DECLARE
    _checked boolean := weir.check_format(_format);
    _now timestamptz := coalesce(_clock, clock_timestamp());
BEGIN
    RETURN QUERY
    SELECT queue.name,
           queue.scheduled + arrived.scheduled,
           queue.ready + arrived.ready,
           queue.running, queue.succeeded, queue.failed, queue.cancelled, queue.expired,
           queue.ready + arrived.ready
               - CASE WHEN queue.paused THEN 0 ELSE queue.runnable + arrived.runnable END AS blocked,
           greatest(0, weir.micros(_now) - weir.micros(least(arrived.since, (
               SELECT since FROM weir.lane WHERE lane.queue = queue.name AND head IS NOT NULL ORDER BY since LIMIT 1
           )))) AS oldest_micros,
           queue.paused, queue.keep, queue.keep_failed, queue.keep_count, queue.ordered,
           EXISTS (SELECT FROM weir.job_sharing AS sharing WHERE sharing.queue = listed.name) AS share_jobs,
           to_json(queue.limits), to_json(queue.key_limits), queue.seats, queue.turn
    FROM weir.queue_names AS listed, weir.get_queue(listed.name) AS queue, LATERAL (
        SELECT coalesce(sum(jobs) FILTER (WHERE arrival.scheduled), 0) AS scheduled,
               coalesce(sum(jobs) FILTER (WHERE NOT arrival.scheduled), 0) AS ready,
               coalesce(sum(jobs) FILTER (
                   WHERE NOT arrival.scheduled
                     AND (SELECT (key_row).until > 0 FROM weir.find_key(queue.name, arrival.key)) IS NOT TRUE
               ), 0) AS runnable,
               min(run_at) FILTER (WHERE NOT arrival.scheduled) AS since
        FROM weir.arrivals(queue.name, queue.seen_below, queue.unseen) AS arrival
    ) AS arrived
    ORDER BY queue.name;
END $$;

-- Describes a queue's keys, or only the key _only. It returns three sorts of rows, in this order:
--
--   1. one row that has only the time, so that there is a time even if there are no keys;
--   2. for each stored key, its row as JSON;
--   3. counts of a key's jobs in one state, with when the first fell due or, for running jobs, the lowest id.
CREATE OR REPLACE FUNCTION weir.key_snapshot(_format integer, _clock timestamptz, _queue_name text, _only text)
RETURNS TABLE (now timestamptz, key text, key_row json, state text, jobs bigint, since timestamptz, id bigint)
LANGUAGE plpgsql STABLE SET plan_cache_mode = force_custom_plan SET jit = off AS $$
#variable_conflict use_column
DECLARE
    _checked boolean := weir.check_format(_format);
    _now timestamptz := coalesce(_clock, clock_timestamp());
    _queue weir.queue := weir.get_queue(_queue_name);
BEGIN
    RETURN QUERY
    SELECT _now, '' AS key, NULL::json AS key_row, '' AS state, 0::bigint AS jobs, _now AS since, 0::bigint AS id;

    RETURN QUERY
    SELECT _now, key, to_json(stored) AS key_row, '' AS state, 0::bigint AS jobs, _now AS since, 0::bigint AS id
    FROM weir.key AS stored
    WHERE queue = _queue_name AND (_only IS NULL OR key = _only);

    RETURN QUERY
    SELECT _now, key, NULL::json AS key_row, state, jobs, since, id
    FROM (
        SELECT key, 'ready' AS state, ready AS jobs, since, 0::bigint AS id
        FROM weir.lane
        WHERE queue = _queue_name AND ready > 0
        UNION ALL
        SELECT key COLLATE "C", CASE WHEN scheduled THEN 'scheduled' ELSE 'ready' END, jobs, run_at, 0
        FROM weir.arrivals(_queue_name, _queue.seen_below, _queue.unseen)
        UNION ALL
        SELECT key COLLATE "C", 'running', count(*), _now, min(id)
        FROM weir.held_jobs(_queue_name)
        GROUP BY 1
    ) AS counts
    WHERE _only IS NULL OR key = _only;
END $$;

-- Says where a ready job stands. before counts the jobs ahead of it in its lane, and urgent the runnable jobs of better
-- priorities. The other columns describe its lane and its band. There is no row for a job that is in no lane.
CREATE OR REPLACE FUNCTION weir.job_place(_format integer, _id bigint)
RETURNS TABLE (
    before bigint, urgent bigint, ready bigint, weight bigint, until bigint, band_ready bigint, band_weight bigint)
LANGUAGE plpgsql STABLE SET jit = off SET enable_seqscan = off SET enable_bitmapscan = off AS $$
#variable_conflict use_column
DECLARE
    _checked boolean := weir.check_format(_format);
    _job weir.job_brief := (SELECT job FROM weir.load(ARRAY[_id]) AS job);
BEGIN
    RETURN QUERY
    SELECT array_position(run.ids, _id) - 1 + (
               SELECT coalesce(sum(cardinality(ids)), 0) FROM weir.ready
               WHERE queue = _job.queue AND priority = _job.priority AND key = _job.key
                 AND seq >= (lane).head AND seq < run.seq
           ) AS before,
           (SELECT coalesce(sum(ready), 0)::bigint FROM weir.tier
            WHERE queue = _job.queue AND priority < _job.priority) AS urgent,
           (lane).ready, (lane).weight, (lane).until, band.ready, band.weight
    FROM weir.lanes_of(_job.queue, _job.key), weir.get_band(_job.queue, _job.priority) AS band, LATERAL (
        SELECT seq, ids FROM weir.ready
        WHERE queue = _job.queue AND priority = _job.priority AND key = _job.key AND seq <= _job.seq AND _id = ANY (ids)
        ORDER BY seq DESC
        LIMIT 1
    ) AS run
    WHERE _job.state = 'ready' AND (lane).priority = _job.priority;
END $$;

-- Returns a row for each lease that is not lost. A newer program calls this before it migrates the schema, so its name
-- and its arguments are the same in every format.
CREATE OR REPLACE FUNCTION weir.workers(_format integer, _clock timestamptz)
RETURNS TABLE (
    lease bigint, name text, queues text[], concurrency integer, format integer, held bigint,
    started_at timestamptz, seen_at timestamptz, overdue boolean)
LANGUAGE plpgsql STABLE SET jit = off SET enable_seqscan = off AS $$
#variable_conflict use_column
DECLARE
    _checked boolean := weir.check_format(_format);
BEGIN
    RETURN QUERY
    SELECT worker.id, worker.name, worker.queues, worker.concurrency, worker.format,
           (SELECT coalesce(sum(upper(run) - lower(run)), 0)::bigint
            FROM weir.held AS claim, unnest(claim.ids) AS run
            WHERE claim.lease = worker.id) AS held,
           worker.started_at, worker.seen_at,
           worker.expires_at <= coalesce(_clock, clock_timestamp()) AS overdue
    FROM weir.lease_record AS worker
    WHERE NOT worker.lost
    ORDER BY worker.started_at, worker.id;
END $$;
