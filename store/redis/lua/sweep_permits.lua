#!lua flags=allow-oom
-- Deletes old buckets, and frees the semaphores of the leases that it is given, which have ended.
--
-- It returns whether there is more to do, and the ids of the leases that have asked for permits but are not alive in
-- this partition. Such a lease can still be alive in another.

--#include lease
--#include semaphore

local MAX_BUCKETS = 1000
local holdings_left = 300 -- how many more holdings this script may free

local bucket_life = number_arg()
-- The other arguments are the ids of leases.

local old_buckets = call('ZCOUNT', root .. 'buckets', '-inf', now - bucket_life)
if old_buckets > 0 then
  call('ZREMRANGEBYRANK', root .. 'buckets', 0, math.min(old_buckets, MAX_BUCKETS) - 1)
end

while args_read < #ARGV and holdings_left > 0 do
  local lease_id = number_arg()
  holdings_left = holdings_left - Semaphore.drop_holdings(lease_id, holdings_left)
  if holdings_left > 0 then
    call('HDEL', root .. 'permit_requests', digits(lease_id))
  end
end

local absent = {}
for _, field in ipairs(call('HKEYS', root .. 'permit_requests')) do
  local lease_id = tonumber(field)
  local lease = Lease.load(lease_id)
  if not lease or lease.lost then
    absent[#absent + 1] = lease_id
  end
end

local has_more = old_buckets > MAX_BUCKETS or holdings_left == 0
return {{}, has_more and 1 or 0, absent}
