-- A key's row, and how it blocks and unblocks the key's lanes.
--
-- A function that affects keys does not write them. It returns key changes, which are values of the type weir.stir.
-- The caller collects them and passes them to weir.change_keys, which writes each key once.

-- Returns a key's row, or no row if the key is blank.
CREATE OR REPLACE FUNCTION weir.find_key(_queue_name text, _key text) RETURNS TABLE (tid tid, key_row weir.key)
LANGUAGE sql STABLE AS $$
    SELECT ctid, stored FROM weir.key AS stored WHERE queue = _queue_name AND key = _key ORDER BY version DESC LIMIT 1
$$;

-- Returns the row of a key that has no settings and nothing to remember. Such a key is not stored.
CREATE OR REPLACE FUNCTION weir.blank_key(_queue_name text, _key text) RETURNS weir.key
LANGUAGE sql IMMUTABLE AS $$
    SELECT ROW(
        NULL,  -- version
        weir.default_weight(),
        0,     -- seats
        0,     -- turn
        0,     -- scheduled
        0,     -- retrying
        0,     -- retry_id
        0,     -- snoozed_until
        0,     -- until
        0,     -- review_at
        false, -- paused
        _queue_name,
        _key,
        NULL   -- limits
    )::weir.key
$$;

-- Replaces the rows _old_rows with the keys that are not blank.
CREATE OR REPLACE FUNCTION weir.put_keys(_old_rows tid[], _keys weir.key[]) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    WITH old AS (DELETE FROM weir.key WHERE ctid = ANY (_old_rows))
    INSERT INTO weir.key
    SELECT nextval('weir.version'), weight, seats, turn, scheduled, retrying, retry_id, snoozed_until, until, review_at,
           paused, queue, key, limits
    FROM unnest(_keys)
    WHERE weight <> weir.default_weight() OR paused OR NOT limits IS NULL
       OR seats <> 0 OR turn <> 0 OR scheduled <> 0 OR snoozed_until <> 0 OR until <> 0 OR review_at <> 0;
END $$;

-- Makes a key change that has the key recomputed. The other arguments are the fields of weir.stir.
CREATE OR REPLACE FUNCTION weir.mark_dirty(
    _key text,
    _permits bigint DEFAULT 0,
    _started bigint DEFAULT 0,
    _snoozed_until bigint DEFAULT NULL)
RETURNS weir.stir
LANGUAGE sql IMMUTABLE AS $$
    SELECT ROW(
        _key,
        true, -- review
        _permits,
        _started,
        NULL, -- ended
        0,    -- scheduled
        NULL, -- retry_id
        _snoozed_until
    )::weir.stir
$$;

-- Makes a key change for _jobs more scheduled jobs, or fewer if it is negative. _retry_id is for a single job that
-- keeps its place in its lane. Only such a job can block its key, so only then is the key recomputed.
CREATE OR REPLACE FUNCTION weir.count_scheduled(_key text, _jobs integer, _retry_id bigint DEFAULT NULL)
RETURNS weir.stir
LANGUAGE sql IMMUTABLE AS $$
    SELECT ROW(
        _key,
        _retry_id IS NOT NULL, -- review
        0,                     -- seats
        0,                     -- started
        NULL,                  -- ended
        _jobs,
        _retry_id,
        NULL                   -- snoozed_until
    )::weir.stir
$$;

-- Makes the key change for a job that becomes scheduled or, with a _sign of -1, stops being scheduled.
CREATE OR REPLACE FUNCTION weir.count_scheduled_job(_job weir.job_brief, _sign integer) RETURNS weir.stir
LANGUAGE sql IMMUTABLE AS $$
    SELECT weir.count_scheduled(_job.key, _sign, CASE WHEN _job.seq IS NOT NULL THEN _job.id END)
$$;

-- Brings the lanes of recomputed keys up to date. Within each band it goes in the order of _keys, as every store does.
CREATE OR REPLACE FUNCTION weir.apply_limits(_queue weir.queue, _keys weir.key[], _now timestamptz)
RETURNS weir.queue
LANGUAGE plpgsql AS $$
DECLARE
    _group record;
    _found record;
    _applied record;
    _old_band weir.tier;
    _band weir.tier;
    _lanes weir.lane[];
    _old_rows tid[];
BEGIN
    FOR _group IN
        SELECT (lane).priority,
               array_agg(tid) AS tids,
               array_agg(lane) AS lanes,
               array_agg(key_number) AS key_numbers
        FROM generate_subscripts(_keys, 1) AS key_number
        CROSS JOIN LATERAL weir.lanes_of(_queue.name, _keys[key_number].key)
        GROUP BY (lane).priority
    LOOP
        _old_band := weir.get_band(_queue.name, _group.priority);
        _band := _old_band;
        _lanes := '{}';
        _old_rows := '{}';
        FOR _found IN
            SELECT * FROM (
                SELECT unnest(_group.tids) AS tid, unnest(_group.lanes) AS lane,
                       unnest(_group.key_numbers) AS key_number
            ) AS lanes
            ORDER BY key_number
        LOOP
            _applied := weir.apply_limits_to_lane(_band, _found.lane, _keys[_found.key_number]);
            _band := _applied.band;
            -- A lane that a program of format 1 has charged in advance cannot be swept until it is written again.
            CONTINUE WHEN _applied.lane *= _found.lane AND (_found.lane).lent = 0;
            _lanes := _lanes || _applied.lane;
            _old_rows := _old_rows || _found.tid;
        END LOOP;
        CONTINUE WHEN _old_rows = '{}';

        PERFORM weir.put_lanes(_old_rows, _lanes, _now);
        IF NOT _band *= _old_band THEN
            _queue := weir.put_band(_queue, _band, _old_band.ready);
        END IF;
    END LOOP;
    RETURN _queue;
