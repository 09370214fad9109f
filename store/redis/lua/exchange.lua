#!lua flags=allow-oom
-- The one call that a worker makes. store.Request gives its contract.
--
-- It returns nothing if the lease is lost. Otherwise it returns whether it has written messages, the time, the number
-- of the lease's previous exchange, the ids of the jobs that are to stop, an answer to each want, the version of a
-- record, and the occupied queues if it is asked for a survey.
--
-- If a request has too many updates for one script, some are sent first, in calls that do nothing else.

--#include want
--#include survey

local MAX_TAKEN_BACK = 100 -- jobs that closing a lease takes back; a sweep takes back the rest

local lease_id = number_arg()
local exchange_number = number_arg()
local last_reply = number_arg()
local only_updates = flag_arg()
local ttl = number_arg()
local closes_lease = flag_arg()
local wants_survey = flag_arg()
local record_name = text_arg() -- empty unless this partition is to read the record's version
local worker_name = text_arg()
local worker_json = text_arg() -- empty unless the request may open the lease
-- Three lists follow, each after its length: the queues that the call is about, its updates, and its wants. The
-- first of the queues are those of the wants.
local queue_count = number_arg()
local queue_names_at = args_read + 1
args_read = args_read + queue_count

-- Reads what packUpdate in exchange.go has made, and the two arguments after it. An update's extra is the packed
-- attachments of a report or the packed post of a success, or false.
local function read_update()
  local packed = text_arg()
  local verb, queue_name, token, first, last, took, delay, extra_at = unpack_from('>ssI7I7I7I7I7', packed)
  return {
    verb = verb, queue_name = queue_name, token = token, first = first, last = last, took = took, delay = delay,
    extra = extra_at <= #packed and packed:sub(extra_at),
    data = text_arg(),
    checkpoint = text_arg(),
  }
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

-- The lanes of the arrivals stay open, since the wants are likely to empty them again.
Queue.preload(queue_names_at, queue_names_at + queue_count - 1)
if arrivals > 0 then
  absorb_arrivals()
end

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
local answers = answer_wants(lease, queue_names_at)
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
local record = record_name ~= '' and call('HGET', root .. 'schedules', record_name) -- see lib/record.lua
local record_version = record and unpack_from('>I7', record) or 0
local posted = #Outbox.messages > 0 and 1 or 0
local reply = finish(posted, now, previous_number, stops, answers, record_version)
if wants_survey then
  reply[#reply + 1] = Survey.occupied(served_queues)
end
return reply
