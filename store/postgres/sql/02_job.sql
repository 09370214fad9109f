-- Reading a whole job from the narrow tables that store its parts, and working with sets of job ids.

-- Everything that is known about each job.
--
-- counted_state is the state in which the job's queue counts it. It differs from state only after a handler has
-- committed a success in its own transaction, and until the worker's claim ends: see weir.complete.
CREATE OR REPLACE VIEW weir.job_record AS
SELECT job.id,
       job.kind,
       job.queue,
       job.key,
       job.priority,
       CASE WHEN completion.id IS NULL THEN derived.counted_state ELSE 'succeeded' END   AS state,
       derived.counted_state,
       CASE WHEN status.scheduled THEN status.seq ELSE coalesce(status.seq, job.id) END  AS seq,
       coalesce(status.spent, 0) + derived.succeeded::integer                            AS spent,
       coalesce(status.stalls, 0)                                                        AS stalls,
       coalesce(status.suspect, false)                                                   AS suspect,
       coalesce(status.events, 0)                                                        AS events,
       CASE WHEN derived.succeeded THEN '' ELSE coalesce(status.error, '') END           AS error,
       CASE WHEN derived.succeeded THEN '' ELSE coalesce(claim.worker, '') END           AS worker,
       NOT derived.succeeded AND coalesce(claim.stopping, false)                         AS cancelling,
       claim.lease,
       claim.token,
       finished.tid                                                                      AS finished_tid,
       job.created_at,
       greatest(job.created_at, status.updated_at, report.reported_at,
                coalesce(completion.finished_at, finished.finished_at, claim.started_at, claim.claimed_at),
                (SELECT max(at) FILTER (WHERE reported) FROM weir.attachment
                 WHERE claim.lease IS NOT NULL AND id = job.id))                         AS updated_at,
       coalesce(status.run_at, job.created_at)                                           AS run_at,
       coalesce(completion.started_at, finished.started_at, claim.started_at)            AS started_at,
       coalesce(completion.finished_at, finished.finished_at)                            AS finished_at,
       status.expires_at,
       job.attempts,
       job.max_stalls,
       job.backoff,
       job.timeout,
       job.unique_name,
       job.unique_for,
       (extract(epoch FROM job.unique_for) * 1000000)::bigint                            AS unique_micros,
       coalesce(status.fresh, false)                                                     AS fresh,
       status.behind,
       length(job.payload) + coalesce(length(job.meta), 0)                               AS size,
       coalesce(length(report.checkpoint), 0)                                            AS checkpoint_size,
       job.meta,
       job.payload,
       CASE WHEN completion.id IS NULL THEN finished.result ELSE completion.result END   AS result,
       report.progress,
       report.checkpoint,
       ordering.sequence,
       coalesce(ordering.urgent, false)                                                  AS urgent,
       (SELECT id FROM weir.parked WHERE status.scheduled AND NOT status.fresh AND id = job.id) IS NOT NULL
                                                                                         AS parked,
       (SELECT id FROM weir.attachment WHERE id = job.id LIMIT 1) IS NOT NULL            AS attached
FROM weir.job
LEFT JOIN weir.ordering ON ordering.id = job.id
LEFT JOIN weir.status ON status.id = job.id
LEFT JOIN weir.report ON report.id = job.id
LEFT JOIN weir.completion ON completion.id = job.id
LEFT JOIN LATERAL (
    SELECT ctid AS tid, * FROM weir.finished WHERE last_id >= job.id ORDER BY last_id LIMIT 1
) AS finished ON finished.first_id <= job.id
LEFT JOIN LATERAL (
    SELECT held.lease, held.token, held.claimed_at, held.started_at,
           (SELECT name FROM weir.worker WHERE lease = held.lease) AS worker,
           (SELECT true FROM weir.stop WHERE lease = held.lease AND id = job.id) AS stopping
    FROM weir.held
    WHERE finished.tid IS NULL AND held.ids @> job.id
    LIMIT 1
) AS claim ON true
CROSS JOIN LATERAL (
    SELECT coalesce(finished.state, CASE
               WHEN claim.lease IS NOT NULL THEN 'running'
               WHEN status.scheduled THEN 'scheduled'
               ELSE 'ready'
           END) AS counted_state,
           completion.id IS NOT NULL OR finished.state IS NOT DISTINCT FROM 'succeeded' AS succeeded
) AS derived;

-- Each job without its metadata, payload, result, progress and checkpoint, which can be large.
CREATE OR REPLACE VIEW weir.job_brief AS
SELECT id, kind, queue, key, priority, state, counted_state, seq, spent, stalls, suspect, events, error, worker,
       cancelling, lease, token, finished_tid, created_at, updated_at, run_at, started_at, finished_at, expires_at,
       attempts, max_stalls, backoff, timeout, unique_name, unique_for, unique_micros, fresh, behind, size,
       checkpoint_size, sequence, urgent, parked
