-- The arithmetic of concurrency and rate limits. It restates store.Meter and store.Key, which give the reasons, and
-- reads no table.
--
-- In a queue or a key, the column seats counts the permits in use, and turn is when the rate next allows a start, if
-- there were no burst. Times are Unix microseconds. A limit that is NULL is not set.

-- A rate whose next start has gone unused for this long has been idle, and starts again from the present.
CREATE OR REPLACE FUNCTION weir.idle_micros() RETURNS bigint
LANGUAGE sql IMMUTABLE AS $$ SELECT 1000000::bigint $$;

-- A start that is up to this late does not delay the starts after it.
CREATE OR REPLACE FUNCTION weir.catch_up_micros(_limits weir.limits) RETURNS bigint
LANGUAGE sql IMMUTABLE AS $$ SELECT least(20000, greatest(_limits.per / 50, _limits.spacing)) $$;

-- As many jobs may be prefetched under a rate as it allows in this time.
CREATE OR REPLACE FUNCTION weir.prefetch_micros(_limits weir.limits) RETURNS bigint
LANGUAGE sql IMMUTABLE AS $$ SELECT least(10000, _limits.per / 100) $$;

-- The largest integer, which stands for no limit on a count.
CREATE OR REPLACE FUNCTION weir.unlimited() RETURNS integer
LANGUAGE sql IMMUTABLE AS $$ SELECT 2147483647 $$;

-- Returns the limits that a key is under. The key's own limits override its queue's defaults, and -1 exempts the key.
CREATE OR REPLACE FUNCTION weir.limits_of(_queue weir.queue, _own weir.limits) RETURNS weir.limits
LANGUAGE sql IMMUTABLE AS $$
    SELECT ROW(
        CASE
            WHEN _queue.ordered THEN 1
            ELSE nullif(coalesce(_own.concurrency, (_queue.key_limits).concurrency), -1)
        END,
        nullif(coalesce(_own.backlog, (_queue.key_limits).backlog), -1),
        nullif(coalesce(_own.spacing, (_queue.key_limits).spacing), -1),
        coalesce(_own.burst, (_queue.key_limits).burst),
        NULL, -- count
        coalesce(_own.per, (_queue.key_limits).per)
    )::weir.limits
$$;

-- Reports whether the limits can keep a job from starting.
CREATE OR REPLACE FUNCTION weir.slows(_limits weir.limits) RETURNS boolean
LANGUAGE sql IMMUTABLE AS $$ SELECT (_limits.concurrency > 0 OR _limits.spacing > 0) IS TRUE $$;

-- Reports whether the jobs of a key that is under _key_limits take permits.
CREATE OR REPLACE FUNCTION weir.needs_permits(_queue weir.queue, _key_limits weir.limits) RETURNS boolean
LANGUAGE sql IMMUTABLE AS $$ SELECT weir.slows(_queue.limits) OR weir.slows(_key_limits) $$;

-- Reports whether any of a queue's jobs may need permits. The column governed stores the answer.
CREATE OR REPLACE FUNCTION weir.is_governed(_queue weir.queue) RETURNS boolean
LANGUAGE sql IMMUTABLE AS $$
    SELECT _queue.slowed_keys > 0 OR weir.needs_permits(_queue, weir.limits_of(_queue, NULL))
$$;

-- Returns the time from which a rate counts a start that happens now.
CREATE OR REPLACE FUNCTION weir.next_start(_next_allowed_at bigint, _catch_up bigint, _now bigint) RETURNS bigint
LANGUAGE sql IMMUTABLE AS $$
    SELECT CASE
        WHEN _now - _next_allowed_at >= weir.idle_micros() THEN _now
        ELSE greatest(_next_allowed_at, _now - _catch_up)
    END
$$;

-- Returns how many jobs the limits let start now.
CREATE OR REPLACE FUNCTION weir.capacity(_limits weir.limits, _permits bigint, _next_allowed_at bigint, _now bigint)
RETURNS integer
LANGUAGE sql IMMUTABLE AS $$
    SELECT greatest(0, least(
        weir.unlimited(),
        _limits.concurrency - _permits,
        (_now - weir.next_start(_next_allowed_at, weir.catch_up_micros(_limits), _now)
            + _limits.burst * _limits.spacing) / _limits.spacing
    ))::integer
$$;

-- Returns how many more jobs a rate lets be claimed without slots, or NULL if there is no rate.
CREATE OR REPLACE FUNCTION weir.prefetchable(_limits weir.limits, _permits bigint) RETURNS integer
LANGUAGE sql IMMUTABLE AS $$ SELECT (weir.prefetch_micros(_limits) / _limits.spacing - _permits)::integer $$;

-- Returns _next_allowed_at as it is after _started jobs have started now. With no rate or no starts it is unchanged.
CREATE OR REPLACE FUNCTION weir.advance_rate(_limits weir.limits, _next_allowed_at bigint, _started bigint, _now bigint)
RETURNS bigint
LANGUAGE sql IMMUTABLE AS $$
    SELECT coalesce(
        weir.next_start(_next_allowed_at, weir.catch_up_micros(_limits), _now) + nullif(_started, 0) * _limits.spacing,
        _next_allowed_at)
$$;

-- Returns when the rate lets the next job start, or NULL if a job may start now.
CREATE OR REPLACE FUNCTION weir.rate_opens_at(_limits weir.limits, _next_allowed_at bigint, _now bigint) RETURNS bigint
LANGUAGE sql IMMUTABLE AS $$
    SELECT nullif(greatest(_next_allowed_at - (_limits.burst - 1) * _limits.spacing, _now), _now)
$$;

-- Returns 0 if _next_allowed_at no longer matters. Otherwise it brings a time that an earlier, slower rate has set
-- within reach of the present rate.
CREATE OR REPLACE FUNCTION weir.adjust_rate(_limits weir.limits, _next_allowed_at bigint, _now bigint) RETURNS bigint
LANGUAGE sql IMMUTABLE AS $$
    SELECT CASE
        WHEN _limits.spacing IS NULL OR _now - _next_allowed_at >= weir.idle_micros() THEN 0
        ELSE least(_next_allowed_at, _now + _limits.burst * _limits.spacing)
    END
$$;

-- Works out until when a key that is under _limits is blocked, and when a sweep must work that out again.
CREATE OR REPLACE FUNCTION weir.recompute_key(_queue weir.queue, _key weir.key, _limits weir.limits, _now bigint)
RETURNS weir.key
LANGUAGE plpgsql IMMUTABLE AS $$
BEGIN
    _key.turn := weir.adjust_rate(_limits, _key.turn, _now);
    IF _key.snoozed_until <= _now THEN
        _key.snoozed_until := 0;
    END IF;
    _key.until := CASE
        WHEN _key.paused THEN weir.until_resumed()
        -- In an ordered queue, a job that waits for its retry counts as running.
        WHEN _key.seats + _queue.ordered::integer * _key.retrying >= _limits.concurrency THEN weir.until_full()
        ELSE greatest(_key.snoozed_until, weir.rate_opens_at(_limits, _key.turn, _now))
    END;
    _key.review_at := CASE
        WHEN _key.turn <> 0 THEN greatest(_key.snoozed_until, _key.turn + weir.idle_micros())
        ELSE _key.snoozed_until
    END;
    RETURN _key;
END $$;
