-- The exchange, which is the one call that a worker makes. The comment on store.Request gives its contract.

-- Records a worker's updates about one queue. The arrays are those of weir.exchange, and cover all queues.
CREATE OR REPLACE FUNCTION weir.record_updates(
    _queue weir.queue, _lease bigint, _now timestamptz,
    _verbs text[], _step_queues text[], _tokens bigint[], _first_ids bigint[], _last_ids bigint[],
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
        SELECT unnest(_verbs) AS verb,
               unnest(_step_queues) AS queue,
               ROW(unnest(_verbs), unnest(_tokens), unnest(_first_ids), unnest(_last_ids),
                   unnest(_durations), unnest(_delays), unnest(_data), unnest(_checkpoints))::weir.step AS step
    ) AS updates
    WHERE queue = _queue.name;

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
--   reply     the time, the claimed ids and the answer to each want, or NULL if the lease is lost
--   jobs      the claimed jobs, as weir.read_claims gives them
--   statuses  likewise
--   stops     the held jobs that the worker is to stop
--   held      all that the lease held before this exchange, or NULL if the worker has missed no reply
CREATE OR REPLACE PROCEDURE weir.exchange(
    _format integer, _clock timestamptz,
    _lease bigint, _number bigint, _last_reply bigint, _ttl bigint, _close boolean,
    -- The worker, which is given only until it has had a reply.
    _worker text, _worker_queues text[], _concurrency integer, _worker_format integer,
    -- Each queue that the request mentions. The queues of the wants come first.
    _queue_names text[],
    -- The wants, as an array for each field of store.Want.
    _counts integer[], _slots integer[], _bytes bigint[], _aheads interval[], _slot_bytes bigint[], _runs integer[],
    _steerings text[],
    -- The updates, as an array for each field of store.Step.
    _verbs text[], _step_queues text[], _tokens bigint[], _first_ids bigint[], _last_ids bigint[],
    _durations interval[], _delays interval[], _data bytea[], _checkpoints bytea[],
    INOUT reply record, INOUT jobs record, INOUT statuses record, INOUT stops bigint[], INOUT held json,
    INOUT notices text[])
LANGUAGE plpgsql AS $$
DECLARE
    _checked boolean := weir.check_format(_format);
    _now timestamptz := coalesce(_clock, clock_timestamp());
    _slot_bytes_left bigint := 128 << 20; -- The jobs are returned in arrays, and an array cannot pass 1 GiB.
    _previous bigint;
    _lost_reply boolean;
    _read record;

    -- These are about one queue.
    _old weir.queue;
    _queue weir.queue;
    _has_updates boolean;
    _direct record;
    _direct_ids bigint[];
    _weights json[];
    _want weir.want;
    _claim record;
    _limit_status weir.note;

    -- These make up the reply.
    _ids bigint[] := '{}';
    _started bigint[];
    _claimed_counts integer[];
    _ready_counts bigint[];
    _priorities smallint[];
    _running_counts bigint[];
    _next_dues timestamptz[];
    _limit_statuses weir.note[];
    _blocks json[];
    _lane_reports json[];
