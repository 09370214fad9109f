-- The parts of a want that concern jobs which wait for a time: scheduled jobs, and the jobs of blocked lanes.

--#include move

local Due = {}

--#on_demand Due

-- Returns the first jobs of fresh:QUEUE or again:QUEUE that are due by a time: each packed id, followed by its time.
local function due_by(queue, index, time, limit)
  return call('ZRANGEBYSCORE', Queue.redis_key(queue, index), '-inf', time, 'WITHSCORES', 'LIMIT', 0, limit)
end

-- Returns when the first scheduled job counts as due, or 0 if there is none.
local function next_due_at(queue, ahead)
  local fresh_at = tonumber(call('ZRANGE', Queue.redis_key(queue, 'fresh'), '0', '0', 'WITHSCORES')[2])
  local again_at = tonumber(call('ZRANGE', Queue.redis_key(queue, 'again'), '0', '0', 'WITHSCORES')[2])
  local due_at = math.min((fresh_at or math.huge) - ahead, again_at or math.huge)
  if due_at == math.huge then return 0 end
  return math.max(1, due_at)
end

-- Moves at most limit due jobs into their lanes, earliest first and lowest id among equals. Fresh jobs count as due
-- `ahead` sooner. It returns when the next job will count as due, or 0 if no job is scheduled, and how many it moved.
function Due.promote(queue, limit, ahead)
  local first_due_at = next_due_at(queue, ahead)
  if first_due_at == 0 or first_due_at > now then return first_due_at, 0 end

  local fresh = due_by(queue, 'fresh', now + ahead, limit)
  local again = due_by(queue, 'again', now, limit)
  local fresh_at = 1
  local again_at = 1
  local count = math.min(limit, (#fresh + #again) / 2)
  for _ = 1, count do
    local fresh_id = fresh[fresh_at] and unpack_from('>I7', fresh[fresh_at])
    local again_id = again[again_at] and unpack_from('>I7', again[again_at])
    local fresh_goes_first = not again_id
    if fresh_id and again_id then
      local lead = again[again_at + 1] - fresh[fresh_at + 1]
      fresh_goes_first = lead > 0 or (lead == 0 and fresh_id < again_id)
    end
    if fresh_goes_first then
      Move.run(Job.load(fresh_id), Move.promote)
      fresh_at = fresh_at + 2
    else
      Move.run(Job.load(again_id), Move.promote)
      again_at = again_at + 2
    end
  end
  return next_due_at(queue, ahead), count
end

-- Returns the first lanes that are blocked until a time no later than up_to: each name, followed by its time.
local function timed_lanes(queue, up_to, limit)
  if queue.ready == Queue.count_runnable(queue) then return {} end -- no job is blocked
  Lane.save_all(queue)
  return call('ZRANGEBYSCORE', Queue.redis_key(queue, 'timed'), 0, up_to, 'WITHSCORES', 'LIMIT', 0, limit)
end

-- Recomputes the keys of at most limit lanes whose block has run out, and returns how many there were.
function Due.unblock_keys(queue, limit)
  local due = timed_lanes(queue, now, limit)
  for i = 1, #due, 2 do
    Key.mark_dirty(Key.open(queue, due[i]:sub(3)))
  end
  Key.recompute()
  return #due / 2
end

-- Returns when the ready jobs that wait for a rate or for a snoozed key may go, or 0 if no job waits for that.
function Due.throttled_until(queue, has_runnable)
  if queue.paused then return 0 end
  if has_runnable and queue.next_allowed_at > 0 then
    local opens_at = Limit.opens_at(queue.rules.queue_limits, queue)
    if opens_at > 0 then return opens_at end
  end
  return tonumber(timed_lanes(queue, '+inf', 1)[2]) or 0
end

-- Returns until when the queue's own limits block it. Then comes a list for each of the keys: its name, until when it
-- is blocked, and whether it has ready jobs.
function Due.describe_blocks(queue, key_names)
  local limits = queue.rules.queue_limits
  local blocks = {}
  if limits.concurrency > 0 and queue.permits >= limits.concurrency then
    blocks[1] = Fair.FULL
  else
    blocks[1] = Limit.opens_at(limits, queue)
  end

  for name in pairs(key_names) do
    local has_ready = 0
    for _, lane in ipairs(Lane.all_of_key(queue, name)) do
      if lane.ready > 0 then has_ready = 1 end
    end
    blocks[#blocks + 1] = {name, Key.open(queue, name).blocked_until, has_ready}
  end
  return blocks
end
