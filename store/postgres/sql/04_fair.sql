-- The arithmetic of fair sharing. It restates the Go package fair, which gives the reasons, and reads no table.
--
-- A band is a row of weir.tier, in which level is the virtual time and top is the max pass. In a lane, ticket is the
-- tie-breaker. Real times are Unix microseconds.

-- Weights are in millionths.
CREATE OR REPLACE FUNCTION weir.default_weight() RETURNS bigint
LANGUAGE sql IMMUTABLE AS $$ SELECT 1000000::bigint $$;

-- The virtual time that one job takes at the default weight.
CREATE OR REPLACE FUNCTION weir.default_stride() RETURNS bigint
LANGUAGE sql IMMUTABLE AS $$ SELECT 27720000::bigint $$;

-- The amount of a charge that costs a lane as much as starting one job does.
CREATE OR REPLACE FUNCTION weir.charge_per_start() RETURNS bigint
LANGUAGE sql IMMUTABLE AS $$ SELECT 1000::bigint $$;

-- How far behind the virtual time a lane can be once it is charged, in its own strides.
CREATE OR REPLACE FUNCTION weir.max_credit_strides() RETURNS bigint
LANGUAGE sql IMMUTABLE AS $$ SELECT 16::bigint $$;

-- How far a charge or a new weight can take a lane from the virtual time. The bound keeps a pass exact in a float8.
CREATE OR REPLACE FUNCTION weir.max_distance() RETURNS bigint
LANGUAGE sql IMMUTABLE AS $$ SELECT 1::bigint << 50 $$;

-- The virtual time at which a band and its lanes are moved back.
CREATE OR REPLACE FUNCTION weir.rebase_at() RETURNS bigint
LANGUAGE sql IMMUTABLE AS $$ SELECT 1::bigint << 52 $$;

-- The until of a key that is paused. No real time reaches it.
CREATE OR REPLACE FUNCTION weir.until_resumed() RETURNS bigint
LANGUAGE sql IMMUTABLE AS $$ SELECT (1::bigint << 53) - 1 $$;

-- The until of a key that is at its concurrency limit, and waits for one of its jobs to end.
CREATE OR REPLACE FUNCTION weir.until_full() RETURNS bigint
LANGUAGE sql IMMUTABLE AS $$ SELECT weir.until_resumed() - 1 $$;

-- Returns the virtual time that one job takes at a weight.
CREATE OR REPLACE FUNCTION weir.stride(_weight bigint) RETURNS bigint
LANGUAGE sql IMMUTABLE AS $$ SELECT greatest(1, weir.default_stride() * weir.default_weight() / _weight) $$;

-- Returns the virtual time that a charge takes at a weight. It is negative for a refund.
CREATE OR REPLACE FUNCTION weir.cost(_weight bigint, _amount bigint) RETURNS bigint
LANGUAGE sql IMMUTABLE AS $$
    SELECT trunc(least(
        greatest(weir.stride(_weight)::float8 * _amount::float8 / weir.charge_per_start(), -weir.max_distance()),
        weir.max_distance()))::bigint
$$;

-- Returns a lane's pass after a charge, as Band.Charge does. The lane first loses most of its credit, or all of it if
-- the lane is empty.
CREATE OR REPLACE FUNCTION weir.charged_pass(
    _virtual_time bigint, _pass bigint, _weight bigint, _ready bigint, _amount bigint)
RETURNS bigint
LANGUAGE sql IMMUTABLE AS $$
    SELECT _virtual_time + least(
        greatest(
            greatest(
                _pass - _virtual_time,
                CASE WHEN _ready = 0 THEN 0 ELSE -weir.max_credit_strides() * weir.stride(_weight) END
            ) + weir.cost(_weight, _amount),
            -weir.max_distance()),
        weir.max_distance())
$$;

-- Returns how far behind the virtual time a lane with this stride may stay when a limit lets it back in.
CREATE OR REPLACE FUNCTION weir.max_lag_credit(_band weir.tier, _stride bigint) RETURNS bigint
LANGUAGE sql IMMUTABLE AS $$
    SELECT CASE WHEN _band.top - _band.level > 2 * _stride THEN _band.top - _band.level ELSE _stride END
$$;

-- Sets a lane's count of ready jobs and its until, and keeps the band's sums right. A lane is runnable, and counts in
-- those sums, if it has ready jobs and its until is 0.
CREATE OR REPLACE FUNCTION weir.change_lane(INOUT band weir.tier, INOUT lane weir.lane, _ready bigint, _until bigint)
LANGUAGE plpgsql IMMUTABLE AS $$
BEGIN
    IF lane.ready > 0 AND lane.until = 0 THEN
        band.weight := band.weight - lane.weight;
        band.ready := band.ready - lane.ready;
    ELSIF _ready > 0 THEN
        IF lane.ready = 0 OR (lane.until = weir.until_resumed() AND _until <> lane.until) THEN
            -- A lane that was empty or paused has earned no credit.
            lane.pass := greatest(lane.pass, band.level);
        ELSIF _until = 0 THEN
            -- A lane that a limit held back keeps a little.
            lane.pass := greatest(lane.pass, band.level - weir.max_lag_credit(band, weir.stride(lane.weight)));
        END IF;
        band.top := greatest(band.top, lane.pass);
    END IF;

    lane.ready := _ready;
    lane.until := _until;
    IF _ready > 0 AND _until = 0 THEN
        band.weight := band.weight + lane.weight;
        band.ready := band.ready + _ready;
        -- If the lane is the only runnable one, or goes before the others, the next claim must start looking at it.
        IF band.ready = _ready OR (lane.pass, lane.ticket) < (band.from_pass, band.from_ticket) THEN
            band.from_pass := lane.pass;
            band.from_ticket := lane.ticket;
        END IF;
    END IF;

    IF band.ready = 0 THEN -- Nobody is waiting, so all debts are forgiven.
        band.level := greatest(band.level, band.top);
    END IF;
END $$;

-- Gives a lane its key's weight and until, as Key.ApplyLimits does.
CREATE OR REPLACE FUNCTION weir.apply_limits_to_lane(INOUT band weir.tier, INOUT lane weir.lane, _key weir.key)
LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    _runnable boolean := lane.ready > 0 AND lane.until = 0;
    _changed record;
BEGIN
    IF _key.weight <> lane.weight THEN
        IF _runnable THEN
            band.weight := band.weight + _key.weight - lane.weight;
        END IF;
        -- The lane's distance from the virtual time is scaled to the new weight, unless that would be a credit.
        IF lane.pass > band.level OR (_runnable AND _key.weight > lane.weight) THEN
            lane.pass := band.level + trunc(least(
                (lane.pass - band.level)::float8 * lane.weight::float8 / _key.weight::float8,
                weir.max_distance()))::bigint;
        END IF;
        lane.weight := _key.weight;
        band.top := greatest(band.top, lane.pass);
        IF band.ready = 0 THEN
            band.level := greatest(band.level, band.top);
        END IF;
    END IF;

    _changed := weir.change_lane(band, lane, lane.ready, _key.until);
    band := _changed.band;
    lane := _changed.lane;
END $$;
