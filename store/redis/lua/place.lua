#!lua flags=allow-oom
-- Says where a ready job stands: the jobs before it in its lane, the more urgent ones,
-- its lane's jobs, weight and block, and its tier's jobs and weight.

--#include job
--#include change

local MAX_RUNS = 100 -- any more are taken to be full

local j = job.load(number_arg())
if not j or j.state ~= 'ready' then return {{}} end
local q = queue.open(j.queue)
local l, before, urgent = lane.open(q, j.lane), 0, 0

local function count(run, from)
  for at = from, #run, lane.SIZE do
    if unpack_from('>I7', run, at) < j.seq then before = before + 1 end
  end
end
local low, high = '[' .. l.name .. '\0', '(' .. l.name .. '\0' .. pack('>I7', j.seq)
local runs = call('ZRANGEBYLEX', queue.key(q, 'ready'), low, high, 'LIMIT', 0, MAX_RUNS)
for _, run in ipairs(runs) do count(run, #l.name + 2) end
count(l.tail, 1)
before = before + lane.RUN * (call('ZLEXCOUNT', queue.key(q, 'ready'), low, high) - #runs)

for _, priority in ipairs(call('HKEYS', queue.key(q, 'tiers'))) do
  if queue.priority_of(priority) < queue.priority_of(l.priority) then urgent = urgent + queue.tier(q, priority).ready end
end
return {{}, before, urgent, l.ready, l.weight, l.blocked, l.tier.ready, l.tier.weight}
