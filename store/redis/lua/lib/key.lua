--#include lane

-- A key's record, and how it blocks and opens the key's lanes. blocked is its Until.
--
--   keys:QUEUE    hash: key -> its record, unless that is blank, and any limits of its own
--   reviews       queue, NUL and key, by when a sweep is to review the key

local key, stirred = {}, {}

-- Blocks or opens the keys that have been stirred.
function key.review()
  if stirred[1] then key.review_stirred() end
end

--#on_demand key

local KEY = '>I7I7BI7I7I7I7I7I7I7' -- lane.open reads the first two, and keys.go all
local BLANK = pack(KEY, 1000000, 0, 0, 0, 0, 0, 0, 0, 0, 0)

function key.open(q, name)
  local k, rest = q.keys[name]
  if not k then
    k = {queue = q, name = name, stored = call('HGET', queue.key(q, 'keys'), name) or BLANK}
    k.weight, k.blocked, k.paused, k.seats, k.turn, k.scheduled, k.retrying, k.retry_id, k.snoozed_until, k.review_at, rest = unpack_from(KEY, k.stored)
    k.paused, k.filed_at, k.own = k.paused == 1, k.review_at, rest < #k.stored and limit.read(k.stored, rest) or limit.NONE
    q.keys[name] = k
  end
  return k
end

function key.limits(k)
  k.limits = k.limits or limit.of_key(k.queue.rules, k.own)
  return k.limits
end

-- Marks a key for the next review. Until then, ended counts by packed priority its
-- lent jobs that give up their seats.
function key.stir(k)
  if not k.ended then k.ended, stirred[#stirred + 1] = {}, k end
  return k
end

-- Counts a job that becomes scheduled or, with a sign of -1, ceases to be.
function key.count(q, j, sign)
  local k = key.open(q, j.lane:sub(3))
  k.scheduled = k.scheduled + sign
  if j.seq == 0 then return end
  key.stir(k).retrying = k.retrying + sign
  if sign > 0 then k.retry_id = math.max(k.retry_id, j.id) elseif k.retry_id == j.id then k.retry_id = 0 end
end

local function review(k)
  local q, l, was = k.queue, key.limits(k), k.blocked
  limit.adjust(l, k)
  if k.snoozed_until <= now then k.snoozed_until = 0 end
  local full = l.concurrency > 0 and k.seats + (q.rules.ordered and k.retrying or 0) >= l.concurrency
  k.blocked = k.paused and fair.PAUSED or full and fair.FULL or math.max(k.snoozed_until, limit.opens(l, k.turn))
  k.review_at = q.rules.share_time and k.seats > 0 and now + 500000 or math.max(k.snoozed_until, k.turn > 0 and k.turn + limit.LULL or 0)

  for _, each in ipairs(lane.of_key(q, k.name)) do fair.govern(each.tier, each, k, k.ended[each.priority] or 0, now) end
  k.ended, q.freed = nil, q.freed or k.blocked < was
end

-- Lua would compare strings by the server's locale.
local function by_bytes(a, b)
  local at = 1
  while at <= #a.name and a.name:byte(at) == b.name:byte(at) do at = at + 1 end
  return (a.name:byte(at) or 0) < (b.name:byte(at) or 0)
end

function key.review_stirred()
  table.sort(stirred, by_bytes)
  for _, k in ipairs(stirred) do review(k) end
  stirred = {}
end

function key.save_all(q)
  for name, k in pairs(q.keys) do
    local own = k.own ~= limit.NONE and limit.pack(k.own) or ''
    local record = pack(KEY, k.weight, k.blocked, k.paused and 1 or 0, k.seats, k.turn, k.scheduled, k.retrying, k.retry_id,
      k.snoozed_until, k.review_at) .. (own:find('%Z') and own or '')
    if record ~= k.stored then
      if record == BLANK then call('HDEL', queue.key(q, 'keys'), name) else call('HSET', queue.key(q, 'keys'), name, record) end
    end
    if k.review_at ~= k.filed_at then
      local member = q.name .. '\0' .. name
      if k.review_at == 0 then call('ZREM', root .. 'reviews', member) else call('ZADD', root .. 'reviews', k.review_at, member) end
    end
  end
end
