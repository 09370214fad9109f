-- A job is written once, to weir.job, and never updated. Its state is where else
-- its id appears: in weir.ready, weir.held or weir.finished, or as scheduled in
-- weir.status. Those three have a row for a run of jobs that moved together, so
-- the usual job costs one row in all.
--
-- A row that changes with every claim has a version at the end of its key, and
-- is replaced, not updated. Under an old snapshot nothing can be vacuumed, and a
-- lookup by name alone would walk all dead versions. This way it meets the
-- live one first.

CREATE TABLE weir.meta (
    version  integer PRIMARY KEY, -- of this format; every version has this column
    heard_at timestamptz NOT NULL DEFAULT 'epoch', -- when a silence last extended a lease
    swept_at timestamptz NOT NULL DEFAULT 'epoch'
);
INSERT INTO weir.meta (version) VALUES (0);

-- Gives jobs their ids, which are also their first places in their lanes, and
-- their later places.
CREATE SEQUENCE weir.number;
CREATE SEQUENCE weir.version;

-- These two hold a time, in Unix microseconds. Unlike a row, a sequence can be
-- set by everyone at once, and leaves no dead versions.
CREATE SEQUENCE weir.heard;   -- of the latest exchange or sweep
CREATE SEQUENCE weir.awaited; -- until which somebody listens for the ends of jobs

CREATE TABLE weir.job (
    id         bigint PRIMARY KEY,
    created_at timestamptz NOT NULL,
    backoff    bigint NOT NULL, -- nanoseconds
    timeout    bigint NOT NULL, -- nanoseconds; 0 is none
    attempts   integer NOT NULL,
    max_stalls integer NOT NULL,
    priority   smallint NOT NULL,
    queue      text COLLATE "C" NOT NULL,
    key        text COLLATE "C" NOT NULL,
    kind       text COLLATE "C" NOT NULL,
    meta       bytea,
    payload    bytea NOT NULL,
    unique_name text COLLATE "C",
    unique_for  interval
);

-- What can change about a job. The usual job has no row here.
CREATE TABLE weir.status (
    id         bigint PRIMARY KEY,
    seq        bigint, -- its place in its lane, which it may keep while it is scheduled
    run_at     timestamptz NOT NULL,
    updated_at timestamptz NOT NULL,
    expires_at timestamptz,
    spent      integer NOT NULL DEFAULT 0, -- not counting a success
    stalls     integer NOT NULL DEFAULT 0,
    events     integer NOT NULL DEFAULT 0, -- ever added to its history
    scheduled  boolean NOT NULL,
    expiring   boolean NOT NULL, -- it has an expires_at, and may be waiting
    suspect    boolean NOT NULL DEFAULT false,
    queue      text COLLATE "C" NOT NULL,
    error      text NOT NULL DEFAULT '',
    fresh      boolean NOT NULL DEFAULT false, -- it has been scheduled since it was added
    behind     bigint -- the job that it follows; 0 until its arrival is absorbed
);
CREATE INDEX status_due ON weir.status (queue, fresh, run_at, id) WHERE scheduled AND behind IS NULL;
CREATE INDEX status_behind ON weir.status (behind) WHERE behind > 0;
CREATE INDEX status_expiry ON weir.status (expires_at, id) WHERE expiring;

-- Jobs that have been added, and that their queue has yet to count. An enqueue
-- writes only rows of its own, so it waits for nobody and holds nobody up.
CREATE TABLE weir.arrival (
    xact      xid8 NOT NULL DEFAULT pg_current_xact_id(),
    seq       bigint NOT NULL,
    run_at    timestamptz NOT NULL, -- the earliest among them
    priority  smallint NOT NULL,
    scheduled boolean NOT NULL,
    rings     boolean NOT NULL,     -- it is the first of its queue in its statement
    queue     text COLLATE "C" NOT NULL,
    key       text COLLATE "C" NOT NULL,
    ids       bigint[] NOT NULL,
    sizes     integer[] NOT NULL,
    elders    bigint[],             -- the jobs that these follow, if they do
    PRIMARY KEY (queue, xact, seq)
);

-- A run of a lane's jobs. Only new jobs share a run, so their places are their ids.
CREATE TABLE weir.ready (
    seq      bigint NOT NULL, -- the place of the first
    run_at   timestamptz NOT NULL,
    priority smallint NOT NULL,
    alone    boolean NOT NULL, -- the job must run alone
    queue    text COLLATE "C" NOT NULL,
    key      text COLLATE "C" NOT NULL,
    ids      bigint[] NOT NULL,
    sizes    integer[] NOT NULL,
    PRIMARY KEY (queue, priority, key, seq)
);

