-- Lists the members of a sorted set, from the first if the one to follow has gone.
-- It has no use for an index.

local start = (after_score ~= '' and redis.call('ZRANK', timetable, after_text) or -1) + 1
local found = redis.call('ZRANGE', timetable, start, start + room - 1, 'WITHSCORES')
for i = 1, #found, 2 do
  if not list(found[i + 1], found[i], '0') then break end
end
return page
