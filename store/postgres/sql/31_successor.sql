-- How a successor takes over from its predecessor, under their queue's lock. A successor is a job that was added while
-- an earlier job with the same unique name was unfinished. The comment on store.Unique gives the rules.

-- Gives each successor its predecessor's place in their lane, and leaves the predecessor scheduled. No count changes.
CREATE OR REPLACE FUNCTION weir.trade_places(
    _successors weir.job_brief[], _predecessors weir.job_brief[], _now timestamptz)
RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    _successor weir.job_brief;
    _predecessor weir.job_brief;
BEGIN
    FOR _i IN 1..cardinality(_successors) LOOP
        _successor := _successors[_i];
        _predecessor := _predecessors[_i];
        -- A job in a run has its id for its seq, and the successor will not. So the run is cut in three.
        WITH old AS (
            DELETE FROM weir.ready WHERE ctid = (
                SELECT ctid FROM weir.ready
                WHERE queue = _successor.queue AND priority = _successor.priority AND key = _successor.key
                  AND seq <= _predecessor.seq AND _predecessor.id = ANY (ids)
                ORDER BY seq DESC
                LIMIT 1)
            RETURNING *, array_position(ids, _predecessor.id) AS place
        )
        INSERT INTO weir.ready (seq, run_at, priority, alone, queue, key, ids, sizes)
        SELECT part.seq, run_at, priority, false, queue, key, part.ids, part.sizes
        FROM old, LATERAL (
            VALUES (seq, ids[:place - 1], sizes[:place - 1]),
                   (_predecessor.seq, ARRAY[_successor.id], ARRAY[_successor.size]),
                   (ids[place + 1], ids[place + 1:], sizes[place + 1:])
        ) AS part (seq, ids, sizes)
        WHERE part.ids <> '{}';

        UPDATE weir.status
        SET scheduled = false, fresh = false, behind = NULL,
            seq = _predecessor.seq, run_at = _predecessor.run_at, updated_at = _now
        WHERE id = _successor.id;
        INSERT INTO weir.status (id, queue, run_at, updated_at, scheduled, expiring)
        VALUES (_predecessor.id, _successor.queue, _predecessor.run_at, _now, true, false)
        ON CONFLICT (id) DO UPDATE SET scheduled = true, seq = NULL;
    END LOOP;
END $$;

-- Reports whether a successor gets its predecessor's place in their lane, as Job.CanTrade does.
CREATE OR REPLACE FUNCTION weir.can_trade(_successor weir.job_brief, _predecessor weir.job_brief, _now timestamptz)
RETURNS boolean
LANGUAGE sql IMMUTABLE AS $$
    SELECT _predecessor.counted_state = 'ready'
       AND _predecessor.priority = _successor.priority AND _predecessor.urgent = _successor.urgent
       AND _predecessor.run_at <= _now AND _successor.run_at <= _now
$$;

-- Lets successors take over. _named has the predecessor that each of them named when it was added.
--
-- Several successors of one name can arrive together. Only the last takes over, which is the one that no other has
-- named. The others count as its predecessors. So does the name's leader, because the job that was named may have been
-- cancelled meanwhile.
--
-- replaced has the predecessors that it has cancelled. The caller must advance their sequences.
CREATE OR REPLACE FUNCTION weir.take_over(
    _queue weir.queue, _successors bigint[], _named bigint[], _now timestamptz,
    OUT new_queue weir.queue, OUT replaced bigint[])
LANGUAGE plpgsql AS $$
DECLARE
    _last_successors weir.job_brief[];
    _predecessor_ids bigint[];
    _deleted_but_held weir.retired[];

    -- These are about one name.
    _name record;
    _predecessor weir.job_brief;
    _waits_for bigint; -- the job that the successor must stay behind, or 0
    _traded boolean;

    -- These collect what is to be done.
    _trading_successors weir.job_brief[];
    _trading_predecessors weir.job_brief[];
    _replace_steps weir.step[];
    _follow_steps weir.step[];
