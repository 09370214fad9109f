-- Adding jobs. An enqueue locks no queue. It writes the jobs and their arrivals, which the queue counts later: see
-- weir.absorb.

-- Returns the value for job number _n of an enqueue. The array has an element for each job, or one for all of them.
CREATE OR REPLACE FUNCTION weir.nth(_values anyarray, _n integer) RETURNS anyelement
LANGUAGE sql IMMUTABLE AS $$ SELECT coalesce(_values[_n], _values[1]) $$;

-- Adds a job for each payload, and returns their ids. The other arrays are read with weir.nth.
--
-- _sequences and _urgent are NULL unless some job has a sequence or is urgent. Only weir.add_unique gives the last four
-- arguments. It has drawn the ids already, and sets the id of a job that is to be skipped to NULL.
CREATE OR REPLACE FUNCTION weir.add_jobs(
    _format integer, _clock timestamptz,
    _payloads bytea[], _kinds text[], _queues text[], _keys text[], _priorities smallint[],
    _attempts integer[], _max_stalls integer[], _backoffs bigint[], _timeouts bigint[], _metas bytea[],
    _delays interval[], _run_ats timestamptz[], _expires interval[],
    _sequences text[] DEFAULT NULL, _urgent boolean[] DEFAULT NULL,
    _names text[] DEFAULT NULL, _periods interval[] DEFAULT NULL,
    _ids bigint[] DEFAULT NULL, _predecessors bigint[] DEFAULT NULL)
RETURNS bigint[]
LANGUAGE plpgsql SET plan_cache_mode = force_generic_plan SET jit = off AS $$
DECLARE
    _now timestamptz := coalesce(_clock, clock_timestamp());
    _checked boolean := weir.check_format(_format) AND weir.check_sequences();
    -- This is the most jobs in one arrival, and so in one row of weir.ready. Taking a job from a longer run would
    -- rewrite too much.
    _max_run CONSTANT integer := 100;
    _has_ordering boolean := _sequences IS NOT NULL OR _urgent IS NOT NULL;
    -- A job needs no row in weir.status if it is ready at once, is not urgent and does not expire.
    _no_statuses boolean := _delays = '{0}' AND _expires = '{0}' AND _now >= ALL (_run_ats)
        AND _predecessors IS NULL AND NOT _has_ordering;
    _sizes integer[];
