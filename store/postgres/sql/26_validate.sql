-- Checks of the arguments of the public SQL functions. They restate the checks of the Go package weir. Most return the
-- value that they have checked, in the form that weir.add_jobs takes.

-- Raises the error for a bad value, with the field as the error's column.
CREATE OR REPLACE FUNCTION weir.refuse(_field text, _reason text) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    RAISE 'invalid %: %', _field, _reason USING ERRCODE = 'invalid_parameter_value', COLUMN = _field;
END $$;

-- Raises the error for a full backlog. _overflow is an element of what weir.refusals returns. NULL raises nothing.
CREATE OR REPLACE FUNCTION weir.refuse_overflow(_overflow json) RETURNS void
LANGUAGE plpgsql STRICT AS $$
BEGIN
    RAISE 'too many pending jobs, try again later: %queue % has % waiting, and its limit is %',
        coalesce('key ' || to_json(_overflow ->> 'key') || ' of ', ''),
        _overflow -> 'queue',
        _overflow -> 'waiting',
        _overflow -> 'limit'
        USING ERRCODE = 'configuration_limit_exceeded';
END $$;

-- Checks a name that may be empty or NULL.
CREATE OR REPLACE FUNCTION weir.check_key(_field text, _key text) RETURNS text
LANGUAGE plpgsql AS $$
BEGIN
    IF octet_length(_key) > 255 THEN
        PERFORM weir.refuse(_field, format(
            E'%s\u2026 is %s bytes long, and the limit is 255', to_json(left(_key, 40)), octet_length(_key)));
    ELSIF _key COLLATE "C" ~ E'[\\u0001-\\u001f\\u007f-\\u009f]' THEN
        PERFORM weir.refuse(_field, format('%s has a control character', to_json(_key)));
    END IF;
    RETURN coalesce(_key, '');
END $$;

-- Checks a name that must not be empty.
CREATE OR REPLACE FUNCTION weir.check_name(_field text, _name text) RETURNS text
LANGUAGE plpgsql AS $$
BEGIN
    IF coalesce(_name, '') = '' THEN
        PERFORM weir.refuse(_field, 'it is empty');
    END IF;
    RETURN weir.check_key(_field, _name);
END $$;

CREATE OR REPLACE FUNCTION weir.check_range(_field text, _value integer, _least integer, _most integer) RETURNS integer
LANGUAGE plpgsql AS $$
BEGIN
    IF _value NOT BETWEEN _least AND _most THEN
        PERFORM weir.refuse(_field, format('%s is not between %s and %s', _value, _least, _most));
    END IF;
    RETURN _value;
END $$;

-- A century of 365-day years. It is in hours, so that its length is the same in every time zone.
CREATE OR REPLACE FUNCTION weir.max_duration() RETURNS interval
LANGUAGE sql IMMUTABLE AS $$ SELECT make_interval(hours => 100 * 365 * 24) $$;

-- Returns the duration in microseconds, so that a day is 24 hours in every time zone. NULL gives 0.
CREATE OR REPLACE FUNCTION weir.check_duration(_field text, _duration interval) RETURNS bigint
LANGUAGE plpgsql AS $$
BEGIN
    IF extract(epoch FROM _duration) < 0 THEN
        PERFORM weir.refuse(_field, format('%s is negative', _duration));
    ELSIF extract(epoch FROM _duration) > extract(epoch FROM weir.max_duration()) THEN
        PERFORM weir.refuse(_field, format('%s is more than 100 years', _duration));
    END IF;
    RETURN coalesce(extract(epoch FROM _duration) * 1000000, 0);
END $$;

CREATE OR REPLACE FUNCTION weir.check_size(_field text, _data bytea, _limit bigint) RETURNS bytea
LANGUAGE plpgsql AS $$
BEGIN
    IF length(_data) > _limit THEN
        PERFORM weir.refuse(_field, format(
            'it is %s bytes long, and the limit is %s; store large data elsewhere and pass a reference',
            length(_data), _limit));
    END IF;
    RETURN _data;
END $$;

-- How deeply the arrays and objects of a payload can be nested.
CREATE OR REPLACE FUNCTION weir.max_depth() RETURNS integer
LANGUAGE sql IMMUTABLE AS $$ SELECT 500 $$;

