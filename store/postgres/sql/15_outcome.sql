-- Recording a worker's updates about the jobs that it holds: starts, reports and outcomes. A step changes nothing
-- unless the lease holds its job with its token.

-- Takes the jobs that the steps name out of weir.held. It returns the rows that had them, cut down to those jobs.
CREATE OR REPLACE FUNCTION weir.remove_claims(_lease bigint, _queue_name text, _steps weir.step[]) RETURNS weir.held[]
LANGUAGE plpgsql AS $$
DECLARE
    _removed weir.held[];
BEGIN
    WITH named AS (
        SELECT token, range_agg(int8range(first_id, last_id + 1)) AS ids FROM unnest(_steps) GROUP BY token
    ), found AS (
        SELECT claim.*, named.ids AS named_ids
        FROM named,
             LATERAL (
                 SELECT ctid AS tid, * FROM weir.held WHERE lease = _lease AND token = named.token OFFSET 0
             ) AS claim
        WHERE claim.queue = _queue_name AND claim.ids && named.ids
    ), old AS (
        DELETE FROM weir.held WHERE ctid = ANY (ARRAY(SELECT tid FROM found))
    ), rest AS (
        INSERT INTO weir.held (lease, token, claimed_at, started_at, queue, ids)
        SELECT lease, token, claimed_at, started_at, queue, ids - named_ids FROM found WHERE NOT ids <@ named_ids
    )
    SELECT array_agg((lease, token, claimed_at, started_at, queue, ids * named_ids, version)::weir.held)
    INTO _removed
    FROM found;
    RETURN _removed;
END $$;

-- Deletes the requests to stop jobs whose claims have ended. deleted_ids has the jobs that were deleted as they ran.
CREATE OR REPLACE FUNCTION weir.end_stops(
    INOUT queue weir.queue, _lease bigint, _claims weir.held[], OUT deleted_ids bigint[])
LANGUAGE plpgsql AS $$
DECLARE
    _ids int8multirange := (SELECT range_agg(run) FROM unnest(_claims) AS claim, unnest(claim.ids) AS run);
BEGIN
    WITH ended AS (DELETE FROM weir.stop WHERE lease = _lease AND _ids @> id RETURNING *)
    SELECT queue.stopping - count(*), coalesce(array_agg(id) FILTER (WHERE deleted), '{}')
    INTO queue.stopping, deleted_ids
    FROM ended;
    -- A handler may have been committing a completion while its job was deleted.
    DELETE FROM weir.completion WHERE id = ANY (deleted_ids);
END $$;

-- Marks held jobs as started.
CREATE OR REPLACE FUNCTION weir.record_starts(_lease bigint, _queue_name text, _steps weir.step[], _now timestamptz)
RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    _claims weir.held[];
BEGIN
    _claims := weir.remove_claims(_lease, _queue_name, _steps);
    INSERT INTO weir.held (lease, token, claimed_at, started_at, queue, ids)
    SELECT lease, token, claimed_at, coalesce(started_at, _now), queue, ids FROM unnest(_claims);
END $$;

-- Reports whether a lease holds a job with a token, and the job has not been deleted.
CREATE OR REPLACE FUNCTION weir.holds(_lease bigint, _token bigint, _queue_name text, _id bigint) RETURNS boolean
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN EXISTS (
               SELECT FROM (SELECT * FROM weir.held WHERE lease = _lease AND token = _token OFFSET 0) AS claims
               WHERE queue = _queue_name AND ids @> _id)
       AND NOT EXISTS (SELECT FROM weir.stop WHERE lease = _lease AND id = _id AND deleted);
END $$;

-- Stores the progress and the checkpoints of held jobs. A field that is NULL in a step keeps its value.
CREATE OR REPLACE FUNCTION weir.record_reports(_lease bigint, _queue_name text, _steps weir.step[], _now timestamptz)
RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    _step weir.step;
BEGIN
    FOREACH _step IN ARRAY _steps LOOP
        CONTINUE WHEN NOT weir.holds(_lease, _step.token, _queue_name, _step.first_id);
        INSERT INTO weir.report AS earlier (id, reported_at, progress, checkpoint)
        VALUES (_step.first_id, _now, _step.data, _step.checkpoint)
        ON CONFLICT (id) DO UPDATE
        SET reported_at = _now,
            progress = coalesce(_step.data, earlier.progress),
            checkpoint = coalesce(_step.checkpoint, earlier.checkpoint);
    END LOOP;
END $$;

