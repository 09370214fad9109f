#!lua flags=no-writes
-- Returns the time, when the first schedule is due, whether the page is cut short, and
-- the page as names and records. lib/schedule.lua describes the keys.

--#include call

local name, due, after, most, max_bytes = text_arg(), flag_arg(), text_arg(), number_arg(), number_arg()
local next_at = tonumber(call('ZRANGE', root .. 'ticks', 0, 0, 'WITHSCORES')[2]) or 0

local names = {name}
if due then
  names = next_at > 0 and next_at <= now and call('ZRANGEBYSCORE', root .. 'ticks', 0, now, 'LIMIT', 0, most) or {}
elseif name == '' then
  names = call('ZRANGEBYLEX', root .. 'schedule_names', '(' .. after, '+', 'LIMIT', 0, most)
end

local page = {}
for _, each in ipairs(names) do
  local stored = max_bytes > 0 and call('HGET', root .. 'schedules', each)
  if stored then page[#page + 1], page[#page + 2], max_bytes = each, stored, max_bytes - #stored end
end
return {{}, now, next_at, (max_bytes <= 0 or #names == most) and 1 or 0, page}
