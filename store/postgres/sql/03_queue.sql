-- A queue's row, and the lock under which the row and all the queue's jobs change.
--
-- To avoid deadlocks, a call takes its lease's lock first, if it needs one, and then the locks of all its queues at
-- once.

-- Returns the number of a queue's advisory lock. Queues share 256 locks, so that a worker with many queues cannot fill
-- the server's lock table.
CREATE OR REPLACE FUNCTION weir.queue_lock(_name text) RETURNS integer
LANGUAGE sql IMMUTABLE AS $$ SELECT hashtext(_name COLLATE "C") & 255 $$;

-- Waits for a queue's lock. It ignores the role's lock_timeout, because only weir's own short transactions hold these
-- locks.
CREATE OR REPLACE FUNCTION weir.wait_for_lock(_number integer) RETURNS boolean
LANGUAGE plpgsql SET lock_timeout = 0 AS $$
BEGIN
    PERFORM pg_advisory_xact_lock(weir.schema_id(), _number);
    RETURN true;
END $$;

-- Takes a queue's lock. A lock that is free is taken without the cost of changing a setting.
CREATE OR REPLACE FUNCTION weir.take_lock(_number integer) RETURNS boolean
LANGUAGE sql AS $$
    SELECT CASE WHEN pg_try_advisory_xact_lock(weir.schema_id(), _number) THEN true ELSE weir.wait_for_lock(_number) END
$$;

-- Locks queues until the transaction ends, in one order for all calls.
CREATE OR REPLACE FUNCTION weir.lock_queues(_names text[]) RETURNS boolean
LANGUAGE plpgsql AS $$
BEGIN
    IF cardinality(_names) = 1 THEN
        RETURN weir.take_lock(weir.queue_lock(_names[1]));
    END IF;
    PERFORM weir.take_lock(number)
    FROM (
        SELECT weir.queue_lock(name) AS number FROM (SELECT unnest(_names) AS name) AS names ORDER BY number
    ) AS locks;
    RETURN true;
END $$;

-- Returns the snapshot's xmax, which is the first transaction id after all that have ended.
CREATE OR REPLACE FUNCTION weir.next_xid() RETURNS bigint
LANGUAGE sql STABLE AS $$ SELECT pg_snapshot_xmax(pg_current_snapshot())::text::bigint $$;

-- Widens a row's 32-bit xmin to a 64-bit transaction id. The result is never later than _next, which is weir.next_xid.
--
-- The shifts make the row's age a signed 32-bit number. It is negative if the id is this transaction's, or so old that
-- the ids have wrapped around.
CREATE OR REPLACE FUNCTION weir.full_xid(_xid xid, _next bigint) RETURNS xid8
LANGUAGE sql STABLE AS $$
    SELECT greatest(0, _next - greatest(0, ((_next - _xid::text::bigint) << 32) >> 32))::text::xid8
$$;

-- Returns the row of a queue that is not stored. It has no version and no limits.
CREATE OR REPLACE FUNCTION weir.blank_queue(_name text) RETURNS weir.queue
LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    _queue weir.queue;
BEGIN
    _queue.name := _name;

    _queue.scheduled := 0;
    _queue.ready := 0;
    _queue.running := 0;
    _queue.succeeded := 0;
    _queue.failed := 0;
    _queue.cancelled := 0;
    _queue.expired := 0;
    _queue.runnable := 0;
    _queue.stopping := 0;
    _queue.priorities := '{}';

    _queue.keep := 0;
    _queue.keep_failed := 0;
    _queue.keep_count := 0;
    _queue.paused := false;
    _queue.ordered := false;
    _queue.share_time := false;

    _queue.arrived := 0;
    _queue.work := 0;
    _queue.ended := 0;
    _queue.seen_below := '0';
    _queue.unseen := '{}';

    _queue.seats := 0;
    _queue.turn := 0;
    _queue.slowed_keys := 0;
    _queue.capped_keys := 0;
    _queue.governed := false;
    _queue.freed := false;
    RETURN _queue;
END $$;

