#!lua flags=allow-oom
-- One page of one step of deleting what the store keeps about a key. It returns the cursor of the next page, or ''
-- after the last, and whether it has found that the key is in use.

--#include held
--#include unique
--#include rules
--#include change

local PAGE_SIZE = 500

local step = text_arg() -- the name of one of the functions in steps, which reads the further arguments
local key_name = text_arg()
local cursor = text_arg() -- '' for the first page

local is_in_use = false
local field_prefix = key_name .. '\0' -- of the key's unique names: see lib/unique.lua

-- Escapes text for the MATCH of a scan.
local function literal(text)
  local escaped = text:gsub('[%*%?%[%]\\]', '\\%0')
  return escaped
end

-- Calls visit with the fields or members on a page of a hash or a sorted set that match. It returns the next cursor.
local function scan(verb, redis_key, pattern, visit)
  local from = cursor == '' and '0' or cursor
  local next_cursor, entries = unpack(call(verb, redis_key, from, 'MATCH', pattern, 'COUNT', PAGE_SIZE))
  for i = 1, #entries, 2 do
    visit(entries[i])
  end
  if next_cursor == '0' then return '' end
  return next_cursor
end

-- Reports whether the key has a waiting job, a permit or a sequence in a queue.
local function is_busy(queue)
  local key = Key.open(queue, key_name)
  if key.scheduled + key.permits > 0 then return true end
  for _, lane in ipairs(Lane.all_of_key(queue, key_name)) do
    if lane.ready > 0 then return true end
  end
  return Sequence.any_of_key(queue, key_name)
end

local function delete_key_and_lanes(queue)
  local key = Key.open(queue, key_name)
  if key.own_limits ~= Limit.NONE then
    Rules.count_own_limits(Rules.edit(queue), key, -1)
    Rules.save(queue)
  end
  Key.clear(key)
  Ordering.forget_key(queue, key_name)
  for _, lane in ipairs(Lane.all_of_key(queue, key_name)) do
    lane.pass = lane.band.virtual_time -- Saving an empty lane that has no debt deletes it.
  end
end

-- A name can be taken again between two pages, and then it stays.
local function delete_name(queue, field)
  if not Unique.drop(queue, field) then
    is_in_use = true
  end
end

-- Each of these returns the next cursor.
local steps = {}

-- Looks for the key among a queue's held jobs. After the last page it deletes the key's settings and lanes.
function steps.key()
  local queue = Queue.open(text_arg())
  is_in_use = is_busy(queue)
  local next_cursor = ''
  if not is_in_use and queue.running > 0 then
    next_cursor = Held.scan_queue(queue, cursor, function(_, lane_name)
      is_in_use = is_in_use or lane_name:sub(3) == key_name
    end)
  end
  if not is_in_use and next_cursor == '' then
    delete_key_and_lanes(queue)
  end
  return next_cursor
end

-- Deletes the key's unique names in a queue.
function steps.names()
  local queue = {name = text_arg()}
  return scan('HSCAN', Queue.redis_key(queue, 'names'), literal(field_prefix) .. '*', function(field)
    delete_name(queue, field)
  end)
end

-- Deletes the key's names that have outlived their jobs, and maybe their queues. It takes the queues to leave out.
function steps.kept()
  local is_left_out = {}
  while args_read < #ARGV do
    is_left_out[text_arg()] = true
  end
  call('HDEL', meta_key, 'last_queue') -- It has the key of a job that has long since left the arrivals.
  return scan('ZSCAN', root .. 'kept', '*\0' .. literal(field_prefix) .. '*', function(member)
    local queue_name, field_at = unpack_from('s', member)
    if not is_left_out[queue_name] then
      delete_name({name = queue_name}, member:sub(field_at))
    end
  end)
end

local next_cursor = steps[step]()
return finish(next_cursor, is_in_use and 1 or 0)
