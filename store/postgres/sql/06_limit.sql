-- The arithmetic of limits, for which package store gives the reasons. It reads no
-- table. Times are microseconds.

-- The limits that a key is under, given its own. NULL is none.
CREATE OR REPLACE FUNCTION weir.limits_of(_q weir.queue, _own weir.limits) RETURNS weir.limits
LANGUAGE sql IMMUTABLE AS $$
    SELECT (CASE WHEN _q.ordered THEN 1 ELSE nullif(coalesce(_own.concurrency, (_q.key_limits).concurrency), -1) END,
            nullif(coalesce(_own.backlog, (_q.key_limits).backlog), -1),
            nullif(coalesce(_own.spacing, (_q.key_limits).spacing), -1),
            coalesce(_own.burst, (_q.key_limits).burst), NULL, NULL)::weir.limits
$$;

CREATE OR REPLACE FUNCTION weir.slows(_l weir.limits) RETURNS boolean
LANGUAGE sql IMMUTABLE AS $$ SELECT (_l.concurrency > 0 OR _l.spacing > 0) IS TRUE $$;

-- Reports whether the jobs of a key that is under _l take seats.
CREATE OR REPLACE FUNCTION weir.takes_seats(_q weir.queue, _l weir.limits) RETURNS boolean
LANGUAGE sql IMMUTABLE AS $$ SELECT _q.share_time OR weir.slows(_q.limits) OR weir.slows(_l) $$;

-- The time from which a start that comes now is counted.
CREATE OR REPLACE FUNCTION weir.turn(_turn bigint, _now bigint) RETURNS bigint
LANGUAGE sql IMMUTABLE AS $$ SELECT CASE WHEN _now - _turn >= 1000000 THEN _now ELSE greatest(_turn, _now - 20000) END $$;

CREATE OR REPLACE FUNCTION weir.room(_l weir.limits, _seats bigint, _turn bigint, _now bigint) RETURNS integer
LANGUAGE sql IMMUTABLE AS $$
    SELECT greatest(0, least(2147483647, _l.concurrency - _seats, (_now - weir.turn(_turn, _now) + _l.burst * _l.spacing) / _l.spacing))::integer
$$;

-- The turn that follows some starts.
CREATE OR REPLACE FUNCTION weir.next_turn(_l weir.limits, _turn bigint, _started bigint, _now bigint) RETURNS bigint
LANGUAGE sql IMMUTABLE AS $$ SELECT coalesce(weir.turn(_turn, _now) + nullif(_started, 0) * _l.spacing, _turn) $$;

-- When the rate lets the next job start, or NULL if it does now.
CREATE OR REPLACE FUNCTION weir.opens(_l weir.limits, _turn bigint, _now bigint) RETURNS bigint
LANGUAGE sql IMMUTABLE AS $$ SELECT nullif(greatest(_turn - (_l.burst - 1) * _l.spacing, _now), _now) $$;

CREATE OR REPLACE FUNCTION weir.adjust_turn(_l weir.limits, _turn bigint, _now bigint) RETURNS bigint
LANGUAGE sql IMMUTABLE AS $$
    SELECT CASE WHEN _l.spacing IS NULL OR _now - _turn >= 1000000 THEN 0 ELSE least(_turn, _now + _l.burst * _l.spacing) END
$$;

-- Works out whether a key that is under _l is blocked, and when to look again.
CREATE OR REPLACE FUNCTION weir.reviewed(_q weir.queue, _k weir.key, _l weir.limits, _now bigint) RETURNS weir.key
LANGUAGE plpgsql IMMUTABLE AS $$
BEGIN
    _k.turn := weir.adjust_turn(_l, _k.turn, _now);
    _k.snoozed_until := CASE WHEN _k.snoozed_until > _now THEN _k.snoozed_until ELSE 0 END;
    _k.until := CASE WHEN _k.paused THEN weir.until_resumed()
                     WHEN _k.seats + _q.ordered::integer * _k.retrying >= _l.concurrency THEN weir.until_full()
                     ELSE greatest(_k.snoozed_until, weir.opens(_l, _k.turn, _now)) END;
    _k.review_at := CASE WHEN _q.share_time AND _k.seats > 0 THEN _now + 500000
                         ELSE greatest(_k.snoozed_until, nullif(_k.turn, 0) + 1000000) END;
    RETURN _k;
END $$;
