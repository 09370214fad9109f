#!lua flags=allow-oom
-- Counts the waiting jobs of some keys in a page of the queues, except for parked jobs. It returns the next cursor of
-- the scan, and a list for each queue that has waiting jobs: its name, and then the index from 0 and the count of each
-- key that has any.

--#include change

local MAX_LOOKUPS = 1000 -- about how many keys one script looks up, in all its queues together
local MAX_PAGE_SIZE = 200

local cursor = text_arg()
local key_names = {unpack(ARGV, args_read + 1)}

local function count_waiting(queue)
  local counts = {}
  if queue.scheduled > 0 then
    for i, stored in ipairs(call('HMGET', Queue.redis_key(queue, 'keys'), unpack(key_names))) do
      counts[i] = stored and Key.scheduled_of(stored)
    end
    for i, parked in ipairs(call('HMGET', Queue.redis_key(queue, 'parked'), unpack(key_names))) do
      if parked then
        counts[i] = counts[i] - parked
      end
    end
  end
  for _, priority in ipairs(call('HKEYS', Queue.redis_key(queue, 'tiers'))) do
    local lane_names = {}
    for i, key_name in ipairs(key_names) do
      lane_names[i] = priority .. key_name
    end
    for i, stored in ipairs(call('HMGET', Queue.redis_key(queue, 'lanes'), unpack(lane_names))) do
      if stored then
        counts[i] = (counts[i] or 0) + Lane.ready_of(stored)
      end
    end
  end

  local described = {queue.name}
  for i, count in pairs(counts) do
    if count then
      table.insert(described, i - 1)
      table.insert(described, count)
    end
  end
  return described
end

local page_size = math.min(MAX_PAGE_SIZE, math.ceil(MAX_LOOKUPS / #key_names))
local next_cursor, entries = unpack(call('HSCAN', queues_key, cursor, 'COUNT', page_size))
local queues = {}
for i = 1, #entries, 2 do
  Queue.preloaded[entries[i]] = entries[i + 1]
  local queue = Queue.open(entries[i])
  if queue.scheduled + queue.ready > 0 then
    queues[#queues + 1] = count_waiting(queue)
  end
end
return {{}, next_cursor, queues}
