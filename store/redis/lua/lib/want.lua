-- Answers wants: it moves due jobs into their lanes, claims jobs for a lease, and describes the queues.
--
-- A want has the fields of store.Want. While it is answered, it also keeps what is left of its budgets, and what the
-- reply is to say about limits.

--#include claim
--#include due

local WANT_LAYOUT = '>I7I7I7I7I7I7B' -- followed by the steering: see packWant in claim.go
local COUNTS_LAYOUT = '>I7I7I7I7I7I7I7I7I7' -- the start of a stored queue: see queue.lua

-- These budgets keep a script short, and never keep a job from a free slot. The wants of an exchange share them by
-- need. Each has what is left of it, how many wants have yet to draw on it, and how much those may need in all.
local prefetch_budget = {left = 1200, wants = 0, need = 0} -- jobs that are claimed beyond the free slots
local lane_budget = {left = 200, wants = 0, need = 0} -- lanes that are read
local promote_budget = {left = 100, wants = 0, need = 0} -- due jobs that are moved into lanes, and unblocked lanes

-- Records that a want may need some of a budget, and returns that need.
local function register_need(budget, need)
  if need > 0 then
    budget.wants = budget.wants + 1
    budget.need = budget.need + need
  end
  return need
end

-- Returns how much of a budget a want may use: an even share, or all that the later wants cannot need.
local function share_of(budget, need)
  if need <= 0 then return 0 end
  local even_share = math.ceil(budget.left / budget.wants)
  budget.wants = budget.wants - 1
  budget.need = budget.need - need
  return math.max(even_share, budget.left - budget.need)
end

-- Returns the number of running jobs that a queue reports if it has no waiting job, and otherwise nil. It does not
-- open the queue, which must have been preloaded.
local function running_if_idle(name)
  local queue = Queue.opened[name]
  if queue then
    if queue.scheduled + queue.ready > 0 then return nil end
    return math.max(queue.running, queue.permits)
  end
  local scheduled, ready, running, _, _, _, _, _, permits = unpack_from(COUNTS_LAYOUT, Queue.preloaded[name])
  if scheduled + ready > 0 then return nil end
  return running > permits and running or permits
end

local function open_want(queue, packed)
  local run, count, slots, prefetch_bytes, ahead, slot_bytes, peek, steering_at = unpack_from(WANT_LAYOUT, packed)
  local most_jobs = math.min(count, queue.scheduled + queue.ready)
  local delayed_jobs = queue.scheduled + queue.ready - Queue.count_runnable(queue)
  return {
    queue = queue, run = run, count = count, slots = slots, ahead = ahead, peek = peek,
    prefetch_bytes = prefetch_bytes, -- store.Want.Bytes
    slot_bytes = slot_bytes > 0 and slot_bytes or math.huge,
    packed_steering = packed:sub(steering_at), steering = Steer.NONE,

    prefetch_need = register_need(prefetch_budget, most_jobs - slots),
    lane_need = register_need(lane_budget, most_jobs),
    promote_need = register_need(promote_budget, delayed_jobs),
    prefetch_jobs = 0, max_lanes = 0, lanes_read = 0,

    weights = false, -- the keys of the served lanes whose weight is not the default, each followed by its weight
    keys_with_permits = run > 0 and {},
  }
end

-- Moves a queue's due jobs into their lanes, and unblocks the lanes whose wait is over. It returns when the next
-- scheduled job is due, or 0.
local function release_due(queue, want)
  if want.promote_need == 0 then return 0 end
  local limit = math.max(1, want.slots, share_of(promote_budget, want.promote_need))
  local next_due_at = 0
  local promoted = 0
  if queue.scheduled > 0 then
    next_due_at, promoted = Due.promote(queue, limit, want.ahead)
    Key.recompute()
  end
  promote_budget.left = promote_budget.left - math.max(promoted, Due.unblock_keys(queue, limit))
  return next_due_at
end

