#!lua
-- Adds jobs. A full Redis refuses only this script, arrive.lua and swap.lua,
-- before they have begun.

--#include change
--#include add

return finish(add_jobs())
