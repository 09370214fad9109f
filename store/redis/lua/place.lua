#!lua flags=allow-oom
-- Says where a ready job stands, and returns nothing for any other job. It returns the number of jobs before it in its
-- lane, the number of more urgent jobs, its lane's jobs, weight and blocked_until, and its band's jobs and weight.

--#include job
--#include change

local MAX_CHUNKS = 100 -- the chunks that are read; any further chunks are assumed to be full

local job = Job.load(number_arg())
if not job or job.state ~= 'ready' then return {{}} end
local queue = Queue.open(job.queue_name)
local lane = Lane.open(queue, job.lane_name)

-- Counts the entries that come before the job, in a string whose entries begin at a position.
local function count_earlier(entries, from)
  local count = 0
  for at = from, #entries, Lane.ENTRY_SIZE do
    local seq = unpack_from('>I7', entries, at)
    if seq < job.seq then count = count + 1 end
  end
  return count
end

local function count_joined_earlier()
  local ready_key = Queue.redis_key(queue, 'ready')
  local prefix = lane.name .. '\0'
  local low = '[' .. prefix
  local high = '(' .. prefix .. pack('>I7', job.seq)
  local members = call('ZRANGEBYLEX', ready_key, low, high, 'LIMIT', 0, MAX_CHUNKS)
  local unread_chunks = call('ZLEXCOUNT', ready_key, low, high) - #members

  local count = unread_chunks * Lane.CHUNK_ENTRIES + count_earlier(lane.tail, 1)
  for _, member in ipairs(members) do
    count = count + count_earlier(member, #prefix + 1)
  end
  return count
end

local function count_before_in_lane()
  local earlier_urgent, later_urgent = Ordering.count_urgent(queue, lane.name, job.seq)
  if Ordering.goes_first(job) then return earlier_urgent end
  return math.min(count_joined_earlier() + later_urgent, lane.ready - 1)
end

local function count_more_urgent()
  local count = 0
  for _, priority in ipairs(call('HKEYS', Queue.redis_key(queue, 'tiers'))) do
    if Queue.unpack_priority(priority) < Queue.unpack_priority(lane.priority) then
      count = count + Queue.band(queue, priority).ready
    end
  end
  return count
end

return {
  {},
  count_before_in_lane(), count_more_urgent(),
  lane.ready, lane.weight, lane.blocked_until,
  lane.band.ready, lane.band.weight,
}
