-- What a queue keeps about each of its keys, as store.Key describes it, and how a key blocks and opens its lanes.
--
-- Whatever may change a key's capacity marks the key dirty. Recomputing a dirty key works out until when it is
-- blocked, and copies that to its lanes.
--
--   keys:QUEUE      hash: key -> its state, followed by its own limits if it has any. A blank key is not stored
--   parked:QUEUE    hash: key -> how many of its jobs are parked, if any are. The field NUL has their sum
--   reviews         queue, NUL and key, scored by when a sweep is to recompute the key

--#include lane

local Key = {}
local dirty_keys = {}

-- Recomputes the dirty keys. If there is none, the rest of this file is not run.
function Key.recompute()
  if dirty_keys[1] then
    Key.recompute_dirty()
  end
end

--#on_demand Key

local KEY_LAYOUT = '>I7I7BI7I7I7I7I7I7I7' -- Lane.open reads the first two fields too, and keys.go all of them
local BLANK_KEY = pack(KEY_LAYOUT, DEFAULT_WEIGHT, 0, 0, 0, 0, 0, 0, 0, 0, 0) -- every other field is zero

function Key.open(queue, name)
  local key = queue.keys[name]
  if key then return key end

  local stored = call('HGET', Queue.redis_key(queue, 'keys'), name) or BLANK_KEY
  key = {queue = queue, name = name, stored = stored, own_limits = Limit.NONE}
  local paused, limits_at
  key.weight, key.blocked_until, paused, key.permits, key.next_allowed_at,
    key.scheduled, key.retrying, key.retry_id, key.snoozed_until, key.recompute_at,
    limits_at = unpack_from(KEY_LAYOUT, stored)
  key.paused = paused == 1
  key.stored_recompute_at = key.recompute_at
  if limits_at < #stored then
    key.own_limits = Limit.unpack(stored, limits_at)
  end
  queue.keys[name] = key
  return key
end

-- Returns how many scheduled jobs a key has, given its stored form.
function Key.scheduled_of(stored)
  local _, _, _, _, _, scheduled = unpack_from(KEY_LAYOUT, stored)
  return scheduled
end

-- Makes a key blank, so that saving it deletes it. It must have no scheduled job and no permit.
function Key.clear(key)
  key.weight = DEFAULT_WEIGHT
  key.blocked_until = 0
  key.paused = false
  key.next_allowed_at = 0
  key.retry_id = 0
  key.snoozed_until = 0
  key.recompute_at = 0
  key.own_limits = Limit.NONE
  key.cached_limits = nil
end

-- Returns the limits that apply to a key.
function Key.limits(key)
  if not key.cached_limits then
    key.cached_limits = Limit.for_key(key.queue.rules, key.own_limits)
  end
  return key.cached_limits
end

-- Marks a key for the next Key.recompute.
function Key.mark_dirty(key)
  if not key.is_dirty then
    key.is_dirty = true
    dirty_keys[#dirty_keys + 1] = key
  end
end

local ALL_KEYS = '\0' -- no key has this name

local function count_parked(queue, field, sign)
  local parked_key = Queue.redis_key(queue, 'parked')
  if call('HINCRBY', parked_key, field, sign) == 0 then
    call('HDEL', parked_key, field)
  end
end

-- Returns how many parked jobs a key has or, if key_name is nil, how many the queue has.
function Key.parked(queue, key_name)
  if queue.scheduled == 0 then return 0 end
  return tonumber(call('HGET', Queue.redis_key(queue, 'parked'), key_name or ALL_KEYS)) or 0
end

-- Counts a job that becomes scheduled or, with a sign of -1, ceases to be scheduled.
function Key.count_scheduled(queue, job, sign)
  local key = Key.open(queue, job.lane_name:sub(3))
  key.scheduled = key.scheduled + sign
  if job.parked then
    count_parked(queue, key.name, sign)
    count_parked(queue, ALL_KEYS, sign)
  end
  if job.seq == 0 then return end

  -- The job keeps its position in the lane while it waits to retry.
  Key.mark_dirty(key)
  key.retrying = key.retrying + sign
  if sign > 0 then
    key.retry_id = math.max(key.retry_id, job.id)
  elseif key.retry_id == job.id then
    key.retry_id = 0
  end
end

-- Restates store.Key.Recompute, and then applies the result to the key's lanes.
local function recompute_key(key)
  local queue = key.queue
  local limits = Key.limits(key)
  local was_blocked_until = key.blocked_until
  Limit.adjust(limits, key)
  if key.snoozed_until <= now then
    key.snoozed_until = 0
  end

  local busy = key.permits
  if queue.rules.ordered then
    busy = busy + key.retrying
  end
  if key.paused then
    key.blocked_until = Fair.PAUSED
  elseif limits.concurrency > 0 and busy >= limits.concurrency then
    key.blocked_until = Fair.FULL
  else
    key.blocked_until = math.max(key.snoozed_until, Limit.opens_at(limits, key))
  end

  if key.next_allowed_at > 0 then
    key.recompute_at = math.max(key.snoozed_until, key.next_allowed_at + Limit.LULL)
  else
    key.recompute_at = key.snoozed_until
  end

  for _, lane in ipairs(Lane.all_of_key(queue, key.name)) do
    Fair.apply_limits(lane.band, lane, key)
  end
  key.is_dirty = false
  if key.blocked_until < was_blocked_until then
    queue.capacity_freed = true
  end
end

-- Orders keys by the bytes of their names. Lua's own operators would follow the server's locale.
local function by_name(a, b)
  local at = 1
  while at <= #a.name and a.name:byte(at) == b.name:byte(at) do
    at = at + 1
  end
  return (a.name:byte(at) or 0) < (b.name:byte(at) or 0)
end

function Key.recompute_dirty()
  table.sort(dirty_keys, by_name)
  for _, key in ipairs(dirty_keys) do
    recompute_key(key)
  end
  dirty_keys = {}
end

-- Writes the open keys of a queue that have changed.
function Key.save_all(queue)
  for name, key in pairs(queue.keys) do
    local packed = pack(KEY_LAYOUT,
      key.weight, key.blocked_until, key.paused and 1 or 0, key.permits, key.next_allowed_at,
      key.scheduled, key.retrying, key.retry_id, key.snoozed_until, key.recompute_at)
    if key.own_limits ~= Limit.NONE then
      packed = packed .. Limit.omit_if_zero(Limit.pack(key.own_limits))
    end
    if packed ~= key.stored then
      if packed == BLANK_KEY then
        call('HDEL', Queue.redis_key(queue, 'keys'), name)
      else
        call('HSET', Queue.redis_key(queue, 'keys'), name, packed)
      end
    end

    if key.recompute_at ~= key.stored_recompute_at then
      local member = queue.name .. '\0' .. name
      if key.recompute_at == 0 then
        call('ZREM', root .. 'reviews', member)
      else
        call('ZADD', root .. 'reviews', key.recompute_at, member)
      end
    end
  end
end
