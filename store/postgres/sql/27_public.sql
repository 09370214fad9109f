-- The stable interface for people, triggers and other languages: weir.jobs, weir.enqueue, weir.enqueue_many and
-- weir.enqueue_each. Nothing else in the schema is public. docs/postgres.md describes them.

-- Returns metadata without the entries that store costs and links, or NULL if it has no others. It works on the text,
-- because PostgreSQL cannot take JSON apart that has the character NUL. It does not call weir.cost_prefix, because a
-- role that reads weir.jobs through another view may have no rights to the schema.
CREATE OR REPLACE FUNCTION weir.visible_meta(_meta text) RETURNS json
LANGUAGE plpgsql IMMUTABLE STRICT AS $$
DECLARE
    _text CONSTANT text := E'(?:[^"\\\\]|\\\\.)*';
    _hidden CONSTANT text := '"weir:(?:cost:' || _text || '|group|flow)": ?"' || _text || '"';
BEGIN
    IF strpos(_meta, '"weir:') = 0 THEN
        RETURN _meta;
    END IF;
    _meta := regexp_replace(_meta, ', ?' || _hidden, '', 'g');
    _meta := regexp_replace(_meta, '^[{]' || _hidden || ',? ?', '{');
    RETURN nullif(_meta, '{}');
END $$;

-- Returns the name of the group in a job's metadata, or NULL. It too works on the text.
CREATE OR REPLACE FUNCTION weir.group_in(_meta text) RETURNS text
LANGUAGE sql IMMUTABLE AS $$
    SELECT substring(_meta FROM E'[{,] ?"weir:group": ?("(?:[^"\\\\]|\\\\.)*")')::json #>> '{}'
$$;

CREATE OR REPLACE VIEW weir.jobs AS
SELECT id, kind, queue, key, priority, state,
       convert_from(payload, 'UTF8')::json    AS payload,
       weir.visible_meta(convert_from(meta, 'UTF8')) AS meta,
       spent                                  AS attempts_spent,
       attempts                               AS max_attempts,
       stalls,
       max_stalls,
       weir.span(backoff / 1000)              AS backoff,
       weir.span(nullif(timeout, 0) / 1000)   AS timeout,
       convert_from(result, 'UTF8')::json     AS result,
       nullif(error, '')                      AS error,
       convert_from(progress, 'UTF8')::json   AS progress,
       convert_from(checkpoint, 'UTF8')::json AS checkpoint,
       nullif(worker, '')                     AS worker,
       cancelling, created_at, updated_at,
       CASE WHEN has_due_time THEN run_at END AS run_at,
       started_at, finished_at,
       CASE WHEN run_at <> weir.never() THEN expires_at END AS expires_at,
       split_part(unique_name, chr(31), 1)    AS unique_name, -- without the kind that weir.qualify may have added
       unique_for, sequence, urgent,
       weir.group_in(convert_from(meta, 'UTF8')) AS group_name
FROM weir.job_record, LATERAL (
    -- A job that waits for others has no due time, and neither has one that waits in a step with no timeout.
    SELECT run_at <> weir.never() AND NOT (attached AND run_at - updated_at > weir.max_duration() / 2) AS has_due_time
) AS derived;

-- Finds the payloads of one call that share a key and a unique name. Only one job is added for them: the first if the
-- policy is to skip, and otherwise the last. For each payload, chosen has the number of the payload that stands for it,
-- and firsts has the number of the first with its name.
CREATE OR REPLACE FUNCTION weir.deduplicate(
    _keys text[], _names text[], _policy integer, OUT chosen integer[], OUT firsts integer[])