BEGIN
    -- Nothing is read back from the tables, so a producer's role need not be able to see jobs.
    SELECT coalesce(_ids, array_agg(nextval('weir.number')) FILTER (WHERE _ids IS NULL)),
           array_agg(length(_payloads[n]) + length(weir.nth(_metas, n)))
    INTO _ids, _sizes
    FROM generate_series(1, cardinality(_payloads)) AS n;

    INSERT INTO weir.job (
        id, created_at, backoff, timeout, attempts, max_stalls, priority, queue, key, kind, meta, payload,
        unique_name, unique_for)
    SELECT _ids[n], _now,
           weir.nth(_backoffs, n), weir.nth(_timeouts, n), weir.nth(_attempts, n), weir.nth(_max_stalls, n),
           weir.nth(_priorities, n), weir.nth(_queues, n), weir.nth(_keys, n), weir.nth(_kinds, n),
           nullif(weir.nth(_metas, n), ''), _payloads[n],
           nullif(_names[n], ''), nullif(weir.nth(_periods, n), '0')
    FROM generate_series(1, cardinality(_payloads)) AS n
    WHERE _ids[n] IS NOT NULL;

    -- Usually all the jobs are ready and in one lane, so there is nothing to sort.
    IF _no_statuses AND cardinality(_queues) = 1 AND cardinality(_keys) = 1 AND cardinality(_priorities) = 1 THEN
        FOR _first IN 1..cardinality(_ids) BY _max_run LOOP
            INSERT INTO weir.arrival (seq, run_at, priority, scheduled, rings, queue, key, ids, sizes)
            VALUES (_ids[_first], _now, _priorities[1], false, _first = 1, _queues[1], _keys[1],
                    _ids[_first:_first + _max_run - 1], _sizes[_first:_first + _max_run - 1]);
        END LOOP;
        RETURN _ids;
    END IF;

    IF _has_ordering THEN
        INSERT INTO weir.ordering (id, urgent, stage, queue, key, sequence)
        SELECT id, urgent, CASE WHEN sequence IS NOT NULL THEN 'arriving' END,
               weir.nth(_queues, n), weir.nth(_keys, n), sequence
        FROM (SELECT generate_series(1, cardinality(_ids)) AS n, unnest(_ids) AS id) AS added,
             coalesce(weir.nth(_urgent, n), false) AS urgent,
             nullif(weir.nth(_sequences, n), '') AS sequence
        WHERE id IS NOT NULL AND (urgent OR sequence IS NOT NULL);
    END IF;

    WITH given AS (
        SELECT id, size,
               weir.nth(_queues, n) COLLATE "C" AS queue,
               weir.nth(_keys, n) COLLATE "C" AS key,
               weir.nth(_priorities, n) AS priority,
               nullif(weir.nth(_expires, n), '0') AS expire,
               greatest(_now + weir.nth(_delays, n), weir.nth(_run_ats, n)) AS run_at,
               _predecessors[n] AS predecessor,
               (weir.nth(_sequences, n) <> '') IS TRUE AS has_sequence,
               weir.nth(_urgent, n) AS urgent
        FROM (SELECT generate_series(1, cardinality(_ids)) AS n, unnest(_ids) AS id, unnest(_sizes) AS size) AS added
        WHERE id IS NOT NULL
    ), jobs AS (
        SELECT given.*, scheduled, CASE WHEN urgent AND NOT scheduled THEN weir.seq_at(id, true) END AS urgent_seq
        FROM given, LATERAL (SELECT run_at > _now OR predecessor IS NOT NULL OR has_sequence AS scheduled) AS derived
    ), statuses AS (
        INSERT INTO weir.status (id, seq, queue, run_at, updated_at, expires_at, scheduled, expiring, fresh, behind)
        SELECT id, urgent_seq, queue, run_at, _now, run_at + expire, scheduled, expire IS NOT NULL,
               scheduled AND run_at <> weir.never(),
               CASE
                   WHEN has_sequence THEN id
                   WHEN predecessor IS NOT NULL THEN 0 -- The real predecessor is set when the arrival is absorbed.
               END
        FROM jobs
        WHERE NOT _no_statuses AND (scheduled OR expire IS NOT NULL OR urgent)
    ), groups AS (
        -- The ready jobs, the scheduled jobs and the successors of a lane each get arrivals of their own. So does each
        -- urgent job that is ready, because its place is not its id.
        SELECT queue, key, priority, scheduled, urgent_seq,
               min(run_at) AS run_at,
               array_agg(id ORDER BY id) AS ids,
               array_agg(size ORDER BY id) AS sizes,
               array_agg(predecessor ORDER BY id) FILTER (WHERE predecessor IS NOT NULL) AS predecessors,
               row_number() OVER (PARTITION BY queue) = 1 AS is_first_of_queue
        FROM jobs
        GROUP BY queue, key, priority, scheduled, predecessor IS NULL, urgent_seq
    )
    INSERT INTO weir.arrival (seq, run_at, priority, scheduled, rings, queue, key, ids, sizes, elders)
    SELECT coalesce(urgent_seq, ids[n]), run_at, priority, scheduled, is_first_of_queue AND n = 1, queue, key,
           ids[n:n + _max_run - 1], sizes[n:n + _max_run - 1], predecessors[n:n + _max_run - 1]
    FROM groups, generate_series(1, cardinality(ids), _max_run) AS n;
    RETURN _ids;
END $$;

-- Adds jobs in a transaction of their own, and then waits for the disk. Workers can see the jobs during that wait,
-- which is safe because a claim waits for the disk too. If refusals is not NULL, no job was added: see weir.refusals.
CREATE OR REPLACE PROCEDURE weir.add_durably(
    _format integer, _clock timestamptz,
    _payloads bytea[], _kinds text[], _queues text[], _keys text[], _priorities smallint[],
    _attempts integer[], _max_stalls integer[], _backoffs bigint[], _timeouts bigint[], _metas bytea[],
    _delays interval[], _run_ats timestamptz[], _expires interval[],
    INOUT ids bigint[], INOUT refusals json)
LANGUAGE plpgsql AS $$
DECLARE
    _ignored text; -- An assignment is cheaper than PERFORM.
BEGIN
    IF current_setting('transaction_isolation') <> 'read committed' THEN
        COMMIT;
        SET TRANSACTION ISOLATION LEVEL READ COMMITTED;
    END IF;
    _ignored := set_config('synchronous_commit', 'off', true);
    _ignored := weir.only_warnings();
    refusals := weir.refusals(_queues, _keys, cardinality(_payloads));
    IF refusals IS NOT NULL THEN
        RETURN;
    END IF;
    ids := weir.add_jobs(
        _format, _clock, _payloads, _kinds, _queues, _keys, _priorities,
        _attempts, _max_stalls, _backoffs, _timeouts, _metas, _delays, _run_ats, _expires);
    CALL weir.finish(_notices => '{}', _heard_at => NULL, _flush => true);
END $$;
