#!lua flags=allow-oom
-- Makes deliveries, and returns a list with the fields of store.Delivered for each. It leaves the rest for another call
-- once its reply is large.

--#include move
--#include change

local DELIVERY_LAYOUT = '>I7I4BI7ssI4c0' -- see packDelivery in attachment.go

-- The values of store.Effect.
local WAKE = 1
local UNHOLD = 2
local REJECT = 3

local bytes_left = number_arg()
-- The other arguments are deliveries.

local function read_delivery()
  local id, limit, effect, at, reason, name, value = unpack_from(DELIVERY_LAYOUT, text_arg())
  return {id = id, limit = limit, effect = effect, at = at, reason = reason, name = name, value = value}
end

local function attach(job, delivery)
  local count = Attachment.count(job.id)
  if delivery.name == '' then return {job.state, 0, count} end

  local existing = Attachment.get(job.id, delivery.name)
  if existing then
    bytes_left = bytes_left - #existing
    return {job.state, 0, count, existing}
  end
  local is_allowed = delivery.limit == 0 or (not Move.is_finished(job) and count < delivery.limit)
  if not is_allowed then return {job.state, 0, count} end

  Attachment.add(job.id, delivery.name, delivery.value, now)
  return {job.state, 1, count + 1}
end

local function take_effect(job, delivery)
  local effect = delivery.effect
  if effect == WAKE and job.state == 'running' then
    job.woken = true
    Status.write(job)
  elseif effect == WAKE and job.parked then
    Move.run(job, Move.wake)
  elseif effect == UNHOLD and Move.is_held(job) then
    Move.run(job, Move.unhold, delivery.at)
  elseif effect == REJECT and Move.is_held(job) then
    Move.run(job, Move.reject, delivery.reason)
  end
end

local answers = {}
while args_read < #ARGV and bytes_left > 0 do
  local delivery = read_delivery()
  local job = Job.load(delivery.id)
  if job then
    answers[#answers + 1] = attach(job, delivery)
    take_effect(job, delivery)
  else
    answers[#answers + 1] = {}
  end
end
if Sequence.changed[1] then
  Move.give_turns()
end
return finish(answers)
