--#include key

-- The holds that count against limits.
--
--   seats:QUEUE    packed id, whether the job is lent, and its lane, by id

local seat = {}

--#on_demand seat

local function put(q, id, lent, lane_name) call('ZADD', queue.key(q, 'seats'), id, pack('>I7B', id, lent and 1 or 0) .. lane_name) end

-- Reports whether any of the queue's jobs could take a seat.
function seat.possible(q)
  local rules = q.rules
  return rules.stored ~= '' and (rules.slowed > 0 or limit.takes_seats(rules, limit.of_key(rules, limit.NONE)))
end

-- Gives each lane that is under a limit its room in a deal. It reports false if a
-- stricter default had yet to reach a key, which is now blocked.
function seat.measure(q, lanes)
  local fresh = true
  for _, l in ipairs(seat.possible(q) and lanes or {}) do
    local k = key.open(q, l.key)
    l.room = limit.takes_seats(q.rules, key.limits(k)) and limit.room(key.limits(k), k) or nil
    if l.room == 0 then fresh = not key.stir(k) end
  end
  key.review()
  return fresh
end

-- Seats a job as it is claimed from a lane, and notes that in the want.
function seat.take(q, l, id, want)
  local k = key.stir(key.open(q, l.key))
  put(q, id, q.rules.share_time, l.name)
  l.room, want.seated = l.room - 1, true
  for meter, limits in pairs({[q] = q.rules.own, [k] = key.limits(k)}) do
    limit.take(limits, meter)
    if limits.spacing > 0 then want.spacing = math.min(want.spacing or limits.spacing, limits.spacing) end
  end
end

-- Seats a held job, if it has come under a limit.
function seat.adopt(q, id, lane_name)
  local k = key.open(q, lane_name:sub(3))
  if limit.takes_seats(q.rules, key.limits(k)) and call('ZCOUNT', queue.key(q, 'seats'), id, id) == 0 then
    put(q, id, false, lane_name)
    q.seats, key.stir(k).seats = q.seats + 1, k.seats + 1
  end
end

-- Frees the seats of a range of jobs whose holds have ended.
function seat.free(q, first, last)
  local members = call('ZRANGEBYSCORE', queue.key(q, 'seats'), first, last)
  for _, member in ipairs(members) do
    local k, priority = key.stir(key.open(q, member:sub(11))), member:sub(9, 10)
    q.freed = q.freed or q.seats == q.rules.own.concurrency
    q.seats, k.seats, k.ended[priority] = q.seats - 1, k.seats - 1, (k.ended[priority] or 0) + member:byte(8)
  end
  if members[1] then call('ZREMRANGEBYSCORE', queue.key(q, 'seats'), first, last) end
end
