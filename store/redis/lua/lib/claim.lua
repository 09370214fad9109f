--#include hold

-- Giving jobs to a lease.

local claim = {}

-- Bounds that keep a script short. Jobs that have a slot waiting are exempt from the first two.
local MAX_AHEAD, MAX_LANES, MAX_PROMOTE = 1000, 200, 200

local function promote(q, wanted)
  local due = call('ZRANGEBYSCORE', queue.key(q, 'scheduled'), '-inf', now, 'LIMIT', 0, math.max(MAX_PROMOTE, wanted))
  for _, id in ipairs(due) do move.run(job.load((unpack_from('>I7', id))), move.promote) end
end

-- Returns the packed priority of the best tier that has a runnable job, or nil.
local function best_priority(q)
  if next(q.lanes) then lane.save_all(q) end
  local member = not q.paused and q.ready > 0 and call('ZRANGE', queue.key(q, 'order'), 0, 0)[1]
  return member and member:sub(1, 2) or nil
end

-- Returns a tier's first runnable lanes, in order.
local function first_lanes(q, priority, limit)
  local names = call('ZRANGEBYLEX', queue.key(q, 'order'), '[' .. priority, '(' .. priority .. '\255', 'LIMIT', 0, limit)
  for i, member in ipairs(names) do names[i] = lane.name_of_member(member) end
  local lanes = {}
  for from = 1, #names, 4000 do -- unpack takes no more than 8,000 values
    for i, stored in ipairs(call('HMGET', queue.key(q, 'lanes'), unpack(names, from, math.min(#names, from + 3999)))) do
      lanes[from + i - 1] = lane.open(q, names[from + i - 1], stored)
    end
  end
  return lanes
end

-- Adds jobs of one tier to ids, in their turns, and reports whether it took them all.
local function deal(q, priority, want, ids)
  local t, n = queue.tier(q, priority), #ids
  local limit = math.min(want.count - n, math.max(want.slots - n, MAX_LANES)) + 1
  local heap = first_lanes(q, priority, limit)
  local last = heap[limit] -- a lane that was not read may come right after it
  local served = {}

  while n < want.count and heap[1] and heap[1] ~= last do
    local l = heap[1]
    if not l.front then
      l.front, l.at, served[#served + 1] = lane.front(q, l), 1, l
    elseif l.at > #l.front then
      lane.drop_front(q, l, l.front, l.at)
      l.front, l.at = lane.front(q, l), 1
    end
    local seq, id, _, size, after = unpack_from(lane.ENTRY, l.front, l.at)
    if n >= want.slots then
      want.bytes, want.ahead = want.bytes - size, want.ahead - (seq == id and 1 or 4)
      if want.bytes < 0 or want.ahead < 0 then break end
    end
    n, l.at = n + 1, after
    ids[n] = id
    fair.serve(t, heap)
  end
  for _, l in ipairs(served) do lane.drop_front(q, l, l.front, l.at) end
  return t.ready == 0
end

-- Puts a range of jobs in the lease's hands, and adds them to the reply: the usual
-- job as its body, and any other in full.
local function hand(l, q, first, last, has_slot, jobs)
  local started, waiting = job.hold_record(l.id, l.number, now, now), job.hold_record(l.id, l.number, now, 0)
  for block, from, to in shelf.parts(first, last) do
    local fields = shelf.fields(from, to)
    local bodies = call('HMGET', shelf.key('job', block), unpack(fields))
    local plain = call('EXISTS', shelf.key('status', block), shelf.key('large', block)) == 0
    for i, body in ipairs(bodies) do
      local j = not plain and job.load(from + i - 1, body)
      if j and j.expires_at > 0 then call('ZREM', root .. 'expiring', pack('>I7', j.id)) end
      if j and j.stalls > 0 and j.stalls >= j.max_stalls then has_slot[j.id] = nil end -- it must run alone
      jobs[#jobs + 1] = j and (j.unusual or j.large) and job.export(j, true) or body
    end
  end
  shelf.fill('place', first, last, function(id) return has_slot[id] and started or waiting end)
  hold.add(l, q, first, last)
end

-- Answers one want. It returns the ready jobs that are left and their priority,
-- the jobs running, when the next is due, the ids claimed in their turns, and
-- those jobs in order of id.
function claim.answer(l, want)
  local q, ids, jobs = queue.open(want.queue), {}, {}
  if q.scheduled > 0 then promote(q, want.slots) end
  want.ahead = MAX_AHEAD
  local priority = best_priority(q)
  while priority and #ids < want.count and deal(q, priority, want, ids) do
    priority = q.ready > #ids and best_priority(q) or nil
  end
  q.ready, q.running = q.ready - #ids, q.running + #ids

  local sorted, has_slot = {}, {}
  for i, id in ipairs(ids) do
    sorted[i] = id
    if i <= want.slots then has_slot[id] = true end
  end
  table.sort(sorted)
  local first = sorted[1]
  for i, id in ipairs(sorted) do
    if sorted[i + 1] ~= id + 1 then
      hand(l, q, first, id, has_slot, jobs)
      first = sorted[i + 1]
    end
  end

  local due = q.scheduled > 0 and tonumber(call('ZRANGE', queue.key(q, 'scheduled'), 0, 0, 'WITHSCORES')[2])
  return {priority and queue.tier(q, priority).ready or 0, priority and queue.priority_of(priority) or 0, q.running, due or 0, ids, jobs}
end
