-- Semaphores and buckets, of which the limits that span queues are made.

-- For each lease that has asked for permits, the number of its latest request.
CREATE TABLE weir.permit_request (
    lease  bigint PRIMARY KEY,
    number bigint NOT NULL
);

-- A row for each semaphore that a lease holds or waits for. Requests lock it, and never update it.
CREATE TABLE weir.semaphore (name text COLLATE "C" PRIMARY KEY);

-- What one lease has of a semaphore.
CREATE TABLE weir.holding (
    lease   bigint NOT NULL,
    permits bigint NOT NULL,
    waits   boolean NOT NULL,
    name    text COLLATE "C" NOT NULL,
    PRIMARY KEY (name, lease)
);
CREATE INDEX holding_lease ON weir.holding (lease);

CREATE TABLE weir.bucket (
    paid_until bigint NOT NULL, -- Unix microseconds
    name       text COLLATE "C" PRIMARY KEY
);
CREATE INDEX bucket_age ON weir.bucket (paid_until);

-- These rows change all the time, so they are vacuumed as those of weir.queue are.
DO $$
DECLARE
    _table text;
BEGIN
    FOREACH _table IN ARRAY '{permit_request, semaphore, holding, bucket}'::text[] LOOP
        EXECUTE format('ALTER TABLE weir.%I SET (autovacuum_vacuum_scale_factor = 0.02, '
            'autovacuum_vacuum_threshold = 1000, autovacuum_vacuum_cost_delay = 0, vacuum_truncate = off)', _table);
    END LOOP;
END $$;
