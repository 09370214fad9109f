-- Changing the settings of a queue or a key. NULL or 0 changes nothing, and limits
-- come as JSON with only the fields that change.

CREATE OR REPLACE FUNCTION weir.patch(_limits weir.limits, _fields text) RETURNS weir.limits
LANGUAGE sql STABLE AS $$
    SELECT CASE WHEN NOT jsonb_populate_record(_limits, _fields::jsonb) IS NULL THEN jsonb_populate_record(_limits, _fields::jsonb) END
$$;

-- Brings what follows from a queue's limits, and those of its keys, up to date.
CREATE OR REPLACE FUNCTION weir.retune(_q weir.queue) RETURNS weir.queue
LANGUAGE plpgsql AS $$
BEGIN
    IF _q.capped_keys > 0 OR (_q.limits).backlog > 0 OR (_q.key_limits).backlog > 0 THEN
        INSERT INTO weir.capped VALUES (_q.name) ON CONFLICT DO NOTHING;
    ELSE
        DELETE FROM weir.capped WHERE queue = _q.name;
    END IF;
    _q.governed := _q.slowed_keys > 0 OR weir.takes_seats(_q, weir.limits_of(_q, NULL));
    _q.work := _q.work + 1;
    RETURN _q;
END $$;

CREATE OR REPLACE PROCEDURE weir.configure_queue(
    _format integer, _clock timestamptz, _name text, _paused boolean, _ordered boolean, _share_time boolean, _limits text, _key_limits text,
    _reaches_keys boolean, _keep bigint, _keep_failed bigint, _keep_count bigint, INOUT notices text[])
LANGUAGE plpgsql AS $$
DECLARE
    _checked boolean := weir.check_format(_format);
    _now timestamptz;
    _old weir.queue;
    _q weir.queue;
    _from text := '';
    _keys text[];
BEGIN
    CALL weir.start_afresh();
    _old := weir.lock_queue(_name);
    _now := coalesce(_clock, clock_timestamp());
    _q := weir.absorb(_old, _now);
    _q.paused := coalesce(_paused, _q.paused);
    _q.ordered := coalesce(_ordered, _q.ordered);
    _q.share_time := coalesce(_share_time, _q.share_time);
    _q.limits := weir.patch(_q.limits, _limits);
    _q.key_limits := weir.patch(_q.key_limits, _key_limits);
    _q.keep := coalesce(nullif(_keep, 0), _q.keep);
    _q.keep_failed := coalesce(nullif(_keep_failed, 0), _q.keep_failed);
    _q.keep_count := coalesce(nullif(_keep_count, 0), _q.keep_count);
    _q.turn := weir.adjust_turn(_q.limits, _q.turn, weir.micros(_now));
    _q := weir.retune(_q);
    notices := weir.put_queue(_old, weir.stir_keys(_q, weir.seat_held(_q), _now));

    WHILE _reaches_keys AND _from IS NOT NULL LOOP
        CALL weir.start_afresh();
        _old := weir.lock_queue(_name);
        _now := coalesce(_clock, clock_timestamp());
        _keys := ARRAY(SELECT key FROM weir.key WHERE queue = _name AND key >= _from ORDER BY key LIMIT 1001);
        _from := _keys[1001];
        _q := weir.stir_keys(weir.absorb(_old, _now), (SELECT array_agg(weir.review(key)) FROM unnest(_keys[:1000]) AS key), _now);
        PERFORM weir.put_queue(_old, _q);
    END LOOP;
    CALL weir.finish(notices, NULL, true);
END $$;

CREATE OR REPLACE PROCEDURE weir.configure_key(
    _format integer, _clock timestamptz, _name text, _key text, _paused boolean, _weight bigint, _limits text, INOUT notices text[])
LANGUAGE plpgsql AS $$
DECLARE
    _checked boolean := weir.check_format(_format);
    _now timestamptz;
    _old weir.queue;
    _q weir.queue;
    _found record;
    _was weir.key;
    _k weir.key;
    _stirs weir.stir[] := ARRAY[weir.review(_key)];
BEGIN
    CALL weir.start_afresh();
    _old := weir.lock_queue(_name);
    _now := coalesce(_clock, clock_timestamp());
    _q := weir.absorb(_old, _now);
    SELECT * INTO _found FROM weir.find_key(_name, _key);
    _was := coalesce(_found.k, weir.blank_key(_name, _key));
    _k := _was;
    _k.paused := coalesce(_paused, _k.paused);
    _k.snoozed_until := CASE WHEN NOT _paused THEN 0 ELSE _k.snoozed_until END;
    _k.weight := coalesce(nullif(_weight, 0), _k.weight);
    _k.limits := weir.patch(_k.limits, _limits);
    PERFORM weir.put_keys(ARRAY[_found.tid], ARRAY[_k]);

    _q.slowed_keys := _q.slowed_keys + weir.slows(_k.limits)::integer - weir.slows(_was.limits)::integer;
    _q.capped_keys := _q.capped_keys + ((_k.limits).backlog > 0 IS TRUE)::integer - ((_was.limits).backlog > 0 IS TRUE)::integer;
    _q := weir.retune(_q);
    IF weir.takes_seats(_q, weir.limits_of(_q, _k.limits)) AND NOT weir.takes_seats(_q, weir.limits_of(_q, _was.limits)) THEN
        _stirs := _stirs || weir.seat_held(_q);
    END IF;
    notices := weir.put_queue(_old, weir.stir_keys(_q, _stirs, _now));
    CALL weir.finish(notices, NULL, true);
END $$;
