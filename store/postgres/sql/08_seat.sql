-- The holds that count against limits. Each function that changes them returns stirs
-- for their keys.

-- Returns each lane's room in a deal, and the spacing of its starts. Both are NULL if
-- none is under a limit. stale has the keys that a stricter default has yet to reach.
CREATE OR REPLACE FUNCTION weir.rooms(
    _q weir.queue, _lanes weir.lane[], _now bigint, OUT rooms integer[], OUT spacings bigint[], OUT stale weir.stir[])
LANGUAGE plpgsql STABLE AS $$
BEGIN
    SELECT array_agg(room), array_agg(spacing), array_agg(weir.review(key)) FILTER (WHERE room = 0)
    INTO rooms, spacings, stale
    FROM (
        SELECT key, least(l.spacing, (_q.limits).spacing) AS spacing,
               CASE WHEN weir.takes_seats(_q, l) THEN weir.room(l, coalesce((k).seats, 0), coalesce((k).turn, 0), _now) END AS room
        FROM (SELECT key FROM unnest(_lanes)) AS lanes
        LEFT JOIN LATERAL weir.find_key(_q.name, key) ON true
        CROSS JOIN LATERAL weir.limits_of(_q, (k).limits) AS l
    ) AS found
    HAVING count(room) > 0;
END $$;

-- Seats those jobs of a deal that are under a limit. spacing is the shortest of theirs.
CREATE OR REPLACE FUNCTION weir.take_seats(
    _lanes weir.lane[], _turns integer[], _ids bigint[], _rooms integer[], _spacings bigint[], _lent boolean,
    OUT stirs weir.stir[], OUT spacing bigint)
LANGUAGE plpgsql AS $$
BEGIN
    WITH taken AS (
        SELECT id, n, _lanes[n] AS lane FROM (SELECT unnest(_ids) AS id, unnest(_turns) AS n) AS turns WHERE _rooms[n] IS NOT NULL
    ), added AS (
        INSERT INTO weir.seat SELECT id, (lane).priority, _lent, (lane).key FROM taken
    )
    SELECT array_agg(weir.review((lane).key, seats => 1, started => 1)), min(_spacings[n]) INTO stirs, spacing FROM taken;
END $$;

CREATE OR REPLACE FUNCTION weir.free_seats(_parts weir.held[]) RETURNS weir.stir[]
LANGUAGE plpgsql AS $$
DECLARE
    _stirs weir.stir[];
BEGIN
    WITH freed AS (
        DELETE FROM weir.seat WHERE ctid = ANY (ARRAY(
            SELECT s.ctid FROM unnest(_parts) AS part, unnest(part.ids) AS run,
                 LATERAL (SELECT ctid FROM weir.seat WHERE id >= lower(run) AND id < upper(run) OFFSET 0) AS s))
        RETURNING *
    )
    SELECT array_agg(weir.review(key, seats => -1, ended => CASE WHEN lent THEN priority END)) INTO _stirs FROM freed;
    RETURN _stirs;
END $$;

CREATE OR REPLACE FUNCTION weir.held_jobs(_queue text) RETURNS TABLE (id bigint, key text, priority smallint)
LANGUAGE sql STABLE AS $$
    SELECT j.* FROM weir.held AS h, unnest(h.ids) AS run,
         LATERAL (SELECT id, key, priority FROM weir.job WHERE id >= lower(run) AND id < upper(run) OFFSET 0) AS j
    WHERE h.queue = _queue
$$;

-- Seats the held jobs that have come under a limit.
CREATE OR REPLACE FUNCTION weir.seat_held(_q weir.queue) RETURNS weir.stir[]
LANGUAGE plpgsql AS $$
DECLARE
    _stirs weir.stir[];
BEGIN
    WITH added AS (
        INSERT INTO weir.seat
        SELECT id, priority, false, key
        FROM weir.held_jobs(_q.name) LEFT JOIN LATERAL weir.find_key(_q.name, key) ON true
        WHERE _q.governed AND _q.running > 0 AND weir.takes_seats(_q, weir.limits_of(_q, (k).limits))
        ON CONFLICT DO NOTHING
        RETURNING key
    )
    SELECT array_agg(weir.review(key, seats => 1)) INTO _stirs FROM added;
    RETURN _stirs;
END $$;