LANGUAGE plpgsql IMMUTABLE AS $$
BEGIN
    SELECT array_agg(CASE _policy WHEN weir.policy_skip() THEN first ELSE last END ORDER BY n),
           array_agg(first ORDER BY n)
    INTO chosen, firsts
    FROM (
        SELECT n, min(n) OVER duplicates AS first, max(n) OVER duplicates AS last
        FROM generate_series(1, cardinality(_names)) AS n
        WINDOW duplicates AS (
            PARTITION BY weir.nth(_keys, n) COLLATE "C",
                         _names[n] COLLATE "C",
                         CASE _names[n] WHEN '' THEN n END) -- A payload with no name has no duplicates.
    ) AS payloads;
END $$;

-- Adds a job for each payload, and says in order what became of each: added, skipped or replaced. If keys or
-- unique_names is given, it has an element for each payload. An option that is NULL has its default.
CREATE OR REPLACE FUNCTION weir.enqueue_each(
    kind text, payloads anycompatiblearray, keys text[] DEFAULT NULL,
    queue text DEFAULT NULL, key text DEFAULT NULL, priority integer DEFAULT NULL,
    delay interval DEFAULT NULL, run_at timestamptz DEFAULT NULL, expire interval DEFAULT NULL,
    attempts integer DEFAULT NULL, backoff interval DEFAULT NULL, timeout interval DEFAULT NULL,
    max_stalls integer DEFAULT NULL, meta jsonb DEFAULT NULL,
    unique_names text[] DEFAULT NULL, on_duplicate text DEFAULT NULL,
    unique_for interval DEFAULT NULL, max_wait interval DEFAULT NULL,
    sequence text DEFAULT NULL, urgent boolean DEFAULT NULL, costs jsonb DEFAULT NULL,
    group_name text DEFAULT NULL, after bigint[] DEFAULT NULL, anyway boolean DEFAULT NULL,
    on_failure text DEFAULT NULL)
RETURNS TABLE (id bigint, outcome text)
LANGUAGE plpgsql AS $$
DECLARE
    _count integer := cardinality(payloads);
    _payloads bytea[];
    _keys text[];
    _names text[];
    _sequences text[];
    _urgent boolean[];
    _options record; -- checked, and as the arrays that weir.add_jobs takes
    _after bigint[] := nullif(after, '{}');
    _is_linked boolean := group_name IS NOT NULL OR _after IS NOT NULL OR on_failure IS NOT NULL;
    _links record;
    _unless text[];
    _tagging weir.tagging;
    _periods interval[];
    _max_waits interval[];
    _chosen integer[];
    _firsts integer[];
    _kept integer[]; -- the numbers of the payloads that stand for all the others
    _added record;
