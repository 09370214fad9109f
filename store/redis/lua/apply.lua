#!lua flags=allow-oom
-- Applies an operator's action to jobs, and returns the ids of the jobs that it has acted on.

--#include unique
--#include change

local action = text_arg() -- "cancel", "delete", "revive", "restart" or "urge"
local accepted_states = text_arg() -- the names of the states, in one string
-- The other arguments are ids.

local function accepts(job)
  if not accepted_states:find(job.state, 1, true) then return false end
  if action ~= 'revive' and action ~= 'restart' then return true end
  if Move.is_held(job) then return false end
  return not job.unique_name or Unique.may_retry(job)
end

local function delete(job)
  local queue = Move.unindex(job)
  queue.notify_ended = true
  if job.id <= last_tagged and not Move.is_finished(job) then
    Tag.report(job, 'deleted')
  end
  if job.sequence and not job.lease_id then -- A held job leaves when its claim ends.
    Sequence.leave(queue, job.id, job.id)
  end
  if job.unique_name then
    Unique.delete(queue, job)
  else
    Job.erase(job.id, job.id)
  end
end

-- A running job is told to stop. If it is cancelled, its state changes only when its outcome arrives.
local function apply(job)
  if action == 'urge' and job.urgent then return end
  if job.lease_id then
    call('HSET', Job.stops_key(job.lease_id), job.id, action)
    Queue.open(job.queue_name).notify_work = true
  end
  if action == 'delete' then
    delete(job)
  elseif not job.lease_id then
    Move.run(job, Move[action])
  end
end

local applied = {}
while args_read < #ARGV do
  local job = Job.load(number_arg())
  if job and accepts(job) then
    applied[#applied + 1] = job.id
    apply(job)
  end
end
if Sequence.changed[1] then
  Move.give_turns()
end
return finish(applied)
