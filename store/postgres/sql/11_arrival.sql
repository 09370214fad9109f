-- Absorbing arrivals. An arrival is a row that lists newly added jobs. To absorb it, whoever holds the queue's lock
-- deletes the row, counts its jobs, and puts the ready jobs into their lanes.

-- Returns the arrivals that a queue has yet to absorb. They are looked up by the transactions that had not ended when
-- the queue last looked. That neither misses a late commit, nor walks the dead rows of earlier transactions.
CREATE OR REPLACE FUNCTION weir.arrivals(_queue_name text, _seen_below xid8, _unseen xid8[])
RETURNS TABLE (
    tid tid, key text, priority smallint, run_at timestamptz, scheduled boolean,
    jobs integer, first_id bigint, first_size integer, seq bigint)
LANGUAGE sql STABLE AS $$
    SELECT late.* FROM (SELECT unnest(_unseen) AS xact) AS unseen, LATERAL (
        SELECT ctid, key, priority, run_at, scheduled, cardinality(ids), ids[1], sizes[1], seq FROM weir.arrival
        WHERE queue = _queue_name AND xact = unseen.xact
        OFFSET 0
    ) AS late
    WHERE unseen.xact < _seen_below
    UNION ALL
    SELECT ctid, key, priority, run_at, scheduled, cardinality(ids), ids[1], sizes[1], seq FROM weir.arrival
    WHERE queue = _queue_name AND xact >= _seen_below
$$;

-- Concatenates arrays.
CREATE OR REPLACE AGGREGATE weir.concat_arrays(anycompatiblearray) (SFUNC = array_cat, STYPE = anycompatiblearray);

-- The most arrivals that weir.absorb takes at a time.
CREATE OR REPLACE FUNCTION weir.max_absorbed() RETURNS integer
LANGUAGE sql IMMUTABLE AS $$ SELECT 2000 $$;

-- Absorbs one batch of arrivals. If the batch has a successor, it goes on until no arrival is left, because a successor
-- can take over only after its predecessor has been counted. seen_below moves only when no arrival is left.
CREATE OR REPLACE FUNCTION weir.absorb(_queue weir.queue, _now timestamptz) RETURNS weir.queue
LANGUAGE plpgsql AS $$
DECLARE
    _snapshot pg_snapshot;
    _batch tid[];
    _entries weir.entry[];
    _key_changes weir.stir[];
    _successors bigint[];
    _predecessors bigint[];
    _has_scheduled boolean := false;
    _taken_over record;
    _replaced bigint[];
BEGIN
    LOOP
        -- One statement reads both, so that the snapshot is the one in which the arrivals were found.
        SELECT pg_current_snapshot(),
               ARRAY(SELECT tid FROM weir.arrivals(_queue.name, _queue.seen_below, _queue.unseen)
                     LIMIT weir.max_absorbed())
        INTO _snapshot, _batch;
        EXIT WHEN _batch = '{}';

        WITH absorbed AS (DELETE FROM weir.arrival WHERE ctid = ANY (_batch) RETURNING *)
        SELECT _queue.arrived + sum(cardinality(ids)),
               _queue.scheduled + coalesce(sum(cardinality(ids)) FILTER (WHERE scheduled), 0),
               _queue.ready + coalesce(sum(cardinality(ids)) FILTER (WHERE NOT scheduled), 0),
               least(_queue.due_from, min(run_at) FILTER (WHERE scheduled)),

               array_agg(weir.lane_entry(priority, key, seq, run_at, ids, sizes) ORDER BY ids[1])
                   FILTER (WHERE NOT scheduled),
               array_agg(weir.count_scheduled(key, cardinality(ids))) FILTER (WHERE scheduled),
               _successors || weir.concat_arrays(ids) FILTER (WHERE elders IS NOT NULL),
               _predecessors || weir.concat_arrays(elders) FILTER (WHERE elders IS NOT NULL),

               CASE WHEN count(*) < weir.max_absorbed() THEN pg_snapshot_xmax(_snapshot) ELSE _queue.seen_below END,
               CASE WHEN count(*) < weir.max_absorbed() THEN ARRAY(SELECT pg_snapshot_xip(_snapshot))
                    ELSE _queue.unseen END
        INTO _queue.arrived, _queue.scheduled, _queue.ready, _queue.due_from,
             _entries, _key_changes, _successors, _predecessors,
             _queue.seen_below, _queue.unseen
        FROM absorbed;

        IF _key_changes IS NOT NULL THEN
            _queue := weir.change_keys(_queue, _key_changes, _now);
            _has_scheduled := true;
        END IF;
        IF _entries IS NOT NULL THEN
            _queue := weir.join_lanes(_queue, _entries, _now);
        END IF;
        EXIT WHEN _successors IS NULL OR cardinality(_batch) < weir.max_absorbed();
    END LOOP;
    IF _successors IS NOT NULL THEN
        _taken_over := weir.take_over(_queue, _successors, _predecessors, _now);
        _queue := _taken_over.new_queue;
        _replaced := _taken_over.replaced;
    END IF;
    IF _has_scheduled THEN -- Successors and jobs with sequences arrive as scheduled.
        _queue := weir.advance_sequences(_queue, _replaced || weir.admit_to_sequences(_queue), _now);
    END IF;
    RETURN _queue;
