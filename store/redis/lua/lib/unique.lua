-- Unique names. store.Unique and store.Names give the rules, and successor.lua lets a later job take over.
--
--   names:QUEUE        hash: field -> the record of a name, or a tombstone
--   qualified:QUEUE    sorted as text: the fields of the records that are qualified by a kind
--   kept               queue, NUL and field, scored by when a sweep is to check whether the field can be deleted
--
-- A record's field is the key, a NUL and the name. That plain record belongs to one kind at a time. Another kind uses
-- a record of its own, whose field goes on with QUALIFIER and the kind.
--
-- A tombstone describes a job that has been erased while its record still refers to it. Its field is the record's
-- field followed by TOMBSTONE. It begins like a record whose latest job is the erased one, so the same code can delete
-- both. Then come the id of the lease that held the job, or 0, and the job's kind.

--#include move

local Unique = {}

--#on_demand Unique

local NAME_LAYOUT = '>I7I7I7I7' -- the fields of store.Name: latest, leader, since and kept_until
local TOMBSTONE_LAYOUT = NAME_LAYOUT .. 'I7'
local QUALIFIER = '\31'
local AFTER_QUALIFIER = '\32'
local TOMBSTONE = '\30'
local RECHECK_AFTER = 1000000
local MAX_GROUP_SIZE = MAX_COMMAND_ARGS / 2 -- each name takes two arguments of an HSET

-- Values of store.Admission.
local SKIPPED = 1
local REPLACED = 2

-- Values of store.OnDuplicate.
local SKIP = 0
local THROTTLE = 2

-- Returns a blank record if stored is false.
local function unpack_record(stored)
  local record = {latest = 0, leader = 0, since = 0, kept_until = 0}
  if stored then
    record.latest, record.leader, record.since, record.kept_until = unpack_from(NAME_LAYOUT, stored)
  end
  return record
end

local function get_field(queue, field)
  return call('HGET', Queue.redis_key(queue, 'names'), field)
end

local function field_of(lane_name, unique_name)
  return lane_name:sub(3) .. '\0' .. unique_name
end

local function is_qualified(field)
  return field:find(QUALIFIER, 1, true) ~= nil
end

-- Returns a job's kind. The arguments are as for Status.read_address.
local function kind_of(body, at)
  local queue_name, _, _, kind = unpack_from('sc2ss', body, at or Status.AFTER_CREATED_AT)
  if kind == '' then return queue_name end
  return kind
end

-- Returns a body whose unique name is qualified by its kind. The arguments are as for Status.read_address.
local function with_qualified_name(body, at)
  local _, _, kind_at = Status.read_address(body, at)
  local _, _, content_at = Status.read_unique_name(body, kind_at)
  local name_end = content_at - #pack('>sI7', '', 0) -- the position of the NUL, which the period follows
  return body:sub(1, name_end - 1) .. QUALIFIER .. kind_of(body, at) .. body:sub(name_end)
end

local function put_tombstone(queue, field, id, kept_until, lease_id, kind)
  local tombstone = pack(TOMBSTONE_LAYOUT, id, 0, 0, kept_until, lease_id) .. kind
  call('HSET', Queue.redis_key(queue, 'names'), field .. TOMBSTONE, tombstone)
  call('ZADD', root .. 'kept', math.max(now, kept_until), queue.name .. '\0' .. field .. TOMBSTONE)
end

-- Returns the id and the kind of a tombstone's job, and whether a worker still holds the job.
local function read_tombstone(stored)
  local id, _, _, _, lease_id, kind_at = unpack_from(TOMBSTONE_LAYOUT, stored)
  local is_held = lease_id > 0 and call('HEXISTS', Job.stops_key(lease_id), id) == 1
  return id, stored:sub(kind_at), is_held
end

-- Returns the job if it is unfinished, and otherwise nil. job can be nil.
local function if_unfinished(job)
  if job and (Move.is_waiting(job) or job.state == 'running') then return job end
  return nil
end

-- Returns until when a job that has succeeded keeps its name, or 0. job can be nil.
local function keeps_name_until(job)
  if job and job.state == 'succeeded' and job.unique_period > 0 then return job.finished_at + job.unique_period end
  return 0