-- The jobs of one claim that are known to have started at one time, or not at all.
CREATE TABLE weir.held (
    lease      bigint NOT NULL,
    token      bigint NOT NULL,
    claimed_at timestamptz NOT NULL,
    started_at timestamptz,
    queue      text COLLATE "C" NOT NULL,
    ids        int8multirange NOT NULL,
    version    bigint NOT NULL DEFAULT nextval('weir.version'),
    PRIMARY KEY (lease, token, version)
);
ALTER TABLE weir.held ALTER ids SET STORAGE EXTERNAL; -- it lives too briefly to be worth compressing
CREATE INDEX held_job ON weir.held USING gist (ids);

-- The holds that count against limits.
CREATE TABLE weir.seat (
    id       bigint PRIMARY KEY,
    priority smallint NOT NULL,
    lent     boolean NOT NULL,
    key      text COLLATE "C" NOT NULL
);

-- Held jobs whose workers are to stop them.
CREATE TABLE weir.stop (
    lease   bigint NOT NULL,
    id      bigint NOT NULL,
    deleted boolean NOT NULL, -- the job itself is gone
    PRIMARY KEY (lease, id)
);

-- Jobs with consecutive ids that ended alike.
CREATE TABLE weir.finished (
    first_id    bigint NOT NULL,
    last_id     bigint PRIMARY KEY,
    started_at  timestamptz,
    finished_at timestamptz NOT NULL,
    queue       text COLLATE "C" NOT NULL,
    state       text COLLATE "C" NOT NULL,
    result      bytea
);
CREATE INDEX finished_age ON weir.finished (queue, state, finished_at, last_id);

-- Successes that handlers have committed in transactions of their own. A job that
-- has one has succeeded, whatever else is then said of it.
CREATE TABLE weir.completion (
    id          bigint PRIMARY KEY,
    lease       bigint NOT NULL,
    token       bigint NOT NULL,
    started_at  timestamptz NOT NULL,
    finished_at timestamptz NOT NULL,
    result      bytea
);

CREATE TABLE weir.report (
    id          bigint PRIMARY KEY,
    reported_at timestamptz NOT NULL,
    progress    bytea,
    checkpoint  bytea
);

CREATE TABLE weir.event (
    id      bigint NOT NULL,
    at      timestamptz NOT NULL,
    n       integer NOT NULL,
    attempt integer NOT NULL,
    type    text NOT NULL,
    worker  text NOT NULL,
    error   text NOT NULL,
    PRIMARY KEY (id, n)
);

-- The job that was last added with a unique name. Only enqueues lock these rows, so
-- whoever holds a queue's lock reads them at most, or skips those that are locked.
CREATE TABLE weir.latest (
    id    bigint NOT NULL,
    since timestamptz NOT NULL, -- when the first of those that have replaced each other was added
    queue text COLLATE "C" NOT NULL,
    key   text COLLATE "C" NOT NULL,
    name  text COLLATE "C" NOT NULL,
    PRIMARY KEY (queue, key, name)
);

-- The job of a name that was last found running by its follower. These rows are the queue's.
CREATE TABLE weir.leader (
    id    bigint NOT NULL,
    queue text COLLATE "C" NOT NULL,
    key   text COLLATE "C" NOT NULL,
    name  text COLLATE "C" NOT NULL,
    PRIMARY KEY (queue, key, name)
);

-- Erased jobs that had names. Each keeps its name until a time, and then a sweep sees to weir.latest.
CREATE TABLE weir.retired (
    id    bigint PRIMARY KEY,
    until timestamptz NOT NULL,
    queue text COLLATE "C" NOT NULL,
    key   text COLLATE "C" NOT NULL,
    name  text COLLATE "C" NOT NULL
);
CREATE INDEX retired_until ON weir.retired (until);

CREATE TABLE weir.schedule (
    version   bigint NOT NULL,
    next_at   timestamptz,
    job       bigint NOT NULL, -- these two are its receipt
    admission integer NOT NULL,
    name      text COLLATE "C" PRIMARY KEY,
    queue     text COLLATE "C" NOT NULL,
    record    bytea NOT NULL
);
CREATE INDEX schedule_due ON weir.schedule (next_at, name) WHERE next_at IS NOT NULL;

