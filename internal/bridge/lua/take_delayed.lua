-- Takes delayed jobs of resque-scheduler, up to the first that has gone.
-- Its arguments are their page's count of batches, and then a second and a text for each.

local prefix = from:sub(1, -#'delayed_queue_schedule' - 1)

if is_stale(ARGV[first_own_argument]) then return end

for i = first_own_argument + 1, #ARGV, 2 do
  local second, text = ARGV[i], ARGV[i + 1]
  local list = 'delayed:' .. second
  -- Only removing it can tell that it is there, on servers before 6.0.6.
  if not has_room() or redis.call('LREM', prefix .. list, 1, text) == 0 then return end
  use_room(text)
  stage(second, '', text)
  redis.call('SREM', prefix .. 'timestamps:' .. text, list)
  if redis.call('EXISTS', prefix .. list) == 0 then redis.call('ZREM', from, second) end
end
