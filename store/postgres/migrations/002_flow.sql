-- Tags, attachments and parked jobs, of which groups, dependencies and steps are made. None of this is a column of an
-- older table, because adding one would wait for every open transaction that has added a job.

-- A tag that jobs with consecutive ids have. A run never leaves its block of ids: see weir.end_of_block.
CREATE TABLE weir.tag (
    first_id   bigint NOT NULL,
    last_id    bigint NOT NULL,
    flags      integer NOT NULL,
    on_success boolean NOT NULL, -- this flag leads the key, so that a success need not read other tags
    shared     boolean NOT NULL, -- the run has more than one job
    digest     bytea NOT NULL,   -- tells the tags of a job apart
    topic      text COLLATE "C" NOT NULL,
    data       bytea NOT NULL,
    PRIMARY KEY (on_success, shared, last_id, first_id, digest)
);

CREATE TABLE weir.attachment (
    id       bigint NOT NULL,
    at       timestamptz NOT NULL,
    reported boolean NOT NULL, -- a report has added it, so it counts as an update of the job
    name     text COLLATE "C" NOT NULL,
    value    bytea NOT NULL,
    PRIMARY KEY (id, name)
);

-- Attachments that handlers have added in transactions which are still open. The commit moves them to weir.attachment.
CREATE TABLE weir.pending_attachment (
    id    bigint NOT NULL,
    xact  xid8 NOT NULL DEFAULT pg_current_xact_id(),
    lease bigint NOT NULL,
    token bigint NOT NULL,
    at    timestamptz NOT NULL,
    name  text COLLATE "C" NOT NULL,
    value bytea NOT NULL,
    PRIMARY KEY (id, name, xact)
);

-- The scheduled jobs that are parked.
CREATE TABLE weir.parked (id bigint PRIMARY KEY);

-- How many jobs are parked, for each key that has some, and for each such queue under the key weir.all_keys().
CREATE TABLE weir.parked_count (
    version bigint NOT NULL DEFAULT nextval('weir.version'),
    jobs    bigint NOT NULL,
    queue   text COLLATE "C" NOT NULL,
    key     text COLLATE "C" NOT NULL,
    PRIMARY KEY (queue, key, version)
);

-- The latest claim during which a job was woken. The row means nothing once that claim has ended.
CREATE TABLE weir.wake (
    id    bigint PRIMARY KEY,
    lease bigint NOT NULL,
    token bigint NOT NULL
);

-- These rows live for moments, so they are vacuumed as those of weir.queue are.
DO $$
DECLARE
    _table text;
BEGIN
    FOREACH _table IN ARRAY '{pending_attachment, parked_count}'::text[] LOOP
        EXECUTE format('ALTER TABLE weir.%I SET (autovacuum_vacuum_scale_factor = 0.02, '
            'autovacuum_vacuum_threshold = 1000, autovacuum_vacuum_cost_delay = 0, vacuum_truncate = off)', _table);
    END LOOP;
END $$;

-- The tags that an enqueue gives its jobs. Each element of the arrays is a tag for the jobs whose numbers go from
-- first_jobs to last_jobs. Those jobs must be of one queue.
CREATE TYPE weir.tagging AS (
    topics     text[],
    flags      integer[],
    data       bytea[],
    first_jobs integer[],
    last_jobs  integer[]
);

-- Something that has happened to a job, and that its tags may ask for. The fields are as in store.Message.
CREATE TYPE weir.job_change AS (
    id     bigint,
    change text,
    was    text,
    error  text
);

-- A store.Delivery. n is its number in its call, from 1.
CREATE TYPE weir.delivery AS (
    n      bigint,
    id     bigint,
    name   text,
    value  bytea,
    most   integer, -- the limit
    effect text,    -- wake, unhold, reject or ''
    at     timestamptz,
    error  text
);

-- A store.Delivered, and the step by which the delivery moves its job, if it does.
CREATE TYPE weir.delivered AS (
    n        bigint,
    state    text,
    added    boolean,
    existing bytea,
    count    integer,
    step     weir.step
);
