-- Caps on backlogs. An enqueue takes no lock, so it does not see the jobs of others
-- that have yet to commit, and can pass a cap by as many.

-- Runs with its owner's rights, so that a producer's role need not be able to see jobs.
CREATE OR REPLACE FUNCTION weir.overflows(_queues text[], _keys text[], _jobs integer) RETURNS json
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp
SET plan_cache_mode = force_generic_plan SET enable_seqscan = off SET enable_bitmapscan = off SET enable_sort = off SET jit = off AS $$
DECLARE
    _add record;
    _q weir.queue;
    _all json[];
BEGIN
    FOR _add IN
        SELECT queue, array_agg(key) AS keys, array_agg(jobs) AS counts, sum(jobs) AS jobs
        FROM (SELECT weir.nth(_queues, n) AS queue, weir.nth(_keys, n) AS key, count(*) AS jobs FROM generate_series(1, _jobs) AS n GROUP BY 1, 2) AS lanes
        GROUP BY queue
    LOOP
        _q := weir.get_queue(_add.queue);
        _all := _all || ARRAY(
            WITH arrived AS (SELECT key, sum(jobs) AS jobs FROM weir.arrivals(_q.name, _q.seen_below, _q.unseen) GROUP BY key)
            SELECT json_build_object('queue', _q.name, 'key', key, 'limit', most, 'waiting', waiting, 'adding', adding)
            FROM (
                SELECT key, (weir.limits_of(_q, (k).limits)).backlog AS most, adding,
                       coalesce((k).scheduled, 0) + coalesce(arrived.jobs, 0)
                       + (SELECT coalesce(sum((lane).ready), 0) FROM weir.lanes_of(_q.name, key)) AS waiting
                FROM unnest(_add.keys, _add.counts) AS given (key, adding)
                LEFT JOIN arrived USING (key)
                LEFT JOIN LATERAL weir.find_key(_q.name, key) ON true
                WHERE _q.capped_keys > 0 OR (_q.key_limits).backlog > 0
                UNION ALL
                SELECT NULL, (_q.limits).backlog, _add.jobs, _q.scheduled + _q.ready + (SELECT coalesce(sum(jobs), 0) FROM arrived)
                WHERE (_q.limits).backlog > 0
            ) AS backlogs
            WHERE waiting + adding > most);
    END LOOP;
    RETURN CASE WHEN cardinality(_all) > 0 THEN to_json(_all) END;
END $$;

-- Returns the caps that an enqueue would pass, or NULL. The arrays are as for weir.add_jobs.
CREATE OR REPLACE FUNCTION weir.refusals(_queues text[], _keys text[], _jobs integer) RETURNS json
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN (SELECT weir.overflows(_queues, _keys, _jobs) FROM weir.capped WHERE array_position(_queues, queue) > 0 LIMIT 1);
END $$;
