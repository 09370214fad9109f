#!lua flags=allow-oom
-- Does what swap.lua does, for a swap that deletes messages. A full server must take it together with the jobs that
-- follow from those messages, or the outbox could never be emptied.

--#include swap
