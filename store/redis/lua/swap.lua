#!lua
-- Changes schedules and adds jobs, or does nothing. It takes the arguments of read_swaps
-- and of add_jobs, and returns what that does.

--#include change
--#include schedule
--#include add

local swaps = read_swaps()
if not swaps then return redis.error_reply(CONFLICT) end
local first, admissions = add_jobs()
if first > 0 then write_swaps(swaps, first, admissions) end
return finish(first, admissions)
