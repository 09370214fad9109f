-- Tags, attachments and parked jobs. Only a file that locks out the programs of format 1 has any.
-- Those programs name the columns that they write in weir_meta and weir_held, so both can have new ones.
--
-- A parked job has the value 2 in weir_status.scheduled. A message is a row of weir_schedule.

-- The highest number of a message so far.
ALTER TABLE weir_meta ADD COLUMN last_message INTEGER NOT NULL DEFAULT 0;
-- The highest id of a job that has ever had a tag. The tags of later jobs need not be looked up.
ALTER TABLE weir_meta ADD COLUMN last_tagged INTEGER NOT NULL DEFAULT 0;

-- It is true if the job has been woken during this claim.
ALTER TABLE weir_held ADD COLUMN woken INTEGER;

-- The tags that jobs were added with. A row is for a run of consecutive ids, and lasts as long as any of
-- their jobs. Runs do not overlap, so only the first row with last_id >= a job's id can be that job's.
CREATE TABLE weir_tag (
    last_id  INTEGER PRIMARY KEY,
    first_id INTEGER NOT NULL,
    flags    INTEGER NOT NULL, -- those of all the tags together
    tags     TEXT NOT NULL     -- a JSON array
);

-- The tags that jobs were given later.
CREATE TABLE weir_subscription (
    id    INTEGER NOT NULL,
    tags  TEXT NOT NULL, -- a JSON array of one tag
    flags INTEGER NOT NULL,
    PRIMARY KEY (id, tags)
) WITHOUT ROWID;

-- A waiting job that has attachments also has a status, so that the claim of a usual job need not look here.
-- The table has rowids because a search in one without them would read each large value that it passes.
CREATE TABLE weir_attachment (
    id    INTEGER NOT NULL,
    name  TEXT NOT NULL,
    at    INTEGER NOT NULL,
    value BLOB NOT NULL
);
CREATE UNIQUE INDEX weir_attachment_name ON weir_attachment (id, name);

-- How many of the scheduled jobs are parked. A tab in place of the key stands for the whole queue. No row counts 0.
CREATE TABLE weir_parked (
    key   TEXT NOT NULL,
    queue TEXT NOT NULL,
    jobs  INTEGER NOT NULL,
    PRIMARY KEY (key, queue)
) WITHOUT ROWID;
