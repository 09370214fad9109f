-- Groups, dependencies and failure hooks for the public functions. This restates Links.Write, Links.Tags and Prepare of
-- the Go package internal/flow, which describes the formats. A test compares the two.

-- Returns a name as a JSON string, as Go writes it. NULL and '' give NULL.
CREATE OR REPLACE FUNCTION weir.json_name(_name text) RETURNS text
LANGUAGE sql STABLE AS $$
    SELECT replace(replace(to_json(nullif(_name, ''))::text, chr(8232), E'\\u2028'), chr(8233), E'\\u2029')
$$;

-- Returns a time as a JSON string, as Go writes it. A time before 1970 means "at once", and gives NULL.
CREATE OR REPLACE FUNCTION weir.json_time(_at timestamptz) RETURNS text
LANGUAGE sql STABLE AS $$
    SELECT CASE WHEN _at >= timestamptz 'epoch' THEN
        '"' || regexp_replace(to_char(_at AT TIME ZONE 'UTC', 'YYYY-MM-DD"T"HH24:MI:SS.US'), '[.]?0*$', '') || 'Z"'
    END
$$;

-- Joins fields such as '"a":1' into a JSON object. It leaves out those that are NULL.
CREATE OR REPLACE FUNCTION weir.json_fields(VARIADIC _fields text[]) RETURNS text
LANGUAGE sql STABLE AS $$ SELECT '{' || array_to_string(_fields, ',') || '}' $$;

-- Returns the part of a topic that stands for a key or for a group's name.
CREATE OR REPLACE FUNCTION weir.topic_hash(_name text) RETURNS text
LANGUAGE sql STABLE AS $$ SELECT left(encode(sha256(convert_to(_name, 'UTF8')), 'hex'), 24) $$;

-- Returns the topic of a group's messages, or NULL if _group is.
CREATE OR REPLACE FUNCTION weir.group_topic(_key text, _group text) RETURNS text
LANGUAGE sql STABLE AS $$ SELECT 'g' || weir.topic_hash(_key) || weir.topic_hash(_group) $$;

-- Returns a failure hook as a flow.Job, or NULL if _kind is. It has the default options and the payload {}.
CREATE OR REPLACE FUNCTION weir.hook_job(_kind text, _key text) RETURNS text
LANGUAGE sql STABLE AS $$
    SELECT CASE WHEN _kind IS NOT NULL THEN weir.json_fields(
        '"kind":' || weir.json_name(_kind),
        '"queue":' || weir.json_name(_kind),
        '"key":' || weir.json_name(_key),
        '"payload":"{}","attempts":25,"max_stalls":3,"backoff":1000000000')
    END
$$;

-- Checks the options that tie jobs to others. _replaces says whether the jobs replace or throttle their duplicates.
CREATE OR REPLACE FUNCTION weir.check_links(_group text, _after bigint[], _on_failure text, _replaces boolean)
RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    _max_after CONSTANT integer := 1000;
    _missing bigint;
BEGIN
    IF _group IS NOT NULL THEN
        PERFORM weir.check_name('group', _group);
    END IF;
    IF _on_failure IS NOT NULL THEN
        PERFORM weir.check_name('on-failure', _on_failure);
    END IF;
    IF weir.format() < 2 THEN
        RAISE 'a group, a dependency or a failure hook needs a store that older versions of weir are locked out of; '
            'run weir migrate --finalize'
            USING ERRCODE = 'object_not_in_prerequisite_state';
    END IF;

    IF _after IS NULL THEN
        RETURN;
    ELSIF cardinality(_after) > _max_after THEN
        PERFORM weir.refuse('after', format('a job can wait for at most %s others; for more, use a group', _max_after));
    ELSIF _replaces THEN
        PERFORM weir.refuse('after', 'a job that waits for others cannot replace or throttle its duplicates');
    ELSIF EXISTS (SELECT FROM unnest(_after) AS id WHERE id IS NULL) THEN
        PERFORM weir.refuse('after', 'one of its ids is NULL');
    END IF;
    SELECT min(id) INTO _missing
    FROM (SELECT unnest(_after) EXCEPT SELECT unnest(weir.existing_ids(weir.format(), _after))) AS missing (id);
    IF _missing IS NOT NULL THEN
        PERFORM weir.refuse('after', format(
            'there is no job %s; it never existed, or has been deleted or pruned', _missing));
    END IF;
END $$;

