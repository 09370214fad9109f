-- The parts of a migration that are the same for every format. Go fills in {from}, {to} and
-- {schema}, and puts the scripts of migrations/ and the routines of sql/ between these.

-- name: create_schema
-- The schema may have been made for a role that cannot make one.
DO $$ BEGIN
    IF to_regnamespace('{schema}') IS NULL THEN
        CREATE SCHEMA {schema};
    END IF;
END $$;

-- name: expect_version
DO $$
DECLARE
    _found integer := weir.format();
BEGIN
    IF to_regprocedure('weir.current_format()') IS NOT NULL THEN
        _found := weir.current_format();
    END IF;
    IF _found <> {from} THEN
        RAISE 'this script is for version {from} of the format, and the schema is at %', _found;
    END IF;
END $$;

-- name: become_owner
-- What a migration makes must belong to the owner of the rest, also if a superuser runs it.
-- Otherwise the next migration would fail, and some functions would run with a superuser's rights.
DO $$
DECLARE
    _owner name := (SELECT pg_get_userbyid(relowner) FROM pg_class WHERE oid = 'weir.meta'::regclass);
BEGIN
    IF NOT pg_has_role(_owner, 'MEMBER') THEN
        RAISE 'the role % owns weir''s tables, and the role % cannot change them; run weir migrate as their owner',
            _owner, current_user
            USING ERRCODE = 'insufficient_privilege';
    END IF;
    PERFORM set_config('weir_migration.role', current_setting('role'), true);
    PERFORM set_config('role', _owner, true);
END $$;

-- name: become_caller
DO $$ BEGIN
    PERFORM set_config('role', current_setting('weir_migration.role'), true);
END $$;

-- name: list_objects
-- Remembers what was there before, for carry_grants.
DO $$
DECLARE
    _space oid := (SELECT relnamespace FROM pg_class WHERE oid = 'weir.meta'::regclass);
BEGIN
    PERFORM set_config('weir_migration.objects', ARRAY(
        SELECT oid FROM pg_class WHERE relnamespace = _space
        UNION ALL
        SELECT oid FROM pg_proc WHERE pronamespace = _space)::text, true);
END $$;

-- name: carry_grants
-- Gives each new object the privileges of its counterpart in the format before. An object that has no
-- counterpart gets those of its fallback: the function weir.format, the table weir.queue or the sequence weir.version.
DO $$
DECLARE
    _space oid := (SELECT relnamespace FROM pg_class WHERE oid = 'weir.meta'::regclass);
    _old oid[] := current_setting('weir_migration.objects')::oid[];
    _suffix text := CASE WHEN {from} = 1 THEN '' ELSE '_v{from}' END;
    _new record;
    _grant record;
BEGIN
    FOR _new IN
        WITH objects AS (
            SELECT oid, proname AS name, 'ROUTINE' AS sort, oid::regprocedure::text AS full_name,
                   coalesce(proacl, acldefault('f', proowner)) AS acl, 'format' AS fallback
            FROM pg_proc WHERE pronamespace = _space
            UNION ALL
            SELECT oid, relname, 'TABLE', oid::regclass::text, coalesce(relacl, acldefault('r', relowner)), 'queue'
            FROM pg_class WHERE relnamespace = _space AND relkind IN ('r', 'v')
            UNION ALL
            SELECT oid, relname, 'SEQUENCE', oid::regclass::text, coalesce(relacl, acldefault('s', relowner)), 'version'
            FROM pg_class WHERE relnamespace = _space AND relkind = 'S'
        )
        SELECT made.sort, made.full_name, made.acl, model.acl AS wanted
        FROM objects AS made, LATERAL (
            SELECT acl FROM objects
            WHERE oid = ANY (_old) AND sort = made.sort
              AND name IN (regexp_replace(made.name, '_v{to}$', _suffix), made.name || '_before_v{to}', made.fallback)
            ORDER BY name = made.fallback
            LIMIT 1
        ) AS model
        WHERE made.oid <> ALL (_old) AND made.acl <> model.acl
    LOOP
        IF NOT EXISTS (SELECT FROM aclexplode(_new.wanted) WHERE grantee = 0) THEN
            EXECUTE format('REVOKE ALL ON %s %s FROM PUBLIC', _new.sort, _new.full_name);
        END IF;
        FOR _grant IN SELECT * FROM aclexplode(_new.wanted) LOOP
            EXECUTE format('GRANT %s ON %s %s TO %s %s', _grant.privilege_type, _new.sort, _new.full_name,
                           CASE _grant.grantee WHEN 0 THEN 'PUBLIC' ELSE _grant.grantee::regrole::text END,
                           CASE WHEN _grant.is_grantable THEN 'WITH GRANT OPTION' END);
        END LOOP;
    END LOOP;
