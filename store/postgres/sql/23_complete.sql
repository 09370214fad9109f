-- A success that a handler records inside its own transaction.
--
-- Like an enqueue it only adds a row, to weir.completion, so no exchange ever waits for the handler's transaction. The
-- job's queue counts the success when the claim ends, whatever ends it.

-- Reports whether a claim has ended since the snapshot of a REPEATABLE READ or SERIALIZABLE transaction.
--
-- Such a transaction cannot read later changes. But it fails if it locks a row that has since been deleted, or inserts
-- a row that someone else has since inserted. This tries both, and then rolls them back.
CREATE OR REPLACE FUNCTION weir.lost_since_snapshot(_lease bigint, _id bigint) RETURNS boolean
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    _detail text;
BEGIN
    IF current_setting('transaction_isolation') NOT IN ('repeatable read', 'serializable') THEN
        RETURN false;
    END IF;
    BEGIN
        PERFORM FROM weir.worker WHERE lease = _lease FOR KEY SHARE;
        PERFORM FROM weir.job WHERE id = _id FOR KEY SHARE;
        -- A job that is handed back gets a new status. The test is skipped for a job that is marked as expiring,
        -- because a sweep can change its status while it runs.
        INSERT INTO weir.status (id, run_at, updated_at, scheduled, expiring, queue)
        SELECT _id, 'epoch', 'epoch', false, false, ''
        WHERE NOT EXISTS (SELECT FROM weir.status WHERE id = _id AND expiring)
        ON CONFLICT DO NOTHING;
        RAISE USING ERRCODE = 'WE005'; -- This only rolls the block back.
    EXCEPTION
        WHEN SQLSTATE 'WE005' THEN
            RETURN false;
        WHEN serialization_failure THEN
            -- Only a conflict between serializable transactions has a detail, and the caller must see that failure.
            GET STACKED DIAGNOSTICS _detail = PG_EXCEPTION_DETAIL;
            IF _detail <> '' THEN
                RAISE;
            END IF;
            RETURN true;
    END;
END $$;

-- Records a success, and writes its post unless _topic is ''. It reports false if the lease does not hold the job, or
-- the job has been completed already. It has the same search_path as weir.check_completion, so that the two can share
-- the plans of weir.holds.
CREATE OR REPLACE FUNCTION weir.complete(
    _format integer, _clock timestamptz, _lease bigint, _token bigint, _queue_name text, _id bigint,
    _ran interval, _result bytea, _topic text, _post bytea)
RETURNS boolean
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
SET jit = off SET enable_seqscan = off SET enable_bitmapscan = off AS $$
DECLARE
    _checked boolean := weir.check_format(_format);
    _now timestamptz := coalesce(_clock, clock_timestamp());
BEGIN
    IF NOT weir.holds(_lease, _token, _queue_name, _id) OR weir.lost_since_snapshot(_lease, _id) THEN
        RETURN false;
    END IF;
    INSERT INTO weir.completion (id, lease, token, started_at, finished_at, result)
    SELECT _id, _lease, _token, _now - _ran, _now, _result FROM weir.worker WHERE lease = _lease AND NOT lost
    ON CONFLICT DO NOTHING;
    IF NOT FOUND THEN
        RETURN false;
    END IF;
    IF _topic <> '' THEN
        PERFORM weir.post_completion(_queue_name, _id, _topic, _post, _now);
    END IF;
    RETURN true;
END $$;

-- Deletes and inserts a row, so that its trigger fires again. It returns where the row is now.
CREATE OR REPLACE FUNCTION weir.rewrite_row(_table regclass, _row tid) RETURNS tid
LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE format(
        'WITH old AS (DELETE FROM %1$s WHERE ctid = $1 RETURNING *) INSERT INTO %1$s SELECT * FROM old RETURNING ctid',
        _table)
    INTO _row
    USING _row;
    RETURN _row;
END $$;