BEGIN
    _last_successors := ARRAY(
        SELECT job FROM weir.load(ARRAY(SELECT unnest(_successors) EXCEPT SELECT unnest(_named))) AS job);
    _predecessor_ids := ARRAY(
        SELECT unnest(_named)
        UNION
        SELECT (SELECT id FROM weir.leader WHERE queue = _queue.name AND key = job.key AND name = job.unique_name)
        FROM unnest(_last_successors) AS job);
    _deleted_but_held := ARRAY(
        SELECT retired FROM weir.retired
        WHERE _queue.stopping > 0 AND id = ANY (_predecessor_ids) AND weir.is_deleted_but_held(id));

    FOR _name IN
        SELECT (job).key,
               (job).unique_name AS name,
               (array_agg(job) FILTER (WHERE is_successor))[1] AS successor,
               coalesce(array_agg(job) FILTER (WHERE NOT is_successor), '{}') AS predecessors
        FROM (
            SELECT job, true AS is_successor FROM unnest(_last_successors) AS job
            UNION ALL
            SELECT job, false FROM weir.load(_predecessor_ids) AS job WHERE weir.is_unfinished(counted_state)
        ) AS jobs
        GROUP BY (job).key, (job).unique_name
        ORDER BY max((job).id) FILTER (WHERE is_successor)
    LOOP
        _waits_for := 0;
        _traded := false;
        IF _deleted_but_held <> '{}' THEN
            SELECT coalesce(max(id), 0) INTO _waits_for
            FROM unnest(_deleted_but_held)
            WHERE key = (_name.successor).key AND name = (_name.successor).unique_name;
            INSERT INTO weir.leader (id, queue, key, name)
            SELECT _waits_for, _queue.name, _name.key, _name.name WHERE _waits_for > 0
            ON CONFLICT (queue, key, name) DO UPDATE SET id = excluded.id WHERE leader.id <> excluded.id;
        END IF;
        FOREACH _predecessor IN ARRAY _name.predecessors LOOP
            IF _predecessor.counted_state = 'running' THEN
                _waits_for := _predecessor.id;
                INSERT INTO weir.leader (id, queue, key, name)
                VALUES (_predecessor.id, _queue.name, _name.key, _name.name)
                ON CONFLICT (queue, key, name) DO UPDATE SET id = excluded.id WHERE leader.id <> excluded.id;
                CONTINUE;
            END IF;
            IF weir.can_trade(_name.successor, _predecessor, _now) THEN
                _traded := true;
                _trading_successors := _trading_successors || _name.successor;
                _trading_predecessors := _trading_predecessors || _predecessor;
            END IF;
            IF _predecessor.behind <> _predecessor.id THEN
                _waits_for := greatest(_waits_for, _predecessor.behind);
            ELSIF cardinality(_name.predecessors) = 1 THEN -- It waits for no job of its name, so neither does the next.
                _waits_for := 0;
            END IF;
            replaced := replaced || _predecessor.id;
            _replace_steps := _replace_steps || weir.step('replace', NULL, _predecessor.id);
        END LOOP;
        IF NOT _traded THEN
            _follow_steps := _follow_steps || weir.follow_step((_name.successor).id, _waits_for);
        END IF;
    END LOOP;

    IF _trading_successors IS NOT NULL THEN
        PERFORM weir.trade_places(_trading_successors, _trading_predecessors, _now);
    END IF;
    IF _replace_steps IS NOT NULL THEN
        _queue := (weir.move_unclaimed(_queue, _replace_steps, _now)).queue;
    END IF;
    IF _follow_steps IS NOT NULL THEN
        _queue := (weir.move_unclaimed(_queue, _follow_steps, _now)).queue;
    END IF;
    new_queue := _queue;
END $$;

-- Frees the jobs that were waiting for claims which have now ended. Successors take over, and then sequences advance.
CREATE OR REPLACE FUNCTION weir.free_waiting_jobs(_queue weir.queue, _claims weir.held[], _now timestamptz)
RETURNS weir.queue
LANGUAGE plpgsql AS $$
DECLARE
    _successors bigint[];
    _predecessors bigint[];
    _ended bigint[]; -- the jobs that may have left sequences
    _taken_over record;
BEGIN
    SELECT array_agg(id) FILTER (WHERE behind IS NOT NULL),
           array_agg(behind) FILTER (WHERE behind IS NOT NULL),
           array_agg(id) FILTER (WHERE behind IS NULL)
    INTO _successors, _predecessors, _ended
    FROM unnest(_claims) AS claim, unnest(claim.ids) AS run, LATERAL (
        SELECT id, behind FROM weir.status WHERE behind > 0 AND behind >= lower(run) AND behind < upper(run)
        UNION ALL
        SELECT id, NULL FROM weir.ordering WHERE id >= lower(run) AND id < upper(run)
        OFFSET 0
    ) AS found;
    IF _successors IS NOT NULL THEN
        _taken_over := weir.take_over(_queue, _successors, _predecessors, _now);
        _queue := _taken_over.new_queue;
        _ended := _ended || _taken_over.replaced;
    END IF;
    RETURN weir.advance_sequences(_queue, _ended, _now);
END $$;
