-- Leases. A silence is a time in which no worker has called, and package store gives the rules for it.
--
--   leases     hash: id -> the lease, followed by its worker's name
--   workers    hash: id -> a JSON description of the lease's worker

--#include call

local Lease = {
  CLOCK_TOLERANCE = 1000000, -- a clock that goes back by less than this is not put right
  MIN_TTL = 100000, -- as store.MinTTL
}
local LEASE_LAYOUT = '>I7I7I7I7I7I7BB'

-- A lease's number is that of its latest exchange, and held counts its jobs. It is extended if a silence has
-- lengthened it since that exchange. It is lost if it has ended, and stays only until its jobs have been taken back.
local function unpack_lease(id, stored)
  local number, ttl, started_at, seen_at, expires_at, held, extended, lost, worker_at =
    unpack_from(LEASE_LAYOUT, stored)
  return {
    id = id, number = number, ttl = ttl, started_at = started_at, seen_at = seen_at, expires_at = expires_at,
    held = held, extended = extended == 1, lost = lost == 1, worker = stored:sub(worker_at),
  }
end

-- Returns nil if there is no such lease.
function Lease.load(id)
  local stored = call('HGET', root .. 'leases', digits(id))
  if not stored then return nil end
  return unpack_lease(id, stored)
end

function Lease.save(lease)
  local packed = pack(LEASE_LAYOUT, lease.number, lease.ttl, lease.started_at, lease.seen_at, lease.expires_at,
    lease.held, lease.extended and 1 or 0, lease.lost and 1 or 0)
  call('HSET', root .. 'leases', digits(lease.id), packed .. lease.worker)
end

-- Returns every lease, in order of id.
function Lease.all()
  local stored = call('HGETALL', root .. 'leases')
  local leases = {}
  for i = 1, #stored, 2 do
    leases[#leases + 1] = unpack_lease(tonumber(stored[i]), stored[i + 1])
  end
  table.sort(leases, function(a, b) return a.id < b.id end)
  return leases
end

-- Records that a worker has called. It extends each lease for which the silence lasted more than a third of its TTL.
function Lease.end_silence()
  local silence = now - last_contact_at
  call('HSET', meta_key, 'format', oldest_format, 'heard_at', digits(now))
  if silence < -Lease.CLOCK_TOLERANCE then
    -- A swept_at in the future tells the next sweep that the clock has gone back.
    local swept_at = tonumber(call('HGET', meta_key, 'swept_at')) or 0
    call('HSET', meta_key, 'swept_at', math.max(last_contact_at, swept_at))
  end
  if silence <= Lease.MIN_TTL / 3 then return end

  for _, lease in ipairs(Lease.all()) do
    local excess = silence - math.floor(lease.ttl / 3)
    if excess > 0 then
      if lease.extended then
        lease.expires_at = lease.expires_at + excess
      else
        lease.expires_at = now + lease.ttl
      end
      lease.extended = true
      Lease.save(lease)
    end
  end
end