-- Puts the check of a completion or of a pending attachment off until the commit if its trigger has fired early, and
-- reports whether it has done so. _check tells the transaction's checks apart.
--
-- SET CONSTRAINTS ALL IMMEDIATE fires the trigger early. The check's lock would then hold up the worker for as long as
-- the transaction lasts. A trigger cannot ask why it has fired, so this sends a probe: it rewrites the row, and sees
-- whether the trigger fires again at once. It keeps two settings for the length of the transaction:
--
--   weir_session.probe     'sent', 'fired at once', or 'committing' once it is known that the commit has begun
--   weir_session.deferred  the checks that it has put off since the last SET CONSTRAINTS
CREATE OR REPLACE FUNCTION weir.defer_check(_table regclass, _row tid, _check text) RETURNS boolean
LANGUAGE plpgsql AS $$
DECLARE
    _probe text := current_setting('weir_session.probe', true);
    _deferred text[] := nullif(current_setting('weir_session.deferred', true), '');
BEGIN
    IF lower(current_query()) = 'commit' OR _probe = 'committing' THEN
        RETURN false;
    ELSIF _probe = 'sent' THEN -- This firing is the probe itself.
        PERFORM set_config('weir_session.probe', 'fired at once', true);
        RETURN true;
    END IF;

    -- One SET CONSTRAINTS can fire several checks. The first defers the trigger again, so a probe would mislead the
    -- others. A check that has been put off before must have been fired by a later statement, and needs a new probe.
    IF _deferred IS NULL OR _check = ANY (_deferred) THEN
        PERFORM set_config('weir_session.probe', 'sent', true);
        _row := weir.rewrite_row(_table, _row);
        IF current_setting('weir_session.probe') = 'sent' THEN -- The trigger is deferred, so a commit has fired it.
            PERFORM set_config('weir_session.probe', 'committing', true);
            RETURN false;
        END IF;
        _deferred := '{}';
    END IF;
    SET CONSTRAINTS weir.check_completion DEFERRED;
    PERFORM set_config('weir_session.deferred', (_deferred || _check)::text, true);
    PERFORM weir.rewrite_row(_table, _row);
    RETURN true;
END $$;

-- Reports whether a lease still holds a job, as a handler commits. The row lock keeps the lease from being lost until
-- the commit is through.
CREATE OR REPLACE FUNCTION weir.holds_at_commit(_lease bigint, _token bigint, _id bigint) RETURNS boolean
LANGUAGE plpgsql AS $$
BEGIN
    IF weir.lost_since_snapshot(_lease, _id) THEN
        RETURN false;
    END IF;
    PERFORM FROM weir.worker WHERE lease = _lease AND NOT lost FOR KEY SHARE;
    RETURN FOUND AND weir.holds(_lease, _token, (SELECT queue FROM weir.job WHERE id = _id), _id);
END $$;

-- Fails the handler's commit if its worker no longer holds the job.
CREATE OR REPLACE FUNCTION weir.check_completion() RETURNS trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp
SET jit = off SET enable_seqscan = off SET enable_bitmapscan = off AS $$
BEGIN
    IF weir.defer_check(TG_RELID, NEW.ctid, NEW.id::text) THEN
        RETURN NULL;
    END IF;
    IF NOT weir.holds_at_commit(NEW.lease, NEW.token, NEW.id) THEN
        RAISE 'job % cannot be completed: its worker no longer holds it', NEW.id USING ERRCODE = 'WE003';
    END IF;
    RETURN NULL;
END $$;

-- An existing trigger is left alone, because replacing it would wait for users' open transactions.
DO $$ BEGIN
    IF NOT EXISTS (
        SELECT FROM pg_trigger WHERE tgrelid = 'weir.completion'::regclass AND tgname = 'check_completion'
    ) THEN
        CREATE CONSTRAINT TRIGGER check_completion AFTER INSERT ON weir.completion DEFERRABLE INITIALLY DEFERRED
        FOR EACH ROW EXECUTE FUNCTION weir.check_completion();
    END IF;
END $$;
