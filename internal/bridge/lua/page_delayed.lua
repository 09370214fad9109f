-- Lists the delayed jobs of resque-scheduler that follow one. If that has gone or moved
-- it begins earlier. For each it returns a second, a text, an index in the second's list,
-- and how many batches there have been.

local seconds, identity = unpack(KEYS)
local limit, after_second, after_text, after_index = tonumber(ARGV[1]), ARGV[2], ARGV[3], tonumber(ARGV[4])
local lists = seconds:sub(1, -#'delayed_queue_schedule' - 1) .. 'delayed:'
local batches = redis.call('HGET', identity, 'batches') or '0'

local rank, start = redis.call('ZRANK', seconds, after_second), 0
if rank and redis.call('LINDEX', lists .. after_second, after_index) == after_text then
  start = after_index + 1
end
rank = rank or 0

local page = {}
while #page < limit do
  local second = redis.call('ZRANGE', seconds, rank, rank)[1]
  if not second then break end
  if redis.call('TYPE', lists .. second).ok == 'list' then
    for i, text in ipairs(redis.call('LRANGE', lists .. second, start, start + limit - #page - 1)) do
      page[#page + 1] = {second, text, tostring(start + i - 1), batches}
    end
  end
  rank, start = rank + 1, 0
end
return page
