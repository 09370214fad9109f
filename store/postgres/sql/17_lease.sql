-- Leases: opening, renewing and ending them.
--
-- A silence is a time in which the store heard no exchange and no sweep at all. It means that the store was down, so
-- leases are not blamed for it. The comment on store.Swept gives the rules.

-- Each lease with its worker. spared says that a silence has extended the lease since its latest exchange.
CREATE OR REPLACE VIEW weir.lease_record AS
SELECT worker.lease AS id, worker.name, worker.queues, worker.concurrency, worker.format, worker.started_at,
       worker.lost, latest.number, latest.ttl, latest.seen_at,
       worker.spared_at IS NOT DISTINCT FROM latest.number AS spared,
       greatest(latest.seen_at + weir.span(latest.ttl),
                CASE WHEN worker.spared_at = latest.number THEN worker.spared_until END) AS expires_at
FROM weir.worker, LATERAL (SELECT * FROM weir.lease WHERE id = worker.lease ORDER BY number DESC LIMIT 1) AS latest;

-- Returns the number of a lease's advisory lock. The operator # is exclusive or.
CREATE OR REPLACE FUNCTION weir.lease_lock(_lease bigint) RETURNS bigint
LANGUAGE sql STABLE AS $$ SELECT _lease # (weir.schema_id()::bigint << 32) $$;

-- The shortest lease, in microseconds. It is store.MinTTL.
CREATE OR REPLACE FUNCTION weir.min_ttl() RETURNS bigint
LANGUAGE sql IMMUTABLE AS $$ SELECT 100000::bigint $$;

-- How far the server's clock can step back with no need for repair. It is store.ClockTolerance.
CREATE OR REPLACE FUNCTION weir.clock_tolerance() RETURNS interval
LANGUAGE sql IMMUTABLE AS $$ SELECT interval '1 second' $$;

-- Ends a silence. It extends each lease for which the silence lasted more than a third of the lease's length.
CREATE OR REPLACE FUNCTION weir.end_silence(_now timestamptz) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    _silence bigint := weir.micros(_now) - weir.last_heard();
    _lease record;
BEGIN
    IF NOT EXISTS (SELECT FROM weir.lease_record WHERE _silence > ttl / 3) THEN
        RETURN;
    END IF;
    -- Many calls can end one silence together, and only the first may count it.
    SELECT least(_silence, weir.micros(_now) - weir.micros(heard_at)) INTO _silence FROM weir.meta FOR UPDATE;
    UPDATE weir.meta SET heard_at = _now;
    FOR _lease IN SELECT * FROM weir.lease_record WHERE _silence > ttl / 3 LOOP
        UPDATE weir.worker
        SET spared_at = _lease.number,
            spared_until = CASE
                WHEN _lease.spared THEN _lease.expires_at + weir.span(_silence - _lease.ttl / 3)
                ELSE _now + weir.span(_lease.ttl)
            END
        WHERE lease = _lease.id;
    END LOOP;
END $$;

-- Locks and extends a lease for exchange _number. It returns the number of the lease's previous exchange, or NULL if
-- the lease is lost. A lease that is not known is opened if _name is given, and is lost otherwise.
CREATE OR REPLACE FUNCTION weir.renew(
    _lease bigint, _number bigint, _last_reply bigint, _ttl bigint,
    _name text, _queues text[], _concurrency integer, _format integer, _now timestamptz)
RETURNS bigint
LANGUAGE plpgsql AS $$
DECLARE
    _previous bigint;
    _lost boolean;
    _silence bigint;
BEGIN
    IF NOT pg_try_advisory_xact_lock(weir.lease_lock(_lease)) THEN -- This test is cheaper than PERFORM.
        PERFORM pg_advisory_xact_lock(weir.lease_lock(_lease));
    END IF;
    _silence := weir.micros(_now) - weir.last_heard();
    IF _silence > weir.min_ttl() / 3 THEN
        PERFORM weir.end_silence(_now);
    ELSIF weir.span(-_silence) > weir.clock_tolerance() THEN -- This tells the next sweep that the clock has gone back.
        UPDATE weir.meta SET swept_at = greatest(swept_at, _now + weir.span(-_silence));
    END IF;

    -- Usually the worker got the reply to the lease's previous exchange.
    UPDATE weir.lease SET number = _number, ttl = _ttl, seen_at = _now
    WHERE id = _lease AND number = _last_reply AND _last_reply < _number
      AND NOT (SELECT lost FROM weir.worker WHERE lease = _lease);
    IF FOUND THEN
        RETURN _last_reply;
    END IF;

    SELECT number, lost INTO _previous, _lost FROM weir.lease_record WHERE id = _lease;
    IF FOUND THEN
        IF _lost THEN
            RETURN NULL;
        ELSIF _number <= _previous THEN
            RAISE 'exchange % has been overtaken', _number USING ERRCODE = 'WE002';
        END IF;
        UPDATE weir.lease SET number = _number, ttl = _ttl, seen_at = _now WHERE id = _lease AND number = _previous;
        RETURN _previous;
    END IF;

    IF _name IS NULL THEN
        RETURN NULL;
    END IF;
    INSERT INTO weir.worker (lease, started_at, concurrency, format, name, queues)
    VALUES (_lease, _now, _concurrency, _format, _name, coalesce(_queues, '{}'));
    INSERT INTO weir.lease (id, number, ttl, seen_at) VALUES (_lease, _number, _ttl, _now);
    RETURN 0;