BEGIN
    IF coalesce(_count, 0) = 0 THEN
        RETURN;
    ELSIF cardinality(keys) <> _count THEN
        PERFORM weir.refuse('keys', format('there are %s for %s payloads', cardinality(keys), _count));
    ELSIF cardinality(unique_names) <> _count THEN
        PERFORM weir.refuse('unique names', format('there are %s for %s payloads', cardinality(unique_names), _count));
    ELSIF keys IS NOT NULL AND key IS NOT NULL THEN
        PERFORM weir.refuse('key', 'give key or keys, not both');
    ELSIF delay IS NOT NULL AND run_at IS NOT NULL THEN
        PERFORM weir.refuse('time', 'give delay or run_at, not both');
    ELSIF run_at > clock_timestamp() + weir.max_duration() THEN
        PERFORM weir.refuse('time', format('%s is more than 100 years away', run_at));
    END IF;
    _payloads := weir.check_payloads(payloads::text[]);
    SELECT ARRAY[weir.check_name('kind', kind)]                                               AS kinds,
           ARRAY[weir.check_name('queue', coalesce(queue, kind))]                             AS queues,
           ARRAY[weir.check_range('priority', coalesce(priority, 0), -32768, 32767)::smallint] AS priorities,
           ARRAY[weir.check_range('attempts', coalesce(attempts, 25), 1, 1000000)]            AS attempts,
           ARRAY[weir.check_range('max stalls', coalesce(max_stalls, 3), 0, 1000000)]         AS max_stalls,
           ARRAY[1000 * weir.check_duration('backoff', coalesce(backoff, '1 second'))]        AS backoff_nanos,
           ARRAY[1000 * weir.check_duration('timeout', timeout)]                              AS timeout_nanos,
           ARRAY[weir.check_meta(meta, costs)]                                                AS metas,
           ARRAY[weir.span(weir.check_duration('delay', greatest(delay, '0')))]               AS delays,
           ARRAY[coalesce(run_at, '-infinity')]                                               AS run_ats,
           ARRAY[weir.span(weir.check_duration('expiry', expire))]                            AS expires,
           weir.check_policy(on_duplicate, max_wait, unique_names IS NOT NULL)                AS policy
    INTO _options;
    _keys := ARRAY(SELECT weir.check_key('key', given) FROM unnest(coalesce(keys, ARRAY[key])) AS given);
    IF sequence IS NOT NULL THEN
        _sequences := ARRAY[weir.check_sequence(sequence, on_duplicate)];
        PERFORM weir.require_format(2, 'a sequence');
    END IF;
    IF urgent THEN
        _urgent := '{true}';
        PERFORM weir.require_format(2, 'an urgent job');
    END IF;

    IF unique_names IS NULL AND NOT _is_linked THEN
        PERFORM weir.refuse_overflow(weir.refusals(_options.queues, _keys, _count) -> 0);
        RETURN QUERY
        SELECT unnest(weir.add_jobs(
                   weir.format(), NULL, _payloads, _options.kinds, _options.queues, _keys, _options.priorities,
                   _options.attempts, _options.max_stalls, _options.backoff_nanos, _options.timeout_nanos,
                   _options.metas, _options.delays, _options.run_ats, _options.expires, _sequences, _urgent)),
               'added';
        RETURN;
    END IF;

    IF unique_names IS NOT NULL THEN
        _names := ARRAY(
            SELECT CASE WHEN given IS NULL THEN '' ELSE weir.check_name('unique name', given) END
            FROM unnest(unique_names) AS given);
        _periods := ARRAY[weir.span(weir.check_duration('unique period', unique_for))];
        _max_waits := ARRAY[weir.span(weir.check_duration('max wait', max_wait))];
        SELECT chosen, firsts INTO _chosen, _firsts FROM weir.deduplicate(_keys, _names, _options.policy);
        SELECT array_agg(n), array_agg(_payloads[n]), array_agg(weir.nth(_keys, n)), array_agg(_names[n])
        INTO _kept, _payloads, _keys, _names
        FROM generate_series(1, _count) AS n
        WHERE _chosen[n] = n;
    END IF;
    IF _is_linked THEN
        PERFORM weir.check_links(
            group_name, _after, on_failure, _replaces => _names IS NOT NULL AND _options.policy <> weir.policy_skip());
        _links := weir.link_jobs(
            cardinality(_payloads), _keys, _options.metas[1], _options.delays[1], _options.run_ats[1],
            group_name, _after, anyway, on_failure);
        _options.metas := _links.metas;
        _options.delays := _links.delays;
        _options.run_ats := _links.run_ats;
        _unless := _links.unless;
        _tagging := _links.tagging;
    END IF;

    _added := weir.add_unique(
        weir.format(), NULL, _payloads, _options.kinds, _options.queues, _keys, _options.priorities,
        _options.attempts, _options.max_stalls, _options.backoff_nanos, _options.timeout_nanos,
        _options.metas, _options.delays, _options.run_ats, _options.expires,
        _names, _periods, ARRAY[_options.policy], _max_waits, _sequences, _urgent,
        _unless => _unless, _tagging => _tagging);
    IF _added.barred THEN
        RAISE 'the group is closed, so no job can join %', to_json(group_name)
            USING ERRCODE = 'object_not_in_prerequisite_state', COLUMN = 'group';
    END IF;
    PERFORM weir.refuse_overflow(_added.refusals -> 0);
    IF unique_names IS NULL THEN
        RETURN QUERY SELECT unnest(_added.ids), 'added';
        RETURN;
    END IF;

    RETURN QUERY
    SELECT job.id,
           CASE
               WHEN job.admission = weir.admission_skipped() THEN 'skipped'
               WHEN n <> _firsts[n] AND _options.policy = weir.policy_skip() THEN 'skipped'
               WHEN n <> _firsts[n] OR job.admission = weir.admission_replaced() THEN 'replaced'
               ELSE 'added'
           END
    FROM generate_series(1, _count) AS n
    JOIN unnest(_kept, _added.ids, _added.admissions) AS job (number, id, admission)
        ON job.number = _chosen[n]
    ORDER BY n;
