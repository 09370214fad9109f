-- Every change of a job's state except the three usual ones, which are being added, being claimed and succeeding.
-- The transitions restate the state machine of package store. Move.run carries one out.
--
--   STATE:QUEUE    for each final state, spans of ids whose prefix is their packed time of finishing

--#include job
--#include span
--#include sequence

local Move = {}

--#on_demand Move

local MAX_HISTORY = 50
local MAX_HISTORY_WHEN_FULL = 2

function Move.is_waiting(job)
  return job.state == 'scheduled' or job.state == 'ready'
end

function Move.is_finished(job)
  return not Move.is_waiting(job) and job.state ~= 'running'
end

-- Reports whether a job waits to be let go, as store.Job.IsHeld does. That has nothing to do with a lease.
function Move.is_held(job)
  return job.state == 'scheduled' and job.run_at == Status.NEVER
end

-- Removes a job from the count and the indexes of its state, and returns its queue. If the job is running, the
-- caller must end its claim.
function Move.unindex(job)
  local queue = Queue.open(job.queue_name)
  queue[job.state] = queue[job.state] - 1
  if Move.is_waiting(job) and job.expires_at > 0 then
    call('ZREM', root .. 'expiring', pack('>I7', job.id))
  end

  if job.state == 'scheduled' then
    local index = Status.scheduled_index(queue, job)
    call('ZREM', index, pack('>I7', job.id))
    Key.count_scheduled(queue, job, -1)
  elseif job.state == 'ready' then
    Lane.remove(queue, Lane.open(queue, job.lane_name), job.seq)
    if job.urgent then
      Ordering.remove_urgent(queue, job.lane_name, job.seq)
    end
  elseif job.state ~= 'running' then
    Span.remove(Queue.redis_key(queue, job.state), pack('>I7', job.finished_at), job.id, job.id)
  end

  if job.state == 'running' or job.state == 'succeeded' then
    Job.set_attempt(job.id, job.id, '')
  end
  return queue
end

-- Tells a job's tags if it has ended, or has been retried after it had ended.
local function report_move(job, old_state, was_finished)
  local is_finished = Move.is_finished(job)
  if is_finished and not was_finished then
    Tag.report(job, job.state, job.error)
  elseif was_finished and not is_finished then
    Tag.report(job, 'retried', '', old_state)
  end
end

-- Calls transition(job, ...), and stores the job under the state that results.
function Move.run(job, transition, ...)
  local old_state = job.state
  local was_finished = Move.is_finished(job)
  local queue = Move.unindex(job)
  job.updated_at = now
  job.lease_id = nil
  transition(job, ...)
  job.woken = nil

  queue[job.state] = queue[job.state] + 1
  if Move.is_waiting(job) then
    Status.index_waiting(queue, job)
  else
    Span.add(Queue.redis_key(queue, job.state), pack('>I7', now), job.id, job.id)
    queue.notify_ended = true
    if job.sequence then
      Sequence.leave(queue, job.id, job.id)
    end
  end
  Status.write(job)
  if job.id <= last_tagged then
    report_move(job, old_state, was_finished)
  end
end

-- Lets the first jobs of the changed sequences go.
function Move.give_turns()
  Key.recompute()
  for _, job in ipairs(Sequence.take_changed()) do
    Move.run(job, Move.follow, 0)
  end
end

