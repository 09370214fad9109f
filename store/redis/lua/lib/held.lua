-- The jobs that a lease holds, and what a worker's updates do to them. An update is a start, a report or an outcome,
-- with the fields of store.Step. It names claims by queue, token and a range of ids. An update about a claim that the
-- lease does not have changes nothing.
--
--   held:LEASE    spans of ids, whose prefix is their packed token, their queue and a NUL

--#include lease
--#include successor
--#include permit

local Held = {}
local CLAIM_PREFIX_LAYOUT = '>I7s'

local function held_key(lease)
  lease.held_key = lease.held_key or root .. 'held:' .. digits(lease.id)
  return lease.held_key
end

-- Records jobs as claimed by the lease's current exchange. ranges is as in Span.add_all, and has count jobs.
function Held.add(lease, queue, ranges, count)
  Span.add_all(held_key(lease), pack(CLAIM_PREFIX_LAYOUT, lease.number, queue.name), ranges)
  lease.held = lease.held + count
end

-- Returns the lease's jobs that are to stop, as a map from id to "cancel" or "delete".
function Held.stops(lease)
  if not lease.stops then
    lease.stops = {}
    local stored = call('HGETALL', Job.stops_key(lease.id))
    for i = 1, #stored, 2 do
      lease.stops[tonumber(stored[i])] = stored[i + 1]
    end
  end
  return lease.stops
end

-- Ends those of the claims that the lease has, and calls on_ended(first, last, is_cancelled) for each range of their
-- jobs. A cancelled job is a range of its own, and a deleted job is left out.
local function end_claims(lease, claims, on_ended)
  local queue = Queue.open(claims.queue_name)
  local stops = Held.stops(lease)
  local prefix = pack(CLAIM_PREFIX_LAYOUT, claims.token, claims.queue_name)
  Span.remove(held_key(lease), prefix, claims.first, claims.last, function(first, last)
    lease.held = lease.held - (last - first + 1)
    if queue.permits > 0 then
      Permit.free(queue, first, last)
    end
    if queue.scheduled > 0 then
      Successor.mark_pending(queue, first, last)
    end

    local from = first -- the first job that has not been passed on
    if next(stops) then
      for id = first, last do
        local stop = stops[id]
        if stop then
          stops[id] = nil
          call('HDEL', Job.stops_key(lease.id), id)
          if from < id then on_ended(from, id - 1, false) end
          if stop == 'cancel' then
            on_ended(id, id, true)
          elseif any_ordering then
            Sequence.leave(queue, id, id)
          end
          from = id + 1
        end
      end
    end
    if from <= last then on_ended(from, last, false) end
  end)
end

-- Records the success of a range of jobs. An update that has a result or a post is about a single job.
function Held.succeed(lease, update)
  local record = Job.success_record(now - update.took, now)
  end_claims(lease, update, function(first, last)
    local queue = Queue.open(update.queue_name)
    local count = last - first + 1
    queue.running = queue.running - count
    queue.succeeded = queue.succeeded + count
    queue.notify_ended = true
    Job.set_attempt(first, last, record)
    Span.add(Queue.redis_key(queue, 'succeeded'), pack('>I7', now), first, last)
    if any_ordering then
      Sequence.leave(queue, first, last)
    end
    if update.data ~= '' then
      Column.put('result', first, update.data)
    end
    if update.extra then
      Outbox.post(queue.name, first, update.extra)
    end
    if first <= last_success_tagged then
      Tag.report_successes(queue.name, first, last, update.data)
    end
  end)
end

--#on_demand Held

local PAGE_BUDGET = 1000 -- the spans and jobs that one call of Held.scan_queue looks at

