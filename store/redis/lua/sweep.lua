#!lua flags=allow-oom
-- One short step of a sweep. It returns whether there is more to do, the jobs that have stalled or expired, how far
-- the clock has gone back, and a description of each set of finished jobs that it has met. The first step also
-- returns whether sweep_permits.lua has anything to look at, and the same for add_fingerprints.lua.

--#include held
--#include unique
--#include change

local BATCH_SIZE = 100 -- jobs to take back or to expire, keys to recompute, or names to forget
local QUEUE_PAGE_SIZE = 50
local lanes_left = 130 -- how many more lanes this script may delete

local moved_jobs = {}
local clock_set_back = 0
local finished_sets = {}
local has_permits = false
local lacks_fingerprints = false

local function swept_at()
  return tonumber(call('HGET', meta_key, 'swept_at')) or 0
end

-- Returns a batch of the members of a sorted set whose scores are times that have come.
local function due_members(redis_key)
  return call('ZRANGEBYSCORE', redis_key, '-inf', now, 'LIMIT', 0, BATCH_SIZE)
end

-- The first argument is the name of one of these functions. Each reports whether there is more to do.
local steps = {}

-- Begins a sweep, unless the last one began less than an interval ago.
function steps.begin()
  local interval = number_arg()
  local elapsed = now - swept_at()
  if elapsed >= 0 and elapsed < interval then return false end

  Lease.end_silence() -- which can change swept_at
  local set_back = swept_at() - now
  if set_back > Lease.CLOCK_TOLERANCE then
    clock_set_back = set_back
  end
  call('HSET', meta_key, 'swept_at', now)
  has_permits = call('EXISTS', root .. 'permit_requests', root .. 'buckets') > 0
  lacks_fingerprints = Fingerprint.gap() ~= nil
  return true
end

-- Lets the next sweep begin at once.
function steps.unfinished()
  call('HDEL', meta_key, 'swept_at')
  return false
end

-- Ends the leases that are overdue, and takes back their jobs.
function steps.leases()
  local jobs_left = BATCH_SIZE
  for _, lease in ipairs(Lease.all()) do
    local renewed_by_fast_clock = lease.expires_at > now + lease.ttl + Lease.CLOCK_TOLERANCE
    if renewed_by_fast_clock then
      lease.seen_at = now
      lease.expires_at = now + lease.ttl
      lease.extended = false
      Lease.save(lease)
    end
    if lease.lost or lease.expires_at <= now then
      jobs_left = jobs_left - Held.abandon(lease, jobs_left, moved_jobs)
    end
  end
  return jobs_left == 0
end

-- Expires the waiting jobs whose time has run out.
function steps.expire()
  local due = due_members(root .. 'expiring')
  for i, packed_id in ipairs(due) do
    local id = unpack_from('>I7', packed_id)
    local job = Job.load(id)
    Move.run(job, Move.expire)
    moved_jobs[i] = Job.export(job)
  end
  end_step()
  return #due == BATCH_SIZE
end

-- Recomputes the keys whose recompute_at has come.
function steps.keys()
  local due = due_members(root .. 'reviews')
  for _, member in ipairs(due) do
    local queue_name, key_at = unpack_from('s', member)
    Key.mark_dirty(Key.open(Queue.open(queue_name), member:sub(key_at)))
  end
  return #due == BATCH_SIZE
end

-- Forgets the unique names that were kept until now.
function steps.names()
  local due = due_members(root .. 'kept')
  for _, member in ipairs(due) do
    local queue_name, field_at = unpack_from('s', member)
    call('ZREM', root .. 'kept', member)
    Unique.forget({name = queue_name}, member:sub(field_at))
  end
  return #due == BATCH_SIZE
end

local function describe_finished(queue)
  for _, state in ipairs({'succeeded', 'failed', 'cancelled', 'expired'}) do
    if queue[state] > 0 then
      local oldest_span = call('ZRANGE', Queue.redis_key(queue, state), 0, 0)[1]
      local oldest_age = now - unpack_from('>I7', oldest_span)
      finished_sets[#finished_sets + 1] =
        {queue.name, state, queue[state], oldest_age, queue.keep, queue.keep_failed, queue.keep_count}
    end
  end
end

-- Opens the empty lanes that the virtual time has caught up with. Saving such a lane deletes it.
local function forget_empty_lanes(queue)
  local low = '-'
  while lanes_left > 0 do
    local member = call('ZRANGEBYLEX', Queue.redis_key(queue, 'empty'), low, '+', 'LIMIT', 0, 1)[1]
    if not member then return end
    local lane = Lane.open(queue, Lane.name_of_member(member))
    if lane.pass <= lane.band.virtual_time then
      low = '(' .. member
      lanes_left = lanes_left - 1
    else
      -- Skip to the next band. This is free, or lanes that stay in debt could use up every sweep.
      low = '(' .. lane.priority .. '\255'
    end
  end
end

-- Goes through a page of the queues, from where the last such step left off.
function steps.queues()
  local cursor = call('HGET', meta_key, 'cursor') or '0'
  local next_cursor, entries = unpack(call('HSCAN', root .. 'queues', cursor, 'COUNT', QUEUE_PAGE_SIZE))
  for i = 1, #entries, 2 do
    local queue = Queue.open(entries[i])
    describe_finished(queue)
    forget_empty_lanes(queue)
    if lanes_left <= 0 then return true end
  end
  call('HSET', meta_key, 'cursor', next_cursor)
  return next_cursor ~= '0'
end

-- Deletes the open queues that have no job, setting, key or lane. They must have been saved.
local function forget_blank_queues()
  for name, queue in pairs(Queue.opened) do
    local is_blank = queue.stored == Queue.BLANK
    if is_blank and call('EXISTS', Queue.redis_key(queue, 'keys'), Queue.redis_key(queue, 'lanes')) == 0 then
      call('HDEL', root .. 'queues', name)
    end
  end
end

local step = steps[text_arg()]
local has_more = step()
local reply = finish(has_more and 1 or 0, moved_jobs, clock_set_back, finished_sets,
  has_permits and 1 or 0, lacks_fingerprints and 1 or 0)
forget_blank_queues()
return reply
