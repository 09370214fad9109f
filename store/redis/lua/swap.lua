#!lua
-- Changes schedules and adds their jobs, or does nothing. It returns what add_jobs does.
--
--   schedules         hash: name -> its version, its receipt, and what only Go reads
--   schedule_names    sorted as text
--   ticks             name, by when the schedule is next due
--
-- The arguments are the number of swaps, and for each its name, its old and new
-- versions, its time, whether it has a job, and the rest. Then come those of add_jobs.

--#include change
--#include add

local swaps = {}
for i = 1, number_arg() do
  local s = {name = text_arg(), old = number_arg(), version = number_arg(), next_at = number_arg(), has_job = flag_arg(), rest = text_arg()}
  local stored = call('HGET', root .. 'schedules', s.name)
  if s.old ~= (stored and unpack_from('>I7', stored) or 0) then return redis.error_reply('WEIRCONFLICT the schedule has changed') end
  swaps[i] = s
end

local first, admissions = add_jobs()
if first == 0 then return finish(first, admissions) end

local id, by_id = first, {}
for _, a in ipairs(admissions) do by_id[first + a[1]] = pack('>I7B', a[3], a[2]) end
for _, s in ipairs(swaps) do
  local receipt = s.has_job and by_id[id] or pack('>I7B', s.has_job and id or 0, 0)
  if s.has_job then id = id + 1 end
  if s.rest == '' then
    call('HDEL', root .. 'schedules', s.name)
    call('ZREM', root .. 'schedule_names', s.name)
  else
    call('HSET', root .. 'schedules', s.name, pack('>I7', s.version) .. receipt .. s.rest)
    if s.old == 0 then call('ZADD', root .. 'schedule_names', 0, s.name) end
  end
  if s.next_at == 0 or s.rest == '' then call('ZREM', root .. 'ticks', s.name) else call('ZADD', root .. 'ticks', s.next_at, s.name) end
end
call('HSET', meta_key, 'format', format)
return finish(first, admissions)
