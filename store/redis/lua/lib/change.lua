--#include status

-- How every script that changes queues begins and ends. It first puts the jobs that
-- arrive.lua has added into their lanes, so nothing sees them anywhere else.

local function save(q)
  if next(q.keys) then key.save_all(q) end
  lane.save_all(q)
  queue.save(q)
end

if arrivals > 0 then
  for id = stored_number - arrivals + 1, stored_number do
    local body = shelf.get('job', id)
    local name, lane_name = status.address(body)
    local q = queue.open(name)
    q.ready = q.ready + 1
    lane.push(q, lane.open(q, lane_name), id, id, (unpack_from('>I7', body)), #body)
  end
  for _, q in pairs(queue.opened) do save(q) end
  queue.opened = {}
  call('HDEL', meta_key, 'arrivals')
end

-- Writes the queues and sends their notices, and returns the script's reply: the
-- notices as "topic queue", and then its results.
local function finish(...)
  local notices = {}
  key.review()
  for name, q in pairs(queue.opened) do
    save(q)
    q.work = q.work or q.freed and q.ready > 0
    for _, topic in ipairs({'work', 'ended'}) do
      if q[topic] then
        publish(topic, name)
        notices[#notices + 1] = topic .. ' ' .. name
      end
    end
  end
  if last_number > stored_number then call('HSET', meta_key, 'format', format, 'number', last_number) end
  return {notices, ...}
end
