-- A whole job: putting it together from the columns, describing it to Go, and erasing it.
--
-- A job that is running or has succeeded has an attempt record, which is either its claim or its success. The column
-- that holds attempt records is named "place".
--
--   events:ID      list: the job's history
--   stops:LEASE    hash: id -> "cancel" or "delete", for the lease's jobs that are to stop

--#include status
--#include fingerprint
--#include tag
--#include attachment

local Job = {}
local CLAIM_LAYOUT = '>c1I7I7I7I7' -- begins with 'h', for held
local SUCCESS_LAYOUT = '>c1I7I7' -- begins with 's'

function Job.claim_record(lease_id, token, claimed_at, started_at)
  return pack(CLAIM_LAYOUT, 'h', lease_id, token, claimed_at, started_at)
end

function Job.success_record(started_at, finished_at)
  return pack(SUCCESS_LAYOUT, 's', started_at, finished_at)
end

function Job.stops_key(lease_id)
  return root .. 'stops:' .. digits(lease_id)
end

-- Gives a range of jobs the same attempt record. Jobs mostly move together, so a block's field "*" holds the record
-- of all its jobs that have no field of their own. An empty record means that a job has none.
function Job.set_attempt(first, last, record)
  if first == last then return Column.put('place', first, record) end
  for block, from, to in Column.blocks(first, last) do
    if to - from + 1 == Column.BLOCK_SIZE then
      call('DEL', Column.redis_key('place', block))
      call('HSET', Column.redis_key('place', block), '*', record)
    else
      Column.fill('place', from, to, function() return record end)
    end
  end
end

--#on_demand Job

local DEFAULT_MAX_STALLS = 3 -- as in store.DefaultPolicy
local EXPORT_LAYOUT = '>I7I7I7I7I7I7I4I4BBBBBI7'

function Job.events_key(id)
  return root .. 'events:' .. digits(id)
end

local function get_attempt(id)
  local redis_key, field = Column.locate('place', id)
  local found = call('HMGET', redis_key, field, '*')
  return found[1] or found[2] or ''
end

local function read_attempt(job, record)
  local _
  if record:sub(1, 1) == 's' then
    _, job.started_at, job.finished_at = unpack_from(SUCCESS_LAYOUT, record)
    job.state = 'succeeded'
    job.spent = job.spent + 1
    job.error = ''
  else
    _, job.lease_id, job.token, job.claimed_at, job.started_at = unpack_from(CLAIM_LAYOUT, record)
    job.state = 'running'
  end
  job.updated_at = math.max(job.updated_at, job.claimed_at or 0, job.started_at, job.finished_at)
end

-- Returns a job, or nil if there is no such job. body is its body, if the caller has read that already.
function Job.load(id, body)
  body = body or Column.get('job', id)
  if not body then return nil end

  local created_at = unpack_from('>I7', body)
  local job = Status.usual(id, created_at)
  local kind_at, content_at
  job.queue_name, job.lane_name, kind_at = Status.read_address(body)
  job.unique_name, job.unique_period, content_at = Status.read_unique_name(body, kind_at)
  job.body = body

  local _, flags, policy_at = unpack_from('sB', body, kind_at)
  job.max_stalls = DEFAULT_MAX_STALLS
  if flags % 2 == Status.OWN_POLICY then
    job.max_stalls = unpack_from('>I4', body, policy_at)
  end
  job.is_large = flags >= Status.LARGE
  job.size = #body
  if job.is_large then
    job.size = unpack_from('>I4', body, content_at)
  end

  local status = Column.get('status', id)
  if status then
    Status.read(job, status)
  end
  local ordering = status and any_ordering and Column.get('ordering', id)
  if ordering then
    Ordering.read(job, ordering)
  end
  local attempt = get_attempt(id)
  if attempt ~= '' then
    read_attempt(job, attempt)
  end
  return job
end

function Job.is_cancelling(job)
  return job.lease_id ~= nil and call('HEXISTS', Job.stops_key(job.lease_id), job.id) == 1
end

function Job.is_attached(job)
  if job.is_attached == nil then
    job.is_attached = job.id <= last_attached and Attachment.count(job.id) > 0
  end
  return job.is_attached
end

-- Returns a job in the form that job.go reads. Without with_bytes, it leaves out a large payload, the result, the
-- progress, the checkpoint, and whether the job has attachments.
function Job.export(job, with_bytes, worker, is_cancelling)
  local function bytes(column, may_exist)
    if not (with_bytes and may_exist) then return '' end
    return Column.get(column, job.id) or ''
  end
  local is_attached = with_bytes and Job.is_attached(job)
  local numbers = pack(EXPORT_LAYOUT,
    job.id, job.run_at, job.updated_at, job.expires_at, job.started_at, job.finished_at, job.spent, job.stalls,
    job.suspect and 1 or 0, is_cancelling and 1 or 0, job.fresh and 1 or 0, job.parked and 1 or 0,
    is_attached and 1 or 0, job.predecessor)
  return {
    numbers, job.state, job.error, worker or '', job.body,
    bytes('large', job.is_large),
    bytes('result', job.state == 'succeeded'),
    bytes('progress', job.has_status),
    bytes('checkpoint', job.checkpoint_size > 0),
    job.ordering,
  }
end

local function delete_fields(column, block, fields)
  local redis_key = Column.redis_key(column, block)
  if #fields == Column.BLOCK_SIZE then
    call('DEL', redis_key)
  else
    call('HDEL', redis_key, unpack(fields))
  end
end

-- Deletes what is stored of a range of jobs. The caller must have removed them from all counts and indexes.
-- It returns how many runs of tags and attachments it has deleted, which takes time too.
function Job.erase(first, last)
  local deleted = first <= last_tagged and Tag.erase(first, last) or 0
  for block, from, to in Column.blocks(first, last) do
    local fields = Column.fields(from, to)

    -- Only a job with a status can have a history, progress, a checkpoint or an ordering.
    local any_status = false
    for i, status in ipairs(call('HMGET', Column.redis_key('status', block), unpack(fields))) do
      if status then
        any_status = true
        call('DEL', Job.events_key(from + i - 1))
      end
    end
    if any_status then
      for _, column in ipairs({'status', 'progress', 'checkpoint'}) do
        delete_fields(column, block, fields)
      end
      if any_ordering then
        delete_fields('ordering', block, fields)
      end
    end
    for _, column in ipairs({'job', 'large', 'place', 'result'}) do
      delete_fields(column, block, fields)
    end
    if from <= last_attached then
      deleted = deleted + Attachment.erase(from, to)
    end

    if call('EXISTS', Column.redis_key('job', block)) == 0 then
      call('DEL', Column.redis_key('place', block)) -- it may still have the field "*"
      call('ZREM', root .. 'blocks', block)
      Fingerprint.trim(block)
    end
  end
  return deleted
end