-- Adds an event to a job's history. The arguments after event_type can be left out.
local function add_event(job, event_type, attempt, worker, message, at)
  worker = worker or ''
  local events_key = Job.events_key(job.id)
  local event = pack('>I7I4sI4c0', at or now, attempt or 0, event_type, #worker, worker) .. (message or '')
  local length = call('RPUSH', events_key, event)
  if length <= MAX_HISTORY_WHEN_FULL then return end

  -- On a full server a history stops growing: see overage.lua.
  if length > MAX_HISTORY or call('EXISTS', root .. 'overdrafts') == 1 then
    call('LPOP', events_key)
  end
end

local function set_final(job, state)
  job.state = state
  job.finished_at = now
  job.fresh = false
  job.parked = nil
  job.predecessor = 0
end

-- Makes a job due after a delay. Unless it keeps its position, it will go to the back of its lane.
local function reschedule(job, delay, keeps_position)
  if delay > 0 or job.predecessor > 0 then
    job.state = 'scheduled'
  else
    job.state = 'ready'
  end
  job.started_at = 0
  job.run_at = now + math.max(0, delay)
  job.fresh = false
  job.parked = nil
  if not keeps_position then
    job.seq = 0
  end
end

-- Makes a job ready at its old position in its lane.
local function put_back(job)
  job.state = 'ready'
  job.started_at = 0
end

-- Returns how long a job that was claimed ahead of its time has yet to wait, or 0.
local function time_until_due(job)
  if job.run_at <= job.created_at then return 0 end
  return math.max(0, job.run_at - now)
end

-- The transitions follow.

function Move.promote(job)
  job.state = 'ready'
  job.fresh = false
  job.parked = nil
end

-- Gives a successor another predecessor, or none if that is 0.
function Move.follow(job, predecessor)
  job.predecessor = predecessor
  if predecessor == 0 and job.run_at <= now then
    Move.promote(job)
  end
end

-- Makes a waiting job urgent. A ready job joins its lane again.
function Move.urge(job)
  job.urgent = true
  job.plain_seq = job.seq
  Ordering.write(job)
  if job.state == 'ready' then
    job.seq = 0
  end
end

function Move.replace(job)
  set_final(job, 'cancelled')
  job.error = 'replaced by a later job with the same unique name'
  add_event(job, 'replaced')
end

function Move.expire(job)
  set_final(job, 'expired')
  add_event(job, 'expired')
end

function Move.cancel(job)
  set_final(job, 'cancelled')
  add_event(job, 'cancelled')
end

function Move.wake(job)
  reschedule(job, 0, true)
end

-- Makes a held job due at a time, or now if that is later. Its expiry moves along.
function Move.unhold(job, at)
  reschedule(job, at - now, false)
  if job.expires_at > 0 then
    job.expires_at = job.run_at + (job.expires_at - Status.NEVER)
  end
end

function Move.reject(job, reason)
  set_final(job, 'cancelled')
  job.error = reason
  add_event(job, 'cancelled', 0, '', reason)
end

-- Gives a job the state that an outcome calls for. It returns the type of the event to record, or nil for none.
local function apply_verb(job, outcome, is_ordered)
  local verb = outcome.verb
  if verb == 'fail' then
    job.spent = job.spent + 1
    set_final(job, 'failed')
    return 'failed'
  elseif verb == 'expire' then
    set_final(job, 'expired')
    return 'expired'
  elseif verb == 'retry' then
    job.spent = job.spent + 1
    reschedule(job, math.max(outcome.delay, time_until_due(job)), is_ordered)
    return 'retrying'
  elseif verb == 'snooze' or verb == 'step aside' then
    reschedule(job, math.max(outcome.delay, time_until_due(job)), is_ordered and verb == 'snooze')
    return 'snoozed'
  elseif verb == 'park' then
    local delay = job.woken and 0 or outcome.delay
    reschedule(job, math.max(delay, time_until_due(job)), is_ordered)
    job.parked = job.state == 'scheduled'
    return 'parked'
  elseif verb == 'snooze key' then
    put_back(job)
    return 'snoozed'
  elseif verb == 'interrupt' then
    put_back(job)
    return 'interrupted'
  elseif verb == 'release' and time_until_due(job) > 0 then
    reschedule(job, time_until_due(job), false)
  else
    put_back(job)
  end
  return nil
end

-- Applies any outcome but a success. The outcome has the fields of store.Step, and its data is the error.
function Move.settle(job, outcome, worker, is_cancelled)
  local queue = Queue.open(job.queue_name)
  local attempt = 0
  job.started_at = 0
  local has_run = outcome.verb ~= 'release' and outcome.verb ~= 'expire'
  if has_run then
    attempt = job.spent + 1
    job.started_at = now - outcome.took
  end
  if outcome.data ~= '' then
    job.error = outcome.data
  end

  local event_type
  if is_cancelled then
    set_final(job, 'cancelled')
    event_type = 'cancelled'
  else
    event_type = apply_verb(job, outcome, queue.rules.ordered)
  end
  if event_type then
    add_event(job, event_type, attempt, worker, outcome.data)
  end

  local blocks_key = outcome.verb == 'snooze key' or (outcome.verb == 'release' and outcome.delay > 0)
  if blocks_key then
    local key = Key.open(queue, job.lane_name:sub(3))
    key.snoozed_until = math.max(key.snoozed_until, now + outcome.delay)
    Key.mark_dirty(key)
  end
end

-- Takes a job back from a lease that has ended. If the job had started, this is a stall.
function Move.abandon(job, worker, is_cancelled)
  if job.started_at > 0 then
    job.stalls = job.stalls + 1
    add_event(job, 'stalled', job.spent + 1, worker)
  end
  job.suspect = true
  put_back(job)

  if is_cancelled then
    Move.cancel(job)
  elseif job.stalls > job.max_stalls then
    job.error = string.format(
      'stalled too often (stall %d, with %d allowed): its worker died or was cut off while running it',
      job.stalls, job.max_stalls)
    set_final(job, 'failed')
    add_event(job, 'failed', 0, '', job.error)
  end
end

-- Deletes a job's result, progress and checkpoint, and its attachments that do not last.
local function start_afresh(job)
  for _, column in ipairs({'result', 'progress', 'checkpoint'}) do
    Column.delete(column, job.id)
  end
  job.checkpoint_size = 0
  if job.id <= last_attached then
    Attachment.start_afresh(job.id)
  end
end

-- Makes a finished or scheduled job due now, as an operator's retry does. A tag can make a finished job held instead.
function Move.revive(job)
  if job.state == 'succeeded' then
    -- A success has no event until now, because its attempt record tells of it.
    add_event(job, 'succeeded', job.spent, '', '', job.finished_at)
    start_afresh(job)
  end

  local is_scheduled = job.state == 'scheduled'
  if not is_scheduled then
    job.spent = 0
    job.stalls = 0
    job.error = ''
    job.finished_at = 0
    job.expires_at = 0
  end
  reschedule(job, 0, is_scheduled)
  if job.sequence and not is_scheduled then
    local queue = Queue.open(job.queue_name)
    Sequence.leave(queue, job.id, job.id) -- It is still a member if a program of format 1 has ended it.
    Sequence.join(queue, job)
  end
  if not is_scheduled and job.id <= last_tagged and Tag.holds_on_retry(job.id) then
    job.state = 'scheduled'
    job.run_at = Status.NEVER
  end
  add_event(job, 'retried')
end

function Move.restart(job)
  start_afresh(job)
  Move.revive(job)
end
