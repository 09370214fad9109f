-- Reading and writing bands and lanes, and moving jobs into and out of lanes other than by a claim.

-- Puts the places of urgent jobs below all others.
CREATE OR REPLACE FUNCTION weir.urgent_offset() RETURNS bigint
LANGUAGE sql IMMUTABLE AS $$ SELECT 1::bigint << 52 $$;

-- Returns the place in its lane of a job that has drawn a number, as store.SeqAt does.
CREATE OR REPLACE FUNCTION weir.seq_at(_number bigint, _urgent boolean) RETURNS bigint
LANGUAGE sql IMMUTABLE AS $$ SELECT _number - CASE WHEN _urgent THEN weir.urgent_offset() ELSE 0 END $$;

-- Undoes weir.seq_at.
CREATE OR REPLACE FUNCTION weir.number_of(_seq bigint) RETURNS bigint
LANGUAGE sql IMMUTABLE AS $$ SELECT _seq + CASE WHEN _seq < 0 THEN weir.urgent_offset() ELSE 0 END $$;

-- Returns a band's row. A band that is not stored has no version, and starts at zero.
CREATE OR REPLACE FUNCTION weir.get_band(_queue_name text, _priority integer) RETURNS weir.tier
LANGUAGE plpgsql STABLE AS $$
DECLARE
    _band weir.tier;
BEGIN
    SELECT * INTO _band FROM weir.tier WHERE queue = _queue_name AND priority = _priority ORDER BY version DESC LIMIT 1;
    IF NOT FOUND THEN
        _band.queue := _queue_name;
        _band.priority := _priority;
        _band.level := 0;
        _band.top := 0;
        _band.weight := 0;
        _band.ready := 0;
        _band.used := 0;
        _band.lanes := 0;
        _band.from_pass := 0;
        _band.from_ticket := 0;
    END IF;
    RETURN _band;
END $$;

-- Writes a band that had _was_ready runnable jobs, or deletes it if it has no lanes. The band's lanes must be written
-- first, because this may move all their passes back, as Band.Rebase does.
CREATE OR REPLACE FUNCTION weir.put_band(_queue weir.queue, _band weir.tier, _was_ready bigint) RETURNS weir.queue
LANGUAGE plpgsql AS $$
DECLARE
    _old_version bigint := _band.version;
    _distance bigint;
    _priority int4multirange := int4multirange(int4range(_band.priority, _band.priority + 1));
BEGIN
    IF _band.level >= weir.rebase_at() THEN
        _distance := _band.level - weir.rebase_at() / 4;
        UPDATE weir.lane SET pass = greatest(0, pass - _distance), charged = 0, lent = 0
        WHERE queue = _band.queue AND priority = _band.priority;
        _band.level := _band.level - _distance;
        _band.top := greatest(0, _band.top - _distance);
        _band.from_pass := -1;
    END IF;
    _band.version := nextval('weir.version');
    WITH old AS (
        DELETE FROM weir.tier WHERE queue = _band.queue AND priority = _band.priority AND version = _old_version
    )
    INSERT INTO weir.tier SELECT _band.* WHERE _band.lanes > 0;

    _queue.runnable := _queue.runnable + _band.ready - _was_ready;
    _queue.priorities := CASE
        WHEN _band.ready > 0 THEN _queue.priorities + _priority
        ELSE _queue.priorities - _priority
    END;
    RETURN _queue;
END $$;

-- Returns the most urgent priority, from _from on, at which a queue has runnable jobs. It is NULL if there is none.
CREATE OR REPLACE FUNCTION weir.next_priority(_queue weir.queue, _from integer) RETURNS integer
LANGUAGE sql IMMUTABLE AS $$ SELECT lower(_queue.priorities * int4multirange(int4range(_from, NULL))) $$;

-- Returns a band's first runnable lanes, in the order in which they go.
CREATE OR REPLACE FUNCTION weir.first_lanes(_band weir.tier, _limit integer) RETURNS TABLE (tid tid, lane weir.lane)
LANGUAGE sql STABLE AS $$
    SELECT ctid, stored FROM weir.lane AS stored
    WHERE queue = _band.queue AND priority = _band.priority AND ready > 0 AND until = 0
      AND (pass, ticket) >= (_band.from_pass, _band.from_ticket)
    ORDER BY pass, ticket
    LIMIT _limit
$$;