-- Returns a queue's row, or a blank row if there is none.
--
-- A row that came from a dump or by logical replication has another server's transaction ids. So its ids are trusted
-- only up to the id of the transaction that wrote the row on this server. A lower seen_below is always safe.
CREATE OR REPLACE FUNCTION weir.get_queue(_name text) RETURNS weir.queue
LANGUAGE plpgsql STABLE AS $$
DECLARE
    _found record;
    _queue weir.queue;
    _written_by xid8;
BEGIN
    SELECT stored, stored.xmin INTO _found FROM weir.queue AS stored WHERE name = _name ORDER BY version DESC LIMIT 1;
    IF NOT FOUND THEN
        RETURN weir.blank_queue(_name);
    END IF;
    _queue := _found.stored;
    _written_by := weir.full_xid(_found.xmin, weir.next_xid());
    IF _queue.seen_below > _written_by THEN
        _queue.seen_below := _written_by;
        IF _written_by <= ANY (_queue.unseen) THEN
            _queue.unseen := ARRAY(SELECT xact FROM unnest(_queue.unseen) AS xact WHERE xact < _written_by);
        END IF;
    END IF;
    RETURN _queue;
END $$;

-- Locks a queue, and returns its row.
CREATE OR REPLACE FUNCTION weir.lock_queue(_name text) RETURNS weir.queue
LANGUAGE plpgsql AS $$
BEGIN
    PERFORM weir.lock_queues(ARRAY[_name]);
    RETURN weir.get_queue(_name);
END $$;

-- Writes a queue's row if it differs from _old, and returns the notices that the change calls for.
--
-- freed says that a limit has released jobs, and that no claim has taken them since. Workers are then told of work.
CREATE OR REPLACE FUNCTION weir.put_queue(_old weir.queue, _queue weir.queue) RETURNS text[]
LANGUAGE plpgsql AS $$
BEGIN
    IF _queue *= _old THEN
        RETURN '{}';
    END IF;
    IF _old.version IS NULL THEN
        INSERT INTO weir.queue_name VALUES (_queue.name);
    END IF;
    IF _queue.freed THEN
        _queue.freed := false;
        IF _queue.ready > 0 THEN
            _queue.work := _queue.work + 1;
        END IF;
    END IF;
    IF _queue.share_time THEN -- A program of format 1 has set it.
        _queue.share_time := false;
        _queue.governed := weir.is_governed(_queue);
    END IF;
    _queue.version := nextval('weir.version');
    WITH old AS (DELETE FROM weir.queue WHERE name = _queue.name AND version = _old.version)
    INSERT INTO weir.queue VALUES (_queue.*);
    RETURN array_remove(ARRAY[
        CASE WHEN _queue.work <> _old.work THEN 'work ' || _queue.name END,
        CASE WHEN _queue.ended <> _old.ended THEN 'ended ' || _queue.name END
    ], NULL);
END $$;

-- Adds jobs to the queue's counts by state or, with a _sign of -1, subtracts them.
CREATE OR REPLACE FUNCTION weir.count_jobs(_queue weir.queue, _jobs weir.job_brief[], _sign integer) RETURNS weir.queue
LANGUAGE plpgsql AS $$
BEGIN
    SELECT _queue.scheduled + _sign * count(*) FILTER (WHERE counted_state = 'scheduled'),
           _queue.ready     + _sign * count(*) FILTER (WHERE counted_state = 'ready'),
           _queue.running   + _sign * count(*) FILTER (WHERE counted_state = 'running'),
           _queue.succeeded + _sign * count(*) FILTER (WHERE counted_state = 'succeeded'),
           _queue.failed    + _sign * count(*) FILTER (WHERE counted_state = 'failed'),
           _queue.cancelled + _sign * count(*) FILTER (WHERE counted_state = 'cancelled'),
           _queue.expired   + _sign * count(*) FILTER (WHERE counted_state = 'expired')
    INTO _queue.scheduled, _queue.ready, _queue.running,
         _queue.succeeded, _queue.failed, _queue.cancelled, _queue.expired
    FROM unnest(_jobs);
    RETURN _queue;
END $$;