END $$;

-- name: put_version
CREATE OR REPLACE FUNCTION weir.current_format() RETURNS integer
LANGUAGE sql IMMUTABLE AS 'SELECT {to}';

-- name: put_oldest
-- This is a function as well as a column, so that a call can check it at no cost and with no grant.
CREATE OR REPLACE FUNCTION weir.format() RETURNS integer
LANGUAGE sql IMMUTABLE AS 'SELECT {to}';
UPDATE weir.meta SET version = {to};

-- name: end_older_leases
-- The lock waits for the exchanges that are under way, and keeps out later ones. Those then
-- find their leases lost. {only_busy} lets live workers go if they hold no job.
LOCK TABLE weir.lease IN EXCLUSIVE MODE;
DO $$
DECLARE
    _names text;
BEGIN
    SELECT string_agg(to_json(name)::text, ', ') INTO _names
    FROM weir.lease_record
    WHERE format < {to} AND NOT lost AND expires_at > clock_timestamp()
      AND (NOT {only_busy} OR id IN (SELECT lease FROM weir.held));
    IF _names IS NOT NULL THEN
        RAISE 'format {to} would stop these older workers: %; stop them first, or run weir migrate', _names
            USING ERRCODE = 'WE010';
    END IF;
    PERFORM weir.lose_lease(lease) FROM weir.worker WHERE format < {to};
END $$;

-- name: drop_older_routines
-- Some functions take rows of views, and some views call functions. So the functions that no
-- view calls go first, then the views, and then the rest.
DO $$
DECLARE
    _space oid := (SELECT relnamespace FROM pg_class WHERE oid = 'weir.meta'::regclass);
    _older text[] := ARRAY(SELECT 'weir format ' || n FROM generate_series(1, {to} - 1) AS n);
    _drop text;
BEGIN
    FOR _drop IN
        SELECT format('DROP %s %s', sort, string_agg(name, ', '))
        FROM (
            SELECT 'ROUTINE' AS sort, oid::regprocedure::text AS name,
                   CASE WHEN oid IN (SELECT refobjid FROM pg_depend WHERE classid = 'pg_rewrite'::regclass)
                        THEN 3 ELSE 1 END AS round
            FROM pg_proc WHERE pronamespace = _space AND obj_description(oid, 'pg_proc') = ANY (_older)
            UNION ALL
            SELECT 'VIEW', oid::regclass::text, 2
            FROM pg_class WHERE relnamespace = _space AND obj_description(oid, 'pg_class') = ANY (_older)
        ) AS objects
        GROUP BY round, sort
        ORDER BY round
    LOOP
        EXECUTE _drop;
    END LOOP;

    -- A public function that has been replaced stays for as long as a user's view or function depends on it.
    FOR _drop IN
        SELECT format('DROP FUNCTION %s', oid::regprocedure)
        FROM pg_proc
        WHERE pronamespace = _space AND proname ~ '^enqueue(_many|_each)?_before_v[0-9]+$'
          AND oid NOT IN (SELECT refobjid FROM pg_depend WHERE refclassid = 'pg_proc'::regclass)
    LOOP
        EXECUTE _drop;
    END LOOP;
END $$;
