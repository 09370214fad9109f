-- Applies a want's steering, as store.Steering describes it.
--
--   share_jobs    set: the queues whose keys share starts rather than worker time
--
-- That setting is not stored with its queue, where programs of format 1 would drop it. So a queue that is in this set
-- need not be in the hash of queues.

--#include lane

local Steer = {
  -- A steering can also have these fields:
  --
  --   charges    still packed
  --   skipped    a set of keys, if any key is skipped
  --   caps       by key, the most jobs to take from a lane, if any key is capped or skipped; 0 for a skipped key
  NONE = {
    key_count = 0, -- how many keys are skipped or capped
  },
}

--#on_demand Steer

local SKIP = -1 -- the packed cap of a key that is skipped
local MAX_PAGE_SIZE = 1000 -- members of order:QUEUE that one command reads

-- Reads what appendSteering in steer.go has made.
function Steer.unpack(packed)
  local key_count, at = unpack_from('B', packed)
  local steering = {key_count = key_count, caps = key_count > 0 and {} or nil}
  for _ = 1, key_count do
    local key, cap
    key, cap, at = unpack_from('>si4', packed, at)
    steering.caps[key] = math.max(0, cap)
    if cap == SKIP then
      steering.skipped = steering.skipped or {}
      steering.skipped[key] = true
    end
  end
  steering.charges = packed:sub(at)
  return steering
end

function Steer.charge_lanes(queue, charges)
  local at = 1
  while at <= #charges do
    local priority, key, amount
    priority, key, amount, at = unpack_from('>c2si7', charges, at)
    local band = Queue.band(queue, priority)
    if band.ready > 0 then
      local lane = Lane.open(queue, priority .. key)
      Fair.charge(band, lane, amount)
      -- Only a program of format 1 begins a band in era 0, where a negative pass cannot be stored.
      if band.era == 0 then
        lane.pass = math.max(0, lane.pass)
      end
    end
  end
end

-- Calls visit with the name of each runnable lane, in the order in which they would be served, until it returns true.
-- It begins at the packed priority `from`, and expects to need about page_size lanes. The lanes must have been saved.
local function visit_runnable(queue, from, page_size, visit)
  local low = '[' .. from
  while true do
    local members = call('ZRANGEBYLEX', Queue.redis_key(queue, 'order'), low, '+', 'LIMIT', 0, page_size)
    for _, member in ipairs(members) do
      if visit(Lane.name_of_member(member)) then return end
    end
    if #members < page_size then return end
    low = '(' .. members[#members]
    page_size = math.min(2 * page_size, MAX_PAGE_SIZE)
  end
end

-- Returns the most urgent packed priority, from a given one on, that has a runnable lane which is not skipped, or nil.
function Steer.first_unskipped_priority(queue, steering, from)
  local priority = nil
  visit_runnable(queue, from, steering.key_count + 1, function(name)
    if steering.skipped[name:sub(3)] then return false end
    priority = name:sub(1, 2)
    return true
  end)
  return priority
end

-- Returns the first `limit` of the names whose lanes may give a job. It also reports whether it has passed over a lane
-- that is not skipped, and which less urgent jobs must therefore not overtake.
function Steer.admit(steering, names, limit)
  local admitted = {}
  local any_held_back = false
  for _, name in ipairs(names) do
    local key = name:sub(3)
    if steering.caps[key] ~= 0 then
      admitted[#admitted + 1] = name
      if #admitted == limit then break end
    elseif not (steering.skipped and steering.skipped[key]) then
      any_held_back = true
    end
  end
  return admitted, any_held_back
end

-- Gives each lane that has a cap its ready_at_cap: how many jobs it has left once it has reached the cap.
function Steer.set_caps(steering, lanes)
  for _, lane in ipairs(lanes) do
    local cap = steering.caps[lane.key]
    lane.ready_at_cap = cap and lane.ready - cap
  end
end

-- Returns the names of the lanes that store.Status.ListLane would list.
local function names_to_list(queue, steering, peek)
  local skipped = steering.skipped or {}
  local is_listed = {} -- by skipped key
  local names = {}
  local left = peek
  visit_runnable(queue, '', peek + steering.key_count, function(name)
    local key = name:sub(3)
    if is_listed[key] then return false end
    names[#names + 1] = name
    if skipped[key] then
      is_listed[key] = true
    else
      left = left - 1
    end
    return left == 0
  end)
  return names
end

-- Answers a peek at a queue that has a runnable lane, in the form that steer.go reads.
function Steer.list_lanes(queue, steering, peek)
  Lane.save_all(queue)
  local names = names_to_list(queue, steering, peek)
  local last_band = Queue.band(queue, names[#names]:sub(1, 2))
  local answer = {call('SISMEMBER', root .. 'share_jobs', queue.name), last_band.weight}
  for i, stored in ipairs(call('HMGET', Queue.redis_key(queue, 'lanes'), unpack(names))) do
    answer[#answer + 1] = Lane.summary(stored) .. names[i]
  end
  return answer
end
