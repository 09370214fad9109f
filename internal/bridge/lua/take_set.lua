-- Takes members of Sidekiq's schedule or retry set, up to the first that has gone.
-- Its arguments are their page's count of batches, and then a score and a text for each.

if is_stale(ARGV[first_own_argument]) then return end

local fields, texts = {}, {}
for i = first_own_argument + 1, #ARGV, 2 do
  local text = ARGV[i + 1]
  local score = has_room() and redis.call('ZSCORE', from, text)
  if not score then break end
  use_room(text)
  local n = #texts
  texts[n + 1], fields[3 * n + 1], fields[3 * n + 2], fields[3 * n + 3] = text, score, '', text
end
if #texts == 0 then return end
stage(unpack(fields))
redis.call('ZREM', from, unpack(texts))
