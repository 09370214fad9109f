-- Permits. A job that is under a limit takes a permit when it is claimed, and keeps it until the claim ends.
--
--   seats:QUEUE    the permits, scored by job id: the packed id, a byte, and the job's lane
--
-- The byte is written as 0. Programs of format 1 set it to 1 if they have charged the lane a deposit.

--#include key

local Permit = {}

--#on_demand Permit

-- The position of the key in a stored permit. A lane's name is two bytes of priority and then the key.
local KEY_AT = 11

local function store_permits(queue, ids, lane_name)
  local args = {}
  for i, id in ipairs(ids) do
    args[2 * i - 1] = digits(id)
    args[2 * i] = pack('>I7B', id, 0) .. lane_name
  end
  call_in_parts('ZADD', Queue.redis_key(queue, 'seats'), args)
end

-- Reports whether any job of a queue could need a permit.
function Permit.may_be_needed(queue)
  local rules = queue.rules
  if rules.stored == '' then return false end
  return rules.slowed_keys > 0 or Limit.needs_permits(rules, Limit.for_key(rules, Limit.NONE))
end

-- Sets the capacity of each lane that is under a limit, and clears that of the others. Such a lane also gets the number
-- of its jobs that may be prefetched, and a list for the ids of those that are claimed.
--
-- It returns false if a stricter default had yet to reach one of the keys. That key is now blocked, so the caller must
-- read the lanes again.
function Permit.set_capacities(queue, lanes)
  local all_runnable = true
  if Permit.may_be_needed(queue) then
    for _, lane in ipairs(lanes) do
      local key = Key.open(queue, lane.key)
      local limits = Key.limits(key)
      lane.capacity = nil
      if Limit.needs_permits(queue.rules, limits) then
        lane.capacity = Limit.capacity(limits, key)
        lane.prefetchable = Limit.prefetchable(limits, key)
        lane.claimed_ids = {}
      end
      if lane.capacity == 0 then
        Key.mark_dirty(key)
        all_runnable = false
      end
    end
  end
  Key.recompute()
  return all_runnable
end

-- Gives permits to the jobs that have just been claimed from a lane. For the reply, it records in the want that it has
-- done so, and the shortest spacing among the rates that apply.
function Permit.take(queue, lane, want)
  local key = Key.open(queue, lane.key)
  Key.mark_dirty(key)
  store_permits(queue, lane.claimed_ids, lane.name)
  want.took_permits = true
  if want.keys_with_permits then
    want.keys_with_permits[lane.key] = true
  end

  local limits_by_meter = {[queue] = queue.rules.queue_limits, [key] = Key.limits(key)}
  for meter, limits in pairs(limits_by_meter) do
    Limit.take(limits, meter, #lane.claimed_ids)
    if limits.spacing > 0 then
      want.spacing = math.min(want.spacing or limits.spacing, limits.spacing)
    end
  end
end

-- Gives a permit to a job that is already held, if it has come under a limit and has no permit yet.
function Permit.give_to_held(queue, id, lane_name)
  local key = Key.open(queue, lane_name:sub(3))
  if not Limit.needs_permits(queue.rules, Key.limits(key)) then return end
  if call('ZCOUNT', Queue.redis_key(queue, 'seats'), id, id) > 0 then return end

  store_permits(queue, {id}, lane_name)
  queue.permits = queue.permits + 1
  key.permits = key.permits + 1
  Key.mark_dirty(key)
end

-- Frees the permits of a range of jobs whose claims have ended.
function Permit.free(queue, first, last)
  local permits_key = Queue.redis_key(queue, 'seats')
  local permits = call('ZRANGEBYSCORE', permits_key, first, last)
  if not permits[1] then return end
  call('ZREMRANGEBYSCORE', permits_key, first, last)

  local concurrency = queue.rules.queue_limits.concurrency
  if queue.permits >= concurrency and queue.permits - #permits < concurrency then
    queue.capacity_freed = true
  end
  queue.permits = queue.permits - #permits
  for _, permit in ipairs(permits) do
    local key = Key.open(queue, permit:sub(KEY_AT))
    Key.mark_dirty(key)
    key.permits = key.permits - 1
  end
end
