#!lua flags=allow-oom
-- One step of changing the settings of a queue or a key, in which an empty argument
-- changes nothing. It returns the cursor of the pages that are left to do, or ''.

--#include hold
--#include change

local step, q = text_arg(), queue.open(text_arg())
local rules, steps = q.rules, {}

local function text_or(old)
  local given = text_arg()
  return given == '' and old or given
end

local function flag_or(old) return text_or(old and '1') == '1' end

local function patched(old)
  local l = {}
  for _, name in ipairs({'concurrency', 'backlog', 'spacing', 'burst', 'count', 'per'}) do l[name] = number_arg() or old[name] end
  return l
end

local function retune()
  rules.stored, q.work, q.stored = limit.pack_rules(rules), true, nil
  call(limit.caps(rules) and 'SADD' or 'SREM', root .. 'capped', q.name)
  call('HSET', meta_key, 'format', format, 'any_capped', call('EXISTS', root .. 'capped'))
end

-- Seats a page of the held jobs that have come under a limit.
local function seat_held(cursor)
  if q.running == 0 or not seat.possible(q) then return '' end
  return hold.each(q, cursor, function(id, lane_name) seat.adopt(q, id, lane_name) end)
end

function steps.queue()
  q.paused, rules.ordered, rules.share_time = flag_or(q.paused), flag_or(rules.ordered), flag_or(rules.share_time)
  rules.own, rules.each_key = patched(rules.own), patched(rules.each_key)
  q.keep, q.keep_failed, q.keep_count = text_or(q.keep), text_or(q.keep_failed), text_or(q.keep_count)
  limit.adjust(rules.own, q)
  retune()
  return seat_held('')
end

local function count_own(k, sign)
  if limit.slows(k.own) then rules.slowed = rules.slowed + sign end
  if k.own.backlog > 0 then rules.capped = rules.capped + sign end
end

function steps.key()
  local k, pause = key.stir(key.open(q, text_arg())), text_arg()
  local was_seated = limit.takes_seats(rules, key.limits(k))
  if pause ~= '' then k.paused = pause == '1' end
  if pause == '0' then k.snoozed_until = 0 end
  count_own(k, -1)
  k.weight, k.own, k.limits = number_arg() or k.weight, patched(k.own), nil
  count_own(k, 1)
  retune()
  return not was_seated and limit.takes_seats(rules, key.limits(k)) and seat_held('') or ''
end

function steps.seat() return seat_held(text_arg()) end

-- Reviews a page of the keys.
function steps.review()
  local page = call('HSCAN', queue.key(q, 'keys'), text_or('0'), 'COUNT', 100)
  for i = 1, #page[2], 2 do key.stir(key.open(q, page[2][i])) end
  return page[1] == '0' and '' or page[1]
end

return finish(steps[step]())