END $$;

-- Absorbs every arrival that there is now, so that any ready job can be found in its lane. It trusts no transaction
-- ids, because those in a restored dump are another server's.
CREATE OR REPLACE FUNCTION weir.absorb_all(_queue weir.queue, _now timestamptz) RETURNS weir.queue
LANGUAGE plpgsql AS $$
DECLARE
    _arrived_before bigint;
BEGIN
    IF NOT EXISTS (SELECT FROM weir.arrival WHERE queue = _queue.name) THEN
        RETURN _queue;
    END IF;
    _queue.seen_below := '0';
    _queue.unseen := '{}';
    LOOP
        _arrived_before := _queue.arrived;
        _queue := weir.absorb(_queue, _now);
        EXIT WHEN _queue.arrived = _arrived_before OR _queue.seen_below <> '0';
    END LOOP;
    RETURN _queue;
END $$;

-- Locks a queue, absorbs one batch, and writes the queue. more says that arrivals may be left.
--
-- A producer's role may not write queues, so it borrows the owner's rights. Other roles do not, because the change of
-- search_path would have every statement planned again.
CREATE OR REPLACE FUNCTION weir.absorb_queue(_name text, _clock timestamptz, OUT notices text[], OUT more boolean)
LANGUAGE plpgsql AS $$
DECLARE
    _old weir.queue;
    _queue weir.queue;
BEGIN
    IF NOT has_table_privilege('weir.queue', 'INSERT') THEN
        SELECT * INTO notices, more FROM weir.absorb_as_owner(_name, _clock);
        RETURN;
    END IF;
    _old := weir.lock_queue(_name);
    _queue := weir.absorb(_old, coalesce(_clock, clock_timestamp()));
    notices := weir.put_queue(_old, _queue);
    more := _queue.arrived <> _old.arrived AND _queue.seen_below = _old.seen_below;
END $$;

CREATE OR REPLACE FUNCTION weir.absorb_as_owner(_name text, _clock timestamptz, OUT notices text[], OUT more boolean)
LANGUAGE sql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
    SELECT * FROM weir.absorb_queue(_name, _clock)
$$;

-- Absorbs the arrivals of some queues, and skips any queue that is locked. Producers call it, so that arrivals do not
-- pile up and replaced jobs do not stay in the queue while no worker is running.
CREATE OR REPLACE PROCEDURE weir.absorb_queues(_format integer, _clock timestamptz, _names text[])
LANGUAGE plpgsql AS $$
DECLARE
    _checked boolean := weir.check_format(_format);
    _max_batches CONSTANT integer := 50; -- enough for the largest enqueue
    _name text;
BEGIN
    FOREACH _name IN ARRAY _names LOOP
        FOR _batch IN 1.._max_batches LOOP
            CALL weir.start_afresh();
            EXIT WHEN NOT pg_try_advisory_xact_lock(weir.schema_id(), weir.queue_lock(_name));
            EXIT WHEN NOT (weir.absorb_queue(_name, _clock)).more;
        END LOOP;
    END LOOP;
    COMMIT;
END $$;

-- Returns a job's queue as an argument for weir.absorb_queues. The arguments of a CALL cannot have a subquery.
CREATE OR REPLACE FUNCTION weir.queues_of(_id bigint) RETURNS text[]
LANGUAGE sql STABLE AS $$ SELECT ARRAY(SELECT queue FROM weir.job WHERE id = _id) $$;