-- The queues can be listed here without walking their dead versions.
CREATE TABLE weir.queue_name (name text COLLATE "C" PRIMARY KEY);

-- The queues that have a cap on any backlog. It is all that an enqueue reads of the others.
CREATE TABLE weir.capped (queue text COLLATE "C" PRIMARY KEY);

-- NULL is not set. In a key's own, -1 lifts its queue's default. Times are microseconds.
CREATE TYPE weir.limits AS (
    concurrency bigint,
    backlog     bigint,
    spacing     bigint, -- of a rate's starts
    burst       bigint,
    count       bigint, -- these two are the rate as it was given
    per         bigint
);

CREATE TABLE weir.queue (
    name        text COLLATE "C" NOT NULL,
    version     bigint NOT NULL,
    scheduled   bigint NOT NULL,
    ready       bigint NOT NULL,
    running     bigint NOT NULL,
    succeeded   bigint NOT NULL,
    failed      bigint NOT NULL,
    cancelled   bigint NOT NULL,
    expired     bigint NOT NULL,
    runnable    bigint NOT NULL, -- ready jobs of keys that are not blocked
    stopping    bigint NOT NULL, -- rows in weir.stop
    keep        bigint NOT NULL, -- these three: 0 is the default, -1 no limit; times are nanoseconds
    keep_failed bigint NOT NULL,
    keep_count  bigint NOT NULL,
    arrived     bigint NOT NULL, -- these three rise with what watchers want to hear of
    work        bigint NOT NULL,
    ended       bigint NOT NULL,
    seats       bigint NOT NULL,
    turn        bigint NOT NULL,
    slowed_keys bigint NOT NULL, -- that have a concurrency or a rate of their own
    capped_keys bigint NOT NULL, -- that have a cap of their own
    due_from    timestamptz,     -- no job is scheduled for earlier; NULL if none is
    seen_below  xid8 NOT NULL,   -- arrivals of earlier transactions have been counted,
    unseen      xid8[] NOT NULL, -- but for these, which were open at the time
    priorities  int4multirange NOT NULL, -- of the tiers that have runnable jobs
    paused      boolean NOT NULL,
    ordered     boolean NOT NULL,
    share_time  boolean NOT NULL,
    governed    boolean NOT NULL, -- some of its jobs may take seats
    freed       boolean NOT NULL, -- true only within a call: see weir.put_queue
    limits      weir.limits,
    key_limits  weir.limits,
    PRIMARY KEY (name, version)
);

-- The keys of package store, but for blank ones. Times are Unix microseconds, and 0 is never.
CREATE TABLE weir.key (
    version       bigint NOT NULL,
    weight        bigint NOT NULL, -- in millionths
    seats         bigint NOT NULL,
    turn          bigint NOT NULL,
    scheduled     bigint NOT NULL,
    retrying      bigint NOT NULL,
    retry_id      bigint NOT NULL,
    snoozed_until bigint NOT NULL,
    until         bigint NOT NULL,
    review_at     bigint NOT NULL,
    paused        boolean NOT NULL,
    queue         text COLLATE "C" NOT NULL,
    key           text COLLATE "C" NOT NULL,
    limits        weir.limits,
    PRIMARY KEY (queue, key, version)
);
CREATE INDEX key_review ON weir.key (review_at) WHERE review_at > 0;

-- Tiers and lanes are those of package fair.
CREATE TABLE weir.tier (
    queue       text COLLATE "C" NOT NULL,
    priority    smallint NOT NULL,
    version     bigint NOT NULL,
    level       bigint NOT NULL,
    top         bigint NOT NULL,
    weight      bigint NOT NULL,
    ready       bigint NOT NULL,
    used        bigint NOT NULL,
    lanes       bigint NOT NULL,
    from_pass   bigint NOT NULL, -- no runnable lane comes before these two
    from_ticket bigint NOT NULL,
    PRIMARY KEY (queue, priority, version)
);

