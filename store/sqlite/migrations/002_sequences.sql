-- Sequences and urgent jobs: see sequence.go. Programs of format 1 write weir_job and weir_status
-- by position, so neither can have a new column.

-- The jobs that have a sequence or are urgent. A row lasts as long as its job.
CREATE TABLE weir_option (
    id       INTEGER PRIMARY KEY,
    sequence TEXT NOT NULL,
    urgent   INTEGER NOT NULL
);

-- Each such job has a status, and the usual job has none. So this trigger costs the usual job nothing, and it also
-- works for programs of format 1. The condition is for connections on which REPLACE fires triggers.
CREATE TRIGGER weir_status_erased AFTER DELETE ON weir_status BEGIN
    DELETE FROM weir_option WHERE id = old.id AND NOT EXISTS (SELECT 1 FROM weir_job WHERE id = old.id);
END;

-- The jobs that are in their sequences now.
CREATE TABLE weir_sequence (
    id       INTEGER PRIMARY KEY,
    queue    TEXT NOT NULL,
    key      TEXT NOT NULL,
    name     TEXT NOT NULL,
    position INTEGER NOT NULL, -- it rises towards the back of the sequence
    has_turn INTEGER NOT NULL
);
CREATE INDEX weir_sequence_order ON weir_sequence (key, queue, name, position);
CREATE INDEX weir_sequence_turn ON weir_sequence (id) WHERE has_turn;
