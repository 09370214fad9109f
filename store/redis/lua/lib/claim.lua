-- Claims jobs for a lease: it takes them out of their lanes in fair order, and records them as held.

--#include select
--#include steer
--#include held
--#include finish

local UNUSUAL_COST = 6 -- how many prefetched jobs a job counts for if it has been delayed or retried

-- Reports whether a claim can work on the open lanes alone. Jobs that arrive in an idle queue are then claimed
-- without their lanes ever being written.
local function can_use_open_lanes(queue, steering)
  return queue.order_is_empty and not steering.caps
end

-- Returns the packed priority of the most urgent band that has a runnable job which the steering does not skip, or nil.
-- If `from` is not empty, the bands that are more urgent than that packed priority are known to have none.
local function best_priority(queue, steering, from)
  if queue.paused or queue.ready <= 0 then return nil end
  if can_use_open_lanes(queue, steering) then
    local best = nil
    for priority, band in pairs(queue.bands) do
      if band.ready > 0 and (not best or Queue.unpack_priority(priority) < Queue.unpack_priority(best)) then
        best = priority
      end
    end
    return best
  end

  Lane.save_all(queue)
  if steering.skipped then return Steer.first_unskipped_priority(queue, steering, from) end
  local member = call('ZRANGE', Queue.redis_key(queue, 'order'), '0', '0')[1]
  return member and member:sub(1, 2)
end

-- Returns at most limit of a band's runnable lanes that the steering lets give a job, in the order in which they are
-- served. Its second result is that of Steer.admit.
local function first_lanes(queue, priority, limit, steering)
  local lanes = {}
  if can_use_open_lanes(queue, steering) then
    for _, lane in pairs(queue.lanes) do
      if lane.priority == priority and Fair.is_runnable(lane) then
        lanes[#lanes + 1] = lane
      end
    end
    table.sort(lanes, Fair.precedes)
    for i = #lanes, limit + 1, -1 do
      lanes[i] = nil
    end
    return lanes, false
  end

  local names = call('ZRANGEBYLEX', Queue.redis_key(queue, 'order'), '[' .. priority, '(' .. priority .. '\255',
    'LIMIT', '0', digits(limit + steering.key_count))
  for i, member in ipairs(names) do
    names[i] = Lane.name_of_member(member)
  end
  local any_held_back = false
  if steering.caps then
    names, any_held_back = Steer.admit(steering, names, limit)
  end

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
  want.lanes_read = want.lanes_read + #lanes
  local limited_jobs = 0 -- a job that is under a limit can be prefetched while taken is below this
  if queue.rules.stored ~= '' then
    if not Permit.set_capacities(queue, lanes) then return true end
    if want.run <= 1 then
      limited_jobs = taken + Limit.prefetchable(queue.rules.queue_limits, queue)
    end
  end

  local served = {}
  local function take(lane)
    if taken == count or lane == boundary_lane then return false end
    if lane.capacity and taken >= slots and (taken >= limited_jobs or #lane.claimed_ids >= lane.prefetchable) then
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
      lane.capacity = lane.capacity - 1
      lane.claimed_ids[#lane.claimed_ids + 1] = id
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
    lane.front = nil
    if lane.capacity and lane.claimed_ids[1] then
      Permit.take(queue, lane, want)
    end
    if lane.weight ~= DEFAULT_WEIGHT then
      want.weights = want.weights or {}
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

-- Returns the longest ranges of consecutive ids that a list has, lowest first: each first id, followed by the last.
local function ranges_of(ids)
  if #ids <= 1 then return {ids[1], ids[1]} end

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
  local ranges = {}
  first = firsts[1]
  for i, from in ipairs(firsts) do
    if firsts[i + 1] ~= last_of[from] + 1 then
      ranges[#ranges + 1] = first
      ranges[#ranges + 1] = last_of[from]
      first = firsts[i + 1]
    end
  end
  return ranges
end

-- Appends a range of claimed jobs to the list jobs: a usual job as its body, and any other as Job.export gives it.
-- It sets runs_alone[id] for each job that must run alone.
local function read_claimed(first, last, jobs, runs_alone)
  local n = #jobs
  if arrived_bodies[first] then -- the later jobs are arrivals too, and every arrival is usual
    for id = first, last do
      n = n + 1
      jobs[n] = arrived_bodies[id]
    end
    return
  end

  for block, from, to in Column.blocks(first, last) do
    local all_usual = call('EXISTS',
      Column.redis_key('status', block), Column.redis_key('large', block), Column.redis_key('attachments', block)) == 0
    for i, body in ipairs(call('HMGET', Column.redis_key('job', block), unpack(Column.fields(from, to)))) do
      n = n + 1
      jobs[n] = body
      local job = not all_usual and Job.load(from + i - 1, body)
      if job then
        if job.expires_at > 0 then
          call('ZREM', root .. 'expiring', pack('>I7', job.id)) -- from now on the worker checks its expiry
        end
        if job.urgent then
          Ordering.remove_urgent(Queue.open(job.queue_name), job.lane_name, job.seq)
        end
        if job.stalls > 0 and job.stalls >= job.max_stalls then
          runs_alone[job.id] = true
        end
        if job.has_status or job.is_large or Job.is_attached(job) then
          jobs[n] = Job.export(job, true)
        end
      end
    end
  end
end

-- Stores the attempt records of ranges of claimed jobs. started_at is 0 for jobs that have not started.
local function record_claims(lease, ranges, started_at)
  local record = Job.claim_record(lease.id, lease.number, now, started_at)
  for i = 1, #ranges, 2 do
    Job.set_attempt(ranges[i], ranges[i + 1], record)
  end
end

-- Gives jobs to a lease, and appends them to the list jobs in order of id. The first `slots` of ids are recorded as
-- started, except for those that must run alone.
local function give_to_lease(lease, queue, ids, slots, jobs)
  local ranges = ranges_of(ids)
  local runs_alone = {}
  for i = 1, #ranges, 2 do
    read_claimed(ranges[i], ranges[i + 1], jobs, runs_alone)
  end
  Held.add(lease, queue, ranges, #ids)
  if #ids <= slots and not next(runs_alone) then return record_claims(lease, ranges, now) end

  local started = {}
  local not_started = {}
  for i, id in ipairs(ids) do
    if i <= slots and not runs_alone[id] then
      started[#started + 1] = id
    else
      not_started[#not_started + 1] = id
    end
  end
  record_claims(lease, ranges_of(started), now)
  record_claims(lease, ranges_of(not_started), 0)
end
