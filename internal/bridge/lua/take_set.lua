-- Takes members of Sidekiq's schedule or retry set, up to the first that has gone.
-- Its arguments are their page's count of batches, and then a score and a text for each.

if is_stale(ARGV[first_own_argument]) then return end

for i = first_own_argument + 1, #ARGV, 2 do
  local text = ARGV[i + 1]
  local score = redis.call('ZSCORE', from, text)
  if not (score and has_room()) then return end
  stage(score, '', text)
  redis.call('ZREM', from, text)
end