END $$;

-- Applies key changes to their keys and to the queue. It recomputes the keys that are marked dirty, and updates their
-- lanes. _changes may be NULL.
CREATE OR REPLACE FUNCTION weir.change_keys(_queue weir.queue, _changes weir.stir[], _now timestamptz)
RETURNS weir.queue
LANGUAGE plpgsql AS $$
DECLARE
    _now_micros bigint;
    _change record; -- the sum of one key's changes
    _key weir.key;
    _limits weir.limits;
    _changed weir.key[] := '{}';
    _recomputed weir.key[] := '{}';
    _old_rows tid[] := '{}';
BEGIN
    IF _changes IS NULL THEN
        RETURN _queue;
    END IF;
    _now_micros := weir.micros(_now);
    FOR _change IN
        SELECT sums.*, found.tid, coalesce(found.key_row, weir.blank_key(_queue.name, sums.key)) AS old_key
        FROM (
            SELECT key,
                   bool_or(review) AS dirty,
                   bool_and(seats <> 0) AS only_permits,
                   sum(seats) AS permits,
                   sum(started) AS started,
                   sum(scheduled) AS scheduled,
                   coalesce(sum(scheduled) FILTER (WHERE retry_id IS NOT NULL), 0) AS retrying,
                   max(snoozed_until) AS snoozed_until,
                   max(retry_id) FILTER (WHERE scheduled > 0) AS new_retry_id,
                   array_agg(retry_id) FILTER (WHERE scheduled < 0) AS ended_retry_ids
            FROM unnest(_changes)
            GROUP BY key
        ) AS sums
        LEFT JOIN LATERAL weir.find_key(_queue.name, sums.key) AS found ON true
        ORDER BY sums.key COLLATE "C"
    LOOP
        _key := _change.old_key;
        _key.scheduled := _key.scheduled + _change.scheduled;
        IF _change.dirty THEN
            _limits := weir.limits_of(_queue, _key.limits);
            _key.retrying := _key.retrying + _change.retrying;
            _key.retry_id := CASE
                WHEN _key.retry_id = ANY (_change.ended_retry_ids) THEN 0
                ELSE greatest(_key.retry_id, _change.new_retry_id)
            END;
            _key.snoozed_until := greatest(_key.snoozed_until, _change.snoozed_until);
            _key.seats := _key.seats + _change.permits;
            _key.turn := weir.advance_rate(_limits, _key.turn, _change.started, _now_micros);
            _key := weir.recompute_key(_queue, _key, _limits, _now_micros);
            -- Permits that neither block nor unblock a key leave its lanes as they are.
            IF NOT _change.only_permits OR _key.until > 0 OR (_change.old_key).until > 0 THEN
                _recomputed := _recomputed || _key;
            END IF;

            -- Jobs may have been released if the key opens sooner than it did, or a full queue gets a permit back.
            IF _key.until < (_change.old_key).until
               OR (_change.permits < 0 AND _queue.seats >= (_queue.limits).concurrency) THEN
                _queue.freed := true;
            END IF;
            _queue.seats := _queue.seats + _change.permits;
            _queue.turn := weir.advance_rate(_queue.limits, _queue.turn, _change.started, _now_micros);
        END IF;
        CONTINUE WHEN _key *= _change.old_key;
        _changed := _changed || _key;
        _old_rows := _old_rows || _change.tid;
    END LOOP;

    PERFORM weir.put_keys(_old_rows, _changed);
    IF cardinality(_recomputed) > 0 THEN
        _queue := weir.apply_limits(_queue, _recomputed, _now);
    END IF;
    RETURN _queue;
END $$;

-- Returns the lanes that have jobs and are blocked until a time no later than _up_to, the soonest first.
CREATE OR REPLACE FUNCTION weir.timed_lanes(_queue_name text, _up_to bigint, _limit integer)
RETURNS TABLE (key text, until bigint)
LANGUAGE sql STABLE AS $$
    SELECT key, until FROM weir.lane
    WHERE queue = _queue_name AND until <= _up_to
      AND ready > 0 AND until BETWEEN 1 AND weir.until_full() - 1 -- the condition of the index lane_timer
    ORDER BY until
    LIMIT _limit
$$;

-- Prepares a queue that has limits for a claim. It recomputes the keys whose block has run out.
CREATE OR REPLACE FUNCTION weir.unblock_keys(_queue weir.queue, _now timestamptz) RETURNS weir.queue
LANGUAGE plpgsql AS $$
DECLARE
    _now_micros bigint := weir.micros(_now);
    _changes weir.stir[];
BEGIN
    IF _queue.ready > _queue.runnable THEN
        SELECT array_agg(weir.mark_dirty(key)) INTO _changes
        FROM weir.timed_lanes(_queue.name, _now_micros, _limit => 1000);
        _queue := weir.change_keys(_queue, _changes, _now);
    END IF;
    RETURN _queue;
END $$;

-- Returns when the first ready job that waits for a rate or a snoozed key may go, or NULL if no job waits for either.
CREATE OR REPLACE FUNCTION weir.throttled_until(_queue weir.queue, _now bigint) RETURNS bigint
LANGUAGE plpgsql STABLE AS $$
DECLARE
    _until bigint;
BEGIN
    IF _queue.paused THEN
        RETURN NULL;
    END IF;
    IF _queue.runnable > 0 THEN
        _until := weir.rate_opens_at(_queue.limits, _queue.turn, _now);
    END IF;
    IF _until IS NULL AND _queue.ready > _queue.runnable THEN
        SELECT until INTO _until FROM weir.timed_lanes(_queue.name, weir.until_full(), _limit => 1);
    END IF;
    RETURN _until;
END $$;
