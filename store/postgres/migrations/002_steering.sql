-- From this format on, keys share worker time by default, and workers see to that by steering their claims.

-- The queues whose keys share starts instead. This is no column of weir.queue, which format 1 writes by position.
CREATE TABLE weir.job_sharing (queue text COLLATE "C" PRIMARY KEY);

-- The charges that a want has for the lanes of one priority band.
CREATE TYPE weir.band_charges AS (
    priority integer,
    keys     text[] COLLATE "C",
    amounts  bigint[]
);

-- A store.Steering, without its Peek. An array that would be empty is NULL.
CREATE TYPE weir.steering AS (
    skipped text[] COLLATE "C",
    barred  text[] COLLATE "C", -- the skipped keys, and those with a cap of 0
    capped  text[] COLLATE "C", -- the keys with any other cap,
    caps    integer[],          -- and their caps
    charges weir.band_charges[]
);