CREATE TABLE weir.lane (
    version  bigint NOT NULL,
    weight   bigint NOT NULL,
    ready    bigint NOT NULL,
    pass     bigint NOT NULL,
    ticket   bigint NOT NULL,
    head     bigint,               -- the place of its first job
    since    timestamptz NOT NULL, -- that job fell due, or the lane is empty
    until    bigint NOT NULL,
    charged  bigint NOT NULL,
    lent     integer NOT NULL,
    priority smallint NOT NULL,
    queue    text COLLATE "C" NOT NULL,
    key      text COLLATE "C" NOT NULL,
    PRIMARY KEY (queue, key, priority, version)
);
CREATE INDEX lane_turn ON weir.lane (queue, priority, pass, ticket) WHERE ready > 0 AND until = 0;
CREATE INDEX lane_timer ON weir.lane (queue, until) WHERE ready > 0 AND until BETWEEN 1 AND 9007199254740989;
CREATE INDEX lane_age ON weir.lane (queue, since) WHERE head IS NOT NULL;
CREATE INDEX lane_empty ON weir.lane (since) WHERE ready = 0 AND lent = 0;

-- The part of a lease that seldom changes.
CREATE TABLE weir.worker (
    lease        bigint PRIMARY KEY,
    started_at   timestamptz NOT NULL,
    spared_at    bigint,      -- the exchange after which a silence extended the lease,
    spared_until timestamptz, -- and to when
    concurrency  integer NOT NULL,
    lost         boolean NOT NULL DEFAULT false, -- it has ended, and its jobs are being taken back
    name         text NOT NULL,
    queues       text[] NOT NULL
);

CREATE TABLE weir.lease (
    id      bigint NOT NULL,
    number  bigint NOT NULL, -- of the latest exchange, and so its version
    ttl     bigint NOT NULL, -- microseconds
    seen_at timestamptz NOT NULL,
    PRIMARY KEY (id, number)
);

-- The rows of these tables live for moments, so their size says nothing of how
-- much there is to vacuum. Truncating one would take a lock that stops all claims.
DO $$
DECLARE
    _table text;
BEGIN
    FOREACH _table IN ARRAY '{arrival, ready, held, seat, queue, key, tier, lane, lease, schedule}'::text[] LOOP
        EXECUTE format('ALTER TABLE weir.%I SET (autovacuum_vacuum_scale_factor = 0.02, '
            'autovacuum_vacuum_threshold = 1000, autovacuum_vacuum_cost_delay = 0, vacuum_truncate = off)', _table);
    END LOOP;
END $$;

-- What a worker says of a run of held jobs, or what else is done to a job.
CREATE TYPE weir.step AS (
    verb       text,
    token      bigint,
    first_id   bigint,
    last_id    bigint, -- for a follower, the job that it is to be behind
    ran        interval,
    delay      interval,
    data       bytea, -- the result, the error or the progress
    checkpoint bytea
);

-- A run of jobs on its way into a lane.
CREATE TYPE weir.entry AS (
    priority smallint,
    key      text COLLATE "C",
    seq      bigint,
    run_at   timestamptz,
    ids      bigint[],
    sizes    integer[],
    alone    boolean,
    returned boolean -- to the place that it had
);

-- The jobs that one statement adds to a lane, or takes from it unserved.
CREATE TYPE weir.shift AS (
    priority smallint,
    key      text COLLATE "C",
    jobs     bigint, -- negative if they leave
    returned bigint,
    ticket   bigint, -- the place of the first to join
    head     bigint  -- the lowest of their places
);

CREATE TYPE weir.want AS (
    count integer,
    slots integer,
    bytes bigint, -- for the jobs that have no slot
    room  bigint  -- for all jobs of the exchange
);

-- What is to become of a job with a name. n is its number in its enqueue, from 1.
CREATE TYPE weir.plan AS (
    n         integer,
    admission integer, -- 0 is added, 1 skipped, 2 replaced
    holder    bigint,  -- the job that has the name, or NULL
    since     timestamptz,
    run_at    timestamptz -- if it takes the holder's
);

-- Something that has happened to a key.
CREATE TYPE weir.stir AS (
    key           text COLLATE "C",
    review        boolean,
    seats         integer,  -- more or fewer
    started       integer,  -- jobs, for its rate
    ended         smallint, -- the priority of a lent job that has given up its seat
    scheduled     integer,  -- more or fewer
    retry_id      bigint,   -- of that one job, if it keeps its place
    snoozed_until bigint
);

-- What limits add to the answer to a want. Times are microseconds.
CREATE TYPE weir.note AS (
    want       integer, -- its number, from 1
    seated     boolean,
    needs_slot boolean,
    spacing    bigint,
    until      bigint   -- ready jobs are throttled
);
