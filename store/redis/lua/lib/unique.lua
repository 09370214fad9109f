--#include move

-- Unique names, and how followers take over. Package store gives the rules.
--
--   names:QUEUE    hash: key, NUL and name -> the name's record
--   kept           queue, NUL, key, NUL and name, by until when a name without its job is kept

local unique = {successors = {}} -- the ids of followers that have yet to take over

-- Lets the followers of a range of jobs take over at the end of the step.
function unique.await(q, first, last)
  if q.has_followers == nil then q.has_followers = call('EXISTS', queue.key(q, 'followers')) == 1 end
  for _, id in ipairs(q.has_followers and call('ZRANGEBYSCORE', queue.key(q, 'followers'), first, last) or {}) do
    unique.successors[#unique.successors + 1] = unpack_from('>I7', id)
  end
end

-- Reviews the keys, and lets followers take over.
function unique.end_step()
  key.review()
  if unique.successors[1] then unique.take_over() end
end

--#on_demand unique

local NAME = '>I7I7I7I7'
local SKIPPED, REPLACED = 1, 2

local function decode(stored)
  local n = {latest = 0, leader = 0, since = 0, kept_until = 0}
  if stored then n.latest, n.leader, n.since, n.kept_until = unpack_from(NAME, stored) end
  return n
end

local function get(q, field) return decode(call('HGET', queue.key(q, 'names'), field)) end

local function field_of(j) return j.lane:sub(3) .. '\0' .. j.name end

local function unfinished(j) return j and (move.is_waiting(j) or j.state == 'running') and j or nil end

-- Returns the later of the name's unfinished jobs or nil, and its latest job or nil.
local function holder_of(n)
  local latest = job.load(n.latest)
  return unfinished(latest) or n.leader > 0 and unfinished(job.load(n.leader)) or nil, latest
end

local function keeps_name(j) return j and j.state == 'succeeded' and j.period > 0 and j.finished_at + j.period or 0 end

function unique.holder(q, field) return (holder_of(get(q, field))) end

-- Makes a restored job the latest of its name, unless an unfinished job has that.
function unique.take(q, j)
  if not unique.holder(q, field_of(j)) then call('HSET', queue.key(q, 'names'), field_of(j), pack(NAME, j.id, 0, j.created_at, 0)) end
end

function unique.may_retry(j)
  local n = get(queue.open(j.queue), field_of(j))
  return move.is_waiting(j) or n.latest == j.id and not holder_of(n)
end

-- Decides on a job whose name has a record, and changes its terms to match. It
-- returns the new record, unless the job is skipped.
local function contest(id, terms, n)
  local holder, latest = holder_of(n)
  local since = now
  if holder and terms.on_duplicate == 0 or not holder and math.max(n.kept_until, keeps_name(latest)) > now then
    terms.admission, terms.holder = SKIPPED, holder and holder.id or n.latest
    return nil
  elseif holder and holder.state == 'running' then
    terms.behind, n.leader = holder.id, holder.id
  elseif holder then
    terms.behind, terms.admission = holder.id, REPLACED
    if holder.spent == 0 then since = n.since end
    if terms.on_duplicate == 2 then terms.run_at = math.max(now, holder.run_at) end
  end
  terms.since = since
  return pack(NAME, id, n.leader, since, 0)
end

-- Decides on the jobs that have names, and writes nothing. terms_of(id) returns a job's
-- terms, making them if need be. It returns the commands that write the names.
function unique.plan(first, last, body_of, terms_of)
  local groups, open, writes = {}, {}, {}
  for id = first, last do
    local body = body_of(id)
    local queue_name, _, key_name, at = unpack_from('sc2s', body)
    local name = status.name(body, at)
    if name then
      local group = open[queue_name]
      if not group or #group == 2000 then -- unpack takes no more than 8,000 values
        group = {key = queue.key(queue.open(queue_name), 'names'), ids = {}}
        open[queue_name], groups[#groups + 1] = group, group
      end
      local n = #group + 1
      group[n], group.ids[n] = key_name .. '\0' .. name, id
    end
  end

  local unused = pack('>I7I7I7', 0, now, 0)
  for _, group in ipairs(groups) do
    local write, n = {'HSET', group.key}, 2
    for i, stored in ipairs(call('HMGET', group.key, unpack(group))) do
      local id, record = group.ids[i]
      if stored then record = contest(id, terms_of(id), decode(stored)) else record = pack('>I7c0', id, unused) end
      if record then write[n + 1], write[n + 2], n = group[i], record, n + 2 end
    end
    if n > 2 then writes[#writes + 1] = write end
  end
  return writes
end

local function trade(j, elder)
  local q = queue.open(j.queue)
  call('ZREM', (status.timer(q, j)), pack('>I7', j.id))
  j.state, j.seq, j.run_at, j.updated_at, j.behind, j.fresh = 'ready', elder.seq, elder.run_at, now, 0, false
  elder.state, elder.seq = 'scheduled', 0
  lane.splice(q, lane.open(q, j.lane), j.seq, pack(lane.ENTRY, j.seq, j.id, j.run_at, j.size))
  status.write(j)
end

function unique.take_over()
  local free, behind = {}, {}
  table.sort(unique.successors)
  for _, id in ipairs(unique.successors) do
    local j = job.load(id)
    local elder = unfinished(job.load(j.behind))
    if elder and elder.state == 'ready' and elder.lane == j.lane and j.run_at <= now and elder.run_at <= now then
      trade(j, elder)
    elseif not elder or elder.state ~= 'running' then
      free[#free + 1], behind[j] = j, elder and elder.behind or 0
    end
    if elder and elder.state ~= 'running' then move.run(elder, move.replace) end
  end
  unique.successors = {}
  key.review()
  for _, j in ipairs(free) do move.run(j, move.follow, behind[j]) end
end

-- Deletes a name that has nothing left to remember.
function unique.forget(q, field)
  local n = get(q, field)
  if n.kept_until <= now and not shelf.get('job', n.latest) and not shelf.get('job', n.leader) then call('HDEL', queue.key(q, 'names'), field) end
end

-- Is job.erase for jobs that may have names. They keep those if succeeded_at is given, and they have a period.
function unique.erase(q, first, last, succeeded_at)
  local fields = {}
  for block, from, to in shelf.parts(first, last) do
    for i, body in ipairs(call('HMGET', shelf.key('job', block), unpack(shelf.fields(from, to)))) do
      local _, lane_name, at = status.address(body)
      local name, period = status.name(body, at)
      local field = name and field_of({lane = lane_name, name = name})
      local n = field and succeeded_at and period > 0 and succeeded_at + period > now and get(q, field)
      if n and n.latest == from + i - 1 then
        call('HSET', queue.key(q, 'names'), field, pack(NAME, n.latest, n.leader, n.since, succeeded_at + period))
        call('ZADD', root .. 'kept', succeeded_at + period, q.name .. '\0' .. field)
      else
        fields[#fields + 1] = field
      end
    end
  end
  job.erase(first, last)
  for _, field in ipairs(fields) do unique.forget(q, field) end
end
