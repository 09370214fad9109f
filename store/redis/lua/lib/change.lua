-- The beginning of a script that reads or changes queues. It puts the jobs that arrive.lua has added into their lanes,
-- so no other code needs to know of them. They are saved at once, since the script may end without finish.

--#include finish

if arrivals > 0 then
  absorb_arrivals()
  save_queues()
  Queue.opened = {}
end