END $$;

-- Adds jobs as weir.enqueue_each does, and returns only their ids.
CREATE OR REPLACE FUNCTION weir.enqueue_many(
    kind text, payloads anycompatiblearray, keys text[] DEFAULT NULL,
    queue text DEFAULT NULL, key text DEFAULT NULL, priority integer DEFAULT NULL,
    delay interval DEFAULT NULL, run_at timestamptz DEFAULT NULL, expire interval DEFAULT NULL,
    attempts integer DEFAULT NULL, backoff interval DEFAULT NULL, timeout interval DEFAULT NULL,
    max_stalls integer DEFAULT NULL, meta jsonb DEFAULT NULL,
    unique_names text[] DEFAULT NULL, on_duplicate text DEFAULT NULL,
    unique_for interval DEFAULT NULL, max_wait interval DEFAULT NULL,
    sequence text DEFAULT NULL, urgent boolean DEFAULT NULL, costs jsonb DEFAULT NULL,
    group_name text DEFAULT NULL, after bigint[] DEFAULT NULL, anyway boolean DEFAULT NULL,
    on_failure text DEFAULT NULL)
RETURNS bigint[]
LANGUAGE plpgsql AS $$
BEGIN
    RETURN ARRAY(SELECT id FROM weir.enqueue_each(
        kind, payloads, keys, queue, key, priority, delay, run_at, expire, attempts, backoff, timeout, max_stalls, meta,
        unique_names, on_duplicate, unique_for, max_wait, sequence, urgent, costs,
        group_name, after, anyway, on_failure));
END $$;

-- Adds a job, and returns its id. If the job is skipped as a duplicate, it returns the id of the earlier job. The
-- payload can be text, json or jsonb.
CREATE OR REPLACE FUNCTION weir.enqueue(
    kind text, payload anycompatible DEFAULT '{}'::text,
    queue text DEFAULT NULL, key text DEFAULT NULL, priority integer DEFAULT NULL,
    delay interval DEFAULT NULL, run_at timestamptz DEFAULT NULL, expire interval DEFAULT NULL,
    attempts integer DEFAULT NULL, backoff interval DEFAULT NULL, timeout interval DEFAULT NULL,
    max_stalls integer DEFAULT NULL, meta jsonb DEFAULT NULL,
    unique_name text DEFAULT NULL, on_duplicate text DEFAULT NULL,
    unique_for interval DEFAULT NULL, max_wait interval DEFAULT NULL,
    sequence text DEFAULT NULL, urgent boolean DEFAULT NULL, costs jsonb DEFAULT NULL,
    group_name text DEFAULT NULL, after bigint[] DEFAULT NULL, anyway boolean DEFAULT NULL,
    on_failure text DEFAULT NULL)
RETURNS bigint
LANGUAGE plpgsql AS $$
BEGIN
    RETURN (SELECT id FROM weir.enqueue_each(
        kind, ARRAY[payload::text], NULL, queue, key, priority, delay, run_at, expire, attempts, backoff, timeout,
        max_stalls, meta, CASE WHEN unique_name IS NOT NULL THEN ARRAY[unique_name] END, on_duplicate, unique_for,
        max_wait, sequence, urgent, costs, group_name, after, anyway, on_failure));
END $$;