-- Calls take_jobs within the want's shares of the budgets.
local function take_within_budgets(queue, want)
  local prefetch_share = math.max(UNUSUAL_COST, share_of(prefetch_budget, want.prefetch_need))
  want.prefetch_jobs = prefetch_share
  want.max_lanes = math.max(1, share_of(lane_budget, want.lane_need))
  local ids, priority = take_jobs(queue, want)
  prefetch_budget.left = prefetch_budget.left - (prefetch_share - math.max(0, want.prefetch_jobs))
  lane_budget.left = lane_budget.left - math.min(want.lanes_read, want.max_lanes)
  return ids, priority
end

-- Answers a want in the form that claim.go reads.
local function answer_want(lease, want)
  local queue = want.queue
  local has_rules = queue.rules ~= Limit.NO_RULES
  local freed_by_updates = queue.capacity_freed

  local next_due_at = release_due(queue, want)
  if want.packed_steering ~= '' and queue.ready > 0 then
    want.steering = Steer.unpack(want.packed_steering)
    Steer.charge_lanes(queue, want.steering.charges)
  end
  if has_rules then
    local capacity = Limit.capacity(queue.rules.queue_limits, queue)
    want.count = math.min(want.count, capacity)
    want.run = math.min(want.run, math.max(1, capacity))
  end
  local ids, priority = take_within_budgets(queue, want)

  local ready = priority and Queue.band(queue, priority).ready or 0
  if has_rules then
    ready = math.min(ready, Limit.capacity(queue.rules.queue_limits, queue))
  end
  local opens_at = 0
  if queue.next_allowed_at > 0 or queue.ready > Queue.count_runnable(queue) then
    opens_at = Due.throttled_until(queue, priority ~= nil)
  end
  -- Other workers need to hear of freed capacity only if this claim has left jobs for them.
  queue.capacity_freed = freed_by_updates and (ready > 0 or opens_at > 0)

  local answer = {
    ready,
    queue.ready - ready,
    ready > 0 and Queue.unpack_priority(priority) or 0,
    math.max(queue.running, queue.permits), -- a deleted job keeps its permit until its claim ends
    next_due_at,
    opens_at,
    want.took_permits and 1 or 0,
    want.needs_slot and 1 or 0,
    want.spacing or 0,
    want.weights,
    priority ~= nil and want.peek > 0 and Steer.list_lanes(queue, want.steering, want.peek),
    want.keys_with_permits and Due.describe_blocks(queue, want.keys_with_permits),
    #ids,
  }
  if ids[1] then
    local length = #answer
    for i = 1, #ids do
      answer[length + i] = ids[i]
    end
    give_to_lease(lease, queue, ids, want.slots, answer)
  end
  return answer
end

-- Answers the wants in the arguments. The names of their queues begin at ARGV[names_at]. For a queue with no waiting
-- job, the answer is only the number of its running jobs.
--
-- The arguments are store.Request.MaxClaims and a list of groups, after its length. A group is a number of
-- consecutive wants that are the same but for their queues, and that want.
local function answer_wants(lease, names_at)
  local answers = {}
  local wants = {}
  local want_count = 0
  local claims_left = number_arg()
  for _ = 1, number_arg() do
    local first = want_count + 1
    want_count = want_count + number_arg()
    local packed = text_arg()
    local asks_about_blocks = unpack_from('>I7', packed) > 0 -- the first field is run
    for i = first, want_count do
      local name = ARGV[names_at + i - 1]
      answers[i] = not asks_about_blocks and running_if_idle(name)
      if not answers[i] then
        wants[i] = open_want(Queue.open(name), packed)
      end
    end
  end
  for i = 1, want_count do
    local want = wants[i]
    if want then
      want.count = math.min(want.count, claims_left)
      want.slots = math.min(want.slots, want.count)
      local held = lease.held
      answers[i] = answer_want(lease, want)
      claims_left = claims_left - (lease.held - held)
    end
  end
  return answers
end