FROM weir.job_record;

-- When a held job is due. It is store.Never.
CREATE OR REPLACE FUNCTION weir.never() RETURNS timestamptz
LANGUAGE sql IMMUTABLE AS $$ SELECT timestamptz '2149-01-01 00:00:00+00' $$;

CREATE OR REPLACE FUNCTION weir.is_unfinished(_state text) RETURNS boolean
LANGUAGE sql IMMUTABLE AS $$ SELECT _state IN ('scheduled', 'ready', 'running') $$;

-- Returns the jobs with the given ids, in the same order. It skips an id that has no job.
CREATE OR REPLACE FUNCTION weir.load(_ids bigint[]) RETURNS SETOF weir.job_brief
LANGUAGE sql STABLE AS $$
    SELECT job.* FROM unnest(_ids) AS wanted, LATERAL (SELECT * FROM weir.job_brief WHERE id = wanted OFFSET 0) AS job
$$;

-- Converts distinct ids, in any order, to a set of ranges.
CREATE OR REPLACE FUNCTION weir.ranges(_ids bigint[]) RETURNS int8multirange
LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    _id bigint;
    _ranges int8multirange := '{}';
    _low bigint;
    _high bigint;
BEGIN
    IF cardinality(_ids) <= 32 THEN -- For a few ids, a loop is quicker than starting a statement.
        FOREACH _id IN ARRAY _ids LOOP
            _ranges := _ranges + int8multirange(int8range(_id, _id + 1));
        END LOOP;
        RETURN _ranges;
    END IF;
    SELECT min(id), max(id) INTO _low, _high FROM (SELECT unnest(_ids) AS id) AS given;
    IF _high - _low + 1 = cardinality(_ids) THEN
        RETURN int8multirange(int8range(_low, _high + 1));
    END IF;
    -- Consecutive ids all differ from their ranks by the same amount. Grouping by that difference is quicker than
    -- merging a range for each id.
    RETURN (
        SELECT coalesce(range_agg(run), '{}')
        FROM (
            SELECT int8range(min(id), max(id) + 1) AS run
            FROM (
                SELECT id, id - row_number() OVER (ORDER BY id) AS difference
                FROM (SELECT unnest(_ids) AS id) AS given
            ) AS ranked
            GROUP BY difference
        ) AS runs);
END $$;

-- Returns every id in a set of ranges, in order.
CREATE OR REPLACE FUNCTION weir.each_id(_ids int8multirange) RETURNS SETOF bigint
LANGUAGE sql IMMUTABLE AS $$ SELECT generate_series(lower(run), upper(run) - 1) FROM unnest(_ids) AS run $$;

-- Deletes the remaining rows of jobs that their queue no longer counts. The caller must then pass the jobs to
-- weir.advance_sequences, which deletes their rows in weir.ordering. _runs has the same jobs as _ids.
CREATE OR REPLACE FUNCTION weir.erase(_ids bigint[], _runs int8multirange) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    DELETE FROM weir.job WHERE id = ANY (_ids);
    DELETE FROM weir.status WHERE id = ANY (_ids);
    DELETE FROM weir.report WHERE id = ANY (_ids);
    DELETE FROM weir.completion WHERE id = ANY (_ids);
    DELETE FROM weir.event WHERE id = ANY (_ids);

    -- Most jobs have none of the rest, so one look at the whole span comes first.
    IF EXISTS (SELECT FROM weir.attachment WHERE id >= lower(_runs) AND id < upper(_runs)) THEN
        DELETE FROM weir.attachment WHERE id = ANY (_ids);
    END IF;
    IF EXISTS (SELECT FROM weir.wake WHERE id >= lower(_runs) AND id < upper(_runs)) THEN
        DELETE FROM weir.wake WHERE id = ANY (_ids);
    END IF;
    IF EXISTS (SELECT FROM weir.tags_of(lower(_runs), upper(_runs) - 1)) THEN
        PERFORM weir.erase_tags(_runs);
    END IF;
END $$;

-- Removes jobs from the given rows of weir.finished, and keeps the rest of each row.
CREATE OR REPLACE FUNCTION weir.cut_finished(_runs tid[], _ids int8multirange) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    WITH old AS (DELETE FROM weir.finished WHERE ctid = ANY (_runs) RETURNING *)
    INSERT INTO weir.finished (first_id, last_id, started_at, finished_at, queue, state, result)
    SELECT lower(rest), upper(rest) - 1, started_at, finished_at, queue, state, result
    FROM old, unnest(int8multirange(int8range(first_id, last_id + 1)) - _ids) AS rest;
END $$;
