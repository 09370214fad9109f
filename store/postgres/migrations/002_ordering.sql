-- A row for each job that is urgent or has a sequence. These are no columns of weir.job, because adding one would wait
-- for every open transaction that has added a job.
--
-- stage says where the job is in its sequence:
--
--   'arriving'  it has been added, and joins the sequence once its queue has counted it
--   'waiting'   it waits for its turn
--   'first'     it has had its turn
--   NULL        it has left the sequence, or has none
CREATE TABLE weir.ordering (
    id       bigint PRIMARY KEY,
    place    bigint, -- orders the jobs that are waiting or first; it is drawn from weir.version
    urgent   boolean NOT NULL,
    stage    text COLLATE "C",
    queue    text COLLATE "C" NOT NULL,
    key      text COLLATE "C" NOT NULL,
    sequence text COLLATE "C"
) WITH (autovacuum_vacuum_scale_factor = 0.02, autovacuum_vacuum_threshold = 1000, vacuum_truncate = off);
CREATE INDEX ordering_place ON weir.ordering (key, queue, sequence, place);
CREATE INDEX ordering_arriving ON weir.ordering (queue, id) WHERE stage = 'arriving';
CREATE INDEX ordering_first ON weir.ordering (place) WHERE stage = 'first';
