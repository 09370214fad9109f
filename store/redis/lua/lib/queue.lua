--#include call
--#include limit

-- Queues and their tiers. A script reads each once, and writes it at its end.
--
--   queues         hash: name -> counts and settings
--   tiers:QUEUE    hash: packed priority -> the tier

local queue = {opened = {}}
local QUEUE, TIER = '>I7I7I7I7I7I7I7I7I7I7Bsss', '>I4I7I7I7I7I7I7'

-- A packed priority is two bytes that sort in its order.
function queue.priority_of(packed) return unpack_from('>I2', packed) - 32768 end

-- The settings of retention are nanoseconds and a count, as text, or empty for the default.
local function pack_queue(q)
  return pack(QUEUE, q.scheduled, q.ready, q.running, q.succeeded, q.failed, q.cancelled, q.expired,
    q.runnable, q.seats, q.turn, q.paused and 1 or 0, q.keep, q.keep_failed, q.keep_count) .. q.rules.stored
end

-- The record of a queue that has neither jobs nor settings.
queue.BLANK = string.rep('\0', 10 * 7 + 4)

-- Set work or ended on a queue to send that notice. Set freed if jobs that a limit
-- held back may go, which calls for a notice unless the script takes them itself.
function queue.open(name)
  local q, rest = queue.opened[name]
  if not q then
    q = {name = name, tiers = {}, lanes = {}, keys = {}, stored = call('HGET', root .. 'queues', name) or queue.BLANK}
    q.scheduled, q.ready, q.running, q.succeeded, q.failed, q.cancelled, q.expired,
      q.runnable, q.seats, q.turn, q.paused, q.keep, q.keep_failed, q.keep_count, rest = unpack_from(QUEUE, q.stored)
    q.paused, q.rules = q.paused == 1, limit.read_rules(q.stored:sub(rest))
    queue.opened[name] = q
  end
  return q
end

function queue.key(q, what) return root .. what .. ':' .. q.name end

-- Virtual times are stored as an era and an offset in it, and a script sees them
-- counted from the start of the tier's era. So moving them all back is one write.
queue.ERA = 2 ^ 50

function queue.tier(q, priority)
  local t = q.tiers[priority]
  if not t then
    local stored = call('HGET', queue.key(q, 'tiers'), priority)
    t = {stored = stored, era = 0, level = 0, top = 0, weight = 0, ready = 0, used = 0, lanes = 0}
    if stored then t.era, t.level, t.top, t.weight, t.ready, t.used, t.lanes = unpack_from(TIER, stored) end
    if t.level >= 4 * queue.ERA then
      t.era, t.level, t.top = t.era + 3, t.level - 3 * queue.ERA, math.max(0, t.top - 3 * queue.ERA)
    end
    t.was_ready, q.tiers[priority] = t.ready, t
  end
  return t
end

-- Counts the jobs in runnable lanes, as the script has left them so far.
function queue.runnable(q)
  local n = q.runnable
  for _, t in pairs(q.tiers) do n = n + t.ready - t.was_ready end
  return n
end

function queue.save(q)
  q.runnable = queue.runnable(q)
  for priority, t in pairs(q.tiers) do
    local record = t.lanes > 0 and pack(TIER, t.era, t.level, t.top, t.weight, t.ready, t.used, t.lanes)
    if record and record ~= t.stored then
      call('HSET', queue.key(q, 'tiers'), priority, record)
    elseif t.stored and not record then
      call('HDEL', queue.key(q, 'tiers'), priority)
    end
  end
  local record = pack_queue(q)
  if record ~= q.stored then call('HSET', root .. 'queues', q.name, record) end
  q.stored = record
end
