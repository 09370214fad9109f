-- Answers a want: it moves due jobs into their lanes, claims jobs for a lease, and describes the queue.
--
-- A want has the fields of store.Want. While it is answered, it also keeps what is left of its budgets, and what the
-- reply is to say about limits.

--#include select
--#include steer
--#include held

-- These bounds keep a script short, and the wants of one exchange share them. They never keep a job from a free slot.
local MAX_PREFETCH = 1200 -- jobs that are claimed beyond the free slots
local MAX_LANES = 200 -- lanes that are read
local MAX_PROMOTE = 100 -- due jobs that are moved into their lanes
local UNUSUAL_COST = 6 -- how much of MAX_PREFETCH a job takes if it has been delayed or retried

-- Returns the first jobs of fresh:QUEUE or again:QUEUE that are due by a time: each packed id, followed by its time.
local function due_by(queue, index, time, limit)
  return call('ZRANGEBYSCORE', Queue.redis_key(queue, index), '-inf', time, 'WITHSCORES', 'LIMIT', 0, limit)
end

-- Moves at most limit due jobs into their lanes, earliest first and lowest id among equals. Fresh jobs count as due
-- `ahead` sooner. It returns when the next job will count as due, or 0 if no job is scheduled.
local function promote_due(queue, limit, ahead)
  local fresh = due_by(queue, 'fresh', now + ahead, limit)
  local again = due_by(queue, 'again', now, limit)
  local fresh_at = 1
  local again_at = 1
  for _ = 1, math.min(limit, (#fresh + #again) / 2) do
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

  local next_fresh = tonumber(due_by(queue, 'fresh', '+inf', 1)[2])
  local next_again = tonumber(due_by(queue, 'again', '+inf', 1)[2])
  if not next_fresh then return next_again or 0 end
  return math.min(math.max(1, next_fresh - ahead), next_again or math.huge)
end

-- Returns the first lanes that are blocked until a time no later than up_to: each name, followed by its time.
local function timed_lanes(queue, up_to, limit)
  if queue.ready == Queue.count_runnable(queue) then return {} end -- no job is blocked
  Lane.save_all(queue)
  return call('ZRANGEBYSCORE', Queue.redis_key(queue, 'timed'), 0, up_to, 'WITHSCORES', 'LIMIT', 0, limit)
end

-- Recomputes the keys of at most limit lanes whose block has run out.
local function unblock_due_keys(queue, limit)
  Key.recompute()
  local due = timed_lanes(queue, now, limit)
  for i = 1, #due, 2 do
    Key.mark_dirty(Key.open(queue, due[i]:sub(3)))
  end
  Key.recompute()
end

-- Returns when the ready jobs that wait for a rate or for a snoozed key may go, or 0 if no job waits for that.
local function throttled_until(queue, has_runnable)
  if queue.paused then return 0 end
  if has_runnable and queue.next_allowed_at > 0 then
    local opens_at = Limit.opens_at(queue.rules.queue_limits, queue)
    if opens_at > 0 then return opens_at end
  end
  return tonumber(timed_lanes(queue, '+inf', 1)[2]) or 0
end

-- Returns the packed priority of the most urgent band that has a runnable job which the steering does not skip, or nil.
-- If `from` is not empty, the bands that are more urgent than that packed priority are known to have none.
local function best_priority(queue, steering, from)
  Lane.save_all(queue)
  if queue.paused or queue.ready <= 0 then return nil end
  if steering.skipped then return Steer.first_unskipped_priority(queue, steering, from) end
  local member = call('ZRANGE', Queue.redis_key(queue, 'order'), 0, 0)[1]
  return member and member:sub(1, 2)
end

-- Returns at most limit of a band's runnable lanes that the steering lets give a job, in the order in which they are
-- served. Its second result is that of Steer.admit.
local function first_lanes(queue, priority, limit, steering)
  local names = call('ZRANGEBYLEX', Queue.redis_key(queue, 'order'), '[' .. priority, '(' .. priority .. '\255',
    'LIMIT', 0, limit + steering.key_count)
  for i, member in ipairs(names) do
    names[i] = Lane.name_of_member(member)
  end
  local any_held_back = false
  if steering.caps then
    names, any_held_back = Steer.admit(steering, names, limit)
  end

  local lanes = {}
  for from = 1, #names, MAX_COMMAND_ARGS do
    local to = math.min(#names, from + MAX_COMMAND_ARGS - 1)
    for i, stored in ipairs(call('HMGET', Queue.redis_key(queue, 'lanes'), unpack(names, from, to))) do
      lanes[from + i - 1] = Lane.open(queue, names[from + i - 1], stored)
    end
  end
  if steering.caps then
    Steer.set_caps(steering, lanes)
  end
  return lanes, any_held_back
end

local function any_runnable(lanes)
  for _, lane in ipairs(lanes) do
    if Fair.is_runnable(lane) then return true end
  end
  return false
end

-- Takes jobs from one band in fair order, and appends their ids to ids. It reports whether the caller is to look for
-- the best band again.
local function take_from_band(queue, priority, want, ids)
  local band = Queue.band(queue, priority)
  -- take uses these for every job, and locals are quicker than fields.
  local taken = #ids
  local count = want.count
  local slots = want.slots
  local slot_bytes = want.slot_bytes
  local prefetch_bytes = want.prefetch_bytes
  local prefetch_jobs = want.prefetch_jobs

  -- One lane more is read than may be served, because a lane that was not read may come right after it.
  local lane_limit = math.min(count - taken, math.max(slots - taken, want.max_lanes)) + 1
  local lanes, any_held_back = first_lanes(queue, priority, lane_limit, want.steering)
  local boundary_lane = lanes[lane_limit]
  if queue.rules.stored ~= '' and not Permit.set_capacities(queue, lanes) then return true end

  local served = {}
  local function take(lane)
    if taken == count or lane == boundary_lane then return false end
    if lane.capacity and taken >= slots then
      want.needs_slot = true
      return false
    end

    if not lane.front then
      served[#served + 1] = lane
      lane.front = Lane.front(queue, lane)
      lane.front_at = 1
    elseif lane.front_at > #lane.front then
      Lane.drop_front(queue, lane, lane.front, lane.front_at)
      lane.front = Lane.front(queue, lane)
      lane.front_at = 1
    end
    local seq, id, _, size, next_at = unpack_from(Lane.ENTRY_LAYOUT, lane.front, lane.front_at)

    if taken < slots then
      if slot_bytes <= 0 then return false end
      slot_bytes = slot_bytes - size
    else
      prefetch_bytes = prefetch_bytes - size
      prefetch_jobs = prefetch_jobs - (seq == id and 1 or UNUSUAL_COST)
      if prefetch_bytes < 0 or prefetch_jobs < 0 then return false end
    end

    lane.front_at = next_at
    taken = taken + 1
    ids[taken] = id
    if lane.capacity then
      Permit.take(queue, lane, id, want)
    end
    return true
  end

  local run_length = nil
  if want.run > 1 then
    -- It restates fair.Terms.RunLength. A lane that needs a slot gets 1, so that take meets it and sets needs_slot.
    run_length = function(lane)
      local length = math.min(want.run, lane.ready)
      if lane.ready_at_cap then
        length = math.min(length, lane.ready - lane.ready_at_cap)
      end
      if lane.capacity then
        length = math.max(1, math.min(length, lane.capacity, slots - taken))
      end
      if taken + length > count then return 0 end
      return length
    end
  end

  select_jobs(band, lanes, take, want.steering.caps ~= nil, run_length)
  for _, lane in ipairs(served) do
    Lane.drop_front(queue, lane, lane.front, lane.front_at)
    if lane.weight ~= DEFAULT_WEIGHT then
      table.insert(want.weights, lane.key)
      table.insert(want.weights, lane.weight)
    end
  end
  want.slot_bytes = slot_bytes
  want.prefetch_bytes = prefetch_bytes
  want.prefetch_jobs = prefetch_jobs
  Key.recompute()
  -- No less urgent job may overtake the jobs that are left, unless they are skipped.
  if want.steering.skipped then return not any_held_back and not any_runnable(lanes) end
  return band.ready == 0
end

-- Takes the jobs that a want gets out of their lanes. It returns their ids in fair order, and the packed priority of
-- the best band that still has runnable jobs, skipped or not, or nil.
local function take_jobs(queue, want)
  local steering = want.steering
  local priority = best_priority(queue, steering, '')
  local ids = {}
  while priority and #ids < want.count and take_from_band(queue, priority, want, ids) do
    if #ids < queue.ready then
      priority = best_priority(queue, steering, priority)
    else
      priority = nil
    end
  end
  if steering.skipped then
    priority = best_priority(queue, Steer.NONE, '')
  end
  queue.ready = queue.ready - #ids
  queue.running = queue.running + #ids
  return ids, priority
end

-- Calls visit(first, last) for each longest range of consecutive ids that a list has, lowest first.
local function for_each_range(ids, visit)
  -- Find the ranges that are consecutive in the list itself. They are usually few, and so cheap to sort.
  local firsts = {}
  local last_of = {}
  local first = ids[1]
  for i, id in ipairs(ids) do
    if ids[i + 1] ~= id + 1 then
      firsts[#firsts + 1] = first
      last_of[first] = id
      first = ids[i + 1]
    end
  end
  table.sort(firsts)

  -- Join the ranges that touch.
  first = firsts[1]
  for i, from in ipairs(firsts) do
    if firsts[i + 1] ~= last_of[from] + 1 then
      visit(first, last_of[from])
      first = firsts[i + 1]
    end
  end
end

-- Appends a range of claimed jobs to the list jobs: a usual job as its body, and any other as Job.export gives it.
-- It sets runs_alone[id] for each job that must run alone.
local function read_claimed(first, last, jobs, runs_alone)
  local n = #jobs
  for block, from, to in Column.blocks(first, last) do
    local all_usual = call('EXISTS', Column.redis_key('status', block), Column.redis_key('large', block)) == 0
    for i, body in ipairs(call('HMGET', Column.redis_key('job', block), unpack(Column.fields(from, to)))) do
      n = n + 1
      jobs[n] = body
      local job = not all_usual and Job.load(from + i - 1, body)
      if job then
        if job.expires_at > 0 then
          call('ZREM', root .. 'expiring', pack('>I7', job.id)) -- from now on the worker checks its expiry
        end
        runs_alone[job.id] = job.stalls > 0 and job.stalls >= job.max_stalls
        if job.has_status or job.is_large then
          jobs[n] = Job.export(job, true)
        end
      end
    end
  end
end

-- Gives jobs to a lease, and returns them in order of id. The first `slots` of ids are recorded as started, except
-- for those that must run alone.
local function give_to_lease(lease, queue, ids, slots)
  local jobs = {}
  local runs_alone = {}
  for_each_range(ids, function(first, last)
    read_claimed(first, last, jobs, runs_alone)
    Held.add(lease, queue, first, last)
  end)

  local started = {}
  local not_started = {}
  for i, id in ipairs(ids) do
    if i <= slots and not runs_alone[id] then
      started[#started + 1] = id
    else
      not_started[#not_started + 1] = id
    end
  end
  for_each_range(started, function(first, last)
    Job.set_attempt(first, last, Job.claim_record(lease.id, lease.number, now, now))
  end)
  for_each_range(not_started, function(first, last)
    Job.set_attempt(first, last, Job.claim_record(lease.id, lease.number, now, 0))
  end)
  return jobs
end

-- Returns until when the queue's own limits block it. Then comes a list for each of the keys: its name, until when it
-- is blocked, and whether it has ready jobs.
local function describe_blocks(queue, key_names)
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

-- Answers one of the want_count wants of an exchange, in the form that claim.go reads.
local function answer_want(lease, want, want_count)
  local queue = Queue.open(want.queue_name)
  local queue_limits = queue.rules.queue_limits
  local freed_by_updates = queue.capacity_freed

  local promote_limit = math.max(want.slots, math.ceil(MAX_PROMOTE / want_count))
  local next_due_at = 0
  if queue.scheduled > 0 then
    next_due_at = promote_due(queue, promote_limit, want.ahead)
  end
  unblock_due_keys(queue, promote_limit)

  want.steering = Steer.NONE
  if want.packed_steering ~= '' and queue.ready > 0 then
    want.steering = Steer.unpack(want.packed_steering)
    Steer.charge_lanes(queue, want.steering.charges)
  end

  local capacity = Limit.capacity(queue_limits, queue)
  want.count = math.min(want.count, capacity)
  want.run = math.min(want.run, math.max(1, capacity))
  want.prefetch_jobs = math.max(UNUSUAL_COST, MAX_PREFETCH / want_count)
  want.max_lanes = math.ceil(MAX_LANES / want_count)
  want.weights = {} -- the keys of the served lanes whose weight is not the default, each followed by its weight
  if want.slot_bytes == 0 then want.slot_bytes = math.huge end
  if want.run > 0 then want.keys_with_permits = {} end

  local ids, priority = take_jobs(queue, want)
  local jobs = give_to_lease(lease, queue, ids, want.slots)

  local ready = 0
  if priority then
    ready = math.min(Queue.band(queue, priority).ready, Limit.capacity(queue_limits, queue))
  end
  local opens_at = throttled_until(queue, priority ~= nil)
  -- Other workers need to hear of freed capacity only if this claim has left jobs for them.
  queue.capacity_freed = freed_by_updates and (ready > 0 or opens_at > 0)

  return {
    ready,
    ready > 0 and Queue.unpack_priority(priority) or 0,
    math.max(queue.running, queue.permits), -- a deleted job keeps its permit until its claim ends
    next_due_at,
    ids,
    jobs,
    opens_at,
    want.took_permits and 1 or 0,
    want.needs_slot and 1 or 0,
    want.spacing or 0,
    want.weights,
    priority ~= nil and want.steering.peek > 0 and Steer.list_lanes(queue, want.steering),
    want.keys_with_permits and describe_blocks(queue, want.keys_with_permits),
  }
end