-- Ends claims with successes. Each step can be for a run of consecutive jobs, which then share a row of weir.finished.
CREATE OR REPLACE FUNCTION weir.record_successes(_queue weir.queue, _lease bigint, _steps weir.step[], _now timestamptz)
RETURNS weir.queue
LANGUAGE plpgsql AS $$
DECLARE
    _claims weir.held[];
    _deleted int8multirange := '{}';
    _stops record;
    _count bigint;
    _may_have_tags boolean;
BEGIN
    _claims := weir.remove_claims(_lease, _queue.name, _steps);
    IF _queue.stopping > 0 THEN
        _stops := weir.end_stops(_queue, _lease, _claims);
        _queue := _stops.queue;
        _deleted := weir.ranges(_stops.deleted_ids);
    END IF;

    WITH accepted AS (
        SELECT token, range_agg(run) - _deleted AS ids
        FROM unnest(_claims) AS claim, unnest(claim.ids) AS run
        GROUP BY token
    ), added AS (
        INSERT INTO weir.finished (first_id, last_id, started_at, finished_at, queue, state, result)
        SELECT lower(run), upper(run) - 1, _now - step.ran, _now, _queue.name, 'succeeded', step.data
        FROM unnest(_steps) AS step JOIN accepted USING (token),
             int8range(step.first_id, step.last_id + 1) AS named,
             -- Both branches give the intersection. The first is quicker, because @> is a binary search.
             unnest(CASE
                 WHEN accepted.ids @> named THEN int8multirange(named)
                 ELSE accepted.ids * int8multirange(named)
             END) AS run
        RETURNING first_id, last_id
    )
    SELECT jobs, EXISTS (SELECT FROM weir.tags_of(low, high, _on_success => '{t}') OFFSET 0)
    INTO _count, _may_have_tags
    FROM (
        SELECT coalesce(sum(last_id - first_id + 1), 0) AS jobs, min(first_id) AS low, max(last_id) AS high FROM added
    ) AS span;
    IF _may_have_tags THEN
        PERFORM weir.post_successes(
            _queue.name,
            _ids => (SELECT range_agg(run) FROM unnest(_claims) AS claim, unnest(claim.ids) AS run) - _deleted,
            _with_results => weir.ranges(ARRAY(SELECT DISTINCT first_id FROM unnest(_steps) WHERE data IS NOT NULL)),
            _now => _now);
    END IF;
    _queue.running := _queue.running - _count;
    _queue.succeeded := _queue.succeeded + _count;
    _queue.ended := _queue.ended + _count;

    IF _queue.seats > 0 THEN
        _queue := weir.change_keys(_queue, weir.free_permits(_claims), _now);
    END IF;
    IF _queue.scheduled > 0 OR NOT isempty(_deleted) THEN
        _queue := weir.free_waiting_jobs(_queue, _claims, _now);
    END IF;
    RETURN _queue;
END $$;

-- Ends claims in any way other than a success. Each step is for one job. reported is as for weir.move.
CREATE OR REPLACE FUNCTION weir.settle(
    INOUT queue weir.queue, _lease bigint, _steps weir.step[], _now timestamptz, OUT reported weir.job_brief[])
LANGUAGE plpgsql AS $$
DECLARE
    _moved record;
    _claims weir.held[];
    _key_changes weir.stir[];
    _had_stops boolean := queue.stopping > 0;
BEGIN
    _moved := weir.move(queue, _lease, _steps, _now);
    reported := _moved.reported;
    _key_changes := _moved.key_changes;

    _claims := weir.remove_claims(_lease, queue.name, _steps);
    IF queue.seats > 0 THEN
        _key_changes := _key_changes || weir.free_permits(_claims);
    END IF;
    queue := weir.change_keys(_moved.queue, _key_changes, _now);
    IF _had_stops THEN
        queue := (weir.end_stops(queue, _lease, _claims)).queue;
    END IF;
    IF queue.scheduled > 0 OR _had_stops THEN
        queue := weir.free_waiting_jobs(queue, _claims, _now);
    END IF;
END $$;

-- Releases the jobs of one queue that a lease claimed in exchanges after _last_reply. The replies were lost, so the
-- worker does not know that it holds them.
CREATE OR REPLACE FUNCTION weir.release_lost_claims(
    _queue weir.queue, _lease bigint, _last_reply bigint, _now timestamptz)
RETURNS weir.queue
LANGUAGE plpgsql AS $$
DECLARE
    _steps weir.step[] := ARRAY(
        SELECT weir.step('release', token, id) FROM weir.held, weir.each_id(ids) AS id
        WHERE lease = _lease AND token > _last_reply AND queue = _queue.name
        ORDER BY id);
BEGIN
    RETURN (weir.settle(_queue, _lease, _steps, _now)).queue;
END $$;
