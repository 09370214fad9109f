#!lua flags=allow-oom
-- Describes a page of one part of a queue's keys, or of only one key. It returns the
-- time, the cursor of the next page or '', and what it found.

--#include hold
--#include change

local part, q, cursor = text_arg(), queue.open(text_arg()), text_arg()
local only = flag_arg() and text_arg()
local parts, found = {}, {}

local function scan(hash, each)
  local page = call('HSCAN', queue.key(q, hash), cursor == '' and 0 or cursor, 'COUNT', 200)
  for i = 1, #page[2], 2 do each(page[2][i], page[2][i + 1]) end
  return page[1] == '0' and '' or page[1]
end

-- Finds each key and its record.
function parts.records()
  local function add(name, stored) found[#found + 1] = stored and {name, stored} or nil end
  if not only then return scan('keys', add) end
  add(only, call('HGET', queue.key(q, 'keys'), only))
  return ''
end

-- Finds each lane that has jobs, their number, and when the first fell due.
function parts.lanes()
  local function add(l) found[#found + 1] = l.ready > 0 and {l.name, l.ready, l.since} or nil end
  if not only then return scan('lanes', function(name, stored) add(lane.open(q, name, stored)) end) end
  for _, l in ipairs(lane.of_key(q, only)) do add(l) end
  return ''
end

-- Finds each held job's key and id.
function parts.held()
  return q.running == 0 and '' or hold.each(q, cursor, function(id, lane_name)
    if not only or lane_name:sub(3) == only then found[#found + 1] = {lane_name:sub(3), id} end
  end)
end

return {{}, now, parts[part](), found}
