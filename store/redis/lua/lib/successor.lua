-- How successors take over. A successor is a job that was added while an earlier job with the same unique name, its
-- predecessor, was unfinished. It stays scheduled until it takes over. store.Unique gives the rules.

--#include move

local Successor = {pending = {}} -- the ids of the successors that are to take over at the end of the step

-- Lets the successors of a range of jobs take over at the end of the step.
function Successor.mark_pending(queue, first, last)
  if queue.has_successors == nil then
    queue.has_successors = call('EXISTS', Queue.redis_key(queue, 'followers')) == 1
  end
  if not queue.has_successors then return end
  for _, packed_id in ipairs(call('ZRANGEBYSCORE', Queue.redis_key(queue, 'followers'), first, last)) do
    Successor.pending[#Successor.pending + 1] = unpack_from('>I7', packed_id)
  end
end

-- Ends a step of an enqueue or an exchange: it recomputes the dirty keys, and lets the pending successors take over.
-- Then the sequences move on.
local function end_step()
  Key.recompute()
  if Successor.pending[1] then
    Successor.take_over()
  end
  if Sequence.changed[1] then
    Move.give_turns()
  end
end

--#on_demand Successor

-- Reports whether a successor gets its predecessor's position in their lane.
local function can_trade(job, predecessor)
  local both_due = job.run_at <= now and predecessor.run_at <= now
  local equally_urgent = predecessor.lane_name == job.lane_name and predecessor.urgent == job.urgent
  return both_due and equally_urgent and predecessor.state == 'ready'
end

-- Makes a successor ready at its predecessor's position, and makes the predecessor scheduled. No count changes, and
-- the predecessor can then be replaced like any other job.
local function trade(job, predecessor)
  local queue = Queue.open(job.queue_name)
  local index = Status.scheduled_index(queue, job)
  call('ZREM', index, pack('>I7', job.id))

  job.state = 'ready'
  job.seq = predecessor.seq
  job.run_at = predecessor.run_at
  job.updated_at = now
  job.predecessor = 0
  job.fresh = false
  if job.urgent then
    job.plain_seq = predecessor.plain_seq
    Ordering.write(job)
  end
  predecessor.state = 'scheduled'
  predecessor.seq = 0

  local entry = pack(Lane.ENTRY_LAYOUT, job.seq, job.id, job.run_at, job.size)
  Lane.replace_entry(queue, Lane.open(queue, job.lane_name), job.seq, entry)
  Status.write(job)
end

function Successor.take_over()
  local freed = {} -- the successors whose predecessors are gone, and that have not traded
  local next_predecessor = {} -- for each of them, the id of the job that it follows from now on, or 0

  table.sort(Successor.pending)
  for _, id in ipairs(Successor.pending) do
    local job = Job.load(id)
    local predecessor = Job.load(job.predecessor)
    if predecessor and Move.is_waiting(predecessor) then
      if can_trade(job, predecessor) then
        trade(job, predecessor)
      else
        freed[#freed + 1] = job
        local awaits_turn = predecessor.predecessor == predecessor.id
        next_predecessor[job] = awaits_turn and 0 or predecessor.predecessor
      end
      Move.run(predecessor, Move.replace)
    elseif not predecessor or predecessor.state ~= 'running' then
      freed[#freed + 1] = job
      next_predecessor[job] = 0
    end
  end
  Successor.pending = {}

  Key.recompute()
  for _, job in ipairs(freed) do
    Move.run(job, Move.follow, next_predecessor[job])
  end
end
