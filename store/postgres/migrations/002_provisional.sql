-- In format 1 a queue with share_time charges its lanes in advance for their running jobs. This stops that, and lets
-- what has been charged stand as the cost of the jobs' starts. Older programs may be running, so it takes the locks of
-- all queues, in their usual order.
DO $$ BEGIN
    IF EXISTS (SELECT FROM weir.queue WHERE share_time) OR EXISTS (SELECT FROM weir.lane WHERE lent <> 0) THEN
        PERFORM pg_advisory_xact_lock('weir.meta'::regclass::oid::integer, number)
        FROM generate_series(0, 255) AS number;

        UPDATE weir.queue
        SET share_time = false,
            governed = (ordered OR slowed_keys > 0
                        OR (limits).concurrency > 0 OR (limits).spacing > 0
                        OR (key_limits).concurrency > 0 OR (key_limits).spacing > 0) IS TRUE,
            -- The row now looks as if this server wrote it, so it must keep no transaction id from a restored dump.
            seen_below = '0',
            unseen = '{}'
        WHERE share_time;
        UPDATE weir.lane SET charged = 0, lent = 0 WHERE lent <> 0;
        UPDATE weir.seat SET lent = false WHERE lent;
    END IF;
END $$;