-- Refuses JSON that is nested too deeply.
CREATE OR REPLACE FUNCTION weir.check_depth(_field text, _json text) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    _brackets text;
    _depth bigint;
BEGIN
    -- Counting the opening brackets is far quicker than what follows, and settles nearly every case.
    IF octet_length(_json) - octet_length(replace(replace(_json, '[', ''), '{', '')) <= weir.max_depth() THEN
        RETURN;
    END IF;
    -- Remove escaped backslashes and quotes, and then the strings and all else that is not a bracket.
    _brackets := replace(replace(_json, E'\\\\', ''), E'\\"', '');
    _brackets := regexp_replace(_brackets, '"[^"]*"|[^][{}"]+', '', 'g');
    SELECT max(depth) INTO _depth
    FROM (
        SELECT sum(CASE WHEN bracket IN ('[', '{') THEN 1 ELSE -1 END)
                   OVER (ORDER BY n ROWS UNBOUNDED PRECEDING) AS depth
        FROM unnest(string_to_array(_brackets, NULL)) WITH ORDINALITY AS brackets (bracket, n)
    ) AS depths;
    IF _depth > weir.max_depth() THEN
        PERFORM weir.refuse(_field, format(
            'it is nested more than %s deep; flatten it, or pass it as a string', weir.max_depth()));
    END IF;
END $$;

-- Checks that each payload is JSON, and that neither it nor the batch is too large.
CREATE OR REPLACE FUNCTION weir.check_payloads(_payloads text[]) RETURNS bytea[]
LANGUAGE plpgsql AS $$
DECLARE
    _max_jobs CONSTANT integer := 100000;
    _max_batch_bytes CONSTANT integer := 256 << 20;
    _max_bytes bigint := coalesce(nullif(current_setting('weir_option.max_payload', true), '')::bigint, 1 << 20);
    _checked bytea[] := '{}';
    _bytes bigint := 0;
    _payload text;
    _parsed json;
    _detail text;
BEGIN
    IF cardinality(_payloads) > _max_jobs THEN
        PERFORM weir.refuse('batch', format(
            'it has %s jobs, and the limit is %s; split it', cardinality(_payloads), _max_jobs));
    END IF;
    FOREACH _payload IN ARRAY _payloads LOOP
        IF _payload IS NULL THEN
            PERFORM weir.refuse('payload', 'it is NULL; for the JSON value, pass ''null''');
        END IF;
        _checked := _checked || weir.check_size('payload', convert_to(_payload, 'UTF8'), _max_bytes);
        _bytes := _bytes + octet_length(_payload);
        IF octet_length(_payload) > 2 * weir.max_depth() THEN -- Each level of nesting takes two brackets.
            PERFORM weir.check_depth('payload', _payload);
        END IF;
        _parsed := _payload::json;
    END LOOP;
    IF _bytes > _max_batch_bytes THEN
        PERFORM weir.refuse(
            'batch', format('it has %s bytes, and the limit is %s; split it', _bytes, _max_batch_bytes));
    END IF;
    RETURN _checked;
EXCEPTION WHEN invalid_text_representation THEN
    GET STACKED DIAGNOSTICS _detail = PG_EXCEPTION_DETAIL;
    IF _payload IS NULL THEN -- The error is not about a payload.
        RAISE;
    END IF;
    PERFORM weir.refuse('payload', format('%s is not JSON: %s', to_json(left(_payload, 40)), _detail));
END $$;

-- Begins the names of the entries in a job's metadata that say what it costs. It is store.CostPrefix.
CREATE OR REPLACE FUNCTION weir.cost_prefix() RETURNS text
LANGUAGE sql IMMUTABLE AS $$ SELECT 'weir:cost:' $$;

-- Checks an object that has a cost for each of some limits, and returns the entries of the metadata that store them.
CREATE OR REPLACE FUNCTION weir.check_costs(_costs jsonb) RETURNS jsonb
LANGUAGE plpgsql AS $$
DECLARE
    _max_cost CONSTANT bigint := 1000000000000;
    _entries jsonb := '{}';
    _limit text;
    _cost numeric;
