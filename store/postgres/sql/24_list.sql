-- Listing jobs. These functions take no locks, and each sees one snapshot.
--
-- A listing has two steps. weir.candidates finds ids cheaply, by what never changes about a job. weir.page then puts
-- those jobs together, and filters them by the rest. A listing by key or by unique name first looks its ids up in an
-- index, and passes them to weir.candidates.

-- Reports whether a name is in a list. A list that is NULL has every name.
CREATE OR REPLACE FUNCTION weir.among(_name text, _names text[]) RETURNS boolean
LANGUAGE sql IMMUTABLE AS $$ SELECT _names IS NULL OR _name = ANY (_names) $$;

-- Returns the first _limit ids from _low to _high of the jobs that have one of the keys, none of which may be empty.
--
-- The key is compared with BETWEEN and is part of the order, which only the index job_key can then give. With = the
-- planner could walk the primary key instead.
CREATE OR REPLACE FUNCTION weir.ids_by_key(_keys text[], _low bigint, _high bigint, _newest boolean, _limit integer)
RETURNS bigint[]
LANGUAGE plpgsql STABLE
SET plan_cache_mode = force_generic_plan SET jit = off
SET enable_seqscan = off SET enable_bitmapscan = off SET enable_sort = off AS $$
BEGIN
    RETURN ARRAY(
        SELECT id
        FROM (SELECT DISTINCT unnest(_keys) AS wanted) AS keys, LATERAL (
            (SELECT id FROM weir.job
             WHERE NOT _newest AND key <> '' AND key BETWEEN wanted AND wanted AND id BETWEEN _low AND _high
             ORDER BY key, id
             LIMIT _limit)
            UNION ALL
            (SELECT id FROM weir.job
             WHERE _newest AND key <> '' AND key BETWEEN wanted AND wanted AND id BETWEEN _low AND _high
             ORDER BY key DESC, id DESC
             LIMIT _limit)
        ) AS found
        ORDER BY CASE WHEN _newest THEN -id ELSE id END
        LIMIT _limit);
END $$;

-- Is like weir.ids_by_key, for the jobs that have a unique name. It uses the index job_name.
CREATE OR REPLACE FUNCTION weir.ids_by_name(_name text, _low bigint, _high bigint, _newest boolean, _limit integer)
RETURNS bigint[]
LANGUAGE plpgsql STABLE
SET plan_cache_mode = force_generic_plan SET jit = off
SET enable_seqscan = off SET enable_bitmapscan = off SET enable_sort = off AS $$
BEGIN
    RETURN ARRAY(
        WITH named AS NOT MATERIALIZED (
            SELECT id, weir.plain_name(unique_name) AS name FROM weir.job
            WHERE unique_name IS NOT NULL AND weir.plain_name(unique_name) BETWEEN _name AND _name
              AND id BETWEEN _low AND _high
        )
        (SELECT id FROM named WHERE NOT _newest ORDER BY name, id LIMIT _limit)
        UNION ALL
        (SELECT id FROM named WHERE _newest ORDER BY name DESC, id DESC LIMIT _limit));
END $$;

-- Returns the ids from _low to _high that may match a filter. _source names the narrowest table that has every match:
-- 'job', 'status' or 'held', or 'ids' for the array _ids.
--
-- The statement is planned with its arguments, so the other sources fall away, and so does one of the two orders. The
-- tables' branches have no WHERE of their own. With one they could not be read in order, and each page would scan all.
CREATE OR REPLACE FUNCTION weir.candidates(
    _source text, _ids bigint[], _low bigint, _high bigint, _queues text[], _keys text[], _kinds text[],
    _name text, _newest boolean, _limit integer, _erring boolean, _error text)
RETURNS SETOF bigint
LANGUAGE plpgsql STABLE
SET plan_cache_mode = force_custom_plan SET jit = off
SET enable_seqscan = off SET enable_bitmapscan = off SET enable_sort = off AS $$
BEGIN
    RETURN QUERY
    SELECT id
    FROM (
        SELECT id, 'job' AS name, NULL::text AS error, queue, key, kind FROM weir.job
        UNION ALL
        SELECT id, 'status', error, NULL, NULL, NULL FROM weir.status
        UNION ALL
        SELECT weir.each_id(ids), 'held', NULL, NULL, NULL, NULL FROM weir.held
        UNION ALL
        SELECT DISTINCT unnest(_ids), 'ids', NULL::text, NULL::text, NULL::text, NULL::text WHERE _source = 'ids'
    ) AS source
    WHERE name = _source AND id BETWEEN _low AND _high
      -- Only weir.status has errors. The jobs of other sources pass, and weir.page checks them.
      AND (NOT _erring OR error IS NULL OR (error <> '' AND strpos(error, _error) > 0))
      AND CASE _source
          WHEN 'job' THEN weir.among(queue, _queues) AND weir.among(key, _keys) AND weir.among(kind, _kinds)
          ELSE (SELECT weir.among(queue, _queues) AND weir.among(key, _keys) AND weir.among(kind, _kinds)
                FROM weir.job WHERE id = source.id)
      END
      AND (_name = '' OR _name = (SELECT weir.plain_name(unique_name) FROM weir.job WHERE id = source.id))
    ORDER BY CASE WHEN _newest THEN id END DESC, CASE WHEN NOT _newest THEN id END
    LIMIT _limit;
