-- Tiers and lanes in their tables, and the jobs that join and leave them unserved.

CREATE OR REPLACE FUNCTION weir.get_tier(_queue text, _priority integer) RETURNS weir.tier
LANGUAGE plpgsql STABLE AS $$
DECLARE
    _tier weir.tier;
BEGIN
    SELECT * INTO _tier FROM weir.tier WHERE queue = _queue AND priority = _priority ORDER BY version DESC LIMIT 1;
    IF NOT FOUND THEN
        _tier := ROW(_queue, _priority, NULL, 0, 0, 0, 0, 0, 0, 0, 0);
    END IF;
    RETURN _tier;
END $$;

-- Writes a tier that had _was_ready runnable jobs. Its lanes must have been
-- written, since it may move all their times back, as Tier.Rebase does.
CREATE OR REPLACE FUNCTION weir.put_tier(_q weir.queue, _tier weir.tier, _was_ready bigint) RETURNS weir.queue
LANGUAGE plpgsql AS $$
DECLARE
    _old bigint := _tier.version;
    _by bigint;
    _priority int4multirange := int4multirange(int4range(_tier.priority, _tier.priority + 1));
BEGIN
    IF _tier.level >= 1::bigint << 52 THEN
        _by := _tier.level - (1::bigint << 50);
        UPDATE weir.lane SET pass = greatest(0, pass - _by) WHERE queue = _tier.queue AND priority = _tier.priority;
        _tier.level := _tier.level - _by;
        _tier.top := greatest(0, _tier.top - _by);
        _tier.from_pass := -1;
    END IF;
    _tier.version := nextval('weir.version');
    WITH old AS (DELETE FROM weir.tier WHERE queue = _tier.queue AND priority = _tier.priority AND version = _old)
    INSERT INTO weir.tier SELECT _tier.* WHERE _tier.lanes > 0;

    _q.runnable := _q.runnable + _tier.ready - _was_ready;
    _q.priorities := CASE WHEN _tier.ready > 0 THEN _q.priorities + _priority ELSE _q.priorities - _priority END;
    RETURN _q;
END $$;

-- A tier's first runnable lanes, in order.
CREATE OR REPLACE FUNCTION weir.first_lanes(_tier weir.tier, _n integer) RETURNS TABLE (tid tid, lane weir.lane)
LANGUAGE sql STABLE AS $$
    SELECT ctid, l FROM weir.lane AS l
    WHERE l.queue = _tier.queue AND l.priority = _tier.priority AND l.ready > 0 AND l.until = 0
      AND (l.pass, l.ticket) >= (_tier.from_pass, _tier.from_ticket)
    ORDER BY l.pass, l.ticket
    LIMIT _n
$$;

-- A key's lanes. It leaps from one priority to the next, over their dead versions.
CREATE OR REPLACE FUNCTION weir.lanes_of(_queue text, _key text) RETURNS TABLE (tid tid, lane weir.lane)
LANGUAGE sql STABLE AS $$
    WITH RECURSIVE found (tid, lane) AS (
        (SELECT ctid, l FROM weir.lane AS l WHERE queue = _queue AND key = _key ORDER BY priority DESC, version DESC LIMIT 1)
        UNION ALL
        SELECT next.* FROM found, LATERAL (
            SELECT ctid, l FROM weir.lane AS l
            WHERE queue = _queue AND key = _key AND priority < (found.lane).priority
            ORDER BY priority DESC, version DESC
            LIMIT 1
        ) AS next
    )
    SELECT * FROM found
$$;

-- Replaces the rows _old with _lanes, whose jobs are as they will stay.
CREATE OR REPLACE FUNCTION weir.put_lanes(_old tid[], _lanes weir.lane[], _now timestamptz) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    WITH old AS (DELETE FROM weir.lane WHERE ctid = ANY (_old))
    INSERT INTO weir.lane
    SELECT nextval('weir.version'), l.weight, l.ready, l.pass, l.ticket, first.seq, coalesce(first.run_at, _now),
           l.until, l.charged, l.lent, l.priority, l.queue, l.key
    FROM unnest(_lanes) AS l
    LEFT JOIN LATERAL (
        SELECT seq, run_at FROM weir.ready
        WHERE l.ready > 0 AND queue = l.queue AND priority = l.priority AND key = l.key AND seq >= l.head
        ORDER BY seq
        LIMIT 1
    ) AS first ON true;
END $$;

-- Counts jobs that have joined their lanes, or jobs that have left. Within either
-- sort the order makes no difference, so each lane is changed once.
CREATE OR REPLACE FUNCTION weir.shift_lanes(_q weir.queue, _shifts weir.shift[], _now timestamptz) RETURNS weir.queue
LANGUAGE plpgsql AS $$
DECLARE
    _group record;
    _s record;
    _changed record;
    _tier weir.tier;
    _was_ready bigint;
    _lane weir.lane;
    _lanes weir.lane[];
    _old tid[];
