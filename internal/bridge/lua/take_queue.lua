-- Takes the front of a queue. Its argument is the end at which a list's oldest job is.

local function take_list(index, pop)
  while has_room() do
    local text = redis.call('LINDEX', from, index)
    if not text then return end
    use_room(text)
    stage('', '', text)
    redis.call(pop, from)
  end
end

-- Jesque's delayed queue is a sorted set, beside the periods of its recurring jobs.
local function take_set()
  local periods = from .. ':frequency'
  local recurs = redis.call('TYPE', periods).ok == 'hash'
  while has_room() do
    local text, score = unpack(redis.call('ZRANGE', from, 0, 0, 'WITHSCORES'))
    if not text then return end
    local period = recurs and redis.call('HGET', periods, text)
    use_room(text)
    stage(score, period or '', text)
    redis.call('ZREM', from, text)
    if period then redis.call('HDEL', periods, text) end
  end
end

if redis.call('TYPE', from).ok == 'zset' then
  take_set()
elseif ARGV[first_own_argument] == 'left' then
  take_list(0, 'LPOP')
else
  take_list(-1, 'RPOP')
end