BEGIN
    CALL weir.start_afresh();
    notices := '{}';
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

    IF _close THEN
        PERFORM weir.lose_lease(_lease);
    END IF;
    IF _close OR _lost_reply THEN -- Jobs may have to go back to queues that the request does not mention.
        _queue_names := _queue_names
            || ARRAY(SELECT DISTINCT queue FROM weir.held WHERE lease = _lease AND queue <> ALL (_queue_names));
    END IF;
    PERFORM weir.lock_queues(_queue_names);
    _now := coalesce(_clock, clock_timestamp());

    FOR _i IN 1..cardinality(_queue_names) LOOP
        _old := weir.get_queue(_queue_names[_i]);
        _queue := _old;

        -- Try the shortcuts for a light load. Each does nothing unless the case is as simple as it looks.
        IF _verbs = '{succeed}' AND _step_queues[1] = _queue.name AND NOT _lost_reply AND _queue.seats = 0 THEN
            _queue := weir.succeed_whole_claim(
                _queue, _lease, _tokens[1], _first_ids[1], _last_ids[1], _durations[1], _data[1], _now);
        END IF;
        _has_updates := (_queue.name = ANY (_step_queues)) IS TRUE AND _queue.succeeded = _old.succeeded;
        _direct_ids := NULL;
        _weights := NULL;
        IF _queue.ready = 0 AND _queue.seats = 0 AND NOT _queue.governed
           AND _slots[_i] > 0 AND _slot_bytes_left > 0 AND NOT _has_updates AND NOT _lost_reply THEN
            _direct := weir.claim_lone_arrival(_queue, _steerings[_i], _lease, _number, _aheads[_i], _now);
            _queue := _direct.queue;
            _direct_ids := _direct.ids;
            _weights := _direct.weights;
            _slot_bytes_left := _slot_bytes_left - _direct.size;
        END IF;

        IF _direct_ids IS NULL THEN
            _queue := weir.absorb(_queue, _now);
        END IF;
        IF _lost_reply THEN
            _queue := weir.release_lost_claims(_queue, _lease, _last_reply, _now);
        END IF;
        IF _has_updates THEN
            _queue := weir.record_updates(
                _queue, _lease, _now,
                _verbs, _step_queues, _tokens, _first_ids, _last_ids, _durations, _delays, _data, _checkpoints);
        END IF;

        IF _i <= cardinality(_counts) THEN -- The queue has a want.
            _want := weir.new_want(
                _counts[_i], _slots[_i], _bytes[_i], least(_slot_bytes_left, nullif(_slot_bytes[_i], 0)));
            _claim := weir.claim(_queue, _want, _steerings[_i], _runs[_i], _lease, _number, _aheads[_i], _now);
            _queue := _claim.queue;
            _slot_bytes_left := _slot_bytes_left - (_want.room - (_claim.want).room);

            _ids := _ids || _direct_ids || _claim.ids;
            _started := _started || _direct_ids || _claim.started;
            _claimed_counts[_i] := cardinality(_direct_ids || _claim.ids);
            _ready_counts[_i] := _claim.ready;
            _priorities[_i] := _claim.priority;
            _running_counts[_i] := greatest(_queue.running, _queue.seats); -- A deleted job keeps its permit as it runs.
            _next_dues[_i] := _claim.next_due;
            IF NOT _claim.limit_status IS NULL THEN
                _limit_status := _claim.limit_status;
                _limit_status.want := _i;
                _limit_statuses := _limit_statuses || _limit_status;
            END IF;
            IF _runs[_i] > 0 AND _queue.governed THEN
                _blocks := _blocks || weir.blocks(_queue, _i, _claim.ids, _now);
            END IF;
            _weights := _weights || _claim.weights;
            IF _weights IS NOT NULL OR _claim.next_lanes IS NOT NULL THEN
                _lane_reports := _lane_reports
                    || json_build_object('want', _i, 'weights', _weights, 'next', _claim.next_lanes);
            END IF;
        END IF;
        notices := notices || weir.put_queue(_old, _queue);
    END LOOP;
    reply := ROW(_now, _ids, _started, _claimed_counts, _ready_counts, _priorities, _running_counts, _next_dues,
                 to_json(_limit_statuses), to_json(_blocks), to_json(_lane_reports));

    IF _close THEN
        IF _ids <> '{}' THEN -- The claimed jobs must be read before they are taken back.
            _read := weir.read_claims(_ids);
            jobs := _read.jobs;
            statuses := _read.statuses;
        END IF;
        notices := notices || (weir.abandon(_lease, weir.unlimited(), _now)).notices;
    END IF;
    -- A mere heartbeat need not wait for the disk. If a crash loses it, that is a silence, which harms nobody.
    CALL weir.finish(notices, _heard_at => _now, _flush => _close OR _ids <> '{}' OR cardinality(_verbs) > 0);

    -- The rest only reads, and the queues are no longer locked.
    IF _ids <> '{}' AND NOT _close THEN
        _read := weir.read_claims(_ids);
        jobs := _read.jobs;
        statuses := _read.statuses;
    END IF;
    stops := ARRAY(SELECT id FROM weir.stop WHERE lease = _lease ORDER BY id);
    IF _previous <> _last_reply THEN
        SELECT coalesce(json_agg(claim ORDER BY id), '[]') INTO held
        FROM (
            SELECT weir.each_id(ids) AS id, queue, token FROM weir.held WHERE lease = _lease AND token < _number
        ) AS claim;
    END IF;
END $$;
