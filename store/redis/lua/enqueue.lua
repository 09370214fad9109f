#!lua
-- Adds jobs. It takes the arguments of is_barred and add_jobs in lib/add.lua, and returns what add_jobs returns.
-- A full Redis refuses this script before it begins.

--#include change
--#include add

if is_barred() then return redis.error_reply(BARRED) end
return finish(add_jobs())
