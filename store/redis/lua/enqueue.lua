#!lua
-- Adds jobs, and returns the id of the first, or 0 and the caps that they would pass.
-- A full Redis refuses only this script and arrive.lua, before they have begun.
--
-- The arguments are the jobs' queues and their bodies, each after their number. Then,
-- for each job that needs it: its number, delay, time, expiry, and its bytes if they are large.

--#include change
--#include backlog

local capped = false
for _ = 1, number_arg() do capped = limit.caps(queue.open(text_arg()).rules) or capped end

local count = number_arg()
local first, bodies_at = last_number + 1, arg_at
local refusals = capped and overflows(bodies_at + 1, bodies_at + count)
if refusals and refusals[1] then return finish(0, refusals) end
last_number, arg_at = last_number + count, arg_at + count

local unusual = {}
while arg_at < #ARGV do
  local j = status.usual(first + number_arg(), now)
  j.run_at = math.max(now + number_arg(), number_arg(), now)
  local expire, large = number_arg(), text_arg()
  if j.run_at > now then j.state, j.seq = 'scheduled', 0 end
  if expire > 0 then j.expires_at = j.run_at + expire end
  if j.run_at > now or expire > 0 then status.write(j) end
  if large ~= '' then shelf.put('large', j.id, large) end
  j.size, unusual[j.id] = #large, j
end

local created_at = pack('>I7', now)
shelf.fill('job', first, last_number, function(id)
  local body, j = ARGV[bodies_at + 1 + id - first], unusual[id]
  local name, lane_name = status.address(body, 1)
  local q = queue.open(name)
  if j then
    j.lane, j.size, q[j.state] = lane_name, j.size + #body, q[j.state] + 1
    status.wait(q, j, true)
  else
    q.ready = q.ready + 1
    lane.push(q, lane.open(q, lane_name), id, id, now, #body)
  end
  return created_at .. body
end)
for block = shelf.block(first), shelf.block(last_number) do call('ZADD', root .. 'blocks', block, block) end
return finish(first)