end

-- Unpacks a record, and adds what follows from its jobs. stored is false if there is no record.
--
--   holder        the later of its unfinished jobs
--   deleted_id    the id of a job that was deleted while it ran, and is still held
--   is_busy       whether it has a holder or such a deleted job
--   is_kept       whether a success keeps the name taken
--   owner         the kind that the record belongs to, or nil if any kind can use it
local function examine(queue, field, stored)
  local record = unpack_record(stored)
  if not stored then return record end

  local latest = Job.load(record.latest)
  record.holder = if_unfinished(latest)
  if not record.holder and record.leader > 0 then
    record.holder = if_unfinished(Job.load(record.leader))
  end
  record.is_kept = math.max(record.kept_until, keeps_name_until(latest)) > now

  local may_have_tombstone = not record.holder and (not latest or record.leader > 0)
  local tombstone = may_have_tombstone and get_field(queue, field .. TOMBSTONE)
  if tombstone then
    local id, kind, is_held = read_tombstone(tombstone)
    if is_held and (id == record.latest or id == record.leader) then
      record.deleted_id = id
    end
    if record.deleted_id or (record.is_kept and id == record.latest) then
      record.owner = kind
    end
  end

  local owning_job = record.holder or latest
  if owning_job then
    record.owner = kind_of(owning_job.body)
  end
  record.is_busy = record.holder ~= nil or record.deleted_id ~= nil
  return record
end

local function read_record(queue, field)
  return examine(queue, field, get_field(queue, field))
end

-- Reports whether a new job of a kind is to use that kind's qualified record in place of the plain record.
local function needs_qualifier(kind, plain, has_qualified_record)
  if plain.owner == kind and (plain.is_busy or plain.is_kept) then return false end
  if has_qualified_record then return true end
  return plain.owner ~= nil and plain.owner ~= kind
end

