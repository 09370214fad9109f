-- Sequences of jobs, which run one at a time and in order. internal/store/sequence.go gives the rules. A job's row in
-- weir.ordering has its place in its sequence, and changes only under its queue's lock.
--
-- A job that waits for its turn is scheduled. So a claim that ends in a queue with no scheduled job need not look at
-- sequences. Its job then stays first, although it has finished, until the sequence is next advanced.

-- Puts jobs at the back of their sequences, in the order given. Each must have a sequence.
CREATE OR REPLACE FUNCTION weir.join_sequences(_ids bigint[]) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    WITH joining AS MATERIALIZED (
        SELECT (SELECT ctid FROM weir.ordering WHERE id = wanted) AS tid, nextval('weir.version') AS place
        FROM unnest(_ids) AS wanted
    )
    UPDATE weir.ordering SET stage = 'waiting', place = joining.place FROM joining WHERE ordering.ctid = joining.tid;
END $$;

-- A job with a sequence takes a unique name even from a deleted job that is still held. This makes each such deleted
-- job the leader of its name, so that the name's record does not forget it. _ids has the new jobs.
CREATE OR REPLACE FUNCTION weir.remember_deleted_holders(_queue_name text, _ids bigint[]) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO weir.leader (id, queue, key, name)
    SELECT max(retired.id), queue, key, name
    FROM weir.stop, LATERAL (SELECT * FROM weir.retired WHERE id = stop.id OFFSET 0) AS retired
    WHERE stop.deleted AND queue = _queue_name
      AND (key, name) IN (SELECT key, unique_name FROM weir.job WHERE id = ANY (_ids))
    GROUP BY queue, key, name
    ON CONFLICT (queue, key, name) DO UPDATE SET id = excluded.id;
END $$;

-- Lets a queue's new jobs join their sequences, and returns their ids. It stops before the first scheduled job that the
-- queue has yet to count, so jobs join in order of id even if their arrivals are absorbed in another.
CREATE OR REPLACE FUNCTION weir.admit_to_sequences(_queue weir.queue) RETURNS bigint[]
LANGUAGE plpgsql AS $$
DECLARE
    _ids bigint[];
BEGIN
    PERFORM FROM weir.ordering WHERE queue = _queue.name AND stage = 'arriving' ORDER BY id LIMIT 1;
    IF NOT FOUND THEN
        RETURN NULL;
    END IF;
    _ids := ARRAY(
        SELECT id FROM weir.ordering
        WHERE queue = _queue.name AND stage = 'arriving'
          AND (id >= (
              SELECT min(first_id) FROM weir.arrivals(_queue.name, _queue.seen_below, _queue.unseen) WHERE scheduled
          )) IS NOT TRUE
        ORDER BY id);
    PERFORM weir.join_sequences(_ids);
    IF _queue.stopping > 0 THEN
        PERFORM weir.remember_deleted_holders(_queue.name, _ids);
    END IF;
    RETURN _ids;
END $$;

-- Returns one row about a job. has_left says that the job has finished, or is deleted and no longer held.
CREATE OR REPLACE FUNCTION weir.standing_in_sequence(_id bigint)
RETURNS TABLE (is_deleted boolean, has_left boolean, awaits_turn boolean)
LANGUAGE sql STABLE AS $$
    SELECT job.id IS NULL,
           CASE
               WHEN job.id IS NULL THEN NOT weir.is_deleted_but_held(_id)
               ELSE NOT weir.is_unfinished(job.counted_state)
           END,
           (job.behind = job.id) IS TRUE
    FROM (SELECT) AS one_row
    LEFT JOIN (SELECT id, counted_state, behind FROM weir.job_brief WHERE id = _id OFFSET 0) AS job ON true
$$;

-- Takes those of the jobs that have left out of their sequences, and deletes the rows of those that are deleted.
CREATE OR REPLACE FUNCTION weir.leave_sequences(_ids bigint[]) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    WITH leaving AS MATERIALIZED (
        SELECT id, is_deleted FROM unnest(_ids) AS id, weir.standing_in_sequence(id) WHERE has_left
    ), deleted AS (
        DELETE FROM weir.ordering WHERE id = ANY (ARRAY(SELECT id FROM leaving WHERE is_deleted))
    )
    UPDATE weir.ordering SET stage = NULL, place = NULL
    WHERE id = ANY (ARRAY(SELECT id FROM leaving WHERE NOT is_deleted)) AND stage IS NOT NULL;
