-- A job's body and status, and the indexes that a waiting job is in. body.go describes the format of a body.
--
-- A usual job is ready when it is added, and succeeds at its first attempt. It never has a stored status.
--
--   fresh:QUEUE        the packed ids of jobs that have been scheduled ever since they were added, scored by due time
--   again:QUEUE        the same for the other scheduled jobs, except successors
--   followers:QUEUE    the packed ids of successors, scored by the id of the predecessor: see successor.lua
--   expiring           the packed ids of waiting jobs that can expire, scored by when they do
--   blocks             the numbers of the blocks that have jobs, scored by the same number

--#include column
--#include key

local Status = {
  -- The flags of a body. Lua 5.1 has no operators for bits, so they are tested by arithmetic.
  OWN_POLICY = 1,
  NAMED = 4,
  LARGE = 8,

  -- A stored body begins with its time of creation, and this is the position after that time. A body that comes in
  -- an argument has no time yet, so its fields begin at 1.
  AFTER_CREATED_AT = 8,
}

-- Returns the names of a job's queue and lane, and the position of the next field of its body. at is where the
-- body's fields begin, and can be left out for a stored body.
function Status.read_address(body, at)
  local queue_name, priority, key_name, kind_at = unpack_from('sc2s', body, at or Status.AFTER_CREATED_AT)
  return queue_name, priority .. key_name, kind_at
end

-- Returns a job as it is when it has no stored status. The fields are those of store.Job.
function Status.usual(id, created_at)
  return {
    id = id, state = 'ready', seq = id,
    created_at = created_at, run_at = created_at, updated_at = created_at,
    expires_at = 0, started_at = 0, finished_at = 0,
    spent = 0, stalls = 0, suspect = false, error = '',
    checkpoint_size = 0, fresh = false, predecessor = 0,
  }
end

--#on_demand Status

local STATUS_LAYOUT = '>BI7I7I7I7I7I7I4I4BI4BI7' -- followed by the job's error
local POLICY_SIZE = 24
-- One byte of a status says whether the job is fresh, is parked, or has been woken while it runs. It is never two.
local FRESH = 1
local PARKED = 2
local WOKEN = 3

Status.NEVER = 5648745600000000 -- store.Never

local STATE_OF_CODE = {'scheduled', 'ready', 'running', 'succeeded', 'failed', 'cancelled', 'expired'}
-- A job that is running or has succeeded keeps the status of the ready job that it was. Its attempt record says more.
local CODE_OF_STATE = {scheduled = 1, ready = 2, running = 2, succeeded = 2, failed = 5, cancelled = 6, expired = 7}

-- Returns a job's unique name or nil, the name's period, and the position of the next field of its body. kind_at is
-- the position that Status.read_address has returned.
function Status.read_unique_name(body, kind_at)
  local _, flags, at = unpack_from('sB', body, kind_at)
  if flags % 2 == Status.OWN_POLICY then
    at = at + POLICY_SIZE
  end
  local is_named = flags % Status.LARGE >= Status.NAMED
  if not is_named then return nil, 0, at end
  return unpack_from('>sI7', body, at)
end

function Status.read(job, stored)
  local code, suspect, wait, error_at
  code, job.seq, job.run_at, job.updated_at, job.expires_at, job.started_at, job.finished_at,
    job.spent, job.stalls, suspect, job.checkpoint_size, wait, job.predecessor,
    error_at = unpack_from(STATUS_LAYOUT, stored)
  job.state = STATE_OF_CODE[code]
  job.suspect = suspect == 1
  job.fresh = wait == FRESH
  job.parked = wait == PARKED or nil
  job.woken = wait == WOKEN or nil
  job.error = stored:sub(error_at)
  job.has_status = true
end

local function wait_code(job)
  if job.fresh then return FRESH end
  if job.parked then return PARKED end
  if job.woken then return WOKEN end
  return 0
end

function Status.write(job)
  local packed = pack(STATUS_LAYOUT,
    CODE_OF_STATE[job.state], job.seq, job.run_at, job.updated_at, job.expires_at, job.started_at, job.finished_at,
    job.spent, job.stalls, job.suspect and 1 or 0, job.checkpoint_size, wait_code(job), job.predecessor)
  Column.put('status', job.id, packed .. job.error)
end

-- Returns the sorted set that a scheduled job belongs in, and its score there.
function Status.scheduled_index(queue, job)
  if job.predecessor > 0 then return Queue.redis_key(queue, 'followers'), job.predecessor end
  if job.fresh then return Queue.redis_key(queue, 'fresh'), job.run_at end
  return Queue.redis_key(queue, 'again'), job.run_at
end

-- Puts a scheduled or ready job in the indexes of its state. A ready job goes to the back of its lane if it is new
-- or has no sequence number, and otherwise to its old position.
function Status.index_waiting(queue, job, is_new)
  if job.expires_at > 0 then
    call('ZADD', root .. 'expiring', job.expires_at, pack('>I7', job.id))
  end

  if job.state == 'scheduled' then
    local awaits_turn = job.predecessor == job.id -- Such a job is found through its sequence.
    if not awaits_turn then
      local index, score = Status.scheduled_index(queue, job)
      call('ZADD', index, score, pack('>I7', job.id))
    end
    Key.count_scheduled(queue, job, 1)
    queue.notify_work = true
    return
  end

  local goes_to_back = is_new or job.seq == 0
  if job.seq == 0 then
    job.seq = next_number()
  end
  local lane = Lane.open(queue, job.lane_name)
  local size = job.size + job.checkpoint_size
  local goes_first = job.urgent and Ordering.goes_first(job)
  if goes_first then
    Ordering.add_urgent(queue, job)
  end
  if not goes_to_back then
    Lane.put_back(queue, lane, job.seq, job.id, job.run_at, size)
  elseif goes_first then
    Lane.push_alone(queue, lane, job.seq, job.id, job.run_at, size)
  else
    Lane.push(queue, lane, job.seq, job.id, job.run_at, size)
  end
end
