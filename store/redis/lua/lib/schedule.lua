--#include call

-- Schedules. The arguments are the number of swaps, and for each its name, its old and new
-- versions, its time, the number of the job whose receipt it keeps, and the rest.
--
--   schedules         hash: name -> its version, its receipt, and what only Go reads
--   schedule_names    sorted as text
--   ticks             name, by when the schedule is next due

local CONFLICT = 'WEIRCONFLICT the schedule has changed'

-- Returns nil if a schedule has another version.
local function read_swaps()
  local swaps = {}
  for i = 1, number_arg() do
    local s = {name = text_arg(), old = number_arg(), version = number_arg(), next_at = number_arg(), job = number_arg(), rest = text_arg()}
    local stored = call('HGET', root .. 'schedules', s.name)
    if s.old ~= (stored and unpack_from('>I7', stored) or 0) then return nil end
    swaps[i] = s
  end
  return swaps
end

-- first and admissions are as add_jobs returns them.
local function write_swaps(swaps, first, admissions)
  local receipts = {[0] = pack('>I7B', 0, 0)}
  for _, a in ipairs(admissions) do receipts[a[1] + 1] = pack('>I7B', a[3], a[2]) end
  for _, s in ipairs(swaps) do
    if s.rest == '' then
      call('HDEL', root .. 'schedules', s.name)
      call('ZREM', root .. 'schedule_names', s.name)
    else
      call('HSET', root .. 'schedules', s.name, pack('>I7', s.version) .. (receipts[s.job] or pack('>I7B', first + s.job - 1, 0)) .. s.rest)
      if s.old == 0 then call('ZADD', root .. 'schedule_names', 0, s.name) end
    end
    if s.next_at == 0 or s.rest == '' then call('ZREM', root .. 'ticks', s.name) else call('ZADD', root .. 'ticks', s.next_at, s.name) end
  end
  call('HSET', meta_key, 'format', format)
end
