#!lua flags=no-writes
-- Returns the id of the job that holds a unique name, or 0.

--#include unique

local j = unique.holder({name = text_arg()}, text_arg())
return {{}, j and j.id or 0}
