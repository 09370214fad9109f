-- The public functions that add jobs get more arguments. A function's arguments cannot be changed, and an overload
-- would make calls ambiguous. Users' views and functions may depend on the old functions, so they cannot be dropped.
-- So each is renamed, and passes its calls on to the function that takes its name.
DO $$
DECLARE
    _old record;
BEGIN
    FOR _old IN
        SELECT oid::regprocedure::text AS signature,
               proname AS name,
               pg_get_function_arguments(oid) AS parameters,
               pg_get_function_result(oid) AS result,
               format('BEGIN RETURN %s weir.%I(%s); END',
                      CASE WHEN proretset THEN 'QUERY SELECT * FROM' END,
                      proname,
                      array_to_string(proargnames[:pronargs], ', ')) AS body
        FROM pg_proc
        WHERE pronamespace = (SELECT relnamespace FROM pg_class WHERE oid = 'weir.meta'::regclass)
          AND proname IN ('enqueue', 'enqueue_many', 'enqueue_each')
          AND proargnames[pronargs] = 'max_wait'
          AND (SELECT version FROM weir.meta) = 1
    LOOP
        EXECUTE format('ALTER FUNCTION %s RENAME TO %I', _old.signature, _old.name || '_before_v2');
        EXECUTE format('CREATE OR REPLACE FUNCTION weir.%I(%s) RETURNS %s LANGUAGE plpgsql AS %L',
            _old.name || '_before_v2', _old.parameters, _old.result, _old.body);
    END LOOP;
END $$;
