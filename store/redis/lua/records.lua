#!lua flags=no-writes
-- Reads a page of the records that match a store.RecordFilter. lib/record.lua describes the Redis keys.
--
-- It returns the time, when the first record after the cursor is due or 0, whether the page was cut short, and a flat
-- list of names and stored records.

--#include call

local only_due = flag_arg()
local after_name = text_arg() -- the cursor is this name and, for due records, this time
local after_time = number_arg()
local prefix = text_arg()
local before = text_arg() -- as in store.RecordFilter.Before
local limit = number_arg()
local bytes_left = number_arg()
local only_names = {unpack(ARGV, args_read + 1)}

local ticks_key = root .. 'ticks'

-- Compares bytes, as a sorted set does. Lua's own operators would follow the server's locale.
local function comes_after(a, b)
  for i = 1, math.min(#a, #b) do
    if a:byte(i) ~= b:byte(i) then return a:byte(i) > b:byte(i) end
  end
  return #a > #b
end

-- Returns the rank in ticks of the first record after the cursor. Any number of records can share the cursor's time,
-- so it makes a binary search among them.
local function rank_after_cursor()
  if after_time == 0 then return 0 end
  local low = call('ZCOUNT', ticks_key, 0, after_time - 1)
  local high = call('ZCOUNT', ticks_key, 0, after_time)
  while low < high do
    local middle = math.floor((low + high) / 2)
    local name = call('ZRANGE', ticks_key, middle, middle)[1]
    if comes_after(name, after_name) then
      high = middle
    else
      low = middle + 1
    end
  end
  return low
end

local first_rank = rank_after_cursor()
local next_at = tonumber(call('ZRANGE', ticks_key, first_rank, first_rank, 'WITHSCORES')[2]) or 0

local function names_on_page()
  if only_names[1] then return only_names end
  if only_due then
    if next_at == 0 or next_at > now then return {} end
    local due_count = call('ZCOUNT', ticks_key, 0, now)
    return call('ZRANGE', ticks_key, first_rank, math.min(first_rank + limit, due_count) - 1)
  end
  local low = comes_after(prefix, after_name) and '[' .. prefix or '(' .. after_name
  local high = before == '' and '+' or '(' .. before
  return call('ZRANGEBYLEX', root .. 'schedule_names', low, high, 'LIMIT', 0, limit)
end

local names = names_on_page()
local page = {}
for _, name in ipairs(names) do
  if bytes_left <= 0 or #page == 2 * limit then break end
  local stored = call('HGET', root .. 'schedules', name)
  if stored then
    page[#page + 1] = name
    page[#page + 1] = stored
    bytes_left = bytes_left - #stored
  end
end

local is_cut_short = bytes_left <= 0 or #page == 2 * limit
return {{}, now, next_at, is_cut_short and 1 or 0, page}
