-- Permits, which are the rows of weir.seat. A claimed job that counts against a limit has one until its claim ends.
-- Each function that takes or frees permits returns key changes, which the caller must pass to weir.change_keys.

-- Returns for each lane how many jobs its key's limits let start now, how many they let be prefetched, and the shortest
-- spacing of its rates. The capacity of a lane that needs no permits is NULL. If no lane needs any, the arrays are.
--
-- A runnable lane has no capacity only if a stricter default has yet to reach its key. stale marks those keys dirty.
CREATE OR REPLACE FUNCTION weir.lane_capacities(
    _queue weir.queue, _lanes weir.lane[], _now bigint,
    OUT capacities integer[], OUT prefetchable integer[], OUT spacings bigint[], OUT stale weir.stir[])
LANGUAGE plpgsql STABLE AS $$
BEGIN
    SELECT array_agg(capacity), array_agg(without_slots), array_agg(spacing),
           array_agg(weir.mark_dirty(key)) FILTER (WHERE capacity = 0)
    INTO capacities, prefetchable, spacings, stale
    FROM (
        SELECT key,
               weir.prefetchable(limits, coalesce((key_row).seats, 0)) AS without_slots,
               least(limits.spacing, (_queue.limits).spacing) AS spacing,
               CASE WHEN weir.needs_permits(_queue, limits) THEN
                   weir.capacity(limits, coalesce((key_row).seats, 0), coalesce((key_row).turn, 0), _now)
               END AS capacity
        FROM (SELECT key FROM unnest(_lanes)) AS lanes
        LEFT JOIN LATERAL weir.find_key(_queue.name, key) ON true
        CROSS JOIN LATERAL weir.limits_of(_queue, (key_row).limits) AS limits
    ) AS found
    HAVING count(capacity) > 0;
END $$;

-- Takes a permit for each selected job whose lane needs one. _served, _taken and _picks are the results of
-- weir.select_jobs, and _ids has the picked jobs. spacing is the shortest among those lanes.
CREATE OR REPLACE FUNCTION weir.take_permits(
    _served weir.lane[], _taken integer[], _picks integer[], _ids bigint[], _capacities integer[], _spacings bigint[],
    OUT key_changes weir.stir[], OUT spacing bigint)
LANGUAGE plpgsql AS $$
BEGIN
    WITH limited AS (
        SELECT *
        FROM (
            SELECT generate_series(1, cardinality(_served)) AS pick, (unnest(_served)).key, unnest(_taken) AS taken
        ) AS lanes
        WHERE _capacities[pick] IS NOT NULL
    ), added AS (
        INSERT INTO weir.seat (id, priority, lent, key)
        SELECT id, _served[1].priority, false, key
        FROM (SELECT unnest(_ids) AS id, unnest(_picks) AS pick) AS jobs JOIN limited USING (pick)
    )
    SELECT array_agg(weir.mark_dirty(key, _permits => taken, _started => taken)), min(_spacings[pick])
    INTO key_changes, spacing
    FROM limited;
END $$;

-- Frees the permits of claims that have ended.
CREATE OR REPLACE FUNCTION weir.free_permits(_claims weir.held[]) RETURNS weir.stir[]
LANGUAGE plpgsql AS $$
DECLARE
    _changes weir.stir[];
BEGIN
    WITH freed AS (
        DELETE FROM weir.seat WHERE ctid = ANY (ARRAY(
            SELECT permit.ctid
            FROM unnest(_claims) AS claim, unnest(claim.ids) AS run,
                 LATERAL (SELECT ctid FROM weir.seat WHERE id >= lower(run) AND id < upper(run) OFFSET 0) AS permit))
        RETURNING key, lent
    )
    -- A lane that a program of format 1 has charged in advance gets a second change, which has it written again.
    SELECT array_agg(weir.mark_dirty(key, _permits => -permits)) || array_agg(weir.mark_dirty(key)) FILTER (WHERE lent)
    INTO _changes
    FROM (SELECT key, count(*) AS permits, bool_or(lent) AS lent FROM freed GROUP BY key) AS by_key;
    RETURN _changes;
END $$;

-- Returns the jobs of a queue that any lease holds.
CREATE OR REPLACE FUNCTION weir.held_jobs(_queue_name text) RETURNS TABLE (id bigint, key text, priority smallint)
LANGUAGE sql STABLE AS $$
    SELECT job.*
    FROM weir.held, unnest(held.ids) AS run,
         LATERAL (SELECT id, key, priority FROM weir.job WHERE id >= lower(run) AND id < upper(run) OFFSET 0) AS job
    WHERE held.queue = _queue_name
$$;

-- Takes permits for the jobs that were claimed before a change of settings put them under a limit.
CREATE OR REPLACE FUNCTION weir.take_missing_permits(_queue weir.queue) RETURNS weir.stir[]
LANGUAGE plpgsql AS $$
DECLARE
    _changes weir.stir[];
BEGIN
    WITH added AS (
        INSERT INTO weir.seat (id, priority, lent, key)
        SELECT id, priority, false, key
        FROM weir.held_jobs(_queue.name)
        LEFT JOIN LATERAL weir.find_key(_queue.name, key) ON true
        WHERE _queue.governed AND _queue.running > 0
          AND weir.needs_permits(_queue, weir.limits_of(_queue, (key_row).limits))
        ON CONFLICT DO NOTHING
        RETURNING key
    )
    SELECT array_agg(weir.mark_dirty(key, _permits => 1)) INTO _changes FROM added;
    RETURN _changes;
END $$;
