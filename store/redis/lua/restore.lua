#!lua
-- Makes a swap, and adds exported jobs with their states and histories. It returns whether the jobs have kept their
-- ids.

--#include change
--#include record
--#include unique

local swaps = read_swaps()
if not swaps then return redis.error_reply(CONFLICT) end
local may_keep_ids = flag_arg()
local first_id = number_arg()
local lists_ids = flag_arg() -- see store.IDsFollow
local partition_count = number_arg()
local partition_index = number_arg()
-- The other arguments are the jobs: see restore_job.

local keeps_ids = may_keep_ids and first_id > last_number

local function read_job()
  local exported_id = number_arg()
  local body = text_arg()
  if keeps_ids then
    last_number = exported_id
  else
    last_number = last_number + 1
  end

  local job = Job.load(last_number, body)
  job.state = text_arg()
  job.run_at = number_arg()
  job.updated_at = number_arg()
  job.expires_at = number_arg()
  job.started_at = number_arg()
  job.finished_at = number_arg()
  job.spent = number_arg()
  job.stalls = number_arg()
  job.suspect = flag_arg()
  job.fresh = flag_arg()
  job.parked = flag_arg()
  job.error = text_arg()
  if job.state == 'scheduled' then
    job.seq = 0
  end
  local ordering = text_arg()
  if ordering ~= '' then
    Ordering.read(job, ordering)
    Ordering.write(job)
  end
  return job
end

-- Stores the next argument in a column unless it is empty, and returns its size.
local function store_bytes(column, job)
  local bytes = text_arg()
  if bytes ~= '' then
    Column.put(column, job.id, bytes)
  end
  return #bytes
end

local function index_job(queue, job)
  local block = Column.block_of(job.id)
  call('ZADD', root .. 'blocks', block, block)
  queue[job.state] = queue[job.state] + 1
  if Move.is_waiting(job) then
    Status.index_waiting(queue, job, true)
  else
    Span.add(Queue.redis_key(queue, job.state), pack('>I7', job.finished_at), job.id, job.id)
  end
end

local function store_tags_and_attachments(job)
  local success_tags = text_arg()
  local other_tags = text_arg()
  Tag.add(job.queue_name, job.id, job.id, success_tags, other_tags, Move.is_waiting(job))
  for _ = 1, number_arg() do
    local name = text_arg()
    local value = text_arg()
    local at = number_arg()
    Attachment.add(job.id, name, value, at)
  end
end

local function restore_job()
  local job = read_job()
  store_bytes('large', job)
  store_bytes('result', job)
  store_bytes('progress', job)
  job.checkpoint_size = store_bytes('checkpoint', job)
  Fingerprint.write('key_fingerprints', job.id, text_arg())
  Fingerprint.write('name_fingerprints', job.id, text_arg())
  local is_usual = flag_arg()
  local holds_name = flag_arg()
  for _ = 1, number_arg() do
    call('RPUSH', Job.events_key(job.id), text_arg())
  end
  store_tags_and_attachments(job)

  local queue = Queue.open(job.queue_name)
  if holds_name then
    Unique.restore(queue, job)
  end
  Column.put('job', job.id, job.body)
  if job.sequence and Move.is_waiting(job) then
    Sequence.join(queue, job)
  end
  index_job(queue, job)
  if job.state == 'succeeded' then
    Job.set_attempt(job.id, job.id, Job.success_record(job.started_at, job.finished_at))
  end
  if not is_usual then
    Status.write(job)
  end
end

local ids = {}
while args_read < #ARGV do
  restore_job()
  ids[#ids + 1] = string.format(' %.0f', last_number * partition_count + partition_index)
end
if lists_ids then
  swaps[1].value = swaps[1].value .. table.concat(ids)
end
if Sequence.changed[1] then
  Move.give_turns()
end
write_swaps(swaps, 0, {})
return finish(keeps_ids and 1 or 0)
