-- Caps on backlogs. An enqueue takes no lock, so it does not see the jobs of other enqueues that have yet to commit.
-- A backlog can pass its cap by that many jobs. Parked jobs are in no backlog.

-- Does the work of weir.refusals. It runs with its owner's rights, so that a producer's role need not be able to see
-- jobs.
CREATE OR REPLACE FUNCTION weir.overflows(_queues text[], _keys text[], _jobs integer) RETURNS json
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp
SET plan_cache_mode = force_generic_plan SET jit = off
SET enable_seqscan = off SET enable_bitmapscan = off SET enable_sort = off AS $$
DECLARE
    _adding record;
    _queue weir.queue;
    _has_scheduled boolean;
    _overflows json[];
BEGIN
    FOR _adding IN
        SELECT queue, array_agg(key) AS keys, array_agg(jobs) AS counts, sum(jobs) AS jobs
        FROM (
            SELECT weir.nth(_queues, n) AS queue, weir.nth(_keys, n) AS key, count(*) AS jobs
            FROM generate_series(1, _jobs) AS n
            GROUP BY queue, key
        ) AS by_key
        GROUP BY queue
    LOOP
        _queue := weir.get_queue(_adding.queue);
        _has_scheduled := _queue.scheduled > 0;
        _overflows := _overflows || ARRAY(
            WITH arrived AS (
                SELECT key, sum(jobs) AS jobs
                FROM weir.arrivals(_queue.name, _queue.seen_below, _queue.unseen)
                GROUP BY key
            )
            SELECT json_build_object(
                'queue', _queue.name, 'key', key, 'limit', cap, 'waiting', waiting, 'adding', adding)
            FROM (
                -- The backlog of each key.
                SELECT key,
                       (weir.limits_of(_queue, (key_row).limits)).backlog AS cap,
                       adding,
                       coalesce((key_row).scheduled, 0) + coalesce(arrived.jobs, 0)
                           - coalesce((SELECT jobs FROM weir.parked_jobs(_queue.name, key) WHERE _has_scheduled), 0)
                           + (SELECT coalesce(sum((lane).ready), 0) FROM weir.lanes_of(_queue.name, key)) AS waiting
                FROM unnest(_adding.keys, _adding.counts) AS given (key, adding)
                LEFT JOIN arrived USING (key)
                LEFT JOIN LATERAL weir.find_key(_queue.name, key) ON true
                WHERE _queue.capped_keys > 0 OR (_queue.key_limits).backlog > 0
                UNION ALL
                -- The backlog of the whole queue.
                SELECT NULL,
                       (_queue.limits).backlog,
                       _adding.jobs,
                       _queue.scheduled + _queue.ready + (SELECT coalesce(sum(jobs), 0) FROM arrived) - coalesce(
                           (SELECT jobs FROM weir.parked_jobs(_queue.name, weir.all_keys()) WHERE _has_scheduled), 0)
                WHERE (_queue.limits).backlog > 0
            ) AS backlogs
            WHERE waiting + adding > cap);
    END LOOP;
    RETURN CASE WHEN cardinality(_overflows) > 0 THEN to_json(_overflows) END;
END $$;

-- Returns the caps that an enqueue of _jobs jobs would pass, as a JSON array of store.Overflow, or NULL if it would
-- pass none. The arrays are as for weir.add_jobs.
CREATE OR REPLACE FUNCTION weir.refusals(_queues text[], _keys text[], _jobs integer) RETURNS json
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN (
        SELECT weir.overflows(_queues, _keys, _jobs) FROM weir.capped WHERE array_position(_queues, queue) > 0 LIMIT 1);
END $$;
