-- The attachments of jobs, and the posts that come with a worker's updates. internal/store/attachment.go gives the
-- rules.

-- Returns the positions in the arrays of the claims that a lease holds, as weir.holds decides for one. The positions of
-- one claim are in order. Claims with tokens after _last_reply are about to be released, and do not count.
CREATE OR REPLACE FUNCTION weir.held_among(
    _lease bigint, _last_reply bigint, _queues text[], _tokens bigint[], _ids bigint[])
RETURNS integer[]
LANGUAGE plpgsql STABLE AS $$
DECLARE
    _deleted int8multirange := weir.ranges(ARRAY(SELECT id FROM weir.stop WHERE lease = _lease AND deleted));
BEGIN
    RETURN ARRAY(
        SELECT n
        FROM (
            SELECT _queues[n] AS queue, _tokens[n] AS token, array_agg(n) AS numbers
            FROM generate_subscripts(_ids, 1) AS n
            WHERE _tokens[n] <= _last_reply
            GROUP BY 1, 2
        ) AS named, LATERAL (
            SELECT queue, ids - _deleted AS ids FROM weir.held WHERE lease = _lease AND token = named.token OFFSET 0
        ) AS claim, unnest(numbers) AS n
        WHERE claim.queue = named.queue AND claim.ids @> _ids[n]);
END $$;

-- Adds the attachments that are at the positions _numbers of the arrays, and skips those with the name ''. It returns
-- _numbers without the positions of the attachments that their jobs had already.
CREATE OR REPLACE FUNCTION weir.add_reported_attachments(
    _numbers integer[], _ids bigint[], _names text[], _values bytea[], _now timestamptz)
RETURNS integer[]
LANGUAGE plpgsql AS $$
DECLARE
    _new integer[] := '{}';
    _n integer;
BEGIN
    -- All are new unless a request is being repeated, and ON CONFLICT would search the index twice for each row.
    BEGIN
        INSERT INTO weir.attachment (id, at, reported, name, value)
        SELECT _ids[n], _now, true, _names[n], _values[n] FROM unnest(_numbers) AS n WHERE _names[n] <> '';
        RETURN _numbers;
    EXCEPTION WHEN unique_violation THEN
        NULL;
    END;

    FOREACH _n IN ARRAY _numbers LOOP
        INSERT INTO weir.attachment (id, at, reported, name, value)
        SELECT _ids[_n], _now, true, _names[_n], _values[_n] WHERE _names[_n] <> ''
        ON CONFLICT DO NOTHING;
        IF FOUND OR _names[_n] = '' THEN
            _new := _new || _n;
        ELSE -- The report still counts as an update of the job, and no attachment has its time.
            INSERT INTO weir.report (id, reported_at) VALUES (_ids[_n], _now)
            ON CONFLICT (id) DO UPDATE SET reported_at = _now;
        END IF;
    END LOOP;
    RETURN _new;
END $$;

-- Records the attachments of a worker's reports and the posts of its successes, for all its queues at once. Those must
-- be locked, and the outcomes must be recorded after this.
--
-- The arrays have an element for each attachment, and one with the name '' for each post of a success. A topic is ''
-- if there is no post.
CREATE OR REPLACE FUNCTION weir.record_extras(
    _lease bigint, _last_reply bigint, _now timestamptz,
    _queues text[], _tokens bigint[], _ids bigint[], _names text[], _values bytea[], _topics text[], _posts bytea[])
RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    _numbers integer[] := weir.held_among(_lease, _last_reply, _queues, _tokens, _ids);
    _ignored text;
BEGIN
    _numbers := weir.add_reported_attachments(_numbers, _ids, _names, _values, _now);
    IF '' = ALL (_topics) THEN
        RETURN;
    END IF;
    INSERT INTO weir.schedule
    SELECT (weir.message(_queues[n], _topics[n], 'posted', _ids[n], _posts[n], _now)).*
    FROM unnest(_numbers) AS n
    WHERE _topics[n] <> ''
      -- A success that the handler has committed has had its post.
      AND (_names[n] <> '' OR (SELECT id FROM weir.completion WHERE id = _ids[n]) IS NULL);
    _ignored := weir.mark_posted();
END $$;

-- Returns those of the jobs that have attachments, in order.
CREATE OR REPLACE FUNCTION weir.attached_among(_ids bigint[]) RETURNS bigint[]
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN ARRAY(
        SELECT wanted
        FROM unnest(_ids) AS wanted, LATERAL (SELECT FROM weir.attachment WHERE id = wanted LIMIT 1) AS found
        ORDER BY wanted);
END $$;

-- Returns a job's attachments whose names sort after _after, up to a number of them or of bytes. The last row is not
-- an attachment. It has an empty name and the time, and says whether more attachments follow.
CREATE OR REPLACE FUNCTION weir.attachments(
    _format integer, _clock timestamptz, _id bigint, _after text, _limit integer, _max_bytes bigint)
