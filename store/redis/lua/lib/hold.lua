--#include lease
--#include unique
--#include seat

-- What becomes of held jobs. News of a hold that is stale changes nothing.
--
--   held:LEASE    spans of ids by their packed token, their queue and a NUL

local hold = {}

local function held_key(l) return root .. 'held:' .. digits(l.id) end

function hold.add(l, q, first, last)
  span.add(held_key(l), pack('>I7s', l.number, q.name), first, last)
  l.held = l.held + last - first + 1
end

-- Returns the ids of the lease's jobs that are to stop, each with the reason.
function hold.stops(l)
  if not l.stops then
    l.stops = {}
    local stored = call('HGETALL', job.stops_key(l.id))
    for i = 1, #stored, 2 do l.stops[tonumber(stored[i])] = stored[i + 1] end
  end
  return l.stops
end

-- Ends the holds that h names, and calls each(first, last, stop) for those that
-- were not stale. A job that was to stop comes alone, and one that was deleted not at all.
local function let_go(l, h, each)
  local q, stops = queue.open(h.queue), hold.stops(l)
  span.cut(held_key(l), pack('>I7s', h.token, h.queue), h.first, h.last, function(first, last)
    l.held = l.held - (last - first + 1)
    if q.seats > 0 then seat.free(q, first, last) end
    if q.scheduled > 0 then unique.await(q, first, last) end
    for id = first, next(stops) and last or -1 do
      local stop = stops[id]
      if stop then
        stops[id] = nil
        call('HDEL', job.stops_key(l.id), id)
        if first < id then each(first, id - 1) end
        if stop == 'cancel' then each(id, id, true) end
        first = id + 1
      end
    end
    if first <= last then each(first, last) end
  end)
end

function hold.succeed(l, h)
  local record = job.success_record(now - h.took)
  let_go(l, h, function(first, last)
    local q, n = queue.open(h.queue), last - first + 1
    q.running, q.succeeded, q.ended = q.running - n, q.succeeded + n, true
    job.set_place(first, last, record)
    span.add(queue.key(q, 'succeeded'), pack('>I7', now), first, last)
    if h.data ~= '' then shelf.put('result', first, h.data) end
  end)
end

--#on_demand hold

-- Returns at most limit of the holds whose tokens are above after, in order of id.
function hold.list(l, after, limit)
  local holds = {}
  for _, member in ipairs(call('ZRANGEBYLEX', held_key(l), '[' .. pack('>I7', after + 1), '+', 'LIMIT', 0, limit)) do
    local token, name = unpack_from('>I7s', member)
    local first, last = span.bounds(member)
    for id = first, math.min(last, first + limit - #holds - 1) do
      holds[#holds + 1] = {token = token, queue = name, first = id, last = id}
    end
  end
  table.sort(holds, function(a, b) return a.first < b.first end)
  return holds
end

-- Calls each(id, lane) for a page of a queue's held jobs. It returns the cursor of
-- the next page, or '' after the last. The first has the cursor '' too.
function hold.each(q, cursor, each)
  local budget, from_lease = 1000, cursor ~= '' and unpack_from('>I7', cursor) or 0
  for _, l in ipairs(lease.all()) do
    local from = l.id == from_lease and '(' .. cursor:sub(8) .. '\255' or '-'
    for _, member in ipairs(l.id >= from_lease and call('ZRANGEBYLEX', held_key(l), from, '+', 'LIMIT', 0, budget) or {}) do
      local first, last = span.bounds(member)
      for id = first, select(2, unpack_from('>I7s', member)) == q.name and last or -1 do
        local body = shelf.get('job', id) -- it may have been deleted
        if body then each(id, (select(2, status.address(body)))) end
        budget = budget - 1
      end
      budget = budget - 1
      if budget <= 0 then return pack('>I7', l.id) .. member:sub(1, -8) end
    end
  end
  return ''
end

local function held_job(l, h)
  local j = job.load(h.first)
  return j and j.lease == l.id and j.token == h.token and j.queue == h.queue and j
end

function hold.start(l, h)
  local j = held_job(l, h)
  if j and j.started_at == 0 then job.set_place(j.id, j.id, job.hold_record(l.id, h.token, j.claimed_at, now)) end
end

function hold.report(l, h)
  local j = held_job(l, h)
  if not j then return end
  if h.data ~= '' then shelf.put('progress', j.id, h.data) end
  if h.checkpoint ~= '' then
    shelf.put('checkpoint', j.id, h.checkpoint)
    j.checkpoint_size = #h.checkpoint
  end
  j.updated_at = now
  status.write(j)
end

-- Ends a hold in any other way.
function hold.settle(l, h)
  let_go(l, h, function(id, _, cancelled) move.run(job.load(id), move.settle, h, l.worker, cancelled) end)
end

-- Ends a lease and takes back at most limit of its holds, and deletes it with the
-- last of them. It adds the jobs that had started to stalled, and returns how many it took.
function hold.abandon(l, limit, stalled)
  local holds = hold.list(l, 0, limit)
  for _, h in ipairs(holds) do
    let_go(l, h, function(id, _, cancelled)
      local j = job.load(id)
      local stalls = j.stalls
      move.run(j, move.abandon, l.worker, cancelled)
      if j.stalls > stalls then stalled[#stalled + 1] = job.export(j) end
    end)
  end
  unique.end_step()
  l.lost = true
  if l.held > 0 then
    lease.save(l)
  else
    call('HDEL', root .. 'leases', l.id)
    call('HDEL', root .. 'workers', l.id)
  end
  return #holds
end
