#!lua flags=allow-oom
-- Changes the settings of a queue or of one of its keys. An empty one is left as it is.

--#include change

local function or_else(value, old) return value == '' and old or value end

local q, of_key, pause = queue.open(text_arg()), flag_arg(), text_arg()
q.work, q.stored = true, nil

if not of_key then
  if pause ~= '' then q.paused = pause == '1' end
  q.keep, q.keep_failed, q.keep_count = or_else(text_arg(), q.keep), or_else(text_arg(), q.keep_failed), or_else(text_arg(), q.keep_count)
  return finish()
end

local key = text_arg()
local weight, paused = queue.key_settings(q, key)
weight = number_arg() or weight
if pause ~= '' then paused = pause == '1' end
if weight == 1000000 and not paused then
  call('HDEL', queue.key(q, 'keys'), key)
else
  call('HSET', queue.key(q, 'keys'), key, pack('>I7B', weight, paused and 1 or 0))
end

for _, priority in ipairs(call('HKEYS', queue.key(q, 'tiers'))) do
  local stored = call('HGET', queue.key(q, 'lanes'), priority .. key)
  if stored then
    local l = lane.open(q, priority .. key, stored)
    fair.configure(l.tier, l, weight, paused)
  end
end
return finish()
