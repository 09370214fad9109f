#!lua flags=no-writes
-- Describes the leases that no sweep has ended.

--#include lease

local all = {}
for _, l in ipairs(lease.all()) do
  if not l.lost then
    all[#all + 1] = {l.id, l.held, l.started_at, l.seen_at, l.expires_at <= now and 1 or 0, l.worker, call('HGET', root .. 'workers', l.id)}
  end
end
return {{}, all}