BEGIN
    FOR _group IN SELECT priority, array_agg(s) AS shifts FROM unnest(_shifts) AS s GROUP BY priority LOOP
        _tier := weir.get_tier(_q.name, _group.priority);
        _was_ready := _tier.ready;
        _lanes := '{}';
        _old := '{}';
        FOR _s IN
            SELECT s.*, found.tid, found.lane, k.weight, k.until
            FROM unnest(_group.shifts) AS s
            LEFT JOIN LATERAL (
                SELECT ctid AS tid, l AS lane FROM weir.lane AS l
                WHERE queue = _q.name AND key = s.key AND priority = s.priority
                ORDER BY version DESC
                LIMIT 1
            ) AS found ON true
            LEFT JOIN LATERAL (
                SELECT weight, until FROM weir.key WHERE found.tid IS NULL AND queue = _q.name AND key = s.key ORDER BY version DESC LIMIT 1
            ) AS k ON true
        LOOP
            IF _s.tid IS NULL THEN
                _lane := ROW(NULL, coalesce(_s.weight, 1000000), 0, 0, 0, NULL, NULL, coalesce(_s.until, 0), 0, 0, _s.priority, _q.name, _s.key);
                _tier.lanes := _tier.lanes + 1;
            ELSE
                _lane := _s.lane;
                _old := _old || _s.tid;
            END IF;
            IF _lane.ready = 0 THEN
                _lane.ticket := _s.ticket;
            END IF;
            IF _s.returned > 0 AND _lane.pass > _tier.level AND _lane.lent = 0 THEN
                _lane.pass := greatest(_lane.pass - _s.returned * weir.stride(_lane.weight), _tier.level);
            END IF;
            _lane.head := least(_lane.head, _s.head);
            _changed := weir.change_lane(_tier, _lane, _lane.ready + _s.jobs, _lane.until);
            _tier := _changed.tier;
            _lanes := _lanes || _changed.lane;
        END LOOP;
        PERFORM weir.put_lanes(_old, _lanes, _now);
        _q := weir.put_tier(_q, _tier, _was_ready);
    END LOOP;
    RETURN _q;
END $$;

CREATE OR REPLACE FUNCTION weir.join_lanes(_q weir.queue, _entries weir.entry[], _now timestamptz) RETURNS weir.queue
LANGUAGE plpgsql AS $$
DECLARE
    _shifts weir.shift[];
BEGIN
    WITH runs AS (
        INSERT INTO weir.ready SELECT seq, run_at, priority, alone, _q.name, key, ids, sizes FROM unnest(_entries)
    )
    SELECT array_agg(shift) INTO _shifts FROM (
        SELECT (priority, key, sum(cardinality(ids)), count(*) FILTER (WHERE returned),
                (min(ARRAY[ordinality, seq]))[2], min(seq))::weir.shift AS shift
        FROM unnest(_entries) WITH ORDINALITY
        GROUP BY priority, key
    ) AS lanes;
    RETURN weir.shift_lanes(_q, _shifts, _now);
END $$;

-- Cuts jobs out of the ready runs that have them.
CREATE OR REPLACE FUNCTION weir.cut_ready(_runs tid[], _ids int8multirange) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    WITH old AS (DELETE FROM weir.ready WHERE ctid = ANY (_runs) RETURNING *)
    INSERT INTO weir.ready
    SELECT rest.ids[1], run_at, priority, alone, queue, key, rest.ids, rest.sizes
    FROM old, LATERAL (
        SELECT array_agg(id) AS ids, array_agg(size) AS sizes
        FROM (SELECT unnest(old.ids) AS id, unnest(old.sizes) AS size) AS jobs
        WHERE NOT _ids @> id
    ) AS rest
    WHERE cardinality(old.ids) > 1 AND rest.ids IS NOT NULL;
END $$;

CREATE OR REPLACE FUNCTION weir.leave_lanes(_q weir.queue, _jobs weir.job_brief[], _now timestamptz) RETURNS weir.queue
LANGUAGE plpgsql AS $$
BEGIN
    PERFORM weir.cut_ready(array_agg(run.tid), weir.ranges(array_agg(j.id)))
    FROM unnest(_jobs) AS j, LATERAL (
        SELECT ctid AS tid FROM weir.ready
        WHERE queue = j.queue AND priority = j.priority AND key = j.key AND seq <= j.seq AND j.id = ANY (ids)
        ORDER BY seq DESC
        LIMIT 1
    ) AS run;
    RETURN weir.shift_lanes(_q, ARRAY(
        SELECT (priority, key, -count(*), 0, NULL, NULL)::weir.shift FROM unnest(_jobs) GROUP BY priority, key), _now);
END $$;
