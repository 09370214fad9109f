-- The statements that the Go code sends. Each calls a function or procedure of sql/, whose definition names and
-- describes the arguments.
--
-- $1 is the version of the format that the program knows. Where the routine has an argument _clock, that is $2. The
-- NULLs at the end of a CALL stand for the procedure's results.

-- name: check_format
SELECT weir.check_format($1);

-- name: enqueue
CALL weir.add_durably($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14, $15, ids => NULL, refusals => NULL);

-- name: enqueue_plain_job
CALL weir.add_plain_job_durably($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, id => NULL, refusals => NULL);

-- name: enqueue_in_tx
-- An error would end the caller's transaction, so a full backlog is returned as a result.
SELECT CASE WHEN refusals IS NULL THEN
           to_json(weir.add_jobs($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14, $15))
       END,
       refusals
FROM weir.refusals(_queues => $5, _keys => $6, _jobs => cardinality($3::bytea[])) AS refusals;

-- name: enqueue_unique
CALL weir.add_unique_durably(
    $1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14, $15, $16, $17, $18, $19, $20, $21, $22, $23,
    weir.new_tagging($24, $25, $26, $27, $28),
    ids => NULL, admissions => NULL, refusals => NULL, barred => NULL, notices => NULL);

-- name: enqueue_unique_in_tx
SELECT to_json(ids), to_json(admissions), refusals, barred
FROM weir.add_unique(
    $1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14, $15, $16, $17, $18, $19, $20, $21, $22, $23,
    weir.new_tagging($24, $25, $26, $27, $28));

-- name: is_adding
SELECT weir.is_adding($1, $2);

-- name: existing_ids
SELECT to_json(weir.existing_ids($1, $2));

-- name: holder_ids
SELECT weir.holder_ids($1, $2, $3, $4);

-- name: retryable
SELECT weir.retryable($1, $2);

-- name: records
SELECT * FROM weir.records($1, $2, $3, $4, $5, $6, $7, $8, $9, $10);

-- name: public_records
SELECT * FROM weir.public_records($1, $2, $3, $4, $5, $6, $7);

-- name: swap
CALL weir.swap(
    $1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14, $15, $16, $17, $18, $19, $20, $21, $22, $23,
    weir.new_tagging($24, $25, $26, $27, $28),
    $29, $30, $31, $32, $33, $34, $35,
    ids => NULL, admissions => NULL, refusals => NULL, barred => NULL, notices => NULL);

-- name: create_records
SELECT weir.create_records($1, $2, $3, $4, $5, $6);

-- name: restore
CALL weir.restore(
    $1, $2, $3, $4::text::json, $5::text::json, $6, $7, $8, $9, $10, $11, $12,
    weir.new_tagging($13, $14, $15, $16, $17),
    $18, $19, $20, $21, $22, $23, $24, $25, $26, $27, $28,
    kept_ids => NULL, notices => NULL);

-- name: absorb_queues
CALL weir.absorb_queues($1, $2, $3);

-- name: absorb_queue_of_job
CALL weir.absorb_queues($1, $2, weir.queues_of($3));

-- name: exchange
CALL weir.exchange(
    $1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14, $15, $16, $17, $18,
    $19, $20, $21, $22, $23, $24, $25, $26, $27, $28, $29, $30, $31, $32, $33, $34, $35, $36, $37, $38, $39,
    reply => NULL, jobs => NULL, statuses => NULL, stops => NULL, held => NULL, occupied => NULL, posted => NULL,
    notices => NULL);

-- name: ask_permits
CALL weir.ask_permits(
    $1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14, $15, $16, semaphores => NULL, buckets => NULL);

-- name: complete
SELECT weir.complete($1, $2, $3, $4, $5, $6, $7, $8, $9, $10);

-- name: attach
SELECT weir.attach($1, $2, $3, $4, $5, $6, $7, $8);

-- name: attachments
SELECT * FROM weir.attachments($1, $2, $3, $4, $5, $6);

-- name: deliver
CALL weir.deliver(
    $1, $2, $3, $4, $5, $6, $7, $8, $9,
    numbers => NULL, states => NULL, added => NULL, existing => NULL, counts => NULL, notices => NULL);

