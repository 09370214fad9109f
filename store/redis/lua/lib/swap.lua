-- The body of a script that changes records and adds jobs, or does neither. It takes the arguments of read_swaps and
-- then those of is_barred and add_jobs, and returns what add_jobs returns.

--#include change
--#include record
--#include add

local swaps = read_swaps()
if not swaps then return redis.error_reply(CONFLICT) end
if is_barred() then return redis.error_reply(BARRED) end
local first_id, admissions = add_jobs()
if first_id > 0 then
  write_swaps(swaps, first_id, admissions)
end
return finish(first_id, admissions)