END $$;

-- Returns the id that comes after _scan others in a source, if there is one. A search that ends there does a bounded
-- amount of work, however few jobs match.
CREATE OR REPLACE FUNCTION weir.scan_edge(_source text, _low bigint, _high bigint, _newest boolean, _scan integer)
RETURNS SETOF bigint
LANGUAGE plpgsql STABLE
SET plan_cache_mode = force_custom_plan SET jit = off
SET enable_seqscan = off SET enable_bitmapscan = off SET enable_sort = off AS $$
BEGIN
    RETURN QUERY
    SELECT id
    FROM (SELECT id, 'job' AS name FROM weir.job UNION ALL SELECT id, 'status' FROM weir.status) AS source
    WHERE name = _source AND id BETWEEN _low AND _high
    ORDER BY CASE WHEN _newest THEN id END DESC, CASE WHEN NOT _newest THEN id END
    LIMIT 1 OFFSET _scan;
END $$;

-- Returns the jobs among _ids that match, in the order given. It stops when it has _limit jobs, or has passed
-- _max_bytes. The bounds on a job's last update are Unix microseconds. _brief leaves out the columns of bytes.
CREATE OR REPLACE FUNCTION weir.page(
    _format integer, _ids bigint[], _states text[], _error text, _erring boolean,
    _updated_from bigint, _updated_through bigint, _limit integer, _max_bytes bigint, _brief boolean)
RETURNS TABLE (job json, meta bytea, payload bytea, result bytea, progress bytea, checkpoint bytea)
LANGUAGE plpgsql STABLE
SET plan_cache_mode = force_generic_plan SET jit = off
SET enable_seqscan = off SET enable_bitmapscan = off SET enable_sort = off AS $$
DECLARE
    _checked boolean := weir.check_format(_format);
    _job weir.job_record;
BEGIN
    FOR _job IN
        SELECT found.*
        FROM unnest(_ids) AS wanted, LATERAL (SELECT * FROM weir.job_record WHERE id = wanted OFFSET 0) AS found
        WHERE (_states IS NULL OR found.state = ANY (_states))
          AND strpos(found.error, _error) > 0
          AND (NOT _erring OR found.error <> '')
          AND weir.micros(found.updated_at) BETWEEN _updated_from AND _updated_through
    LOOP
        -- The bytes go in columns of their own, and are left out of the JSON.
        IF NOT _brief THEN
            meta := _job.meta;
            payload := _job.payload;
            result := _job.result;
            progress := _job.progress;
            checkpoint := _job.checkpoint;
        END IF;
        _job.meta := NULL;
        _job.payload := NULL;
        _job.result := NULL;
        _job.progress := NULL;
        _job.checkpoint := NULL;
        _job.attached := _job.attached AND NOT _brief;
        job := to_json(_job);
        RETURN NEXT;

        _limit := _limit - 1;
        _max_bytes := _max_bytes - octet_length(_job.error)
            - coalesce(length(payload), 0) - coalesce(length(result), 0) - coalesce(length(checkpoint), 0);
        EXIT WHEN _limit = 0 OR _max_bytes <= 0;
    END LOOP;
END $$;

-- Returns those of the ids that jobs have. It runs with its owner's rights, so that a producer's role need not be able
-- to see jobs.
CREATE OR REPLACE FUNCTION weir.existing_ids(_format integer, _ids bigint[]) RETURNS bigint[]
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp
SET plan_cache_mode = force_generic_plan SET jit = off SET enable_seqscan = off SET enable_bitmapscan = off AS $$
DECLARE
    _checked boolean := weir.check_format(_format);
BEGIN
    RETURN ARRAY(SELECT id FROM weir.job WHERE id = ANY (_ids));
END $$;

-- Returns a job's events as a JSON array, the oldest first.
CREATE OR REPLACE FUNCTION weir.history(_id bigint) RETURNS json
LANGUAGE plpgsql STABLE SET jit = off SET enable_seqscan = off AS $$
BEGIN
    RETURN (SELECT json_agg(event ORDER BY n) FROM weir.event WHERE id = _id);
END $$;
