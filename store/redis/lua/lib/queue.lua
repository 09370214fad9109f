-- Queues and their priority bands. A script reads each of them once, and writes it back at its end.
--
--   queues         hash: name -> the queue's counts and settings
--   tiers:QUEUE    hash: packed priority -> the priority band
--
-- A packed priority is two bytes that sort in the order of priorities.
--
-- To send a notice about a queue when it ends, a script sets one of these on the queue:
--
--   notify_work       there may be new work
--   notify_ended      a job has ended
--   capacity_freed    jobs that a limit held back may go; the notice is dropped if the script claims them itself

--#include call
--#include limit

local Queue = {
  opened = {}, -- by name
  preloaded = {}, -- by name, the stored forms that Queue.preload has read

  -- The stored form of a queue that has neither jobs nor settings: ten numbers, a flag and three empty strings.
  BLANK = string.rep('\0', 10 * 7 + 1 + 3),

  -- A virtual time is stored as an era and an offset within the era. A script counts virtual times from the start of
  -- the band's era, so moving all of them back takes one write. A band begins in era 1, which leaves an era for the
  -- passes that a refund makes negative.
  ERA = 2 ^ 50,
}
local queues_key = root .. 'queues'
local QUEUE_LAYOUT = '>I7I7I7I7I7I7I7I7I7I7Bsss' -- followed by the queue's rules: see limit.lua
local BAND_LAYOUT = '>I4I7I7I7I7I7I7' -- only programs of format 1 use the sixth field, which is written as 0

function Queue.unpack_priority(packed)
  return unpack_from('>I2', packed) - 2 ^ 15
end

-- keep and keep_failed are nanoseconds, and keep_count is a count. All three are text, and empty for the default.
function Queue.pack(queue)
  return pack(QUEUE_LAYOUT,
    queue.scheduled, queue.ready, queue.running, queue.succeeded, queue.failed, queue.cancelled, queue.expired,
    queue.runnable, queue.permits, queue.next_allowed_at, queue.paused and 1 or 0,
    queue.keep, queue.keep_failed, queue.keep_count) .. queue.rules.stored
end

-- Reads the queues that are named by a range of the script's arguments, so that opening them takes no command.
function Queue.preload(first_arg, last_arg)
  for from = first_arg, last_arg, MAX_COMMAND_ARGS do
    local page = call('HMGET', queues_key, unpack(ARGV, from, math.min(last_arg, from + MAX_COMMAND_ARGS - 1)))
    for i = 1, #page do
      Queue.preloaded[ARGV[from + i - 1]] = page[i] or Queue.BLANK
    end
  end
end

function Queue.open(name)
  local queue = Queue.opened[name]
  if queue then return queue end

  local stored = Queue.preloaded[name] or call('HGET', queues_key, name) or Queue.BLANK
  local scheduled, ready, running, succeeded, failed, cancelled, expired, runnable, permits, next_allowed_at, paused,
    keep, keep_failed, keep_count, rules_at = unpack_from(QUEUE_LAYOUT, stored)
  queue = {
    name = name, stored = stored,
    scheduled = scheduled, ready = ready, running = running,
    succeeded = succeeded, failed = failed, cancelled = cancelled, expired = expired,
    runnable = runnable, permits = permits, next_allowed_at = next_allowed_at, paused = paused == 1,
    keep = keep, keep_failed = keep_failed, keep_count = keep_count,
    rules = Limit.NO_RULES,
    bands = {}, lanes = {}, keys = {}, -- what has been opened
    order_is_empty = runnable == 0, -- no runnable lane is stored, so any that the queue has are open
  }
  if rules_at <= #stored then
    queue.rules = Limit.unpack_rules(stored, rules_at)
  end
  Queue.opened[name] = queue
  return queue
end

-- Returns the name of one of the queue's Redis keys.
function Queue.redis_key(queue, what)
  return root .. what .. ':' .. queue.name
end

-- Opens the band of a packed priority. It has the fields of fair.Band, its era, and the number of its lanes.
function Queue.band(queue, priority)
  local band = queue.bands[priority]
  if band then return band end

  local stored = call('HGET', Queue.redis_key(queue, 'tiers'), priority)
  band = {
    stored = stored, stored_ready = 0,
    era = 1, virtual_time = 0, max_pass = 0, weight = 0, ready = 0, lane_count = 0,
  }
  if stored then
    local _
    band.era, band.virtual_time, band.max_pass, band.weight, band.ready, _, band.lane_count =
      unpack_from(BAND_LAYOUT, stored)
  end
  -- As in fair.Band.Rebase, one era is left for the lanes that are behind the virtual time.
  if band.virtual_time >= 4 * Queue.ERA then
    band.era = band.era + 3
    band.virtual_time = band.virtual_time - 3 * Queue.ERA
    band.max_pass = math.max(0, band.max_pass - 3 * Queue.ERA)
  end
  band.stored_ready = band.ready
  queue.bands[priority] = band
  return band
end

-- Counts the jobs in runnable lanes, including the script's changes so far.
function Queue.count_runnable(queue)
  local count = queue.runnable
  for _, band in pairs(queue.bands) do
    count = count + band.ready - band.stored_ready
  end
  return count
end

-- Writes a queue's open bands, and deletes those that have no lane left.
function Queue.save_bands(queue)
  queue.runnable = Queue.count_runnable(queue)
  for priority, band in pairs(queue.bands) do
    if band.lane_count > 0 then
      local packed = pack(BAND_LAYOUT,
        band.era, band.virtual_time, band.max_pass, band.weight, band.ready, 0, band.lane_count)
      if packed ~= band.stored then
        call('HSET', Queue.redis_key(queue, 'tiers'), priority, packed)
      end
    elseif band.stored then
      call('HDEL', Queue.redis_key(queue, 'tiers'), priority)
    end
  end
end
