-- Records that bar jobs, as Spec.Unless asks.
--
-- An enqueue takes a shared advisory lock on a record's name before it looks for the record, and keeps the lock until
-- its transaction ends. So once the record exists and nobody has the lock, no job that it bars can appear any more.

-- Returns the number of the lock on a record's name.
CREATE OR REPLACE FUNCTION weir.bar_lock(_name text) RETURNS bigint
LANGUAGE sql STABLE AS $$ SELECT hashtextextended(_name COLLATE "C", weir.schema_id()) $$;

-- Returns the number of the lock that stands for all names. The locks of queues are not negative, and -1 to -3 are
-- taken.
CREATE OR REPLACE FUNCTION weir.all_bars_lock() RETURNS integer
LANGUAGE sql IMMUTABLE AS $$ SELECT -4 $$;

-- Locks the names of records. A transaction that has many names locks them all at once instead, so that it cannot fill
-- the server's lock table. The setting weir_session.bars has the numbers of the locks that it has taken.
CREATE OR REPLACE FUNCTION weir.lock_bars(_names text[]) RETURNS void
LANGUAGE plpgsql SET lock_timeout = 0 AS $$
DECLARE
    _max_locks CONSTANT integer := 32;
    _taken bigint[] := nullif(current_setting('weir_session.bars', true), '');
    _locks bigint[] := ARRAY(SELECT weir.bar_lock(name) FROM unnest(_names) AS name EXCEPT SELECT unnest(_taken));
BEGIN
    IF cardinality(_taken || _locks) > _max_locks THEN
        PERFORM pg_advisory_xact_lock_shared(weir.schema_id(), weir.all_bars_lock());
    ELSIF _locks <> '{}' THEN
        PERFORM pg_advisory_xact_lock_shared(number) FROM unnest(_locks) AS number;
        PERFORM set_config('weir_session.bars', (_taken || _locks)::text, true);
    END IF;
END $$;

-- Reports whether a record exists now, whatever the transaction's snapshot shows. It tries to create the record, and
-- rolls that back. So it waits for a transaction that is creating or replacing the record.
CREATE OR REPLACE FUNCTION weir.probe_record(_name text) RETURNS boolean
LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO weir.schedule (version, job, admission, name, queue, record) VALUES (0, 0, 0, _name, '', '');
    RAISE USING ERRCODE = 'WE005'; -- This only rolls the block back.
EXCEPTION
    WHEN SQLSTATE 'WE005' THEN
        RETURN false;
    WHEN unique_violation THEN
        RETURN true;
END $$;

-- Reports whether any of the records exists. If none does, it keeps their names locked. It runs with its owner's
-- rights, so that a producer's role need not be able to see records.
CREATE OR REPLACE FUNCTION weir.is_barred(_names text[]) RETURNS boolean
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp
SET plan_cache_mode = force_generic_plan SET jit = off SET enable_seqscan = off SET enable_bitmapscan = off AS $$
DECLARE
    _checked boolean := weir.check_may_insert('weir.job');
BEGIN
    PERFORM weir.lock_bars(_names);
    IF current_setting('transaction_isolation') IN ('repeatable read', 'serializable') THEN
        PERFORM FROM unnest(_names) AS name WHERE weir.probe_record(name) LIMIT 1;
    ELSE
        PERFORM FROM weir.schedule WHERE name = ANY (_names) LIMIT 1;
    END IF;
    IF FOUND THEN
        RAISE USING ERRCODE = 'WE005'; -- Rolling the block back frees the locks.
    END IF;
    RETURN false;
EXCEPTION WHEN SQLSTATE 'WE005' THEN
    RETURN true;
END $$;

-- Reports whether a transaction that has found a record missing may still be open. The calls take turns, so that one
-- cannot mistake the locks of another for those of an enqueue.
CREATE OR REPLACE FUNCTION weir.is_adding(_format integer, _name text) RETURNS boolean
LANGUAGE plpgsql AS $$
DECLARE
    _turn_lock CONSTANT integer := -5;
    _checked boolean := weir.check_format(_format) AND weir.take_lock(_turn_lock);
    _is_free boolean;
BEGIN
    _is_free := pg_try_advisory_xact_lock(weir.bar_lock(_name))
        AND pg_try_advisory_xact_lock(weir.schema_id(), weir.all_bars_lock());
    RAISE USING ERRCODE = 'WE005'; -- Rolling the block back frees those two locks before the turn ends.
EXCEPTION WHEN SQLSTATE 'WE005' THEN
    RETURN NOT _is_free;
END $$;
