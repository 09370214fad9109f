-- The semaphores and buckets of the limits that span queues: see store.PermitRequest.

-- The leases that have asked for permits. A sweep deletes a row here once its lease has ended.
CREATE TABLE weir_permit_lease (
    lease  INTEGER PRIMARY KEY,
    number INTEGER NOT NULL -- of its latest request
);

-- What each lease has of each semaphore. There is no row for a lease that neither holds nor waits.
CREATE TABLE weir_semaphore (
    name    TEXT NOT NULL,
    lease   INTEGER NOT NULL,
    permits INTEGER NOT NULL,
    waits   INTEGER NOT NULL,
    PRIMARY KEY (name, lease)
) WITHOUT ROWID;

CREATE TABLE weir_bucket (
    name       TEXT PRIMARY KEY,
    paid_until INTEGER NOT NULL
) WITHOUT ROWID;
CREATE INDEX weir_bucket_age ON weir_bucket (paid_until);
