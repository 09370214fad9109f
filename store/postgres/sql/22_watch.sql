-- Telling other processes of changes, by NOTIFY and by numbers that they can poll.

-- Returns the channel on which this schema's notices are sent.
CREATE OR REPLACE FUNCTION weir.channel() RETURNS text
LANGUAGE sql STABLE AS $$ SELECT 'weir_' || weir.schema_id()::oid $$;

-- Sends a notice when the transaction commits, unless another of weir's transactions is notifying.
--
-- A transaction that notifies holds a server-wide lock through its commit, and all others that notify queue behind it.
-- So only the transaction that gets an advisory lock notifies. Listeners poll after each notification, and so find the
-- changes of the other transactions too.
CREATE OR REPLACE FUNCTION weir.notify(_notice text) RETURNS text
LANGUAGE plpgsql AS $$
DECLARE
    _notify_lock CONSTANT integer := -1; -- The locks of queues are not negative.
BEGIN
    IF current_setting('weir_option.notify', true) IS DISTINCT FROM 'off'
       AND pg_try_advisory_xact_lock(weir.schema_id(), _notify_lock) THEN
        RETURN pg_notify(weir.channel(), _notice)::text;
    END IF;
    RETURN NULL;
END $$;

-- Tells workers of an enqueue. The trigger is deferred to the commit, because an open transaction that held the lock of
-- weir.notify would keep all others silent.
--
-- SET CONSTRAINTS can make the trigger fire early, either in that statement or inside later enqueues. It then notifies
-- without taking the lock.
CREATE OR REPLACE FUNCTION weir.announce() RETURNS trigger
LANGUAGE plpgsql AS $$
DECLARE
    _callers text;
    _ignored text;
BEGIN
    GET DIAGNOSTICS _callers = PG_CONTEXT;
    IF strpos(_callers, 'add_jobs') = 0
       AND strpos(lower(left(current_query(), 200) COLLATE "C"), 'set constraints') = 0 THEN
        _ignored := weir.notify('work ' || NEW.queue);
    ELSIF current_setting('weir_option.notify', true) IS DISTINCT FROM 'off' THEN
        PERFORM pg_notify(weir.channel(), 'work ' || NEW.queue);
    END IF;
    RETURN NULL;
END $$;

-- An existing trigger is left alone, because replacing it would wait for users' open transactions.
DO $$ BEGIN
    IF NOT EXISTS (SELECT FROM pg_trigger WHERE tgrelid = 'weir.arrival'::regclass AND tgname = 'announce') THEN
        CREATE CONSTRAINT TRIGGER announce AFTER INSERT ON weir.arrival DEFERRABLE INITIALLY DEFERRED
        FOR EACH ROW WHEN (NEW.rings) EXECUTE FUNCTION weir.announce();
    END IF;
END $$;

-- Returns two numbers for each pair of a topic and a queue. There is cause for that notice if the first has changed, or
-- if the second has changed and is not 0.
--
-- The second counts the jobs that were ever added. It is 0 while no job waits, so that a worker does not hear of jobs
-- that others have claimed already.
CREATE OR REPLACE FUNCTION weir.signals(_topics text[], _queues text[], OUT changes bigint[], OUT additions bigint[])
LANGUAGE plpgsql STABLE
SET plan_cache_mode = force_generic_plan SET jit = off
SET enable_seqscan = off SET enable_bitmapscan = off SET enable_sort = off AS $$
DECLARE
    _next_xid bigint := weir.next_xid();
BEGIN
    SELECT array_agg(CASE topic WHEN 'ended' THEN queue.ended ELSE queue.work END),
           array_agg(CASE topic WHEN 'ended' THEN 0 ELSE queue.arrived + coalesce(
               (SELECT sum(jobs) FROM weir.arrivals(name, queue.seen_below, queue.unseen)),
               CASE WHEN queue.scheduled + queue.ready > 0 THEN 0 ELSE -queue.arrived END)
           END)
    INTO changes, additions
    FROM (SELECT unnest(_topics) AS topic, unnest(_queues) AS name) AS wanted, weir.glance(name, _next_xid) AS queue;
END $$;
