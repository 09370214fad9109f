--#include shelf
--#include key

-- The records of a job, and how a waiting job enters the books. body.go has the
-- other half of the body's format.
--
--   fresh:QUEUE        packed id, by when the job is due, if it has been scheduled since it was added
--   again:QUEUE        the same for other scheduled jobs, but for followers
--   followers:QUEUE    packed id, by the job that it is behind
--   expiring           packed id, by when the waiting job expires
--   blocks             the blocks of ids that have jobs, by themselves

local status = {STATES = {'scheduled', 'ready', 'running', 'succeeded', 'failed', 'cancelled', 'expired'}}
local STATUS = '>BI7I7I7I7I7I7I4I4BI4BI7'
local CODES = {scheduled = 1, ready = 2, failed = 5, cancelled = 6, expired = 7}

-- A body's flags.
status.OWN_POLICY, status.NAMED, status.LARGE = 1, 4, 8

-- Returns the job's queue and lane, and where the rest of the body begins. A body
-- starts with its time of creation, except on its way in, when at is 1.
function status.address(body, at)
  local name, priority, key, rest = unpack_from('sc2s', body, at or 8)
  return name, priority .. key, rest
end

-- What a job with no status has in its place.
function status.usual(id, created_at)
  return {
    id = id, state = 'ready', seq = id, created_at = created_at, run_at = created_at, updated_at = created_at,
    expires_at = 0, started_at = 0, finished_at = 0, spent = 0, stalls = 0, suspect = false, checkpoint_size = 0, error = '',
    fresh = false, behind = 0,
  }
end

--#on_demand status

-- Returns the job's unique name or nil, its period, and where its content or that size begins.
-- at is where status.address has left off.
function status.name(body, at)
  local _, flags, rest = unpack_from('sB', body, at)
  if flags % 2 == status.OWN_POLICY then rest = rest + 24 end
  if flags % status.LARGE < status.NAMED then return nil, 0, rest end
  return unpack_from('>sI7', body, rest)
end

function status.read(j, stored)
  local rest
  j.state, j.seq, j.run_at, j.updated_at, j.expires_at, j.started_at, j.finished_at,
    j.spent, j.stalls, j.suspect, j.checkpoint_size, j.fresh, j.behind, rest = unpack_from(STATUS, stored)
  j.state, j.suspect, j.fresh, j.error, j.unusual = status.STATES[j.state], j.suspect == 1, j.fresh == 1, stored:sub(rest), true
end

-- The status of a running job is that of the ready job it was.
function status.write(j)
  shelf.put('status', j.id, pack(STATUS, CODES[j.state] or CODES.ready, j.seq, j.run_at, j.updated_at, j.expires_at,
    j.started_at, j.finished_at, j.spent, j.stalls, j.suspect and 1 or 0, j.checkpoint_size, j.fresh and 1 or 0, j.behind) .. j.error)
end

-- Returns the sorted set that a scheduled job belongs in, and its score there.
function status.timer(q, j)
  if j.behind > 0 then return queue.key(q, 'followers'), j.behind end
  return queue.key(q, j.fresh and 'fresh' or 'again'), j.run_at
end

-- Files a job that is scheduled or ready. With no seq, a ready one goes to the back of its lane.
function status.wait(q, j, is_new)
  if j.expires_at > 0 then call('ZADD', root .. 'expiring', j.expires_at, pack('>I7', j.id)) end
  if j.state == 'scheduled' then
    local timer, score = status.timer(q, j)
    call('ZADD', timer, score, pack('>I7', j.id))
    key.count(q, j, 1)
    q.work = true
    return
  end
  local join = (is_new or j.seq == 0) and lane.push or lane.put_back
  if j.seq == 0 then j.seq = next_number() end
  join(q, lane.open(q, j.lane), j.seq, j.id, j.run_at, j.size + j.checkpoint_size)
end
