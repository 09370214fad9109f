-- Changing a queue's rules, which limit.lua describes.

--#include queue

local Rules = {}

-- Gives a queue rules that can be changed, and returns them. They are a copy, since queues with none share one table.
function Rules.edit(queue)
  local rules = {}
  for name, value in pairs(queue.rules) do
    rules[name] = value
  end
  queue.rules = rules
  return rules
end

-- Adds a key's own limits to the counts in the rules or, with a sign of -1, removes them.
function Rules.count_own_limits(rules, key, sign)
  if Limit.slows(key.own_limits) then
    rules.slowed_keys = rules.slowed_keys + sign
  end
  if key.own_limits.backlog > 0 then
    rules.capped_keys = rules.capped_keys + sign
  end
end

function Rules.save(queue)
  queue.rules.stored = Limit.pack_rules(queue.rules)
  queue.stored = nil -- so that the queue is written even if it is blank
  queue.notify_work = true
  if Limit.has_caps(queue.rules) then
    call('SADD', root .. 'capped', queue.name)
  else
    call('SREM', root .. 'capped', queue.name)
  end
  call('HSET', meta_key, 'format', oldest_format, 'any_capped', call('EXISTS', root .. 'capped'))
end
