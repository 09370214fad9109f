--#include lane

-- Ends a script that changes queues. It writes them and sends their notices, and
-- returns the script's reply: the notices as "topic queue", and then its results.
local function finish(...)
  local notices = {}
  local function notify(topic, q)
    notices[#notices + 1] = topic .. ' ' .. q.name
    -- The user may have no right to the channel, and a notice is only a hint.
    redis.pcall('PUBLISH', root:match('^[^{]*') .. topic, origin .. q.name)
  end
  for _, q in pairs(queue.opened) do
    if next(q.lanes) then lane.save_all(q) end
    queue.save(q)
    if q.work then notify('work', q) end
    if q.ended then notify('ended', q) end
  end
  if last_number > stored_number then call('HSET', meta_key, 'format', format, 'number', last_number) end
  return {notices, ...}
end
