-- Changing the settings of a queue or a key. An argument that is NULL or 0 changes nothing. Limits come as a JSON
-- object with only the fields that change.

-- Returns _limits with the given fields replaced, or NULL if no limit is left.
CREATE OR REPLACE FUNCTION weir.patch_limits(_limits weir.limits, _fields text) RETURNS weir.limits
LANGUAGE sql STABLE AS $$
    SELECT CASE WHEN NOT jsonb_populate_record(_limits, _fields::jsonb) IS NULL
                THEN jsonb_populate_record(_limits, _fields::jsonb) END
$$;

-- Updates weir.capped and the column governed, which both follow from the limits of a queue and its keys. It also makes
-- workers look at the queue again.
CREATE OR REPLACE FUNCTION weir.settings_changed(_queue weir.queue) RETURNS weir.queue
LANGUAGE plpgsql AS $$
BEGIN
    IF _queue.capped_keys > 0 OR (_queue.limits).backlog > 0 OR (_queue.key_limits).backlog > 0 THEN
        INSERT INTO weir.capped VALUES (_queue.name) ON CONFLICT DO NOTHING;
    ELSE
        DELETE FROM weir.capped WHERE queue = _queue.name;
    END IF;
    _queue.governed := weir.is_governed(_queue);
    _queue.work := _queue.work + 1;
    RETURN _queue;
END $$;

-- Recomputes every stored key of a queue. Each batch has a transaction of its own, so that claims can go on meanwhile.
CREATE OR REPLACE PROCEDURE weir.recompute_all_keys(_name text, _clock timestamptz)
LANGUAGE plpgsql AS $$
DECLARE
    _batch_size CONSTANT integer := 1000;
    _from text := '';
    _keys text[];
    _key_changes weir.stir[];
    _now timestamptz;
    _old weir.queue;
    _queue weir.queue;
BEGIN
    WHILE _from IS NOT NULL LOOP
        CALL weir.start_afresh();
        _old := weir.lock_queue(_name);
        _now := coalesce(_clock, clock_timestamp());
        _keys := ARRAY(
            SELECT key FROM weir.key WHERE queue = _name AND key >= _from ORDER BY key LIMIT _batch_size + 1);
        _from := _keys[_batch_size + 1];
        SELECT array_agg(weir.mark_dirty(key)) INTO _key_changes FROM unnest(_keys[:_batch_size]) AS key;
        _queue := weir.absorb(_old, _now);
        _queue := weir.change_keys(_queue, _key_changes, _now);
        PERFORM weir.put_queue(_old, _queue);
    END LOOP;
END $$;

-- _reaches_keys says that the change can block or unblock the queue's keys.
CREATE OR REPLACE PROCEDURE weir.configure_queue(
    _format integer, _clock timestamptz, _name text, _paused boolean, _ordered boolean, _share_time boolean,
    _limits text, _key_limits text, _reaches_keys boolean, _keep bigint, _keep_failed bigint, _keep_count bigint,
    INOUT notices text[])
LANGUAGE plpgsql AS $$
DECLARE
    _checked boolean := weir.check_format(_format);
    _now timestamptz;
    _old weir.queue;
    _queue weir.queue;
BEGIN
    CALL weir.start_afresh();
    _old := weir.lock_queue(_name);
    _now := coalesce(_clock, clock_timestamp());
    _queue := weir.absorb(_old, _now);

    _queue.paused := coalesce(_paused, _queue.paused);
    _queue.ordered := coalesce(_ordered, _queue.ordered);
    _queue.limits := weir.patch_limits(_queue.limits, _limits);
    _queue.key_limits := weir.patch_limits(_queue.key_limits, _key_limits);
    _queue.keep := coalesce(nullif(_keep, 0), _queue.keep);
    _queue.keep_failed := coalesce(nullif(_keep_failed, 0), _queue.keep_failed);
    _queue.keep_count := coalesce(nullif(_keep_count, 0), _queue.keep_count);
    IF _share_time THEN
        DELETE FROM weir.job_sharing WHERE queue = _name;
    ELSIF NOT _share_time THEN
        INSERT INTO weir.job_sharing VALUES (_name) ON CONFLICT DO NOTHING;
    END IF;

    _queue.turn := weir.adjust_rate(_queue.limits, _queue.turn, weir.micros(_now));
    _queue := weir.settings_changed(_queue);
    _queue := weir.change_keys(_queue, weir.take_missing_permits(_queue), _now);
    notices := weir.put_queue(_old, _queue);

    IF _reaches_keys THEN
        CALL weir.recompute_all_keys(_name, _clock);
    END IF;
    CALL weir.finish(notices, _heard_at => NULL, _flush => true);
END $$;

CREATE OR REPLACE FUNCTION weir.has_cap(_limits weir.limits) RETURNS boolean
LANGUAGE sql IMMUTABLE AS $$ SELECT (_limits.backlog > 0) IS TRUE $$;

CREATE OR REPLACE PROCEDURE weir.configure_key(
    _format integer, _clock timestamptz, _name text, _key text, _paused boolean, _weight bigint, _limits text,
    INOUT notices text[])
LANGUAGE plpgsql AS $$
DECLARE
    _checked boolean := weir.check_format(_format);
    _now timestamptz;
    _old weir.queue;
    _queue weir.queue;
    _found record;
    _before weir.key;
    _after weir.key;
    _key_changes weir.stir[] := ARRAY[weir.mark_dirty(_key)];
BEGIN
    CALL weir.start_afresh();
    _old := weir.lock_queue(_name);
    _now := coalesce(_clock, clock_timestamp());
    _queue := weir.absorb(_old, _now);

    SELECT * INTO _found FROM weir.find_key(_name, _key);
    _before := coalesce(_found.key_row, weir.blank_key(_name, _key));
    _after := _before;
    _after.paused := coalesce(_paused, _before.paused);
    IF _paused IS FALSE THEN -- Resuming a key also ends its snooze.
        _after.snoozed_until := 0;
    END IF;
    _after.weight := coalesce(nullif(_weight, 0), _before.weight);
    _after.limits := weir.patch_limits(_before.limits, _limits);
    PERFORM weir.put_keys(ARRAY[_found.tid], ARRAY[_after]);

    _queue.slowed_keys := _queue.slowed_keys + weir.slows(_after.limits)::integer - weir.slows(_before.limits)::integer;
    _queue.capped_keys := _queue.capped_keys
        + weir.has_cap(_after.limits)::integer - weir.has_cap(_before.limits)::integer;
    _queue := weir.settings_changed(_queue);
    IF weir.needs_permits(_queue, weir.limits_of(_queue, _after.limits))
       AND NOT weir.needs_permits(_queue, weir.limits_of(_queue, _before.limits)) THEN
        _key_changes := _key_changes || weir.take_missing_permits(_queue);
    END IF;
    _queue := weir.change_keys(_queue, _key_changes, _now);
    notices := weir.put_queue(_old, _queue);
    CALL weir.finish(notices, _heard_at => NULL, _flush => true);
END $$;