-- Returns a job's metadata together with its links. _link is as for weir.link_tags.
CREATE OR REPLACE FUNCTION weir.linked_meta(_meta bytea, _group text, _link text, _hook text) RETURNS bytea
LANGUAGE plpgsql AS $$
DECLARE
    _entries jsonb := coalesce(nullif(convert_from(_meta, 'UTF8'), ''), '{}');
BEGIN
    _entries := _entries || jsonb_strip_nulls(jsonb_build_object(
        'weir:group', _group,
        'weir:flow', nullif(weir.json_fields(_link, '"on_failure":' || _hook), '{}')));
    RETURN weir.check_size('metadata', convert_to(_entries::text, 'UTF8'), _limit => 16 << 10);
END $$;

-- Returns the tags of a key's jobs. _link has the JSON fields of a flow.link other than its key, or is NULL.
CREATE OR REPLACE FUNCTION weir.link_tags(_key text, _group text, _link text, _hook text)
RETURNS TABLE (topic text, flags integer, data text)
LANGUAGE sql STABLE AS $$
    SELECT weir.group_topic(_key, _group),
           weir.tag_on_open() | weir.tag_on_success() | weir.tag_on_other_end() | weir.tag_mergeable(),
           '{"member":' || weir.json_fields(
               '"key":' || weir.json_name(_key), '"name":' || weir.json_name(_group)) || '}'
    WHERE _group IS NOT NULL
    UNION ALL
    SELECT coalesce(weir.group_topic(_key, _group), 'm' || weir.topic_hash(_key)),
           weir.tag_on_other_end(),
           '{"add":[' || _hook || ']}'
    WHERE _hook IS NOT NULL
    UNION ALL
    SELECT 'l' || weir.topic_hash(_key),
           weir.tag_on_open() | weir.tag_hold_on_retry(),
           '{"link":' || weir.json_fields('"key":' || weir.json_name(_key), _link) || '}'
    WHERE _link IS NOT NULL
$$;

-- Returns the arguments of weir.add_unique that follow from the links of _count jobs. _keys is read with weir.nth.
-- _after is NULL unless the jobs wait. They are then held, and their tag keeps the time that they were given.
CREATE OR REPLACE FUNCTION weir.link_jobs(
    _count integer, _keys text[], _meta bytea, _delay interval, _run_at timestamptz,
    _group text, _after bigint[], _anyway boolean, _on_failure text,
    OUT metas bytea[], OUT delays interval[], OUT run_ats timestamptz[], OUT unless text[], OUT tagging weir.tagging)
LANGUAGE plpgsql SET plan_cache_mode = force_generic_plan SET jit = off AS $$
DECLARE
    _link text;
BEGIN
    delays := ARRAY[_delay];
    run_ats := ARRAY[_run_at];
    IF _after IS NOT NULL THEN
        _link := concat(
            '"after":[', array_to_string(_after, ','), ']',
            CASE WHEN _anyway THEN ',"anyway":true' END,
            ',"delay":' || nullif(1000 * weir.check_duration('delay', _delay), 0),
            ',"at":' || weir.json_time(_run_at));
        delays := '{0}';
        run_ats := ARRAY[weir.never()];
    END IF;

    -- A hook has its job's key. Without one, all jobs have the same metadata.
    metas := ARRAY(
        SELECT weir.linked_meta(_meta, _group, _link, weir.hook_job(_on_failure, key))
        FROM unnest(CASE WHEN _on_failure IS NULL THEN _keys[:1] ELSE _keys END) AS key);

    IF _group IS NOT NULL THEN
        unless := ARRAY(
            SELECT chr(1) || 'flow group ' || weir.group_topic(key, _group) || ' close 0'
            FROM (SELECT DISTINCT unnest(_keys) COLLATE "C" AS key) AS given);
    END IF;

    -- Consecutive jobs of one key share their tags. Their numbers all differ from their ranks by the same amount.
    SELECT array_agg(topic), array_agg(flags), array_agg(convert_to(data, 'UTF8')),
           array_agg(first_job), array_agg(last_job)
    INTO tagging
    FROM (
        SELECT key, min(n)::integer AS first_job,
               CASE cardinality(_keys) WHEN 1 THEN _count ELSE max(n)::integer END AS last_job
        FROM (
            SELECT key COLLATE "C", n, n - row_number() OVER (PARTITION BY key COLLATE "C" ORDER BY n) AS difference
            FROM unnest(_keys) WITH ORDINALITY AS given (key, n)
        ) AS ranked
        GROUP BY key, difference
    ) AS runs, weir.link_tags(key, _group, _link, weir.hook_job(_on_failure, key));
END $$;
