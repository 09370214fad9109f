-- A script that changes queues begins with absorb_arrivals, usually through change.lua, and ends with finish.

--#include status
--#include outbox

local arrived_bodies = {} -- by id

-- Puts the arrivals, which are the jobs with the latest ids, into their lanes. The caller must save the queues.
local function absorb_arrivals()
  for id = stored_number - arrivals + 1, stored_number do
    local body = Column.get('job', id)
    local created_at = unpack_from('>I7', body)
    local queue_name, lane_name = Status.read_address(body)
    local queue = Queue.open(queue_name)
    queue.ready = queue.ready + 1
    Lane.push(queue, Lane.open(queue, lane_name), id, id, created_at, #body)
    queue.notify_work = false -- arrive.lua has sent the notice
    arrived_bodies[id] = body
  end
  call('HDEL', meta_key, 'arrivals')
end

-- Writes the open queues, with their keys, lanes and bands.
local function save_queues()
  local changed = {} -- names, each followed by the queue's stored form
  for name, queue in pairs(Queue.opened) do
    if next(queue.keys) then
      Key.save_all(queue)
    end
    Lane.save_all(queue)
    Queue.save_bands(queue)

    local packed = Queue.pack(queue)
    if packed ~= queue.stored then
      queue.stored = packed
      changed[#changed + 1] = name
      changed[#changed + 1] = packed
    end
  end
  call_in_parts('HSET', queues_key, changed)
end

-- Writes the open queues and the messages, and publishes the queues' notices. It returns the script's reply: the
-- notices, each as "TOPIC QUEUE", followed by the arguments.
local function finish(...)
  local notices = {}
  Key.recompute()
  save_queues()
  for name, queue in pairs(Queue.opened) do
    if queue.notify_work or (queue.capacity_freed and queue.ready > 0) then
      publish('work', name)
      notices[#notices + 1] = 'work ' .. name
    end
    if queue.notify_ended then
      publish('ended', name)
      notices[#notices + 1] = 'ended ' .. name
    end
  end
  if #Outbox.messages > 0 then
    Outbox.write()
  end
  if last_number > stored_number then
    save_number()
  end
  return {notices, ...}
end