-- Returns a key's lanes. It looks up one priority after another, so that it need not walk their dead versions.
CREATE OR REPLACE FUNCTION weir.lanes_of(_queue_name text, _key text) RETURNS TABLE (tid tid, lane weir.lane)
LANGUAGE sql STABLE AS $$
    WITH RECURSIVE found (tid, lane) AS (
        (SELECT ctid, stored FROM weir.lane AS stored
         WHERE queue = _queue_name AND key = _key
         ORDER BY priority DESC, version DESC
         LIMIT 1)
        UNION ALL
        SELECT next.* FROM found, LATERAL (
            SELECT ctid, stored FROM weir.lane AS stored
            WHERE queue = _queue_name AND key = _key AND priority < (found.lane).priority
            ORDER BY priority DESC, version DESC
            LIMIT 1
        ) AS next
    )
    SELECT * FROM found
$$;

-- Returns the row of a lane that is not stored yet.
CREATE OR REPLACE FUNCTION weir.new_lane(_queue_name text, _priority smallint, _key text, _weight bigint, _until bigint)
RETURNS weir.lane
LANGUAGE sql IMMUTABLE AS $$
    SELECT ROW(
        NULL, -- version
        _weight,
        0,    -- ready
        0,    -- pass
        0,    -- ticket
        NULL, -- head
        NULL, -- since
        _until,
        0,    -- charged
        0,    -- lent
        _priority,
        _queue_name,
        _key
    )::weir.lane
$$;

-- Replaces the rows _old_rows with _lanes. It looks up each lane's first job, so weir.ready must be written first.
CREATE OR REPLACE FUNCTION weir.put_lanes(_old_rows tid[], _lanes weir.lane[], _now timestamptz) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    WITH old AS (DELETE FROM weir.lane WHERE ctid = ANY (_old_rows))
    INSERT INTO weir.lane (version, head, since,
                           weight, ready, pass, ticket, until, charged, lent, priority, queue, key)
    SELECT nextval('weir.version'), first.seq, coalesce(first.run_at, _now),
           weight, ready, pass, ticket, until, 0 AS charged, 0 AS lent, priority, queue, key
    FROM unnest(_lanes) AS lane
    LEFT JOIN LATERAL (
        SELECT seq, run_at FROM weir.ready
        WHERE lane.ready > 0 AND queue = lane.queue AND priority = lane.priority AND key = lane.key AND seq >= lane.head
        ORDER BY seq
        LIMIT 1
    ) AS first ON true;
END $$;

-- Makes a lane delta, which is a weir.shift.
CREATE OR REPLACE FUNCTION weir.lane_delta(
    _priority smallint, _key text, _jobs bigint,
    _returned bigint DEFAULT 0, _tie_breaker bigint DEFAULT NULL, _head bigint DEFAULT NULL)
RETURNS weir.shift
LANGUAGE sql IMMUTABLE AS $$ SELECT ROW(_priority, _key, _jobs, _returned, _tie_breaker, _head)::weir.shift $$;

-- Updates lanes and their bands for jobs that have joined them, or for jobs that have left. A call has only joins or
-- only departures. Their order then makes no difference, so each lane is changed once.
CREATE OR REPLACE FUNCTION weir.apply_lane_deltas(_queue weir.queue, _deltas weir.shift[], _now timestamptz)
RETURNS weir.queue
LANGUAGE plpgsql AS $$
DECLARE
    _group record;
    _delta record;
    _changed record;
    _band weir.tier;
    _was_ready bigint;
    _lane weir.lane;
    _lanes weir.lane[];
    _old_rows tid[];
BEGIN
    FOR _group IN SELECT priority, array_agg(delta) AS deltas FROM unnest(_deltas) AS delta GROUP BY priority LOOP
        _band := weir.get_band(_queue.name, _group.priority);
        _was_ready := _band.ready;
        _lanes := '{}';
        _old_rows := '{}';
        FOR _delta IN
            SELECT delta.*, found.tid, found.lane, key_row.weight, key_row.until
            FROM unnest(_group.deltas) AS delta
            LEFT JOIN LATERAL (
                SELECT ctid AS tid, stored AS lane FROM weir.lane AS stored
                WHERE queue = _queue.name AND key = delta.key AND priority = delta.priority
                ORDER BY version DESC
                LIMIT 1
            ) AS found ON true
            LEFT JOIN LATERAL ( -- Only a new lane needs its key's row.
                SELECT weight, until FROM weir.key
                WHERE found.tid IS NULL AND queue = _queue.name AND key = delta.key
                ORDER BY version DESC
                LIMIT 1
            ) AS key_row ON true
        LOOP
            IF _delta.tid IS NULL THEN
                _lane := weir.new_lane(
                    _queue.name, _delta.priority, _delta.key,
                    _weight => coalesce(_delta.weight, weir.default_weight()),
                    _until => coalesce(_delta.until, 0));
                _band.lanes := _band.lanes + 1;
            ELSE
                _lane := _delta.lane;
                _old_rows := _old_rows || _delta.tid;
            END IF;
            IF _lane.ready = 0 THEN
                _lane.ticket := _delta.ticket;
            END IF;
            -- Jobs that come back unfinished are refunded, as in Band.Return.
            IF _delta.returned > 0 AND _lane.pass > _band.level THEN
                _lane.pass := greatest(_lane.pass - _delta.returned * weir.stride(_lane.weight), _band.level);
            END IF;
            _lane.head := least(_lane.head, _delta.head);
            _changed := weir.change_lane(_band, _lane, _lane.ready + _delta.jobs, _lane.until);
            _band := _changed.band;
            _lanes := _lanes || _changed.lane;
        END LOOP;
        PERFORM weir.put_lanes(_old_rows, _lanes, _now);
        _queue := weir.put_band(_queue, _band, _was_ready);
    END LOOP;
    RETURN _queue;
