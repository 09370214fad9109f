-- Sequences. internal/store/sequence.go gives the rules, and Move.give_turns lets the first jobs go.
--
--   sequences:QUEUE    sorted as text: for each job in a sequence, the sequence's path, a packed number that rises
--                      with every job that joins, and the packed id. A path is the key, a NUL, the name and a NUL
--   sequenced:QUEUE    the same members, scored by the id

--#include job
--#include lease

local Sequence = {changed = {}} -- the queue and path of the sequences whose first jobs may be waiting for their turn

--#on_demand Sequence

local NUMBERS_SIZE = 14 -- the end of a member, after its path
local is_changed = {} -- by queue name and path

local function path_of(member)
  return member:sub(1, -NUMBERS_SIZE - 1)
end

local function mark_changed(queue, path)
  local name = queue.name .. '\0' .. path
  if not is_changed[name] then
    is_changed[name] = true
    table.insert(Sequence.changed, {queue = queue, path = path})
  end
end

local function remove_member(queue, member)
  call('ZREM', Queue.redis_key(queue, 'sequences'), member)
  call('ZREM', Queue.redis_key(queue, 'sequenced'), member)
end

-- Puts a waiting job at the back of its sequence, where it waits for its turn. The caller must store and index it.
function Sequence.join(queue, job)
  job.state = 'scheduled'
  job.predecessor = job.id
  job.seq = 0

  local path = job.lane_name:sub(3) .. '\0' .. job.sequence .. '\0'
  local member = path .. pack('>I7I7', call('HINCRBY', meta_key, 'joins', 1), job.id)
  call('ZADD', Queue.redis_key(queue, 'sequences'), 0, member)
  call('ZADD', Queue.redis_key(queue, 'sequenced'), digits(job.id), member)
  queue.has_sequences = true
  mark_changed(queue, path)
end

-- Takes the jobs of a range out of their sequences, if they are in any.
function Sequence.leave(queue, first, last)
  local by_id_key = Queue.redis_key(queue, 'sequenced')
  if queue.has_sequences == nil then
    queue.has_sequences = call('EXISTS', by_id_key) == 1
  end
  if not queue.has_sequences then return end
  for _, member in ipairs(call('ZRANGEBYSCORE', by_id_key, digits(first), digits(last))) do
    remove_member(queue, member)
    mark_changed(queue, path_of(member))
  end
end

-- Reports whether a worker still holds a job that has been deleted.
local function is_still_held(id)
  for _, lease in ipairs(Lease.all()) do
    if call('HEXISTS', Job.stops_key(lease.id), id) == 1 then return true end
  end
  return false
end

-- Reports whether any member begins with a prefix, and returns the job of the first unless that has been deleted.
--
-- A program of format 1 ends a job without taking it out of its sequence. Such members are removed on the way.
local function find_first(queue, prefix)
  while true do
    local redis_key = Queue.redis_key(queue, 'sequences')
    local member = call('ZRANGEBYLEX', redis_key, '[' .. prefix, '(' .. prefix .. '\255', 'LIMIT', 0, 1)[1]
    if not member then return false, nil end

    local _, id = unpack_from('>I7I7', member, #member - NUMBERS_SIZE + 1)
    local job = Job.load(id)
    if job and job.finished_at == 0 then return true, job end
    if not job and is_still_held(id) then return true, nil end
    remove_member(queue, member)
  end
end

-- Returns the first jobs of the changed sequences that wait for their turn, in order of id.
function Sequence.take_changed()
  local jobs = {}
  for _, sequence in ipairs(Sequence.changed) do
    local _, job = find_first(sequence.queue, sequence.path)
    if job and job.predecessor == job.id then
      jobs[#jobs + 1] = job
    end
  end
  Sequence.changed = {}
  is_changed = {}
  table.sort(jobs, function(a, b) return a.id < b.id end)
  return jobs
end

function Sequence.any_of_key(queue, key_name)
  local exists = find_first(queue, key_name .. '\0')
  return exists
end
