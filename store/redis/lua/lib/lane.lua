--#include queue
--#include fair

-- Lanes, and the ready jobs in them. A lane's name is its packed priority and its key.
--
-- A ready job is an entry of a fixed size. A lane's latest entries, its tail, are in
-- its own record. The others are in runs, each of which is one member of a sorted
-- set. So a job costs little memory, and can still be found by its place.
--
--   lanes:QUEUE    hash: name -> the lane
--   ready:QUEUE    sorted as text: name, NUL, a run
--   order:QUEUE    sorted as text: priority, pass, ticket and key of the runnable lanes
--   empty:QUEUE    the same, of the empty lanes that are in debt
--   timed:QUEUE    name, by when to look again at a blocked lane that has jobs
--   since:QUEUE    name, by when the lane's first job fell due

local lane = {}
local LANE = '>I4I7I7I7I7BI7I7'
local EXTRA = '>I7I4I7' -- follows it if the lane is blocked or has jobs lent

-- An entry has a job's place, its id, when it fell due, and at least its size.
lane.ENTRY, lane.SIZE = '>I7I7I7I4', 25
lane.RUN = 32

-- A record begins with the lane's pass and ticket.
local function order_member(l, record) return l.priority .. record:sub(1, 18) .. l.key end

function lane.name_of_member(member) return member:sub(1, 2) .. member:sub(21) end

local function set_of(l) return fair.runnable(l) and 'order' or l.ready == 0 and l.lent == 0 and 'empty' end

local function timer_of(l) return l.blocked > 0 and l.ready > 0 and l.blocked < fair.FULL and l.blocked end

-- stored is the lane's record, if the caller has read it.
function lane.open(q, name, stored)
  local l = q.lanes[name]
  if l then return l end
  stored = stored or call('HGET', queue.key(q, 'lanes'), name)
  local priority, key = name:sub(1, 2), name:sub(3)
  local t = queue.tier(q, priority)
  local era, offset, ticket, weight, ready, extra, runs, since, tail_at = t.era, 0, 0, 1000000, 0, 0, 0, 0, 1
  local blocked, lent, charged = 0, 0, 0
  if stored then
    era, offset, ticket, weight, ready, extra, runs, since, tail_at = unpack_from(LANE, stored)
    if extra == 1 then blocked, lent, charged, tail_at = unpack_from(EXTRA, stored, tail_at) end
  else
    t.lanes = t.lanes + 1
    local k = q.keys[key] or call('HGET', queue.key(q, 'keys'), key) -- see key.lua
    if type(k) == 'table' then weight, blocked = k.weight, k.blocked elseif k then weight, blocked = unpack_from('>I7I7', k) end
  end
  l = {
    name = name, priority = priority, key = key, tier = t, stored = stored, tail = stored and stored:sub(tail_at) or '',
    pass = math.max(0, (era - t.era) * queue.ERA + offset), ticket = ticket, weight = weight, ready = ready,
    blocked = blocked, lent = lent, charged = charged, runs = runs, since = since,
    filed_in = false, timer = false, head = nil, front = nil, at = nil, stride = nil, -- room for these is made at once
  }
  l.filed_in, l.timer, q.lanes[name] = stored and set_of(l), extra == 1 and timer_of(l), l
  return l
end

-- Replaces one of the lane's runs. Either can be empty, for none.
local function swap_run(q, l, old, new)
  local key, prefix = queue.key(q, 'ready'), l.name .. '\0'
  if old ~= '' then l.runs = l.runs - call('ZREM', key, prefix .. old) end
  if new ~= '' then l.runs = l.runs + call('ZADD', key, 0, prefix .. new) end
end