END $$;

-- Brings weir.ordering up to date for jobs that may have joined a sequence, finished or been deleted. Then it gives the
-- first jobs of their sequences their turns. The jobs must be of one queue, and need not have sequences.
CREATE OR REPLACE FUNCTION weir.advance_sequences(_queue weir.queue, _ids bigint[], _now timestamptz)
RETURNS weir.queue
LANGUAGE plpgsql AS $$
DECLARE
    _rows weir.ordering[];
    _turns bigint[];
BEGIN
    IF _ids IS NULL OR _ids = '{}' THEN
        RETURN _queue;
    END IF;
    SELECT array_agg(stored), array_agg(id) INTO _rows, _ids FROM weir.ordering AS stored WHERE id = ANY (_ids);
    IF _rows IS NULL THEN
        RETURN _queue;
    END IF;

    -- The first job of a sequence may turn out to have left earlier, which takes another round.
    WHILE _ids IS NOT NULL LOOP
        PERFORM weir.leave_sequences(_ids);
        SELECT array_agg(first.id) FILTER (WHERE has_left),
               array_agg(first.id ORDER BY first.id) FILTER (WHERE awaits_turn)
        INTO _ids, _turns
        FROM (
            -- Starting from the job that was first skips the dead rows of those before it.
            SELECT key, sequence, coalesce(max(place) FILTER (WHERE stage = 'first'), 0) AS from_place
            FROM unnest(_rows)
            WHERE stage IS NOT NULL
            GROUP BY key, sequence
        ) AS changed, LATERAL (
            SELECT id FROM weir.ordering
            WHERE key = changed.key AND queue = _queue.name AND sequence = changed.sequence AND place >= from_place
            ORDER BY place
            LIMIT 1
        ) AS first, weir.standing_in_sequence(first.id);
    END LOOP;
    IF _turns IS NULL THEN
        RETURN _queue;
    END IF;

    UPDATE weir.ordering SET stage = 'first' WHERE id = ANY (_turns);
    RETURN (weir.move_unclaimed(_queue, ARRAY(SELECT weir.follow_step(id, 0) FROM unnest(_turns) AS id), _now)).queue;
END $$;

-- Advances the sequences that programs of format 1 have left standing. They absorb arrivals and end jobs without
-- looking at sequences. Of many sequences it checks a sample, which starts at a random place.
CREATE OR REPLACE PROCEDURE weir.sweep_sequences(_now timestamptz, INOUT notices text[])
LANGUAGE plpgsql AS $$
DECLARE
    _limit CONSTANT integer := 200;
    _from bigint;
    _group record;
    _old weir.queue;
    _queue weir.queue;
BEGIN
    SELECT min(place) + random() * (max(place) - min(place)) INTO _from FROM weir.ordering WHERE stage = 'first';
    FOR _group IN
        SELECT queue, array_agg(id) AS ids
        FROM (
            SELECT queue, id
            FROM (
                (SELECT queue, id FROM weir.ordering WHERE stage = 'first' AND place >= _from
                 ORDER BY place LIMIT _limit)
                UNION ALL
                (SELECT queue, id FROM weir.ordering WHERE stage = 'first' AND place < _from
                 ORDER BY place DESC LIMIT _limit)
            ) AS sample, weir.standing_in_sequence(id)
            WHERE has_left
            UNION ALL
            (SELECT queue, id FROM weir.ordering WHERE stage = 'arriving' ORDER BY queue, id LIMIT _limit)
        ) AS standing
        GROUP BY queue
    LOOP
        CALL weir.start_afresh();
        _old := weir.lock_queue(_group.queue);
        _queue := weir.absorb(_old, _now);
        _queue := weir.advance_sequences(_queue, _group.ids || weir.admit_to_sequences(_queue), _now);
        notices := notices || weir.put_queue(_old, _queue);
    END LOOP;
END $$;
