-- Caps on the backlogs of queues and keys.
--
--   capped    set: the queues that have a cap, on themselves or on any key. Only arrive.lua reads it

--#include status

local Backlog = {}

--#on_demand Backlog

-- Counts a range of new jobs by queue and key. It leaves out the jobs that are skipped or that replace a waiting job,
-- since they do not lengthen a backlog, and the jobs that no cap refuses.
local function count_new_jobs(first, last, body_of, options_by_id)
  local counts = {}
  for id = first, last do
    local options = options_by_id[id]
    if not (options and (options.admission or options.is_uncapped)) then
      local queue_name, lane_name = Status.read_address(body_of(id), 1)
      local queue = Queue.open(queue_name)
      local key_name = lane_name:sub(3)
      counts[queue] = counts[queue] or {}
      counts[queue][key_name] = (counts[queue][key_name] or 0) + 1
    end
  end
  return counts
end

-- Returns the overflow that adding jobs to a key would cause, or nil.
local function key_overflow(queue, key_name, adding)
  local key = Key.open(queue, key_name)
  local cap = Key.limits(key).backlog
  if cap == 0 then return nil end

  local waiting = key.scheduled
  for _, lane in ipairs(Lane.all_of_key(queue, key_name)) do
    waiting = waiting + lane.ready
  end
  if key.scheduled > 0 then
    waiting = waiting - Key.parked(queue, key_name)
  end
  if waiting + adding <= cap then return nil end
  return {queue.name, cap, waiting, adding, key_name}
end

-- Returns an overflow for each cap that a range of new jobs would exceed. An overflow lists the queue, the cap, the
-- jobs that are waiting, the jobs that are being added and, for a key's cap, the key.
function Backlog.overflows(first, last, body_of, options_by_id)
  local overflows = {}
  for queue, counts_by_key in pairs(count_new_jobs(first, last, body_of, options_by_id)) do
    local rules = queue.rules
    local keys_have_caps = rules.capped_keys > 0 or rules.key_defaults.backlog > 0
    local total = 0
    for key_name, adding in pairs(counts_by_key) do
      total = total + adding
      local overflow = keys_have_caps and key_overflow(queue, key_name, adding)
      if overflow then
        overflows[#overflows + 1] = overflow
      end
    end

    local cap = rules.queue_limits.backlog
    local waiting = queue.scheduled + queue.ready
    if cap > 0 then
      waiting = waiting - Key.parked(queue)
    end
    if cap > 0 and waiting + total > cap then
      overflows[#overflows + 1] = {queue.name, cap, waiting, total}
    end
  end
  return overflows
end
