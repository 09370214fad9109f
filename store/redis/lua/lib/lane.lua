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
--   since:QUEUE    name, by when the lane's first job fell due

local lane = {}
local LANE = '>I4I7I7I7I7BI7I7'

-- An entry has a job's place, its id, when it fell due, and at least its size.
lane.ENTRY, lane.SIZE = '>I7I7I7I4', 25
lane.RUN = 32

local function order_member(l) return l.priority .. pack('>I4I7I7', l.era, l.offset, l.ticket) .. l.key end

function lane.name_of_member(member) return member:sub(1, 2) .. member:sub(21) end

local function set_of(l) return fair.runnable(l) and 'order' or l.ready == 0 and 'empty' or nil end

-- stored is the lane's record, if the caller has read it.
function lane.open(q, name, stored)
  local l = q.lanes[name]
  if l then return l end
  stored = stored or call('HGET', queue.key(q, 'lanes'), name)
  l = {
    name = name, priority = name:sub(1, 2), key = name:sub(3), tier = false, stored = stored, filed = false, filed_in = false,
    era = 0, offset = 0, pass = 0, ticket = 0, weight = 0, ready = 0, paused = false, runs = 0, since = 0,
  }
  l.tier, q.lanes[name] = queue.tier(q, l.priority), l
  if stored then
    local tail_at
    l.era, l.offset, l.ticket, l.weight, l.ready, l.paused, l.runs, l.since, tail_at = unpack_from(LANE, stored)
    l.pass, l.paused = math.max(0, (l.era - l.tier.era) * queue.ERA + l.offset), l.paused == 1
    l.tail, l.filed_in, l.filed = stored:sub(tail_at), set_of(l), order_member(l)
  else
    l.tail, l.tier.lanes = '', l.tier.lanes + 1
    l.weight, l.paused = queue.key_settings(q, l.key)
  end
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

-- A worker that was told of ready jobs comes back by itself, so only the first calls for a notice.
local function wake(q, l)
  if l.tier.ready == 0 and not l.paused then q.work = true end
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

-- A job that comes back was taken from the front, so its place is in no run.
function lane.put_back(q, l, seq, id, run_at, size)
  wake(q, l)
  swap_run(q, l, '', pack(lane.ENTRY, seq, id, run_at, size))
  l.head = false
  fair.put_back(l.tier, l, seq)
end

local function without(run, place)
  for at = 1, #run, lane.SIZE do
    if run:sub(at, at + 6) == place then return run:sub(1, at - 1) .. run:sub(at + lane.SIZE) end
  end
end

function lane.remove(q, l, seq)
  local place = pack('>I7', seq)
  if l.tail ~= '' and seq >= unpack_from('>I7', l.tail) then
    l.tail = without(l.tail, place)
  else
    local upto = '(' .. l.name .. '\0' .. place .. '\255'
    local run = call('ZREVRANGEBYLEX', queue.key(q, 'ready'), upto, '-', 'LIMIT', 0, 1)[1]:sub(#l.name + 2)
    swap_run(q, l, run, without(run, place))
  end
  l.head = false
  fair.change(l.tier, l, l.ready - 1, l.paused)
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
  if since == 0 then write('ZREM', 'since', l.name) else write('ZADD', 'since', since, l.name) end
  l.since = since
end

local function save(q, l, write)
  save_since(q, l, write)
  local t = l.tier
  local spent = l.ready == 0 and l.pass <= t.level
  l.era, l.offset = t.era + math.floor(l.pass / queue.ERA), l.pass % queue.ERA
  local set, member = not spent and set_of(l), order_member(l)
  if set ~= l.filed_in or member ~= l.filed then
    if l.filed_in then write('ZREM', l.filed_in, l.filed) end
    if set then write('ZADD', set, '0', member) end
  end

  if spent then
    t.lanes = t.lanes - 1
    if l.stored then write('HDEL', 'lanes', l.name) end
  else
    local record = pack(LANE, l.era, l.offset, l.ticket, l.weight, l.ready, l.paused and 1 or 0, l.runs, l.since) .. l.tail
    if record ~= l.stored then write('HSET', 'lanes', l.name, record) end
  end
end

-- Writes the queue's open lanes, with few commands, and forgets those that are spent.
function lane.save_all(q)
  local batches = {}
  local function write(command, set, a, b)
    local batch = batches[command .. set]
    if not batch then
      batch = {command, queue.key(q, set)}
      batches[command .. set] = batch
    end
    local n = #batch
    batch[n + 1], batch[n + 2] = a, b
    if n > 4000 then -- unpack takes no more than 8,000 values
      call(unpack(batch))
      batches[command .. set] = nil
    end
  end
  for _, l in pairs(q.lanes) do save(q, l, write) end
  for _, batch in pairs(batches) do call(unpack(batch)) end
  q.lanes = {}
end
