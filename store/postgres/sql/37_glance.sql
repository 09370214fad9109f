-- Looking at many queues in one statement, with no lock. Each queue costs two index lookups.
--
-- A change that commits after the statement's snapshot is not seen, but it sends a notice.

-- Returns one row about a queue, even if the queue is not stored. _next_xid is weir.next_xid, and transaction ids are
-- trusted as in weir.get_queue. A column that the caller does not use costs nothing.
CREATE OR REPLACE FUNCTION weir.glance(_name text, _next_xid bigint)
RETURNS TABLE (
    scheduled bigint, ready bigint, runnable bigint, running bigint, permits bigint,
    arrived bigint, work bigint, ended bigint,
    due_from timestamptz, priorities int4multirange, paused boolean, governed boolean,
    seen_below xid8, unseen xid8[])
LANGUAGE sql STABLE AS $$
    SELECT coalesce(scheduled, 0), coalesce(ready, 0), coalesce(runnable, 0), coalesce(running, 0), coalesce(seats, 0),
           coalesce(arrived, 0), coalesce(work, 0), coalesce(ended, 0),
           due_from, priorities, paused IS TRUE, governed IS TRUE,
           coalesce(trusted_below, '0'), unseen
    FROM (SELECT) AS one_row
    LEFT JOIN (
        SELECT *, least(seen_below, weir.full_xid(xmin, _next_xid)) AS trusted_below
        FROM weir.queue
        WHERE name = _name
        ORDER BY version DESC
        LIMIT 1
    ) AS stored ON true
$$;

-- Returns those of the queues that have scheduled, ready or running jobs, or arrivals.
CREATE OR REPLACE FUNCTION weir.occupied_queues(_names text[]) RETURNS text[]
LANGUAGE plpgsql STABLE
SET plan_cache_mode = force_generic_plan SET jit = off
SET enable_seqscan = off SET enable_bitmapscan = off SET enable_sort = off AS $$
DECLARE
    _next_xid bigint := weir.next_xid();
BEGIN
    RETURN ARRAY(
        SELECT name
        FROM (SELECT unnest(_names) AS name) AS given, weir.glance(name, _next_xid) AS queue
        WHERE queue.scheduled + queue.ready + queue.running > 0
           OR EXISTS (SELECT FROM weir.arrivals(name, queue.seen_below, queue.unseen)));
END $$;

-- Answers the wants that would change nothing. Those are the wants for a queue that has no job to give, and those that
-- ask only how many jobs are ready in a queue with one band and no limits. The arguments are those of weir.exchange.
--
-- The results have an element for each want. answered says whether the others hold the answer.
CREATE OR REPLACE FUNCTION weir.glance_at_wants(
    _queue_names text[], _counts integer[], _aheads interval[], _runs integer[], _steerings text[], _peeks integer[],
    _now timestamptz,
    OUT answered boolean[], OUT ready_counts bigint[], OUT priorities smallint[], OUT running_counts bigint[],
    OUT next_dues timestamptz[])
LANGUAGE plpgsql STABLE AS $$
DECLARE
    _next_xid bigint := weir.next_xid();
BEGIN
    SELECT array_agg(
               CASE
                   WHEN queue.due_from <= _now + _aheads[n] THEN false
                   WHEN queue.governed AND (queue.ready > 0 OR _runs[n] > 0) THEN false
                   WHEN queue.ready > 0 AND (
                       _counts[n] > 0 OR _peeks[n] > 0 OR _steerings[n] <> ''
                       OR queue.paused OR queue.ready > queue.runnable
                       OR upper(queue.priorities) - lower(queue.priorities) > 1) THEN false
                   ELSE NOT EXISTS (SELECT FROM weir.arrivals(_queue_names[n], queue.seen_below, queue.unseen))
               END),
           array_agg(queue.ready),
           array_agg(coalesce(lower(queue.priorities), 0)::smallint),
           array_agg(greatest(queue.running, queue.permits)),
           array_agg(
               CASE WHEN queue.due_from > _now + _aheads[n] THEN
                   (weir.next_due(_queue_names[n], queue.due_from, _aheads[n])).counts_as_due
               END)
    INTO answered, ready_counts, priorities, running_counts, next_dues
    FROM (SELECT generate_series(1, cardinality(_counts)) AS n) AS wants,
         weir.glance(_queue_names[n], _next_xid) AS queue;
END $$;
