-- Begins each script that lists the entries of a timetable which follow one.
--
-- A page is how many batches there have been, and then a score, a text and an index
-- among those with that score for each entry.

local timetable, identity = unpack(KEYS)
local room, room_bytes = tonumber(ARGV[1]), tonumber(ARGV[2])
local after_score, after_text, after_index = ARGV[3], ARGV[4], tonumber(ARGV[5])

local page, length = {redis.call('HGET', identity, 'batches') or '0'}, 1

-- Returns whether there is room for another.
local function list(score, text, index)
  page[length + 1], page[length + 2], page[length + 3] = score, text, index
  length, room, room_bytes = length + 3, room - 1, room_bytes - #text
  return room > 0 and room_bytes > 0
end