END $$;

-- Extends a lease, and commits that at once.
--
-- When a worker gives up on an exchange, the exchange is cancelled together with its renewal. Exchanges can keep taking
-- too long, behind a queue's lock or on a server that is warming up. Without this commit their worker would be taken
-- for dead although it keeps calling.
CREATE OR REPLACE PROCEDURE weir.keep_alive(_lease bigint, _number bigint, _now timestamptz)
LANGUAGE plpgsql AS $$
BEGIN
    PERFORM pg_advisory_xact_lock(weir.lease_lock(_lease));
    UPDATE weir.lease SET seen_at = _now
    WHERE id = _lease
      AND number = (SELECT number FROM weir.lease_record WHERE id = _lease AND number < _number AND NOT lost);
    CALL weir.start_afresh();
END $$;

-- Cuts short the leases that were renewed or extended while the clock was fast. It skips a lease that is being renewed,
-- because the renewal puts it right.
CREATE OR REPLACE PROCEDURE weir.shorten_leases(_clock timestamptz)
LANGUAGE plpgsql AS $$
DECLARE
    _lease record;
BEGIN
    FOR _lease IN
        SELECT id, number FROM weir.lease_record
        WHERE expires_at > coalesce(_clock, clock_timestamp()) + weir.span(ttl) + weir.clock_tolerance()
    LOOP
        CALL weir.start_afresh();
        CONTINUE WHEN NOT pg_try_advisory_xact_lock(weir.lease_lock(_lease.id));
        UPDATE weir.lease SET seen_at = coalesce(_clock, clock_timestamp())
        WHERE id = _lease.id AND number = _lease.number;
        UPDATE weir.worker SET spared_at = NULL, spared_until = NULL WHERE lease = _lease.id;
    END LOOP;
END $$;

-- Marks a lease as lost. The row lock waits for handlers that are committing successes under the lease, and keeps out
-- all later ones: see weir.check_completion.
CREATE OR REPLACE FUNCTION weir.lose_lease(_lease bigint) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    PERFORM FROM weir.worker WHERE lease = _lease FOR UPDATE;
    UPDATE weir.worker SET lost = true WHERE lease = _lease;
END $$;

-- Takes back at most _limit of a lost lease's jobs, lowest ids first. It deletes the lease once no job is left. taken
-- counts the jobs, and stalled has those of them that had started.
CREATE OR REPLACE FUNCTION weir.abandon(
    _lease bigint, _limit integer, _now timestamptz,
    OUT taken integer, OUT stalled weir.job_brief[], OUT notices text[])
LANGUAGE plpgsql AS $$
DECLARE
    _group record;
    _old weir.queue;
    _queue weir.queue;
    _settled record;
BEGIN
    taken := 0;
    PERFORM weir.lock_queues(ARRAY(SELECT DISTINCT queue FROM weir.held WHERE lease = _lease));
    FOR _group IN
        SELECT queue, array_agg(weir.step('abandon', token, id) ORDER BY id) AS steps
        FROM (
            SELECT queue, token, id
            FROM weir.held, weir.each_id(ids) AS id
            WHERE lease = _lease
            ORDER BY id
            LIMIT _limit
        ) AS jobs
        GROUP BY queue
    LOOP
        _old := weir.get_queue(_group.queue);
        _queue := weir.absorb(_old, _now);
        _settled := weir.settle(_queue, _lease, _group.steps, _now);
        taken := taken + cardinality(_group.steps);
        stalled := stalled || _settled.reported;
        notices := notices || weir.put_queue(_old, _settled.queue);
    END LOOP;
    stalled := ARRAY(SELECT job FROM unnest(stalled) AS job ORDER BY id);
    IF NOT EXISTS (SELECT FROM weir.held WHERE lease = _lease) THEN
        DELETE FROM weir.worker WHERE lease = _lease;
        DELETE FROM weir.lease WHERE id = _lease;
    END IF;
END $$;
