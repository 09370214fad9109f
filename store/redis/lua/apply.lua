#!lua flags=allow-oom
-- Does an action to jobs, and returns those that it acted on. The arguments are the
-- action, the states that it accepts as one string, and the ids.

--#include move
--#include change

local action, states = text_arg(), text_arg()

local function act(j)
  if j.lease then
    call('HSET', job.stops_key(j.lease), j.id, action)
    queue.open(j.queue).work = true
  end
  if action == 'delete' then
    move.lift(j).ended = true
    job.erase(j.id, j.id)
  elseif not j.lease then
    move.run(j, move[action])
  end
end

local done = {}
while arg_at < #ARGV do
  local j = job.load(number_arg())
  if j and states:find(j.state, 1, true) then
    done[#done + 1] = j.id
    act(j)
  end
end
return finish(done)
