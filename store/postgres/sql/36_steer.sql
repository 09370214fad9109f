-- Applying a want's store.Steering, and telling the worker what it needs to steer the next want.
--
-- A key is barred if it is skipped or has a cap of 0. Its lanes give no job, but they stay runnable.

-- Converts a JSON object that has the fields of weir.steering. A want that does not steer has an empty text instead.
CREATE OR REPLACE FUNCTION weir.parse_steering(_json text) RETURNS weir.steering
LANGUAGE sql STABLE AS $$ SELECT jsonb_populate_record(NULL::weir.steering, _json::jsonb) $$;

-- Creates the lanes that a band lacks for its charges. _existing has the keys whose lanes it does have.
-- A lane that would have no debt is not created, since it could be forgotten at once.
CREATE OR REPLACE FUNCTION weir.charge_new_lanes(
    _band weir.tier, _charges weir.band_charges, _existing text[], _now timestamptz)
RETURNS weir.tier
LANGUAGE plpgsql AS $$
BEGIN
    WITH added AS (
        INSERT INTO weir.lane (version, weight, pass, until, since, priority, queue, key, ready, ticket, charged, lent)
        SELECT nextval('weir.version'), settings.weight,
               weir.charged_pass(_band.level, _band.level, settings.weight, _ready => 0, _amount => charge.amount),
               settings.until, _now, _band.priority, _band.queue, charge.key,
               0 AS ready, 0 AS ticket, 0 AS charged, 0 AS lent
        FROM unnest(_charges.keys, _charges.amounts) AS charge (key, amount)
        LEFT JOIN LATERAL weir.find_key(_band.queue, charge.key) ON true
        CROSS JOIN LATERAL (
            SELECT coalesce((key_row).weight, weir.default_weight()) AS weight, coalesce((key_row).until, 0) AS until
        ) AS settings
        WHERE charge.amount > 0 AND charge.key <> ALL (_existing)
        RETURNING pass
    )
    SELECT _band.lanes + count(*), greatest(_band.top, max(pass)) INTO _band.lanes, _band.top FROM added;
    RETURN _band;
END $$;

-- Charges lanes of a band that has runnable jobs. The caller must write the band.
CREATE OR REPLACE FUNCTION weir.charge_lanes(_band weir.tier, _charges weir.band_charges, _now timestamptz)
RETURNS weir.tier
LANGUAGE plpgsql AS $$
DECLARE
    _existing text[];
    _first bigint[]; -- the pass and the tie-breaker of the first of the charged lanes that are runnable
BEGIN
    WITH moved AS (
        UPDATE weir.lane
        SET version = nextval('weir.version'),
            pass = weir.charged_pass(_band.level, pass, weight, ready, charge.amount),
            since = CASE WHEN ready = 0 THEN _now ELSE since END,
            charged = 0,
            lent = 0
        FROM (SELECT unnest(_charges.keys) AS key, unnest(_charges.amounts) AS amount) AS charge, LATERAL (
            SELECT ctid AS tid FROM weir.lane AS stored
            WHERE queue = _band.queue AND stored.key = charge.key AND priority = _band.priority
            ORDER BY version DESC
            LIMIT 1
        ) AS latest
        WHERE lane.ctid = latest.tid
        RETURNING lane.key, pass, ticket, ready > 0 AND until = 0 AS runnable
    )
    SELECT coalesce(array_agg(key), '{}'),
           greatest(_band.top, max(pass)),
           min(ARRAY[pass, ticket]) FILTER (WHERE runnable)
    INTO _existing, _band.top, _first
    FROM moved;

    IF _first < ARRAY[_band.from_pass, _band.from_ticket] THEN -- A refund has put a lane before all others.
        _band.from_pass := _first[1];
        _band.from_ticket := _first[2];
    END IF;
    IF cardinality(_existing) < cardinality(_charges.keys) THEN
        _band := weir.charge_new_lanes(_band, _charges, _existing, _now);
    END IF;
    RETURN _band;
END $$;

-- Applies a want's charges. _open is NULL, or a band that the caller has read and will write. That band is returned,
-- and all others are written. A charge leaves a band's count of jobs as it is, so the queue does not change.
CREATE OR REPLACE FUNCTION weir.charge_bands(
    _queue weir.queue, _open weir.tier, _all_charges weir.band_charges[], _now timestamptz)
RETURNS weir.tier
LANGUAGE plpgsql AS $$
DECLARE
    _charges weir.band_charges;
    _band weir.tier;
BEGIN
    FOREACH _charges IN ARRAY _all_charges LOOP
        IF _charges.priority = _open.priority THEN
            _open := weir.charge_lanes(_open, _charges, _now);
        ELSIF _queue.priorities @> _charges.priority THEN
            _band := weir.charge_lanes(weir.get_band(_queue.name, _charges.priority), _charges, _now);
            _queue := weir.put_band(_queue, _band, _band.ready);
        END IF;
    END LOOP;
    RETURN _open;
