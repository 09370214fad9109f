-- The semaphores of limits that span queues, as store.SemaphoreAsk describes them. Only the home partition has any.
--
--   semaphores         hash: name -> a holding for each lease that holds or waits
--   holdings:LEASE     set: the names of the semaphores that the lease holds or waits for
--   permit_requests    hash: lease id -> the number of its latest request for permits

--#include call

local Semaphore = {}
local HOLDING_LAYOUT = '>I7I4B' -- the lease's id, its permits, and whether it waits

local function holdings_key(lease_id)
  return root .. 'holdings:' .. digits(lease_id)
end

-- Reads a semaphore as one lease sees it. own is that lease's packed holding, and others has those of all the rest.
function Semaphore.open(name, lease_id)
  local stored = call('HGET', root .. 'semaphores', name) or ''
  local semaphore = {name = name, lease_id = lease_id, own = '', others = stored, held_by_others = 0, waiting = 0}
  local at = 1
  while at <= #stored do
    local holder_id, permits, waits, next_at = unpack_from(HOLDING_LAYOUT, stored, at)
    if holder_id == lease_id then
      semaphore.own = stored:sub(at, next_at - 1)
      semaphore.others = stored:sub(1, at - 1) .. stored:sub(next_at)
    else
      semaphore.held_by_others = semaphore.held_by_others + permits
      semaphore.waiting = semaphore.waiting + waits
    end
    at = next_at
  end
  return semaphore
end

-- Sets the holding of the lease for which the semaphore was opened.
function Semaphore.hold(semaphore, permits, waits)
  local own = ''
  if permits > 0 or waits then
    own = pack(HOLDING_LAYOUT, semaphore.lease_id, permits, waits and 1 or 0)
  end
  if own == semaphore.own then return end

  if own == '' and semaphore.others == '' then
    call('HDEL', root .. 'semaphores', semaphore.name)
  else
    call('HSET', root .. 'semaphores', semaphore.name, semaphore.others .. own)
  end
  if own == '' then
    call('SREM', holdings_key(semaphore.lease_id), semaphore.name)
  elseif semaphore.own == '' then
    call('SADD', holdings_key(semaphore.lease_id), semaphore.name)
  end
end

-- Gives up a lease's holdings, or at most limit of them if that is given. It returns how many it has given up.
function Semaphore.drop_holdings(lease_id, limit)
  local count = limit or call('SCARD', holdings_key(lease_id))
  local names = call('SRANDMEMBER', holdings_key(lease_id), count)
  for _, name in ipairs(names) do
    Semaphore.hold(Semaphore.open(name, lease_id), 0, false)
  end
  return #names
end