-- name: subscribe
CALL weir.subscribe($1, $2, $3, $4, $5, $6, exist => NULL, notices => NULL);

-- name: sweep
CALL weir.sweep(
    $1, $2, $3, $4,
    stalled => NULL, expired => NULL, finished => NULL, more => NULL, set_back => NULL, notices => NULL);

-- name: finished_page
SELECT * FROM weir.finished_page($1, $2, $3, $4, $5, $6, $7, $8);

-- name: prune_finished
CALL weir.prune_finished($1, $2, $3, $4, $5, $6, $7, pruned => NULL, more => NULL, notices => NULL);

-- name: apply
CALL weir.apply($1, $2, $3, $4, $5, done => NULL, notices => NULL);

-- name: configure_queue
CALL weir.configure_queue($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, notices => NULL);

-- name: configure_key
CALL weir.configure_key($1, $2, $3, $4, $5, $6, $7, notices => NULL);

-- name: key_backlogs
SELECT weir.key_backlogs($1, $2);

-- name: forget_key
CALL weir.forget_key($1, $2, $3, forgotten => NULL, notices => NULL);

-- name: get
-- This is a page of one job, with no filter.
SELECT *, weir.history($2)
FROM weir.page(
    $1, _ids => ARRAY[$2::bigint], _states => NULL, _error => '', _erring => false,
    _updated_from => 0, _updated_through => 1::bigint << 62, _limit => 1, _max_bytes => 1, _brief => false);

-- name: page
SELECT * FROM weir.page($1, $2, $3, $4, $5, $6, $7, $8, $9, $10);

-- name: stats
SELECT * FROM weir.stats($1, $2);

-- name: key_snapshot
SELECT * FROM weir.key_snapshot($1, $2, $3, $4);

-- name: job_place
SELECT * FROM weir.job_place($1, $2);

-- name: workers
SELECT coalesce(json_agg(worker), '[]') FROM weir.workers($1, $2) AS worker;

-- The remaining statements take neither the format nor the clock.

-- name: candidates
SELECT weir.candidates($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12);

-- name: ids_by_key
SELECT weir.ids_by_key($1, $2, $3, $4, $5);

-- name: ids_by_name
SELECT weir.ids_by_name($1, $2, $3, $4, $5);

-- name: scan_edge
SELECT weir.scan_edge($1, $2, $3, $4, $5);

-- name: channel
SELECT weir.channel();

-- name: signals
SELECT * FROM weir.signals($1, $2);

-- name: settled_draws
SELECT weir.settled_draws($1);

-- name: await
SELECT weir.await($1);

-- The last statements build the indexes that migrations/002_search.sql may have left out.

-- name: missing_indexes
-- This reads only the catalogs, so that it needs no grant. It returns no row if there is no store yet.
SELECT ARRAY(
           SELECT name FROM unnest('{job_key, job_name}'::text[]) AS name
           WHERE NOT EXISTS (
               SELECT FROM pg_index JOIN pg_class ON pg_class.oid = indexrelid
               WHERE indrelid = job.oid AND relname = name AND indisvalid)),
       pg_has_role(job.relowner, 'USAGE')
FROM pg_class AS job
WHERE job.oid = to_regclass('weir.job');

-- name: begin_indexing
-- The locks of queues are not negative, and -1 and -2 are taken.
SELECT pg_try_advisory_lock(weir.schema_id(), -3),
       set_config('statement_timeout', '0', false),
       set_config('lock_timeout', '0', false);

-- name: drop_job_key
DROP INDEX CONCURRENTLY IF EXISTS weir.job_key;

-- name: create_job_key
CREATE INDEX CONCURRENTLY job_key ON weir.job (key, id) WHERE key <> '';

-- name: drop_job_name
DROP INDEX CONCURRENTLY IF EXISTS weir.job_name;

-- name: create_job_name
CREATE INDEX CONCURRENTLY job_name ON weir.job (split_part(unique_name, chr(31), 1), id) WHERE unique_name IS NOT NULL;