END $$;

-- Returns a band's first _limit runnable lanes that are not barred. The results are:
--
--   lanes, tids   those lanes and their rows, in order, or NULL if there are none
--   caps          for each of them its cap, or NULL
--   first_barred  the pass and the tie-breaker of the first barred lane; it may be NULL if that comes after them all
--   skipped_jobs  the jobs in the band's skipped lanes; it may be too low if there are _limit lanes
CREATE OR REPLACE FUNCTION weir.steered_lanes(
    _band weir.tier, _steering weir.steering, _limit integer,
    OUT lanes weir.lane[], OUT tids tid[], OUT caps integer[], OUT first_barred bigint[], OUT skipped_jobs bigint)
LANGUAGE plpgsql STABLE AS $$
DECLARE
    _barred text[] := coalesce(_steering.barred, '{}');
    _extra integer := least(cardinality(_barred), 4); -- how many barred lanes the scan allows for
    _barred_found integer;
    _lane weir.lane;
BEGIN
    -- Most barred keys have been served lately, and are far back. So the first scan allows for only a few of them.
    LOOP
        SELECT (array_agg(lane) FILTER (WHERE NOT is_barred))[:_limit],
               array_agg(tid) FILTER (WHERE NOT is_barred),
               min(ARRAY[(lane).pass, (lane).ticket]) FILTER (WHERE is_barred),
               coalesce(sum((lane).ready) FILTER (WHERE is_barred AND (lane).key = ANY (_steering.skipped)), 0),
               count(*) FILTER (WHERE is_barred)
        INTO lanes, tids, first_barred, skipped_jobs, _barred_found
        FROM (
            SELECT tid, lane, (lane).key = ANY (_barred) AS is_barred
            FROM weir.first_lanes(_band, _limit + _extra)
            OFFSET 0
        ) AS found;
        EXIT WHEN _barred_found <= _extra OR _extra = cardinality(_barred);
        _extra := cardinality(_barred);
    END LOOP;

    IF _steering.caps IS NOT NULL AND lanes IS NOT NULL THEN
        FOREACH _lane IN ARRAY lanes LOOP
            caps := caps || _steering.caps[array_position(_steering.capped, _lane.key)];
        END LOOP;
    END IF;
END $$;

-- Returns the key and the weight of each lane that does not have the default weight, or NULL if all have it.
CREATE OR REPLACE FUNCTION weir.weights_of(_lanes weir.lane[]) RETURNS json[]
LANGUAGE plpgsql STABLE AS $$
DECLARE
    _lane weir.lane;
    _weights json[];
BEGIN
    FOREACH _lane IN ARRAY _lanes LOOP
        IF _lane.weight <> weir.default_weight() THEN
            _weights := _weights || json_build_object('key', _lane.key, 'weight', _lane.weight);
        END IF;
    END LOOP;
    RETURN _weights;
END $$;

-- Returns the fields Lanes, BandWeight and ShareJobs of store.Status as JSON. _band is the queue's most urgent band
-- that has runnable jobs. Later bands are read only if it has too few lanes.
CREATE OR REPLACE FUNCTION weir.peek(_queue weir.queue, _band weir.tier, _steering weir.steering, _limit integer)
RETURNS json
LANGUAGE plpgsql STABLE AS $$
DECLARE
    _left integer := _limit;
    _found record;
    _lanes json[];
    _skipped_and_listed text[];
    _band_weight bigint;
    _share_jobs boolean;
    _priority integer;
BEGIN
    LOOP
        FOR _found IN
            SELECT (lane).key, (lane).weight, (lane).ready,
                   EXISTS (SELECT FROM weir.job_sharing WHERE queue = _queue.name) AS share_jobs
            FROM weir.first_lanes(_band, _left + coalesce(cardinality(_steering.skipped), 0))
        LOOP
            IF _found.key = ANY (_steering.skipped) THEN
                CONTINUE WHEN _found.key = ANY (_skipped_and_listed);
                _skipped_and_listed := _skipped_and_listed || _found.key;
            ELSE
                _left := _left - 1;
            END IF;
            _lanes := _lanes || json_build_object(
                'key', _found.key, 'priority', _band.priority, 'weight', _found.weight, 'ready', _found.ready);
            _band_weight := _band.weight;
            _share_jobs := _found.share_jobs;
            EXIT WHEN _left = 0;
        END LOOP;

        EXIT WHEN _left = 0;
        _priority := weir.next_priority(_queue, _band.priority + 1);
        EXIT WHEN _priority IS NULL;
        _band := weir.get_band(_queue.name, _priority);
    END LOOP;
    RETURN json_build_object('lanes', _lanes, 'band_weight', _band_weight, 'share_jobs', _share_jobs);
END $$;