RETURNS TABLE (name text, value bytea, at timestamptz, more boolean)
LANGUAGE plpgsql STABLE
SET plan_cache_mode = force_generic_plan SET jit = off
SET enable_seqscan = off SET enable_bitmapscan = off SET enable_sort = off AS $$
DECLARE
    _checked boolean := weir.check_format(_format);
BEGIN
    more := false;
    FOR name, value, at IN
        SELECT stored.name, stored.value, stored.at FROM weir.attachment AS stored
        WHERE id = _id AND stored.name > _after
        ORDER BY stored.name
    LOOP
        more := _limit = 0 OR _max_bytes <= 0;
        EXIT WHEN more;
        RETURN NEXT;
        _limit := _limit - 1;
        _max_bytes := _max_bytes - length(value);
    END LOOP;
    name := '';
    value := NULL;
    at := coalesce(_clock, clock_timestamp());
    RETURN NEXT;
END $$;

-- Reports whether a job has an attachment now, whatever the transaction's snapshot shows. It tries to add the
-- attachment, and rolls that back. A read would also make the serializable transactions of other jobs fail.
CREATE OR REPLACE FUNCTION weir.probe_attachment(_id bigint, _name text) RETURNS boolean
LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO weir.attachment (id, at, reported, name, value) VALUES (_id, 'epoch', false, _name, '');
    RAISE USING ERRCODE = 'WE005'; -- This only rolls the block back.
EXCEPTION
    WHEN SQLSTATE 'WE005' THEN
        RETURN false;
    WHEN unique_violation THEN
        RETURN true;
END $$;

-- Adds an attachment inside a handler's transaction. The result is 'added', 'exists' or 'not held'.
--
-- An exchange that added the same name would wait for an uncommitted row of weir.attachment. So the row gets there only
-- during the commit. This runs with its owner's rights, so that any role which can complete a job can call it.
CREATE OR REPLACE FUNCTION weir.attach(
    _format integer, _clock timestamptz, _lease bigint, _token bigint, _queue_name text, _id bigint,
    _name text, _value bytea)
RETURNS text
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp
SET jit = off SET enable_seqscan = off SET enable_bitmapscan = off AS $$
DECLARE
    _checked boolean := weir.check_format(_format) AND weir.check_may_insert('weir.completion');
BEGIN
    IF NOT weir.holds(_lease, _token, _queue_name, _id) OR weir.lost_since_snapshot(_lease, _id)
       OR NOT EXISTS (SELECT FROM weir.worker WHERE lease = _lease AND NOT lost) THEN
        RETURN 'not held';
    ELSIF weir.probe_attachment(_id, _name) THEN
        RETURN 'exists';
    END IF;
    INSERT INTO weir.pending_attachment (id, lease, token, at, name, value)
    VALUES (_id, _lease, _token, coalesce(_clock, clock_timestamp()), _name, _value)
    ON CONFLICT DO NOTHING;
    RETURN CASE WHEN FOUND THEN 'added' ELSE 'exists' END;
END $$;

-- Moves a pending attachment to weir.attachment, or fails the handler's commit if its worker no longer holds the job.
-- The lock on the job makes a deletion wait until the commit is through, so that it finds the attachment.
CREATE OR REPLACE FUNCTION weir.commit_attachment() RETURNS trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp
SET jit = off SET enable_seqscan = off SET enable_bitmapscan = off AS $$
BEGIN
    IF weir.defer_check(TG_RELID, NEW.ctid, NEW.id || ' ' || NEW.name) THEN
        RETURN NULL;
    END IF;
    IF weir.holds_at_commit(NEW.lease, NEW.token, NEW.id) THEN
        PERFORM FROM weir.job WHERE id = NEW.id FOR KEY SHARE;
    END IF;
    IF NOT FOUND THEN
        RAISE 'a step of job % cannot be recorded: its worker no longer holds it', NEW.id USING ERRCODE = 'WE003';
    END IF;

    -- If weir.defer_check has rewritten the row, this finds none, and the trigger fires again.
    BEGIN
        WITH pending AS (DELETE FROM weir.pending_attachment WHERE ctid = NEW.ctid RETURNING *)
        INSERT INTO weir.attachment (id, at, reported, name, value) SELECT id, at, false, name, value FROM pending;
    EXCEPTION WHEN unique_violation THEN
        RAISE 'a step of job % has been recorded meanwhile', NEW.id USING ERRCODE = 'WE004';
    END;
    RETURN NULL;
END $$;

-- The trigger has the name of that on weir.completion, so that weir.defer_check defers both at once.
DO $$ BEGIN
    IF NOT EXISTS (
        SELECT FROM pg_trigger WHERE tgrelid = 'weir.pending_attachment'::regclass AND tgname = 'check_completion'
    ) THEN
        CREATE CONSTRAINT TRIGGER check_completion AFTER INSERT ON weir.pending_attachment DEFERRABLE INITIALLY DEFERRED
        FOR EACH ROW EXECUTE FUNCTION weir.commit_attachment();
    END IF;
END $$;
