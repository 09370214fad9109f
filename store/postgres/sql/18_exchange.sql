-- The exchange, which is the one call that a worker makes. The comment on store.Request gives its contract.

-- Records a worker's updates about one queue, which are the steps from _first_step to _last_step. The arrays are those
-- of weir.exchange.
CREATE OR REPLACE FUNCTION weir.record_updates(
    _queue weir.queue, _lease bigint, _now timestamptz, _first_step integer, _last_step integer,
    _verbs text[], _tokens bigint[], _first_ids bigint[], _last_ids bigint[],
    _durations interval[], _delays interval[], _data bytea[], _checkpoints bytea[])
RETURNS weir.queue
LANGUAGE plpgsql AS $$
DECLARE
    _starts weir.step[];
    _reports weir.step[];
    _successes weir.step[];
    _other_outcomes weir.step[];
BEGIN
    SELECT array_agg(step) FILTER (WHERE verb = 'start'),
           array_agg(step) FILTER (WHERE verb = 'report'),
           array_agg(step) FILTER (WHERE verb = 'succeed'),
           array_agg(step) FILTER (WHERE verb NOT IN ('start', 'report', 'succeed'))
    INTO _starts, _reports, _successes, _other_outcomes
    FROM (
        SELECT _verbs[n] AS verb,
               ROW(_verbs[n], _tokens[n], _first_ids[n], _last_ids[n],
                   _durations[n], _delays[n], _data[n], _checkpoints[n])::weir.step AS step
        FROM (SELECT generate_series(_first_step, _last_step) AS n) AS numbers
    ) AS updates;

    IF _starts IS NOT NULL THEN
        PERFORM weir.record_starts(_lease, _queue.name, _starts, _now);
    END IF;
    IF _reports IS NOT NULL THEN
        PERFORM weir.record_reports(_lease, _queue.name, _reports, _now);
    END IF;
    IF _successes IS NOT NULL THEN
        _queue := weir.record_successes(_queue, _lease, _successes, _now);
    END IF;
    IF _other_outcomes IS NOT NULL THEN
        _queue := (weir.settle(_queue, _lease, _other_outcomes, _now)).queue;
    END IF;
    RETURN _queue;
END $$;

-- Renews a lease, records its worker's updates, and claims jobs for its wants. The results are:
--
--   reply     the time, the claimed ids, the answer to each want and the version of the record _record, or NULL if the
--             lease is lost
--   jobs      the claimed jobs, as weir.read_claims gives them
--   statuses  likewise
--   stops     the held jobs that the worker is to stop
--   held      all that the lease held before this exchange, or NULL if the worker has missed no reply
--   occupied  the worker's queues that have unfinished jobs, or NULL without _survey
--   posted    whether it has written to the outbox
CREATE OR REPLACE PROCEDURE weir.exchange(
    _format integer, _clock timestamptz,
    _lease bigint, _number bigint, _last_reply bigint, _ttl bigint, _survey boolean, _close boolean, _record text,
    -- The worker, which is given only until it has had a reply.
    _worker text, _worker_queues text[], _concurrency integer, _worker_format integer,
    -- Each queue that the request mentions. The queues of the wants come first.
    _queue_names text[],
    -- The wants, as an array for each field of store.Want.
    _counts integer[], _slots integer[], _bytes bigint[], _aheads interval[], _slot_bytes bigint[], _runs integer[],
    _steerings text[], _peeks integer[], _max_claims integer,
    -- The updates, queue after queue, as an array for each field of store.Step. _last_steps has for each queue the
    -- number of steps up to the end of its own.
    _last_steps integer[], _verbs text[], _tokens bigint[], _first_ids bigint[], _last_ids bigint[],
    _durations interval[], _delays interval[], _data bytea[], _checkpoints bytea[],
    -- The attachments and the posts of the updates, as for weir.record_extras, or NULL if there are none.
    _extra_queues text[], _extra_tokens bigint[], _extra_ids bigint[], _names text[], _values bytea[],
    _topics text[], _posts bytea[],
    INOUT reply record, INOUT jobs record, INOUT statuses record, INOUT stops bigint[], INOUT held json,
    INOUT occupied text[], INOUT posted boolean, INOUT notices text[])
LANGUAGE plpgsql AS $$
DECLARE
    _checked boolean := weir.check_format(_format);
    _now timestamptz := coalesce(_clock, clock_timestamp());
    _slot_bytes_left bigint := 128 << 20; -- The jobs are returned in arrays, and an array cannot pass 1 GiB.
    _previous bigint;
    _lost_reply boolean;
    _glance record;
    _answered boolean[]; -- for each want, whether a glance has answered it
    _busy integer[];     -- the numbers of the queues that must be locked
    _busy_names text[];
    _read record;
    _ignored text[];

    -- These are about one queue.
    _i integer;
    _old weir.queue;
    _queue weir.queue;
    _step integer; -- its first step that has not been recorded
    _count integer; -- the most jobs to claim from it
    _succeeded bigint;
    _room bigint;
    _claim record;
    _claimed bigint[]; -- NULL until its want is answered
    _weights json[];
    _next_lanes json;
    _limit_status weir.note;

    -- These make up the reply.
    _ids bigint[] := '{}';
    _started bigint[];
    _claimed_counts integer[] := array_fill(0, ARRAY[coalesce(cardinality(_counts), 0)]);
    _ready_counts bigint[];
    _behind_counts bigint[] := _claimed_counts;
    _priorities smallint[];
    _running_counts bigint[];
    _next_dues timestamptz[];
    _limit_statuses weir.note[];
    _blocks json[];
    _lane_reports json[];
    _record_version bigint;
