#!lua flags=allow-oom
-- The one call that a worker makes. store.Request gives its contract.
--
-- It returns nothing if the lease is lost. Otherwise it returns the time, the number of the lease's previous exchange,
-- the ids of the jobs that are to stop, an answer to each want, and the occupied queues if it is asked for a survey.
--
-- If a request has too many updates for one script, some are sent first, in calls that do nothing else.

--#include claim
--#include change
--#include survey

local MAX_TAKEN_BACK = 100 -- jobs that closing a lease takes back; a sweep takes back the rest

local lease_id = number_arg()
local exchange_number = number_arg()
local last_reply = number_arg()
local only_updates = flag_arg()
local ttl = number_arg()
local closes_lease = flag_arg()
local wants_survey = flag_arg()
local worker_name = text_arg()
local worker_json = text_arg() -- empty unless the request may open the lease
-- A list of updates and a list of wants follow, each after its length.

local function read_update()
  local update = {verb = text_arg(), queue_name = text_arg()}
  update.token, update.first, update.last, update.took, update.delay = unpack_from('>I7I7I7I7I7', text_arg())
  update.data = text_arg()
  update.checkpoint = text_arg()
  return update
end

-- The updates come in two steps: first the starts, reports and successes, and then the other outcomes.
local function apply_updates(lease)
  local previous_verb = nil
  for _ = 1, number_arg() do
    local update = read_update()
    local verb = update.verb
    local begins_step = previous_verb == nil or (previous_verb == 'succeed' and verb ~= 'succeed')
    if begins_step then end_step() end
    previous_verb = verb

    if verb == 'succeed' then
      Held.succeed(lease, update)
    elseif verb == 'start' then
      Held.start(lease, update)
    elseif verb == 'report' then
      Held.report(lease, update)
    else
      Held.settle(lease, update)
    end
  end
  end_step()
end

local function answer_wants(lease)
  local answers = {}
  local want_count = number_arg()
  for i = 1, want_count do
    local want = {
      queue_name = text_arg(),
      count = number_arg(),
      slots = number_arg(),
      prefetch_bytes = number_arg(), -- store.Want.Bytes
      ahead = number_arg(),
      slot_bytes = number_arg(),
      run = number_arg(),
      packed_steering = text_arg(),
    }
    answers[i] = answer_want(lease, want, want_count)
  end
  return answers
end

local lease = Lease.load(lease_id)
if lease and not lease.lost and exchange_number <= lease.number then
  return redis.error_reply('WEIRSTALE a later exchange has overtaken this one')
end
if not only_updates then
  Lease.end_silence()
  if not lease and worker_json ~= '' then
    lease = {id = lease_id, number = 0, started_at = now, held = 0, worker = worker_name}
    call('HSET', root .. 'workers', lease_id, worker_json)
  end
end
if not lease or lease.lost then return finish() end

local previous_number = lease.number
if not only_updates then
  lease.number = exchange_number
  lease.ttl = ttl
  lease.seen_at = now
  lease.expires_at = now + ttl
  lease.extended = false
  if previous_number > last_reply then -- the worker never learned what those exchanges claimed
    Held.release_after(lease, last_reply)
  end
end

apply_updates(lease)
local answers = answer_wants(lease)
local served_queues = wants_survey and Survey.queues_of(lease) -- closing the lease deletes this list
if closes_lease then
  Held.abandon(lease, MAX_TAKEN_BACK, {})
else
  Lease.save(lease)
end

local stops = {}
for id in pairs(Held.stops(lease)) do
  stops[#stops + 1] = id
end
local reply = finish(now, previous_number, stops, answers)
if wants_survey then
  reply[#reply + 1] = Survey.occupied(served_queues)
end
return reply
