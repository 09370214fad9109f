-- A job, put together from the narrow tables.

CREATE OR REPLACE VIEW weir.job_record AS
SELECT j.id, j.kind, j.queue, j.key, j.priority,
       CASE WHEN c.id IS NULL THEN b.booked ELSE 'succeeded' END AS state,
       b.booked, -- the state in which its queue counts it
       CASE WHEN s.scheduled THEN s.seq ELSE coalesce(s.seq, j.id) END AS seq,
       coalesce(s.spent, 0) + b.succeeded::integer               AS spent,
       coalesce(s.stalls, 0)                                     AS stalls,
       coalesce(s.suspect, false)                                AS suspect,
       coalesce(s.events, 0)                                     AS events,
       CASE WHEN b.succeeded THEN '' ELSE coalesce(s.error, '') END AS error,
       CASE WHEN b.succeeded THEN '' ELSE coalesce(h.worker, '') END AS worker,
       NOT b.succeeded AND coalesce(h.stopping, false)           AS cancelling,
       h.lease, h.token, f.tid AS finished_tid,
       j.created_at,
       greatest(j.created_at, s.updated_at, r.reported_at,
                coalesce(c.finished_at, f.finished_at, h.started_at, h.claimed_at)) AS updated_at,
       coalesce(s.run_at, j.created_at)                          AS run_at,
       coalesce(c.started_at, f.started_at, h.started_at)        AS started_at,
       coalesce(c.finished_at, f.finished_at)                    AS finished_at,
       s.expires_at, j.attempts, j.max_stalls, j.backoff, j.timeout,
       j.unique_name, j.unique_for, (extract(epoch FROM j.unique_for) * 1000000)::bigint AS unique_micros,
       coalesce(s.fresh, false) AS fresh, s.behind,
       length(j.payload) + coalesce(length(j.meta), 0)           AS size,
       coalesce(length(r.checkpoint), 0)                         AS checkpoint_size,
       j.meta, j.payload, CASE WHEN c.id IS NULL THEN f.result ELSE c.result END AS result, r.progress, r.checkpoint
FROM weir.job AS j
LEFT JOIN weir.status AS s ON s.id = j.id
LEFT JOIN weir.report AS r ON r.id = j.id
LEFT JOIN weir.completion AS c ON c.id = j.id
LEFT JOIN LATERAL (
    SELECT ctid AS tid, * FROM weir.finished WHERE last_id >= j.id ORDER BY last_id LIMIT 1
) AS f ON f.first_id <= j.id
LEFT JOIN LATERAL (
    SELECT h.lease, h.token, h.claimed_at, h.started_at,
           (SELECT name FROM weir.worker WHERE lease = h.lease) AS worker,
           (SELECT true FROM weir.stop WHERE lease = h.lease AND id = j.id) AS stopping
    FROM weir.held AS h
    WHERE f.tid IS NULL AND h.ids @> j.id
    LIMIT 1
) AS h ON true
CROSS JOIN LATERAL (
    SELECT coalesce(f.state, CASE WHEN h.lease IS NOT NULL THEN 'running' WHEN s.scheduled THEN 'scheduled' ELSE 'ready' END) AS booked,
           c.id IS NOT NULL OR f.state IS NOT DISTINCT FROM 'succeeded' AS succeeded
) AS b;

CREATE OR REPLACE VIEW weir.job_brief AS
SELECT id, kind, queue, key, priority, state, booked, seq, spent, stalls, suspect, events, error, worker, cancelling,
       lease, token, finished_tid, created_at, updated_at, run_at, started_at, finished_at, expires_at,
       attempts, max_stalls, backoff, timeout, unique_name, unique_for, unique_micros, fresh, behind, size, checkpoint_size
FROM weir.job_record;

CREATE OR REPLACE FUNCTION weir.is_unfinished(_state text) RETURNS boolean
LANGUAGE sql IMMUTABLE AS $$ SELECT _state IN ('scheduled', 'ready', 'running') $$;

-- Returns those of the jobs that exist, in the order given.
CREATE OR REPLACE FUNCTION weir.load(_ids bigint[]) RETURNS SETOF weir.job_brief
LANGUAGE sql STABLE AS $$
    SELECT j.* FROM unnest(_ids) AS wanted, LATERAL (SELECT * FROM weir.job_brief WHERE id = wanted OFFSET 0) AS j
$$;

-- The ids must be distinct.
CREATE OR REPLACE FUNCTION weir.ranges(_ids bigint[]) RETURNS int8multirange
LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    _low bigint := _ids[1];
    _high bigint := _ids[1];
BEGIN
    IF cardinality(_ids) > 1 THEN
        SELECT min(id), max(id) INTO _low, _high FROM (SELECT unnest(_ids) AS id) AS given;
    END IF;
    IF _high - _low + 1 = cardinality(_ids) THEN
        RETURN int8multirange(int8range(_low, _high + 1));
    END IF;
    -- Consecutive ids are all as far from their ranks. This is quicker than a range for each.
    RETURN (
        SELECT coalesce(range_agg(run), '{}') FROM (
            SELECT int8range(min(id), max(id) + 1) AS run
            FROM (SELECT id, id - row_number() OVER (ORDER BY id) AS gap FROM (SELECT unnest(_ids) AS id) AS given) AS ranked
            GROUP BY gap
        ) AS runs);
END $$;

CREATE OR REPLACE FUNCTION weir.each_id(_ids int8multirange) RETURNS SETOF bigint
LANGUAGE sql IMMUTABLE AS $$ SELECT generate_series(lower(run), upper(run) - 1) FROM unnest(_ids) AS run $$;

-- Deletes what is left of jobs that are out of the books.
CREATE OR REPLACE FUNCTION weir.erase(_ids bigint[]) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    DELETE FROM weir.job WHERE id = ANY (_ids);
    DELETE FROM weir.status WHERE id = ANY (_ids);
    DELETE FROM weir.report WHERE id = ANY (_ids);
    DELETE FROM weir.completion WHERE id = ANY (_ids);
    DELETE FROM weir.event WHERE id = ANY (_ids);
END $$;

-- Cuts jobs out of the finished runs that have them.
CREATE OR REPLACE FUNCTION weir.cut_finished(_runs tid[], _ids int8multirange) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    WITH old AS (DELETE FROM weir.finished WHERE ctid = ANY (_runs) RETURNING *)
    INSERT INTO weir.finished
    SELECT lower(rest), upper(rest) - 1, started_at, finished_at, queue, state, result
    FROM old, unnest(int8multirange(int8range(first_id, last_id + 1)) - _ids) AS rest;
END $$;