BEGIN
    IF current_setting('transaction_isolation') = 'read committed' THEN -- The call's first transaction will do.
        _ignored := weir.set_up_transaction();
        _checked := weir.check_sequences();
    ELSE
        CALL weir.start_afresh();
    END IF;
    notices := '{}';
    posted := false;
    IF _number > _last_reply + 1 THEN -- The worker's previous exchange got no reply.
        CALL weir.keep_alive(_lease, _number, _now);
    END IF;
    _previous := weir.renew(
        _lease, _number, _last_reply, _ttl, _worker, _worker_queues, _concurrency, _worker_format, _now);
    IF _previous IS NULL THEN
        CALL weir.finish(notices, _heard_at => _now, _flush => false);
        RETURN;
    END IF;
    _lost_reply := _previous > _last_reply; -- An exchange took effect, and the worker does not know.

    IF _record <> '' THEN
        SELECT version INTO _record_version FROM weir.schedule WHERE name = _record;
    END IF;
    IF _survey THEN
        SELECT queues INTO _worker_queues FROM weir.worker WHERE lease = _lease;
    END IF;
    IF _close THEN
        PERFORM weir.lose_lease(_lease);
    END IF;
    IF _close OR _lost_reply THEN -- Jobs may have to go back to queues that the request does not mention.
        _queue_names := _queue_names
            || ARRAY(SELECT DISTINCT queue FROM weir.held WHERE lease = _lease AND queue <> ALL (_queue_names));
    ELSIF cardinality(_counts) > 1 THEN -- A single want is usually for a queue that does have a job.
        _glance := weir.glance_at_wants(_queue_names, _counts, _aheads, _runs, _steerings, _peeks, _now);
        _answered := _glance.answered;
        _ready_counts := _glance.ready_counts;
        _priorities := _glance.priorities;
        _running_counts := _glance.running_counts;
        _next_dues := _glance.next_dues;
    END IF;
    FOR _n IN 1..cardinality(_queue_names) LOOP
        CONTINUE WHEN _answered[_n] AND _last_steps[_n] = coalesce(_last_steps[_n - 1], 0)
            AND (_extra_ids IS NULL OR _queue_names[_n] <> ALL (_extra_queues));
        _busy := _busy || _n;
        _busy_names := _busy_names || _queue_names[_n];
    END LOOP;
    IF _busy IS NOT NULL THEN
        _checked := weir.lock_queues(_busy_names);
        _now := coalesce(_clock, clock_timestamp());
    END IF;
    IF _extra_ids IS NOT NULL THEN
        PERFORM weir.record_extras(
            _lease, _last_reply, _now, _extra_queues, _extra_tokens, _extra_ids, _names, _values, _topics, _posts);
    END IF;

    FOREACH _i IN ARRAY coalesce(_busy, '{}') LOOP
        _old := weir.get_queue(_queue_names[_i]);
        _queue := _old;
        _step := coalesce(_last_steps[_i - 1], 0) + 1;
        _claimed := NULL;
        _count := least(_counts[_i], _max_claims - cardinality(_ids));

        -- Try the shortcuts for a light load. Each does nothing unless the case is as simple as it looks.
        WHILE _last_steps[_i] - _step BETWEEN 0 AND 15 AND _verbs[_step] = 'succeed' AND NOT _lost_reply LOOP
            _succeeded := _queue.succeeded;
            _queue := weir.succeed_whole_claim(
                _queue, _lease, _tokens[_step], _first_ids[_step], _last_ids[_step], _durations[_step], _data[_step],
                _now);
            EXIT WHEN _queue.succeeded = _succeeded;
            _step := _step + 1;
        END LOOP;
        -- If no job waits, then it makes no difference whether successes are recorded before arrivals are absorbed.
        IF _step <= _last_steps[_i] AND _verbs[_last_steps[_i]] = 'succeed'
           AND _queue.ready = 0 AND _queue.scheduled = 0 AND NOT _lost_reply THEN
            _queue := weir.record_updates(
                _queue, _lease, _now, _step, _last_steps[_i],
                _verbs, _tokens, _first_ids, _last_ids, _durations, _delays, _data, _checkpoints);
            _step := _last_steps[_i] + 1;
        END IF;
        IF _step > _last_steps[_i] AND NOT _lost_reply THEN
            IF _counts[_i] IS NULL THEN -- The queue has no want, so its arrivals can be left for a claim.
                notices := notices || weir.put_queue(_old, _queue);
                CONTINUE;
            END IF;
            IF _queue.ready = 0 AND NOT _queue.paused AND (_queue.due_from <= _now + _aheads[_i]) IS NOT TRUE
               AND least(_count, _slots[_i]) > 0 AND _slot_bytes_left > 0 THEN
                _claim := weir.claim_arrivals(
                    _queue, least(_count, _slots[_i]), least(_slot_bytes_left, nullif(_slot_bytes[_i], 0)),
                    _steerings[_i], _runs[_i], _lease, _number, _now);
                _claimed := _claim.ids;
            END IF;
        END IF;

        IF _claimed IS NOT NULL THEN
            _queue := _claim.queue;
            _slot_bytes_left := _slot_bytes_left - _claim.size;
            _started := _started || _claimed;
            _weights := _claim.weights;
            _limit_status := _claim.limit_status;
            _next_lanes := NULL;
            _ready_counts[_i] := 0;
            _priorities[_i] := 0;
            _next_dues[_i] := NULL;
            IF _queue.due_from IS NOT NULL THEN
                _next_dues[_i] := (weir.next_due(_queue.name, _queue.due_from, _aheads[_i])).counts_as_due;
            END IF;
        ELSE
            _queue := weir.absorb(_queue, _now);
            IF _lost_reply THEN
                _queue := weir.release_lost_claims(_queue, _lease, _last_reply, _now);
            END IF;
            IF _step <= _last_steps[_i] THEN
                _queue := weir.record_updates(
                    _queue, _lease, _now, _step, _last_steps[_i],
                    _verbs, _tokens, _first_ids, _last_ids, _durations, _delays, _data, _checkpoints);
            END IF;
            IF _counts[_i] IS NOT NULL THEN
                _room := least(_slot_bytes_left, nullif(_slot_bytes[_i], 0));
                _claim := weir.claim(
                    _queue, weir.new_want(_count, least(_count, _slots[_i]), _bytes[_i], _room),
                    _steerings[_i], _peeks[_i], _runs[_i], _lease, _number, _aheads[_i], _now);
                _claimed := _claim.ids;
                _queue := _claim.queue;
                _slot_bytes_left := _slot_bytes_left - (_room - (_claim.want).room);
                _started := _started || _claim.started;
                _weights := _claim.weights;
                _limit_status := _claim.limit_status;
                _next_lanes := _claim.next_lanes;
                _ready_counts[_i] := _claim.ready;
                _priorities[_i] := _claim.priority;
                _next_dues[_i] := _claim.next_due;
            END IF;
        END IF;

        IF _claimed IS NOT NULL THEN
            _ids := _ids || _claimed;
            _claimed_counts[_i] := cardinality(_claimed);
            _behind_counts[_i] := _queue.ready - _ready_counts[_i];
            _running_counts[_i] := greatest(_queue.running, _queue.seats); -- A deleted job keeps its permit as it runs.
            IF NOT _limit_status IS NULL THEN
                _limit_status.want := _i;
                _limit_statuses := _limit_statuses || _limit_status;
            END IF;
            IF _runs[_i] > 0 AND _queue.governed THEN
                _blocks := _blocks || weir.blocks(_queue, _i, _claimed, _now);
            END IF;
            IF _weights IS NOT NULL OR _next_lanes IS NOT NULL THEN
                _lane_reports := _lane_reports
                    || json_build_object('want', _i, 'weights', _weights, 'next', _next_lanes);
            END IF;
        END IF;
        notices := notices || weir.put_queue(_old, _queue);
    END LOOP;
    reply := ROW(_now, _ids, _started, _claimed_counts, _ready_counts, _behind_counts, _priorities, _running_counts,
                 _next_dues, to_json(_limit_statuses), to_json(_blocks), to_json(_lane_reports),
                 coalesce(_record_version, 0));

    IF _close THEN
        IF _ids <> '{}' THEN -- The claimed jobs must be read before they are taken back.
            _read := weir.read_claims(_ids);
            jobs := _read.jobs;
            statuses := _read.statuses;
        END IF;
        notices := notices || (weir.abandon(_lease, weir.unlimited(), _now)).notices;
    END IF;
    posted := weir.has_posted();
    -- A mere heartbeat need not wait for the disk. If a crash loses it, that is a silence, which harms nobody.
    CALL weir.finish(
        notices, _heard_at => _now,
        _flush => _close OR _ids <> '{}' OR cardinality(_verbs) > 0 OR _extra_ids IS NOT NULL);

    -- The rest only reads, and the queues are no longer locked.
    IF _ids <> '{}' AND NOT _close THEN
        _read := weir.read_claims(_ids);
        jobs := _read.jobs;
        statuses := _read.statuses;
    END IF;
    IF _survey THEN
        occupied := weir.occupied_queues(_worker_queues);
    END IF;
    stops := ARRAY(SELECT id FROM weir.stop WHERE lease = _lease ORDER BY id);
    IF _previous <> _last_reply THEN
        SELECT coalesce(json_agg(claim ORDER BY id), '[]') INTO held
        FROM (
            SELECT weir.each_id(ids) AS id, queue, token FROM weir.held WHERE lease = _lease AND token < _number
        ) AS claim;
    END IF;
END $$;
