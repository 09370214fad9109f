#!lua flags=allow-oom
-- Deletes ranges of the jobs that a queue has in one final state. It returns how many jobs it has deleted, how many
-- ranges it has completed, and the id at which to resume the next range, or 0 if it has not begun that range.

--#include unique
--#include change

-- How much work this script may still do. Deleting a job costs 1 in a queue that has no unique names.
local budget = 800
local NAMED_JOB_COST = 3
local SPAN_COST = 12

local queue = Queue.open(text_arg())
local state = text_arg()
-- Each further argument is a range: its time of finishing, its first id and its last id, packed.

local has_names = call('EXISTS', Queue.redis_key(queue, 'names')) == 1
local job_cost = has_names and NAMED_JOB_COST or 1
local pruned = 0

-- Returns what Job.erase returns.
local function erase(first, last, finished_at)
  if not has_names then return Job.erase(first, last) end
  if state == 'succeeded' then return Unique.erase(queue, first, last, finished_at) end
  return Unique.erase(queue, first, last)
end

-- Deletes those jobs of a range that are still in the state, and finished at the given time.
local function prune(finished_at, first, last)
  budget = budget - (last - first + 1) * job_cost
  Span.remove(Queue.redis_key(queue, state), pack('>I7', finished_at), first, last, function(from, to)
    local extra_cost = erase(from, to, finished_at)
    local count = to - from + 1
    queue[state] = queue[state] - count
    pruned = pruned + count
    budget = budget - SPAN_COST - extra_cost
  end)
end

local completed = 0
while args_read < #ARGV and budget > 0 do
  local finished_at, first, last = unpack_from('>I7I7I7', text_arg())
  local last_affordable = first + math.ceil(budget / job_cost) - 1
  if last_affordable < last then
    prune(finished_at, first, last_affordable)
    return finish(pruned, completed, last_affordable + 1)
  end
  prune(finished_at, first, last)
  completed = completed + 1
end
return finish(pruned, completed, 0)