BEGIN
    IF jsonb_typeof(_costs) <> 'object' OR _costs @? 'strict $.* ? (@.type() != "number" || @ != @.floor())' THEN
        PERFORM weir.refuse('costs', 'they must be a JSON object whose values are whole numbers');
    END IF;
    FOR _limit, _cost IN SELECT key, trunc(value::numeric) FROM jsonb_each(_costs) LOOP
        PERFORM weir.check_name('cost''s limit', _limit);
        IF _cost NOT BETWEEN 0 AND _max_cost THEN
            PERFORM weir.refuse('cost', format('%s is not between 0 and %s', _cost, _max_cost));
        END IF;
        _entries := _entries || jsonb_build_object(weir.cost_prefix() || _limit, _cost::text);
    END LOOP;
    RETURN _entries;
END $$;

-- Returns a job's metadata as it is stored, which is together with its costs.
CREATE OR REPLACE FUNCTION weir.check_meta(_meta jsonb, _costs jsonb) RETURNS bytea
LANGUAGE plpgsql AS $$
BEGIN
    _meta := coalesce(_meta, '{}');
    _costs := coalesce(_costs, '{}');
    IF _meta = '{}' AND _costs = '{}' THEN
        RETURN '';
    ELSIF jsonb_typeof(_meta) <> 'object' OR _meta @? 'strict $.* ? (@.type() != "string")' THEN
        PERFORM weir.refuse('metadata', 'it must be a JSON object whose values are strings');
    END IF;
    PERFORM weir.check_name('metadata name', name) FROM jsonb_object_keys(_meta) AS name;
    IF EXISTS (SELECT FROM jsonb_object_keys(_meta) AS name WHERE starts_with(name, weir.cost_prefix())) THEN
        PERFORM weir.refuse('metadata name', format('names that begin with "%s" are reserved', weir.cost_prefix()));
    END IF;
    PERFORM weir.refuse('metadata name', format('"%s" is reserved', name))
    FROM unnest('{weir:group, weir:flow}'::text[]) AS name
    WHERE _meta ? name;
    _meta := _meta || weir.check_costs(_costs);
    RETURN weir.check_size('metadata', convert_to(_meta::text, 'UTF8'), _limit => 16 << 10);
END $$;

-- Checks the name of a sequence, for jobs whose policy for duplicates is _on_duplicate.
CREATE OR REPLACE FUNCTION weir.check_sequence(_sequence text, _on_duplicate text) RETURNS text
LANGUAGE plpgsql AS $$
BEGIN
    PERFORM weir.check_name('sequence', _sequence);
    IF _on_duplicate <> 'skip' THEN
        PERFORM weir.refuse('sequence', 'a job in a sequence cannot replace or throttle its duplicates');
    END IF;
    RETURN _sequence;
END $$;

-- Refuses a feature if a live worker is older than the format that introduced it, as upgrade.Require does. It runs with
-- its owner's rights, so that a producer's role need not be able to see workers.
CREATE OR REPLACE FUNCTION weir.require_format(_needed integer, _feature text) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    _names text;
BEGIN
    IF weir.format() >= _needed THEN
        RETURN;
    END IF;
    SELECT string_agg(to_json(name)::text, ', ') INTO _names
    FROM weir.lease_record
    WHERE format < _needed AND NOT lost AND expires_at > clock_timestamp();
    IF _names IS NOT NULL THEN
        RAISE '% needs format %, but workers of an older version of weir are using the store, and would mishandle it: '
            '%; upgrade them first', _feature, _needed, _names
            USING ERRCODE = 'object_not_in_prerequisite_state';
    END IF;
END $$;

-- Returns the number of a policy for duplicates. _named says whether the jobs have unique names.
CREATE OR REPLACE FUNCTION weir.check_policy(_on_duplicate text, _max_wait interval, _named boolean) RETURNS integer
LANGUAGE plpgsql AS $$
DECLARE
    _policy integer := CASE coalesce(_on_duplicate, 'skip')
        WHEN 'skip' THEN weir.policy_skip()
        WHEN 'replace' THEN weir.policy_replace()
        WHEN 'throttle' THEN weir.policy_throttle()
    END;
BEGIN
    IF _policy IS NULL THEN
        PERFORM weir.refuse('on-duplicate', format(
            '%s is not skip, replace or throttle', to_json(left(_on_duplicate, 40))));
    ELSIF _max_wait > '0' AND _policy <> weir.policy_replace() AND _named THEN
        PERFORM weir.refuse('max wait', 'it is for a job that replaces its duplicates');
    END IF;
    RETURN _policy;
END $$;
