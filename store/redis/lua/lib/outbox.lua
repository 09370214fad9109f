-- Writing messages, as internal/store/outbox.go describes them. A message is a record: see record.lua. A script
-- gathers its messages, and finish writes them together.
--
-- A message's name ends with the index of its partition and then a number that rises. So a listing that is read a page
-- at a time meets each partition's messages in order, and misses none between two that it meets.
--
-- The field last_message of the meta hash has the latest number. A number is at least the time, so that a name is not
-- used again after a failover has lost writes.

--#include call

local Outbox = {messages = {}} -- with false in place of a message that has moved to the end

--#on_demand Outbox

local NAME_FORMAT = '\1outbox %s %03d-%016d'
local LINE_FORMAT = '%s %s %d %d %d %d\n' -- as in store.Message.Encode
local RECORD_START = pack('>I7I7BI7', 1, 0, 0, 0) -- version 1, no receipt, and never due
local NO_STATE = '-'

local messages = Outbox.messages
local merged = {} -- by change, queue and tag

-- Adds a message about one job, for a tag or a post. output and was can be left out.
function Outbox.add(queue_name, tag, change, id, output, was)
  local message = {
    queue_name = queue_name, tag = tag, change = change, id = id, count = 1,
    output = output or '', was = was or NO_STATE,
  }
  messages[#messages + 1] = message
  return message
end

-- Counts a range of jobs in the script's one message for a queue, a tag and a change. That message moves to the end,
-- because it must follow all earlier messages about these jobs.
function Outbox.merge(queue_name, tag, change, first, last)
  local path = change .. '\0' .. queue_name .. '\0' .. tag.packed
  local message = merged[path]
  if message then
    message.id = math.min(message.id, first)
    message.count = message.count + last - first + 1
    messages[message.position] = false
    messages[#messages + 1] = message
  else
    message = Outbox.add(queue_name, tag, change, first)
    message.count = last - first + 1
    merged[path] = message
  end
  message.position = #messages
end

-- Adds the message for what packPost in outbox.go has made.
function Outbox.post(queue_name, id, packed)
  local topic, data_at = unpack_from('s', packed)
  Outbox.add(queue_name, {topic = topic, data = packed:sub(data_at)}, 'posted', id)
end

function Outbox.write()
  local partition_index, partition_count = unpack_from('>I2I2', partition)
  local number = math.max(now, tonumber(call('HGET', meta_key, 'last_message')) or 0)
  local records = {}
  local names = {}
  for _, message in ipairs(messages) do
    if message then
      number = number + 1
      local data = message.tag.data
      local public_id = message.id * partition_count + partition_index
      local line = LINE_FORMAT:format(message.change, message.was, public_id, message.count, now, #data)
      local name = NAME_FORMAT:format(message.tag.topic, partition_index, number)
      local n = #names
      records[n + 1] = name
      records[n + 2] = RECORD_START .. message.queue_name .. '\0' .. line .. data .. message.output
      names[n + 1] = '0'
      names[n + 2] = name
    end
  end
  call_in_parts('HSET', root .. 'schedules', records)
  call_in_parts('ZADD', root .. 'schedule_names', names)
  call('HSET', meta_key, 'last_message', digits(number))
end
