--#include call

-- The arithmetic of limits, for which package store gives the reasons, and their
-- records, which settings.go reads too. It touches no key. A meter is anything
-- with seats and a turn.

local limit = {LULL = 1000000, SIZE = 30}
local LIMITS, RULES = '>i4i4i7i4i4I7', '>BBI4I4'
local CATCH_UP = 20000

-- 0 is not set. In a key's own, -1 lifts its queue's default. count and per are
-- the rate as it was given.
limit.NONE = {concurrency = 0, backlog = 0, spacing = 0, burst = 0, count = 0, per = 0}

-- A queue's rules are its settings for limits, order and sharing, and how many of its
-- keys have limits of their own. Most queues have none, and then they are stored as ''.
function limit.read_rules(stored)
  local r = {stored = stored, own = limit.NONE, each_key = limit.NONE, slowed = 0, capped = 0}
  if stored ~= '' then
    local ordered, share_time, at
    ordered, share_time, r.slowed, r.capped, at = unpack_from(RULES, stored)
    r.ordered, r.share_time, r.own, r.each_key = ordered == 1, share_time == 1, limit.read(stored, at), limit.read(stored, at + limit.SIZE)
  end
  return r
end

local function turn_of(meter) return now - meter.turn >= limit.LULL and now or math.max(meter.turn, now - CATCH_UP) end

function limit.room(l, meter)
  local room = l.concurrency > 0 and l.concurrency - meter.seats or 2 ^ 31
  if l.spacing > 0 then room = math.min(room, math.floor((now - turn_of(meter) + l.burst * l.spacing) / l.spacing)) end
  return math.max(0, room)
end

--#on_demand limit

function limit.read(stored, at)
  local l = {}
  l.concurrency, l.backlog, l.spacing, l.burst, l.count, l.per = unpack_from(LIMITS, stored, at)
  return l
end

function limit.pack(l) return pack(LIMITS, l.concurrency, l.backlog, l.spacing, l.burst, l.count, l.per) end

function limit.pack_rules(r)
  local stored = pack(RULES, r.ordered and 1 or 0, r.share_time and 1 or 0, r.slowed, r.capped) .. limit.pack(r.own) .. limit.pack(r.each_key)
  return stored:find('%Z') and stored or ''
end

-- Returns the limits that a key is under, given its own.
function limit.of_key(rules, own)
  local function pick(name) return math.max(0, own[name] ~= 0 and own[name] or rules.each_key[name]) end
  return {concurrency = rules.ordered and 1 or pick('concurrency'), backlog = pick('backlog'), spacing = pick('spacing'), burst = pick('burst')}
end

function limit.slows(l) return l.concurrency > 0 or l.spacing > 0 end

function limit.caps(rules) return rules.capped > 0 or rules.own.backlog > 0 or rules.each_key.backlog > 0 end

-- Reports whether the jobs of a key that is under l take seats.
function limit.takes_seats(rules, l) return rules.share_time or limit.slows(rules.own) or limit.slows(l) end

-- Counts a job that starts now.
function limit.take(l, meter)
  meter.seats = meter.seats + 1
  if l.spacing > 0 then meter.turn = turn_of(meter) + l.spacing end
end

-- Returns when the rate lets the next job start, or 0 if it does now.
function limit.opens(l, turn)
  local at = turn - (l.burst - 1) * l.spacing
  return l.spacing > 0 and at > now and at or 0
end

function limit.adjust(l, meter)
  meter.turn = l.spacing > 0 and now - meter.turn < limit.LULL and math.min(meter.turn, now + l.burst * l.spacing) or 0
end