-- Returns the ids of the holders of a name's plain and qualified records, in order.
function Unique.holders(queue, plain_field)
  local low = '[' .. plain_field .. QUALIFIER
  local high = '(' .. plain_field .. AFTER_QUALIFIER
  local fields = call('ZRANGEBYLEX', Queue.redis_key(queue, 'qualified'), low, high)
  fields[#fields + 1] = plain_field

  local ids = {}
  for _, field in ipairs(fields) do
    local holder = read_record(queue, field).holder
    if holder then
      ids[#ids + 1] = holder.id
    end
  end
  table.sort(ids)
  return ids
end

-- Makes a restored job the latest of its name, unless an unfinished job of its kind has the name. If the name must
-- be qualified, it changes job.body.
function Unique.restore(queue, job)
  local field = field_of(job.lane_name, job.unique_name)
  local kind = kind_of(job.body)
  local qualified_field = field .. QUALIFIER .. kind
  if needs_qualifier(kind, read_record(queue, field), get_field(queue, qualified_field)) then
    field = qualified_field
    job.body = with_qualified_name(job.body)
    call('ZADD', Queue.redis_key(queue, 'qualified'), 0, field)
  end
  if not read_record(queue, field).holder then
    call('HSET', Queue.redis_key(queue, 'names'), field, pack(NAME_LAYOUT, job.id, 0, job.created_at, 0))
  end
end

-- Reports whether a job's name lets an operator retry it. A finished job must be the latest of its name, and no job
-- of its kind may be using the name, through either the plain record or the qualified one.
function Unique.may_retry(job)
  if Move.is_waiting(job) then return true end
  local queue = Queue.open(job.queue_name)
  local field = field_of(job.lane_name, job.unique_name)
  local kind = kind_of(job.body)

  local suffix = QUALIFIER .. kind
  local other_field = field .. suffix
  if is_qualified(field) then
    other_field = field:sub(1, #field - #suffix)
  end
  local record = read_record(queue, field)
  local other = read_record(queue, other_field)
  if other.is_busy and other.owner == kind then return false end
  return record.latest == job.id and not record.is_busy
end

-- Decides what becomes of a new job, given the record of its name, and writes the decision into the job's options:
-- see add.lua. It returns the packed record to store, or nil if the job is skipped.
local function admit(id, options, record)
  local holder = record.holder
  if holder and options.on_duplicate == SKIP then
    options.admission = SKIPPED
    options.duplicate_of = holder.id
    return nil
  end
  if not holder and record.is_kept then
    options.admission = SKIPPED
    options.duplicate_of = record.latest
    return nil
  end

  local leader = record.leader
  options.waiting_since = now
  if not holder then
    if record.deleted_id then
      leader = record.deleted_id
    end
    if record.deleted_id and not options.sequence then -- A job in a sequence is never a successor.
      options.predecessor = record.deleted_id
    end
  elseif holder.state == 'running' then
    options.predecessor = holder.id
    leader = holder.id
  else
    options.predecessor = holder.id
    options.admission = REPLACED
    if holder.spent == 0 then
      options.waiting_since = record.since
    end
    if options.on_duplicate == THROTTLE then
      -- A backoff or a snooze was meant for the holder alone, so it never delays the new job past its own time.
      local inherited = math.max(now, holder.run_at)
      if holder.fresh or inherited < options.run_at then
        options.run_at = inherited
      end
    end
  end
  return pack(NAME_LAYOUT, id, leader, options.waiting_since, 0)
end

-- Sorts the named jobs of a range into groups that one command can read. A group has a queue, the ids of its jobs,
-- and the fields of their plain records. It also reports whether the named jobs are of several kinds.
local function group_names(first, last, body_of)
  local groups = {}
  local open_groups = {} -- by queue name
  local first_kind = nil
  local several_kinds = false
  for id = first, last do
    local body = body_of(id)
    local queue_name, _, key_name, kind_at = unpack_from('sc2s', body)
    local unique_name = Status.read_unique_name(body, kind_at)
    if unique_name then
      local group = open_groups[queue_name]
      if not group or #group.ids == MAX_GROUP_SIZE then
        group = {queue = Queue.open(queue_name), ids = {}, fields = {}}
        open_groups[queue_name] = group
        groups[#groups + 1] = group
      end
      local n = #group.ids + 1
      group.ids[n] = id
      group.fields[n] = key_name .. '\0' .. unique_name

      local kind = unpack_from('s', body, kind_at)
      first_kind = first_kind or kind
      if kind ~= first_kind then several_kinds = true end
    end
  end
  return groups, several_kinds
end

-- Decides what becomes of the named jobs in a range of new jobs. It writes nothing, because a backlog cap may still
-- refuse them, and returns the commands that would store their names.
--
-- options_of(id) returns a job's options, and creates them if need be. The decisions are written there.
function Unique.plan(first, last, body_of, options_of)
  local groups, several_kinds = group_names(first, last, body_of)
  local commands = {}
  local taken = {} -- the plain records that this call takes, if it has several kinds

  -- Returns the field of the record that a job is to use, and what admit returns.
  local function decide(queue, id, plain_field, stored, any_qualified)
    local kind = kind_of(body_of(id), 1)
    local path = queue.name .. '\0' .. plain_field
    local plain = examine(queue, plain_field, stored)
    local qualified_field = plain_field .. QUALIFIER .. kind
    local stored_qualified = any_qualified and get_field(queue, qualified_field)
    local options = options_of(id)
    if taken[path] or needs_qualifier(kind, plain, stored_qualified) then
      options.body = with_qualified_name(body_of(id), 1)
      commands[#commands + 1] = {'ZADD', Queue.redis_key(queue, 'qualified'), 0, qualified_field}
      return qualified_field, admit(id, options, examine(queue, qualified_field, stored_qualified))
    end
    local packed = admit(id, options, plain)
    taken[path] = several_kinds and packed ~= nil
    return plain_field, packed
  end

  local new_record_end = pack('>I7I7I7', 0, now, 0) -- the record of a new name, without the id of its job
  for _, group in ipairs(groups) do
    local names_key = Queue.redis_key(group.queue, 'names')
    local any_qualified = call('EXISTS', Queue.redis_key(group.queue, 'qualified')) == 1
    local command = {'HSET', names_key}
    local length = 2
    for i, stored in ipairs(call('HMGET', names_key, unpack(group.fields))) do
      local id = group.ids[i]
      local field = group.fields[i]
      local packed
      if stored or any_qualified or several_kinds then
        field, packed = decide(group.queue, id, field, stored, any_qualified)
      else
        packed = pack('>I7c0', id, new_record_end)
      end
      if packed then
        command[length + 1] = field
        command[length + 2] = packed
        length = length + 2
      end
    end
    if length > 2 then
      commands[#commands + 1] = command
    end
  end
  return commands
end

-- Deletes a record or a tombstone if it has nothing left to remember. While a deleted job with its name is still
-- held, it is left for a later sweep.
function Unique.forget(queue, field)
  local tombstone_field = field
  if field:sub(-1) ~= TOMBSTONE then
    tombstone_field = field .. TOMBSTONE
  end
  local stored, tombstone = unpack(call('HMGET', Queue.redis_key(queue, 'names'), field, tombstone_field))
  local record = unpack_record(stored)
  if record.kept_until > now or Column.get('job', record.latest) or Column.get('job', record.leader) then return end

  if tombstone then
    local _, _, is_held = read_tombstone(tombstone)
    if is_held then
      call('ZADD', root .. 'kept', now + RECHECK_AFTER, queue.name .. '\0' .. field)
      return
    end
  end
  call('HDEL', Queue.redis_key(queue, 'names'), field)
  if is_qualified(field) then
    call('ZREM', Queue.redis_key(queue, 'qualified'), field)
  end
end

-- Deletes a record or a tombstone whatever it remembers, unless an unfinished job holds the name. It reports whether
-- it has done so.
function Unique.drop(queue, field)
  if read_record(queue, field).holder then return false end
  call('HDEL', Queue.redis_key(queue, 'names'), field)
  call('ZREM', Queue.redis_key(queue, 'qualified'), field)
  call('ZREM', root .. 'kept', queue.name .. '\0' .. field)
  return true
end

-- Keeps a name taken until a time, although its job is about to be erased. It does so only if the job is the latest
-- of the name, and reports whether it is.
local function keep_name(queue, field, id, body, kept_until)
  local record = unpack_record(get_field(queue, field))
  if record.latest ~= id then return false end

  call('HSET', Queue.redis_key(queue, 'names'), field, pack(NAME_LAYOUT, id, record.leader, record.since, kept_until))
  call('ZADD', root .. 'kept', kept_until, queue.name .. '\0' .. field)
  if not is_qualified(field) then
    put_tombstone(queue, field, id, kept_until, 0, kind_of(body))
  end
  return true
end

-- Does what Job.erase does, for jobs that may have names. If succeeded_at is given, a name stays taken for the rest of
-- its period from that time.
function Unique.erase(queue, first, last, succeeded_at)
  local unused_fields = {}
  for block, from, to in Column.blocks(first, last) do
    for i, body in ipairs(call('HMGET', Column.redis_key('job', block), unpack(Column.fields(from, to)))) do
      local _, lane_name, kind_at = Status.read_address(body)
      local unique_name, period = Status.read_unique_name(body, kind_at)
      if unique_name then
        local field = field_of(lane_name, unique_name)
        local is_in_period = succeeded_at and period > 0 and succeeded_at + period > now
        local is_kept = false
        if is_in_period then
          is_kept = keep_name(queue, field, from + i - 1, body, succeeded_at + period)
        end
        if not is_kept then
          unused_fields[#unused_fields + 1] = field
        end
      end
    end
  end

  local deleted = Job.erase(first, last)
  for _, field in ipairs(unused_fields) do
    Unique.forget(queue, field)
  end
  return deleted
end

-- Erases a named job that an operator has deleted. If it is held, later jobs with its name still wait for it to stop.
function Unique.delete(queue, job)
  if job.lease_id then
    put_tombstone(queue, field_of(job.lane_name, job.unique_name), job.id, 0, job.lease_id, kind_of(job.body))
  end
  Unique.erase(queue, job.id, job.id)
end
