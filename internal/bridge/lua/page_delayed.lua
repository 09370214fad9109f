-- Lists the delayed jobs of resque-scheduler. If the one to follow has gone or moved, it
-- begins earlier. A score is a second, and an index is a place in that second's list.

local lists = timetable:sub(1, -#'delayed_queue_schedule' - 1) .. 'delayed:'

local rank, start = redis.call('ZRANK', timetable, after_score), 0
if rank and redis.call('LINDEX', lists .. after_score, after_index) == after_text then
  start = after_index + 1
end
rank = rank or 0

while true do
  local second = redis.call('ZRANGE', timetable, rank, rank)[1]
  if not second then return page end
  if redis.call('TYPE', lists .. second).ok == 'list' then
    for i, text in ipairs(redis.call('LRANGE', lists .. second, start, start + room - 1)) do
      if not list(second, text, tostring(start + i - 1)) then return page end
    end
  end
  rank, start = rank + 1, 0
end
