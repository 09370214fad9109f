-- Reading and pruning finished jobs. A set is the jobs that one queue has in one final state. The Go code decides which
-- jobs to prune.

-- Describes each set that is not empty, as a JSON array.
CREATE OR REPLACE FUNCTION weir.finished_stats(_now timestamptz) RETURNS json
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN (
        SELECT json_agg(json_build_object(
            'queue', name,
            'state', sets.state,
            'count', sets.jobs,
            'oldest_micros', weir.micros(_now) - weir.micros(oldest.finished_at),
            'keep', (queue_row).keep,
            'keep_failed', (queue_row).keep_failed,
            'keep_count', (queue_row).keep_count))
        FROM (SELECT name, weir.get_queue(name) AS queue_row FROM weir.queue_name OFFSET 0) AS queues,
             LATERAL (
                 VALUES ('succeeded', (queue_row).succeeded),
                        ('failed', (queue_row).failed),
                        ('cancelled', (queue_row).cancelled),
                        ('expired', (queue_row).expired)
             ) AS sets (state, jobs),
             LATERAL (
                 SELECT finished_at FROM weir.finished
                 WHERE sets.jobs > 0 AND queue = name AND state = sets.state
                 ORDER BY finished_at
                 LIMIT 1
             ) AS oldest);
END $$;

-- Returns up to _limit jobs of a set in order of finishing, as ranges of ids. It starts after the job _after_id, which
-- finished at _after. With _with_keys, keys has the key of each job.
CREATE OR REPLACE FUNCTION weir.finished_page(
    _format integer, _queue_name text, _state text, _after timestamptz, _after_id bigint, _through timestamptz,
    _with_keys boolean, _limit integer)
RETURNS TABLE (ended_at timestamptz, first_job bigint, jobs integer, keys text[])
LANGUAGE plpgsql STABLE
SET plan_cache_mode = force_generic_plan SET jit = off
SET enable_seqscan = off SET enable_bitmapscan = off SET enable_sort = off AS $$
DECLARE
    _checked boolean := weir.check_format(_format);
    _run record;
BEGIN
    FOR _run IN
        SELECT finished_at, first_id, last_id FROM weir.finished
        WHERE queue = _queue_name AND state = _state
          AND (finished_at, last_id) > (_after, _after_id) AND finished_at <= _through
        ORDER BY finished_at, last_id
    LOOP
        ended_at := _run.finished_at;
        first_job := _run.first_id;
        IF _run.finished_at = _after THEN -- The previous page may have ended inside this run.
            first_job := greatest(_run.first_id, _after_id + 1);
        END IF;
        jobs := least(_run.last_id - first_job + 1, _limit);
        IF _with_keys THEN
            keys := ARRAY(SELECT key FROM weir.job WHERE id BETWEEN first_job AND first_job + jobs - 1 ORDER BY id);
        END IF;
        RETURN NEXT;
        _limit := _limit - jobs;
        EXIT WHEN _limit = 0;
    END LOOP;
END $$;

-- Deletes the jobs in some ranges of ids. A job is deleted only if it is still in the set, and finished at its range's
-- time. Large jobs take longer to free, so the call stops after a number of bytes, and then sets more.
CREATE OR REPLACE PROCEDURE weir.prune_finished(
    _format integer, _clock timestamptz, _queue_name text, _state text,
    _times timestamptz[], _first_ids bigint[], _last_ids bigint[],
    INOUT pruned integer, INOUT more boolean, INOUT notices text[])
LANGUAGE plpgsql AS $$
DECLARE
    _checked boolean := weir.check_format(_format);
    _now timestamptz := coalesce(_clock, clock_timestamp());
    _bytes_left bigint := 64 << 20;
    _old weir.queue;
    _queue weir.queue;
    _job record;
    _ids bigint[] := '{}';
    _ranges int8multirange;
    _runs tid[] := '{}';
    _named_ids bigint[];
    _kept_untils timestamptz[];
BEGIN
    CALL weir.start_afresh();
    _old := weir.lock_queue(_queue_name);
    pruned := 0;
    FOR _job IN
        SELECT job.*, run.tid, run.finished_at, run.result_size
        FROM unnest(_times, _first_ids, _last_ids) AS given (finished_at, low, high),
             -- Runs are found by their last ids, and the last run that has part of a range may reach beyond the range.
             LATERAL (SELECT coalesce(min(last_id), high) AS reach FROM weir.finished WHERE last_id >= high) AS edge,
             LATERAL (
                 SELECT ctid AS tid, first_id, last_id, finished_at, queue, state,
                        coalesce(length(result), 0) AS result_size
                 FROM weir.finished
                 WHERE last_id BETWEEN low AND reach
                 OFFSET 0
             ) AS run,
             LATERAL (
                 SELECT id, length(payload) AS size, unique_name IS NOT NULL AS named, unique_for
                 FROM weir.job
                 WHERE id BETWEEN greatest(low, run.first_id) AND least(high, run.last_id)
                 OFFSET 0
             ) AS job
        WHERE run.queue = _queue_name AND run.state = _state AND run.finished_at = given.finished_at
    LOOP
        EXIT WHEN _bytes_left <= 0;
        _bytes_left := _bytes_left - _job.size - _job.result_size;
        pruned := pruned + 1;
        _ids[pruned] := _job.id;
        _runs[pruned] := _job.tid;
        IF _job.named THEN
            _named_ids := _named_ids || _job.id;
            _kept_untils := _kept_untils
                || coalesce(CASE _state WHEN 'succeeded' THEN _job.finished_at + _job.unique_for END, _now);
        END IF;
    END LOOP;
    more := _bytes_left <= 0;
    notices := '{}';

    IF _named_ids IS NOT NULL THEN
        PERFORM weir.retire(_named_ids, _kept_untils, _held_ids => '{}', _now => _now);
    END IF;
    IF pruned > 0 THEN
        _ranges := weir.ranges(_ids);
        PERFORM weir.cut_finished(_runs, _ranges);
        PERFORM weir.erase(_ids, _ranges);
        _queue := weir.advance_sequences(_old, _ids, _now);
        CASE _state
            WHEN 'succeeded' THEN _queue.succeeded := _queue.succeeded - pruned;
            WHEN 'failed' THEN _queue.failed := _queue.failed - pruned;
            WHEN 'cancelled' THEN _queue.cancelled := _queue.cancelled - pruned;
            ELSE _queue.expired := _queue.expired - pruned;
        END CASE;
        notices := weir.put_queue(_old, _queue);
    END IF;
    CALL weir.finish(notices, _heard_at => NULL, _flush => false);
END $$;