-- Returns the first run, or the tail if there is none.
function lane.front(q, l)
  if l.runs == 0 then return l.tail end
  return call('ZRANGEBYLEX', queue.key(q, 'ready'), '[' .. l.name .. '\0', '+', 'LIMIT', 0, 1)[1]:sub(#l.name + 2)
end

-- Takes the entries before a position off what lane.front has returned.
function lane.drop_front(q, l, front, at)
  if l.runs == 0 then
    l.tail = front:sub(at)
  elseif at > 1 then
    swap_run(q, l, front, front:sub(at))
  end
  l.head = at <= #front and front:sub(at, at + lane.SIZE - 1)
end

-- A worker that was told of ready jobs, or of a time, comes back by itself. So only
-- the first calls for a notice.
local function wake(q, l)
  if l.blocked == 0 and l.tier.ready == 0 or l.ready == 0 and l.blocked > 0 and l.blocked < fair.FULL then q.work = true end
end

function lane.push(q, l, seq, id, run_at, size)
  wake(q, l)
  l.tail = l.tail .. pack(lane.ENTRY, seq, id, run_at, size)
  if l.ready == 0 then l.head = l.tail end
  if #l.tail == lane.RUN * lane.SIZE then
    swap_run(q, l, '', l.tail)
    l.tail = ''
  end
  fair.add(l.tier, l, seq)
end

-- l.head is nil while the first job is the same, and then its entry or, if that is not known, false.
local function save_since(q, l, write)
  local since = l.since
  if l.ready == 0 then
    since = 0
  elseif l.head ~= nil then
    since = unpack_from('>I7', l.head or lane.front(q, l), 15)
  end
  if since == l.since then return end
  if since == 0 then write('ZREM', 'since', l.name) else write('ZADD', 'since', digits(since), l.name) end
  l.since = since
end

local function save(q, l, write)
  save_since(q, l, write)
  local t, extra = l.tier, l.blocked > 0 or l.lent > 0
  local record = (l.ready > 0 or l.lent > 0 or l.pass > t.level) and pack(LANE, t.era + math.floor(l.pass / queue.ERA), l.pass % queue.ERA,
    l.ticket, l.weight, l.ready, extra and 1 or 0, l.runs, l.since) .. (extra and pack(EXTRA, l.blocked, l.lent, l.charged) or '') .. l.tail
  if record == l.stored and record then return end

  local timer = extra and timer_of(l)
  if timer ~= l.timer then
    if timer then write('ZADD', 'timed', digits(timer), l.name) else write('ZREM', 'timed', l.name) end
  end
  local set = record and set_of(l)
  local old, new = l.filed_in and order_member(l, l.stored), set and order_member(l, record)
  if set ~= l.filed_in or old ~= new then
    if old then write('ZREM', l.filed_in, old) end
    if new then write('ZADD', set, '0', new) end
  end
  if record then
    write('HSET', 'lanes', l.name, record)
  else
    t.lanes = t.lanes - 1
    if l.stored then write('HDEL', 'lanes', l.name) end
  end
end

-- Writes the queue's open lanes, with few commands, and forgets those that are spent.
function lane.save_all(q)
  if not next(q.lanes) then return end
  local batches = {ZADD = {}, ZREM = {}, HSET = {}, HDEL = {}}
  local function write(command, set, a, b)
    local batch = batches[command][set]
    if not batch then
      batch = {command, queue.key(q, set)}
      batches[command][set] = batch
    end
    local n = #batch
    batch[n + 1], batch[n + 2] = a, b
    if n > 4000 then -- unpack takes no more than 8,000 values
      call(unpack(batch))
      batches[command][set] = nil
    end
  end
  for _, l in pairs(q.lanes) do save(q, l, write) end
  for _, sets in pairs(batches) do
    for _, batch in pairs(sets) do call(unpack(batch)) end
  end
  q.lanes = {}
end

--#on_demand lane

-- Opens all the lanes that a key has.
function lane.of_key(q, key)
  if not q.has_all_tiers then
    for _, priority in ipairs(call('HKEYS', queue.key(q, 'tiers'))) do queue.tier(q, priority) end
    q.has_all_tiers = true
  end
  local lanes = {}
  for priority in pairs(q.tiers) do
    local name = priority .. key
    local stored = not q.lanes[name] and call('HGET', queue.key(q, 'lanes'), name)
    lanes[#lanes + 1] = q.lanes[name] or stored and lane.open(q, name, stored) or nil
  end
  return lanes
end

-- A job that comes back was taken from the front, so its place is in no run.
function lane.put_back(q, l, seq, id, run_at, size)
  wake(q, l)
  swap_run(q, l, '', pack(lane.ENTRY, seq, id, run_at, size))
  l.head = false
  fair.put_back(l.tier, l, seq)
end

local function spliced(run, place, entry)
  for at = 1, #run, lane.SIZE do
    if run:sub(at, at + 6) == place then return run:sub(1, at - 1) .. entry .. run:sub(at + lane.SIZE) end
  end
end

-- Puts another entry, or none, in place of the one that has seq.
function lane.splice(q, l, seq, entry)
  local place = pack('>I7', seq)
  if l.tail ~= '' and seq >= unpack_from('>I7', l.tail) then
    l.tail = spliced(l.tail, place, entry)
  else
    local upto = '(' .. l.name .. '\0' .. place .. '\255'
    local run = call('ZREVRANGEBYLEX', queue.key(q, 'ready'), upto, '-', 'LIMIT', 0, 1)[1]:sub(#l.name + 2)
    swap_run(q, l, run, spliced(run, place, entry))
  end
  l.head = false
end

function lane.remove(q, l, seq)
  lane.splice(q, l, seq, '')
  fair.change(l.tier, l, l.ready - 1, l.blocked)
end
