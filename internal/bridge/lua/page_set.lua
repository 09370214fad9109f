-- Lists the members of a sorted set that follow one, or the first if that has gone.
-- It returns rows as page_delayed.lua does, but has no use for an index.

local set, identity = unpack(KEYS)
local limit, after_score, after_text = tonumber(ARGV[1]), ARGV[2], ARGV[3]
local batches = redis.call('HGET', identity, 'batches') or '0'

local start = (after_score ~= '' and redis.call('ZRANK', set, after_text) or -1) + 1
local found, page = redis.call('ZRANGE', set, start, start + limit - 1, 'WITHSCORES'), {}
for i = 1, #found, 2 do
  page[#page + 1] = {found[i + 1], found[i], '0', batches}
end
return page
