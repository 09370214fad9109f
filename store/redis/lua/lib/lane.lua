-- Lanes, and the ready jobs in them. A lane's name is its packed priority followed by its key.
--
-- A ready job is an entry of a fixed size. A lane's latest entries, its tail, are stored with the lane itself. The
-- earlier entries are in chunks, each of which is one member of a sorted set. So a job costs little memory, and can
-- still be found by its sequence number.
--
--   lanes:QUEUE    hash: name -> the lane and its tail
--   ready:QUEUE    sorted as text: name, NUL, a chunk
--   order:QUEUE    sorted as text: priority, pass, tie-breaker and key of each runnable lane
--   empty:QUEUE    the same for each empty lane that is kept because its pass is ahead of the virtual time
--   timed:QUEUE    the names of the lanes that have jobs and are blocked until a time, scored by that time
--   since:QUEUE    the names of the lanes that have jobs, scored by when their first job fell due

--#include queue
--#include fair
--#include ordering

local Lane = {
  -- An entry has a job's sequence number, its id, when it fell due, and an upper bound of its size.
  ENTRY_LAYOUT = '>I7I7I7I4',
  ENTRY_SIZE = 25,
  CHUNK_ENTRIES = 32,
}
local ENTRY_DUE_AT = 15 -- the position of the third field of an entry
local LANE_LAYOUT = '>I4I7I7I7I7BI7I7'
-- This follows if the lane is blocked. Its last two fields are for the deposits that programs of format 1 make, which
-- also cause it to follow. They are always written as 0.
local EXTRA_LAYOUT = '>I7I4I7'
local SORT_KEY_SIZE = 18 -- a stored lane begins with its pass and its tie-breaker
local SUMMARY_SIZE = 14 -- then come its weight and the number of its jobs

-- Returns a lane's member of order:QUEUE or empty:QUEUE, given its stored form.
local function order_member(lane, packed)
  return lane.priority .. packed:sub(1, SORT_KEY_SIZE) .. lane.key
end

-- Returns the name of the lane that a member of order:QUEUE or empty:QUEUE stands for.
function Lane.name_of_member(member)
  return member:sub(1, 2) .. member:sub(3 + SORT_KEY_SIZE)
end

-- Returns the set that a lane belongs in: 'order', 'empty', or nil for neither.
local function order_set_of(lane)
  if Fair.is_runnable(lane) then return 'order' end
  if lane.ready == 0 then return 'empty' end
  return nil
end

-- Returns a lane's score in timed:QUEUE, or nil if it does not belong there.
local function timer_of(lane)
  if lane.ready > 0 and lane.blocked_until > 0 and lane.blocked_until < Fair.FULL then return lane.blocked_until end
  return nil
end

-- Opens a lane, and creates it if it does not exist. stored is its stored form, if the caller has read that already.
function Lane.open(queue, name, stored)
  local lane = queue.lanes[name]
  if lane then return lane end

  local priority = name:sub(1, 2)
  local band = Queue.band(queue, priority)
  if not stored and band.lane_count > 0 then
    stored = call('HGET', Queue.redis_key(queue, 'lanes'), name)
  end
  -- Even the fields that are nil are listed, so that the table is allocated once.
  lane = {
    name = name, priority = priority, key = name:sub(3), band = band,
    -- The fields of fair.Lane.
    weight = DEFAULT_WEIGHT, blocked_until = 0, ready = 0, pass = 0, tie_breaker = 0,
    -- Its jobs. Once another job has become the first, head is that job's entry, or nil if it is not known.
    chunks = 0, tail = '', head_due_at = 0, head_changed = false, head = nil,
    -- What Redis has of it.
    stored = stored, stored_set = nil, stored_timer = nil,
    -- What a claim keeps while it selects jobs.
    front = nil, front_at = nil, stride = nil, capacity = nil, ready_at_cap = nil,
  }
  queue.lanes[name] = lane

  if stored then
    local era, offset, has_extra, at
    era, offset, lane.tie_breaker, lane.weight, lane.ready, has_extra, lane.chunks, lane.head_due_at, at =
      unpack_from(LANE_LAYOUT, stored)
    local deposits = 0
    if has_extra == 1 then
      local _
      lane.blocked_until, deposits, _, at = unpack_from(EXTRA_LAYOUT, stored, at)
      lane.stored_timer = timer_of(lane)
    end
    lane.pass = math.max(-Queue.ERA, (era - band.era) * Queue.ERA + offset)
    lane.tail = stored:sub(at)
    if lane.ready > 0 or deposits == 0 then -- an empty lane with deposits is in no set
      lane.stored_set = order_set_of(lane)
    end
    return lane
  end

  -- A new lane takes two fields from its key. Reading only those spares the usual job the code of key.lua.
  band.lane_count = band.lane_count + 1
  local key = queue.keys[lane.key]
  if key then
    lane.weight = key.weight
    lane.blocked_until = key.blocked_until
  else
    local stored_key = call('HGET', Queue.redis_key(queue, 'keys'), lane.key)
    if stored_key then
      lane.weight, lane.blocked_until = unpack_from('>I7I7', stored_key)
    end
  end
  return lane
