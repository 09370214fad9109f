-- Permits, which are the rows of weir.seat. A claimed job that counts against a limit has one until its claim ends.
-- Each function that takes or frees permits returns key changes, which the caller must pass to weir.change_keys.

-- Returns for each lane how many jobs its key's limits let start now, and the shortest spacing of its rates. The
-- capacity of a lane that needs no permits is NULL, and both arrays are NULL if no lane needs any.
--
-- A runnable lane has no capacity only if a stricter default has yet to reach its key. stale marks those keys dirty.
CREATE OR REPLACE FUNCTION weir.lane_capacities(
    _queue weir.queue, _lanes weir.lane[], _now bigint,
    OUT capacities integer[], OUT spacings bigint[], OUT stale weir.stir[])
LANGUAGE plpgsql STABLE AS $$
BEGIN
    SELECT array_agg(capacity), array_agg(spacing), array_agg(weir.mark_dirty(key)) FILTER (WHERE capacity = 0)
    INTO capacities, spacings, stale
    FROM (
        SELECT key,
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

-- Takes a permit for each selected job whose lane needs one. _ids and _picks have each job's id and the number of its
-- lane. spacing is the shortest among those lanes.
CREATE OR REPLACE FUNCTION weir.take_permits(
    _lanes weir.lane[], _picks integer[], _ids bigint[], _capacities integer[], _spacings bigint[],
    OUT key_changes weir.stir[], OUT spacing bigint)
LANGUAGE plpgsql AS $$
BEGIN
    WITH limited AS (
        SELECT id, pick, _lanes[pick] AS lane
        FROM (SELECT unnest(_ids) AS id, unnest(_picks) AS pick) AS jobs
        WHERE _capacities[pick] IS NOT NULL
    ), added AS (
        INSERT INTO weir.seat (id, priority, lent, key)
        SELECT id, (lane).priority, false, (lane).key FROM limited
    )
    SELECT array_agg(weir.mark_dirty((lane).key, _permits => 1, _started => 1)), min(_spacings[pick])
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
        RETURNING *
    )
    SELECT array_agg(weir.mark_dirty(key, _permits => -1)) INTO _changes FROM freed;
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
