-- A job's ordering says whether it is urgent, and which sequence it is in. It is a column of its own, so that programs
-- of format 1 can still read the job. A job that has an ordering also has a status.
--
-- An urgent job waits at the back of its lane like any other, but as a chunk of its own, and Lane.front looks for such
-- a chunk first. Programs of format 1 take it for a plain job, and so can leave a member here that has no chunk.
--
--   urgent:QUEUE    sorted as text: key, NUL, priority and sequence number of each ready job that is urgent

--#include column
--#include queue

local Ordering = {}

--#on_demand Ordering

local ORDERING_LAYOUT = '>BI7' -- followed by the name of the sequence; job.go has this too

-- Sets a job's urgent, sequence and plain_seq. The last is the sequence number that the job had when it was made
-- urgent, or 0. A job that is to return to that position in its lane does not pass other jobs.
function Ordering.read(job, stored)
  local urgent, plain_seq, sequence_at = unpack_from(ORDERING_LAYOUT, stored)
  job.urgent = urgent == 1 or nil
  job.plain_seq = plain_seq
  if sequence_at <= #stored then
    job.sequence = stored:sub(sequence_at)
  end
  job.ordering = stored
end

function Ordering.write(job)
  job.ordering = pack(ORDERING_LAYOUT, job.urgent and 1 or 0, job.plain_seq) .. (job.sequence or '')
  Column.put('ordering', job.id, job.ordering)
  if not any_ordering then
    any_ordering = true
    call('HSET', meta_key, 'any_ordering', 1)
  end
end

local function member_prefix(lane_name)
  return lane_name:sub(3) .. '\0' .. lane_name:sub(1, 2)
end

-- Reports whether a job's position in its lane is among the urgent jobs.
function Ordering.goes_first(job)
  return job.urgent and job.seq ~= job.plain_seq
end

function Ordering.add_urgent(queue, job)
  call('ZADD', Queue.redis_key(queue, 'urgent'), 0, member_prefix(job.lane_name) .. pack('>I7', job.seq))
  queue.has_urgent = true
end

function Ordering.remove_urgent(queue, lane_name, seq)
  call('ZREM', Queue.redis_key(queue, 'urgent'), member_prefix(lane_name) .. pack('>I7', seq))
end

-- Counts a lane's urgent jobs whose sequence numbers are below a given one, and those whose numbers are above it.
function Ordering.count_urgent(queue, lane_name, seq)
  local urgent_key = Queue.redis_key(queue, 'urgent')
  local prefix = member_prefix(lane_name)
  local bound = '(' .. prefix .. pack('>I7', seq)
  local below = call('ZLEXCOUNT', urgent_key, '[' .. prefix, bound)
  local above = call('ZLEXCOUNT', urgent_key, bound, '(' .. prefix .. '\255')
  return below, above
end

-- Returns the chunk of a lane's first urgent job, or nil if it has none. It removes the members that have no chunk,
-- among which are those of the jobs that this script has just taken.
function Ordering.first_urgent_chunk(queue, lane)
  local urgent_key = Queue.redis_key(queue, 'urgent')
  if queue.has_urgent == nil then
    queue.has_urgent = call('EXISTS', urgent_key) == 1
  end
  local prefix = member_prefix(lane.name)
  while queue.has_urgent do
    local member = call('ZRANGEBYLEX', urgent_key, '[' .. prefix, '(' .. prefix .. '\255', 'LIMIT', 0, 1)[1]
    if not member then return nil end
    local start = lane.name .. '\0' .. member:sub(#prefix + 1)
    local found = call('ZRANGEBYLEX', Queue.redis_key(queue, 'ready'), '[' .. start, '(' .. start .. '\255')[1]
    if found then return found:sub(#lane.name + 2) end
    call('ZREM', urgent_key, member)
  end
  return nil
end

-- Removes what programs of format 1 may have left of a key that has no ready job.
function Ordering.forget_key(queue, key_name)
  call('ZREMRANGEBYLEX', Queue.redis_key(queue, 'urgent'), '[' .. key_name .. '\0', '(' .. key_name .. '\1')
end