-- Returns at most limit of the lease's claims whose tokens are above after_token, one for each job, in order of id.
function Held.list(lease, after_token, limit)
  local claims = {}
  local low = '[' .. pack('>I7', after_token + 1)
  for _, member in ipairs(call('ZRANGEBYLEX', held_key(lease), low, '+', 'LIMIT', 0, limit)) do
    local token, queue_name = unpack_from(CLAIM_PREFIX_LAYOUT, member)
    local first, last = Span.bounds(member)
    local left = limit - #claims
    for id = first, math.min(last, first + left - 1) do
      claims[#claims + 1] = {token = token, queue_name = queue_name, first = id, last = id}
    end
  end
  table.sort(claims, function(a, b) return a.first < b.first end)
  return claims
end

-- Calls visit(id, lane_name) for the jobs of a span, if they are in the queue. It returns how many it has looked at.
local function visit_span(queue, member, visit)
  local _, queue_name = unpack_from(CLAIM_PREFIX_LAYOUT, member)
  if queue_name ~= queue.name then return 0 end

  local first, last = Span.bounds(member)
  for id = first, last do
    local body = Column.get('job', id)
    if body then -- a held job may have been deleted
      local _, lane_name = Status.read_address(body)
      visit(id, lane_name)
    end
  end
  return last - first + 1
end

-- Calls visit(id, lane_name) for a page of a queue's held jobs. The cursor of the first page is ''. It returns the
-- cursor of the next page, or '' after the last.
--
-- A cursor is a packed lease id, followed by the last span that was visited without that span's first id.
function Held.scan_queue(queue, cursor, visit)
  local cursor_lease_id = 0
  local span_at
  if cursor ~= '' then
    cursor_lease_id, span_at = unpack_from('>I7', cursor)
  end

  local budget = PAGE_BUDGET
  for _, lease in ipairs(Lease.all()) do
    if lease.id >= cursor_lease_id then
      local low = '-'
      if span_at and lease.id == cursor_lease_id then
        low = '(' .. cursor:sub(span_at) .. '\255'
      end
      for _, member in ipairs(call('ZRANGEBYLEX', held_key(lease), low, '+', 'LIMIT', 0, budget)) do
        budget = budget - 1 - visit_span(queue, member, visit)
        if budget <= 0 then
          return pack('>I7', lease.id) .. member:sub(1, #member - Span.BOUNDS_SIZE / 2)
        end
      end
    end
  end
  return ''
end

-- Returns the job that an update is about, or nil if the lease does not have that claim.
local function load_if_held(lease, update)
  local job = Job.load(update.first)
  if not job then return nil end
  if job.lease_id ~= lease.id or job.token ~= update.token or job.queue_name ~= update.queue_name then return nil end
  return job
end

function Held.start(lease, update)
  local job = load_if_held(lease, update)
  if job and job.started_at == 0 then
    Job.set_attempt(job.id, job.id, Job.claim_record(lease.id, update.token, job.claimed_at, now))
  end
end

-- Adds those attachments that the job does not have yet, from what appendAttachments in attachment.go has made.
local function add_attachments(job, packed)
  local at = 1
  while at <= #packed do
    local name, value, post
    name, value, post, at = unpack_from('>sI4c0I4c0', packed, at)
    if not Attachment.get(job.id, name) then
      Attachment.add(job.id, name, value, now)
      if post ~= '' then
        Outbox.post(job.queue_name, job.id, post)
      end
    end
  end
end

function Held.report(lease, update)
  local job = load_if_held(lease, update)
  if not job then return end
  if update.extra then
    add_attachments(job, update.extra)
  end
  if update.data == '' and update.checkpoint == '' then
    -- The job needs no status, because the time of its claim counts as that of its last update.
    return Job.set_attempt(job.id, job.id, Job.claim_record(lease.id, update.token, now, job.started_at))
  end

  if update.data ~= '' then
    Column.put('progress', job.id, update.data)
  end
  if update.checkpoint ~= '' then
    Column.put('checkpoint', job.id, update.checkpoint)
    job.checkpoint_size = #update.checkpoint
  end
  job.updated_at = now
  Status.write(job)
end

-- Records any outcome but a success, which is always about a single job.
function Held.settle(lease, update)
  end_claims(lease, update, function(id, _, is_cancelled)
    Move.run(Job.load(id), Move.settle, update, lease.worker, is_cancelled)
  end)
end

-- Hands back, as never started, the jobs that were claimed by the lease's exchanges after a given one.
function Held.release_after(lease, exchange_number)
  for _, claim in ipairs(Held.list(lease, exchange_number, lease.held)) do
    claim.verb = 'release'
    claim.delay = 0
    claim.data = ''
    Held.settle(lease, claim)
  end
end

-- Ends a lease, and takes back at most limit of its jobs. The lease is deleted once it holds no job. It adds the jobs
-- that had started to the list stalled, and returns how many claims it has ended.
function Held.abandon(lease, limit, stalled)
  local claims = Held.list(lease, 0, limit)
  for _, claim in ipairs(claims) do
    end_claims(lease, claim, function(id, _, is_cancelled)
      local job = Job.load(id)
      local earlier_stalls = job.stalls
      Move.run(job, Move.abandon, lease.worker, is_cancelled)
      if job.stalls > earlier_stalls then
        stalled[#stalled + 1] = Job.export(job)
      end
    end)
  end
  end_step()

  lease.lost = true
  if lease.held > 0 then
    Lease.save(lease)
  else
    call('HDEL', root .. 'leases', lease.id)
    call('HDEL', root .. 'workers', lease.id)
  end
  return #claims
end
