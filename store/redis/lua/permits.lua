#!lua flags=allow-oom
-- Answers a store.PermitRequest. It returns two flat lists: the fields of the answers about semaphores, and those of
-- the answers about buckets.
--
--   buckets    the names of the buckets, scored by the time until which each has been paid out

--#include limit
--#include semaphore

local lease_id = number_arg()
local request_number = number_arg()
local resets = flag_arg()
-- Two lists follow, each after its length: the asks of semaphores and of buckets, as permits.go packs them.

local function ask_semaphore(packed, answers)
  local name, limit, keep, want = unpack_from('>sI4I4I4', packed)
  local semaphore = Semaphore.open(name, lease_id)
  local granted = math.max(0, math.min(want, limit - semaphore.held_by_others - keep))
  Semaphore.hold(semaphore, keep + granted, granted < want)
  table.insert(answers, granted)
  table.insert(answers, semaphore.held_by_others)
  table.insert(answers, semaphore.waiting)
end

-- Restates store.BucketAsk.Take.
local function ask_bucket(packed, answers)
  local name, adjust, count, unit, slack, catch_up, max_debt = unpack_from('>si7I4I7I7I7I7', packed)
  local paid_until = tonumber(call('ZSCORE', root .. 'buckets', name)) or 0
  local at = Limit.next_start({next_allowed_at = paid_until}, catch_up) + adjust
  at = math.max(at, now - catch_up)

  local granted = 0
  local available = now + slack - at
  if available >= 0 then
    granted = math.min(count, math.floor(available / unit) + 1)
  end
  local latest = now + max_debt
  at = math.min(at + granted * unit, latest)

  if granted > 0 or adjust ~= 0 or paid_until > latest then
    call('ZADD', root .. 'buckets', digits(at), name)
  end
  table.insert(answers, granted)
  table.insert(answers, math.max(0, at - slack - now))
end

local function answer_list(ask)
  local answers = {}
  for _ = 1, number_arg() do
    ask(text_arg(), answers)
  end
  return answers
end

local latest_number = tonumber(call('HGET', root .. 'permit_requests', digits(lease_id))) or 0
if request_number <= latest_number then
  return redis.error_reply('WEIRSTALE a later request for permits has overtaken this one')
end
call('HSET', root .. 'permit_requests', digits(lease_id), digits(request_number))

if resets then
  Semaphore.drop_holdings(lease_id)
end
local semaphore_answers = answer_list(ask_semaphore)
local bucket_answers = answer_list(ask_bucket)
return {{}, semaphore_answers, bucket_answers}