end

-- Replaces one of a lane's chunks. If old is empty it only adds a chunk, and if new is empty it only removes one.
local function replace_chunk(queue, lane, old, new)
  local ready_key = Queue.redis_key(queue, 'ready')
  local prefix = lane.name .. '\0'
  if old ~= '' then
    lane.chunks = lane.chunks - call('ZREM', ready_key, prefix .. old)
  end
  if new ~= '' then
    lane.chunks = lane.chunks + call('ZADD', ready_key, '0', prefix .. new)
  end
end

-- Returns a lane's first entries: that of its first urgent job, or else its first chunk, or else its tail.
function Lane.front(queue, lane)
  if lane.chunks == 0 then return lane.tail end
  local urgent_chunk = any_ordering and Ordering.first_urgent_chunk(queue, lane)
  if urgent_chunk then return urgent_chunk end
  local low = '[' .. lane.name .. '\0'
  local member = call('ZRANGEBYLEX', Queue.redis_key(queue, 'ready'), low, '+', 'LIMIT', '0', '1')[1]
  return member:sub(#lane.name + 2)
end

-- Removes the entries that come before a position in front, which is what Lane.front has returned.
function Lane.drop_front(queue, lane, front, at)
  if lane.chunks == 0 then
    lane.tail = front:sub(at)
  elseif at > 1 then
    replace_chunk(queue, lane, front, front:sub(at))
  end
  lane.head_changed = true
  if at <= #front then
    lane.head = front:sub(at, at + Lane.ENTRY_SIZE - 1)
  else
    lane.head = nil
  end
end

-- Asks for a notice if workers need one about a job that is about to join a lane. A worker that knows of a lane's jobs
-- comes back for them by itself, so only the first job needs a notice. Other lanes do not count, since a worker may be
-- skipping them. A lane that is paused or full causes a notice when it opens.
local function notify_if_first(queue, lane)
  if lane.ready == 0 and lane.blocked_until < Fair.FULL then
    queue.notify_work = true
  end
end

-- Adds a job at the back of a lane.
function Lane.push(queue, lane, seq, id, run_at, size)
  notify_if_first(queue, lane)
  lane.tail = lane.tail .. pack(Lane.ENTRY_LAYOUT, seq, id, run_at, size)
  if lane.ready == 0 then
    lane.head_changed = true
    lane.head = lane.tail
  end
  if #lane.tail == Lane.CHUNK_ENTRIES * Lane.ENTRY_SIZE then
    replace_chunk(queue, lane, '', lane.tail)
    lane.tail = ''
  end
  Fair.add(lane.band, lane, seq)
end

-- Brings head_due_at and since:QUEUE up to date. write is as in Lane.save_all.
local function save_head_due_at(queue, lane, write)
  local due_at = lane.head_due_at
  if lane.ready == 0 then
    due_at = 0
  elseif lane.head_changed then
    due_at = unpack_from('>I7', lane.head or Lane.front(queue, lane), ENTRY_DUE_AT)
  end
  if due_at == lane.head_due_at then return end

  lane.head_due_at = due_at
  if due_at == 0 then
    write('ZREM', 'since', lane.name)
  else
    write('ZADD', 'since', digits(due_at), lane.name)
  end
end

-- Writes a lane and its places in the sorted sets, or deletes it if it has neither jobs nor debt. write is as in
-- Lane.save_all. A claim can save hundreds of lanes, so the steps are not functions of their own.
local function save_lane(queue, lane, write)
  save_head_due_at(queue, lane, write)

  local band = lane.band
  local packed, set, timer -- all nil for a lane that is deleted
  if lane.ready > 0 or lane.pass > band.virtual_time then
    local extra = ''
    if lane.blocked_until > 0 then
      extra = pack(EXTRA_LAYOUT, lane.blocked_until, 0, 0)
      timer = timer_of(lane)
    end
    local era = band.era + math.floor(lane.pass / Queue.ERA)
    local has_extra = extra ~= '' and 1 or 0
    packed = pack(LANE_LAYOUT, era, lane.pass % Queue.ERA, lane.tie_breaker, lane.weight, lane.ready, has_extra,
      lane.chunks, lane.head_due_at) .. extra .. lane.tail
    if packed == lane.stored then return end
    set = order_set_of(lane)
  end

  if timer and timer ~= lane.stored_timer then
    write('ZADD', 'timed', digits(timer), lane.name)
  elseif lane.stored_timer and not timer then
    write('ZREM', 'timed', lane.name)
  end

  local old_member = lane.stored_set and order_member(lane, lane.stored)
  local new_member = set and order_member(lane, packed)
  if set ~= lane.stored_set or new_member ~= old_member then
    if old_member then write('ZREM', lane.stored_set, old_member) end
    if new_member then write('ZADD', set, '0', new_member) end
  end

  if packed then
    write('HSET', 'lanes', lane.name, packed)
  else
    band.lane_count = band.lane_count - 1
    if lane.stored then write('HDEL', 'lanes', lane.name) end
  end
end

-- Writes all open lanes of a queue, and closes them.
function Lane.save_all(queue)
  if not next(queue.lanes) then return end

  -- write gathers its one or two arguments into one long command for each verb and Redis key.
  local commands = {}
  local function write(verb, what, first_arg, second_arg)
    local name = verb .. what
    local command = commands[name]
    if not command then
      commands[name] = {verb, Queue.redis_key(queue, what), first_arg, second_arg}
      return
    end
    local length = #command
    command[length + 1] = first_arg
    command[length + 2] = second_arg
    if length > MAX_COMMAND_ARGS then
      call(unpack(command))
      commands[name] = nil
    end
  end

  for _, lane in pairs(queue.lanes) do
    save_lane(queue, lane, write)
  end
  for _, command in pairs(commands) do
    call(unpack(command))
  end
  queue.lanes = {}
  queue.order_is_empty = false
end

--#on_demand Lane

-- Returns the packed weight and number of jobs of a lane, given its stored form.
function Lane.summary(stored)
  return stored:sub(SORT_KEY_SIZE + 1, SORT_KEY_SIZE + SUMMARY_SIZE)
end

-- Returns how many jobs a lane has, given its stored form.
function Lane.ready_of(stored)
  local _, ready = unpack_from('>I7I7', stored, SORT_KEY_SIZE + 1)
  return ready
end

-- Opens and returns all the lanes that a key has.
function Lane.all_of_key(queue, key_name)
  if not queue.all_bands_open then
    for _, priority in ipairs(call('HKEYS', Queue.redis_key(queue, 'tiers'))) do
      Queue.band(queue, priority)
    end
    queue.all_bands_open = true
  end

  local lanes = {}
  for priority in pairs(queue.bands) do
    local name = priority .. key_name
    if queue.lanes[name] then
      lanes[#lanes + 1] = queue.lanes[name]
    else
      local stored = call('HGET', Queue.redis_key(queue, 'lanes'), name)
      if stored then
        lanes[#lanes + 1] = Lane.open(queue, name, stored)
      end
    end
  end
  return lanes
end

-- Adds a job at the back of a lane, as a chunk of its own.
function Lane.push_alone(queue, lane, seq, id, run_at, size)
  notify_if_first(queue, lane)
  replace_chunk(queue, lane, '', lane.tail)
  lane.tail = ''
  replace_chunk(queue, lane, '', pack(Lane.ENTRY_LAYOUT, seq, id, run_at, size))
  lane.head_changed = true
  lane.head = nil
  Fair.add(lane.band, lane, seq)
end

-- Returns a job to its old position in a lane. The job was taken from the front or was a chunk of its own, so its
-- sequence number lies within no chunk, and it can be a chunk of its own.
--
-- Workers get a notice even if the lane has other jobs. The worker that gave this one back still has a free slot, and
-- the notice prompts it to look further.
function Lane.put_back(queue, lane, seq, id, run_at, size)
  if lane.blocked_until < Fair.FULL then
    queue.notify_work = true
  end
  replace_chunk(queue, lane, '', pack(Lane.ENTRY_LAYOUT, seq, id, run_at, size))
  lane.head_changed = true
  lane.head = nil
  Fair.put_back(lane.band, lane, seq)
end

local function with_entry_replaced(entries, packed_seq, new_entry)
  for at = 1, #entries, Lane.ENTRY_SIZE do
    if entries:sub(at, at + #packed_seq - 1) == packed_seq then
      return entries:sub(1, at - 1) .. new_entry .. entries:sub(at + Lane.ENTRY_SIZE)
    end
  end
end

-- Replaces the entry that has a sequence number, or removes it if new_entry is empty.
function Lane.replace_entry(queue, lane, seq, new_entry)
  local packed_seq = pack('>I7', seq)
  local is_in_tail = lane.tail ~= '' and seq >= unpack_from('>I7', lane.tail)
  if is_in_tail then
    lane.tail = with_entry_replaced(lane.tail, packed_seq, new_entry)
  else
    -- The entry is in the last chunk that begins at seq or before it.
    local high = '(' .. lane.name .. '\0' .. packed_seq .. '\255'
    local member = call('ZREVRANGEBYLEX', Queue.redis_key(queue, 'ready'), high, '-', 'LIMIT', 0, 1)[1]
    local chunk = member:sub(#lane.name + 2)
    replace_chunk(queue, lane, chunk, with_entry_replaced(chunk, packed_seq, new_entry))
  end
  lane.head_changed = true
  lane.head = nil
end

-- Removes a job that leaves its lane without being claimed.
function Lane.remove(queue, lane, seq)
  Lane.replace_entry(queue, lane, seq, '')
  Fair.change(lane.band, lane, lane.ready - 1, lane.blocked_until)
end