END $$;

-- Makes a weir.entry.
CREATE OR REPLACE FUNCTION weir.lane_entry(
    _priority smallint, _key text, _seq bigint, _run_at timestamptz, _ids bigint[], _sizes integer[],
    _alone boolean DEFAULT false, _returned boolean DEFAULT false)
RETURNS weir.entry
LANGUAGE sql IMMUTABLE AS $$ SELECT ROW(_priority, _key, _seq, _run_at, _ids, _sizes, _alone, _returned)::weir.entry $$;

-- Puts runs of jobs into their lanes.
CREATE OR REPLACE FUNCTION weir.join_lanes(_queue weir.queue, _entries weir.entry[], _now timestamptz)
RETURNS weir.queue
LANGUAGE plpgsql AS $$
DECLARE
    _deltas weir.shift[];
BEGIN
    WITH runs AS (
        INSERT INTO weir.ready (seq, run_at, priority, alone, queue, key, ids, sizes)
        SELECT seq, run_at, priority, alone, _queue.name, key, ids, sizes FROM unnest(_entries)
    )
    SELECT array_agg(delta) INTO _deltas
    FROM (
        SELECT weir.lane_delta(
            priority, key,
            _jobs => sum(cardinality(ids)),
            _returned => count(*) FILTER (WHERE returned),
            _tie_breaker => (min(ARRAY[ordinality, weir.number_of(seq)]))[2], -- that of the lane's first entry
            _head => min(seq)) AS delta
        FROM unnest(_entries) WITH ORDINALITY
        GROUP BY priority, key
    ) AS lanes;
    RETURN weir.apply_lane_deltas(_queue, _deltas, _now);
END $$;

-- Removes jobs from the given rows of weir.ready, and keeps the rest of each row. Each row must have one of the jobs.
CREATE OR REPLACE FUNCTION weir.cut_ready(_runs tid[], _ids int8multirange) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    WITH old AS (DELETE FROM weir.ready WHERE ctid = ANY (_runs) RETURNING *)
    INSERT INTO weir.ready (seq, run_at, priority, alone, queue, key, ids, sizes)
    SELECT rest.ids[1], run_at, priority, alone, queue, key, rest.ids, rest.sizes
    FROM old, LATERAL (
        SELECT array_agg(id) AS ids, array_agg(size) AS sizes
        FROM (SELECT unnest(old.ids) AS id, unnest(old.sizes) AS size) AS jobs
        WHERE NOT _ids @> id
    ) AS rest
    WHERE cardinality(old.ids) > 1 AND rest.ids IS NOT NULL;
END $$;

-- Takes ready jobs out of their lanes without serving them.
CREATE OR REPLACE FUNCTION weir.leave_lanes(_queue weir.queue, _jobs weir.job_brief[], _now timestamptz)
RETURNS weir.queue
LANGUAGE plpgsql AS $$
DECLARE
    _deltas weir.shift[];
BEGIN
    PERFORM weir.cut_ready(array_agg(run.tid), weir.ranges(array_agg(job.id)))
    FROM unnest(_jobs) AS job, LATERAL (
        SELECT ctid AS tid FROM weir.ready
        WHERE queue = job.queue AND priority = job.priority AND key = job.key AND seq <= job.seq AND job.id = ANY (ids)
        ORDER BY seq DESC
        LIMIT 1
    ) AS run;
    _deltas := ARRAY(SELECT weir.lane_delta(priority, key, -count(*)) FROM unnest(_jobs) GROUP BY priority, key);
    RETURN weir.apply_lane_deltas(_queue, _deltas, _now);
END $$;
