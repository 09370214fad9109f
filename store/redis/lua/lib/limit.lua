-- The arithmetic of limits, and their stored form. Package store gives the reasons for the arithmetic, and
-- settings.go reads the stored form too. Nothing here touches a Redis key.
--
-- A meter is a queue or a key. It counts its permits, and its next_allowed_at is when its rate would let the next
-- job start if there were no burst.

--#include call

local Limit = {
  LULL = 1000000, -- a rate that has gone unused for this long starts afresh
  PACKED_SIZE = 30,

  -- In a set of limits, 0 means not set. In a key's own limits, -1 exempts the key from its queue's default.
  NONE = {
    concurrency = 0,
    backlog = 0,
    spacing = 0, -- the time from one start to the next
    burst = 0,
    count = 0, -- count and per are the rate as the user gave it
    per = 0,
  },
}

-- A queue's rules are its settings for limits and order. Most queues have none, which is stored as ''. They all share
-- this table, so it must not be changed.
Limit.NO_RULES = {
  stored = '',
  queue_limits = Limit.NONE,
  key_defaults = Limit.NONE,
  slowed_keys = 0, -- how many keys have a concurrency or a rate of their own
  capped_keys = 0, -- how many keys have a backlog cap of their own
}

--#on_demand Limit

local LIMITS_LAYOUT = '>i4i4i7i4i4I7'
local RULES_LAYOUT = '>BBI4I4' -- followed by the queue's limits and by its default for keys
local MAX_CATCH_UP = 20000 -- the most lateness that a rate makes up for
local MAX_PREFETCH = 10000 -- at most as many jobs may be prefetched under a rate as it allows in this time
local UNLIMITED = 2 ^ 31

-- Reads the rules that begin at a position of a stored queue.
--
-- The second stored flag makes programs of format 1 charge deposits. It is cleared here, so any script that saves a
-- queue's lanes without their deposits also stops those programs from counting them.
function Limit.unpack_rules(stored, at)
  local ordered, takes_deposits, slowed_keys, capped_keys, limits_at = unpack_from(RULES_LAYOUT, stored, at)
  local rules = {
    stored = stored:sub(at),
    ordered = ordered == 1,
    queue_limits = Limit.unpack(stored, limits_at),
    key_defaults = Limit.unpack(stored, limits_at + Limit.PACKED_SIZE),
    slowed_keys = slowed_keys,
    capped_keys = capped_keys,
  }
  if takes_deposits == 1 then
    rules.stored = Limit.pack_rules(rules)
  end
  return rules
end

-- Returns the time from which a meter's next start is counted.
function Limit.next_start(meter, catch_up)
  if now - meter.next_allowed_at >= Limit.LULL then return now end
  return math.max(meter.next_allowed_at, now - catch_up)
end

local function catch_up_of(limits)
  return math.min(MAX_CATCH_UP, math.max(math.floor(limits.per / 50), limits.spacing))
end

-- Returns how many jobs the limits let start now.
function Limit.capacity(limits, meter)
  local capacity = UNLIMITED
  if limits.concurrency > 0 then
    capacity = limits.concurrency - meter.permits
  end
  if limits.spacing > 0 then
    local allowance = now - Limit.next_start(meter, catch_up_of(limits)) + limits.burst * limits.spacing
    capacity = math.min(capacity, math.floor(allowance / limits.spacing))
  end
  return math.max(0, capacity)
end

-- Returns how many more jobs the rate lets be claimed without slots. The result can be negative.
function Limit.prefetchable(limits, meter)
  if limits.spacing == 0 then return UNLIMITED end
  local window = math.min(MAX_PREFETCH, math.floor(limits.per / 100))
  return math.floor(window / limits.spacing) - meter.permits
end

function Limit.unpack(stored, at)
  local limits = {}
  limits.concurrency, limits.backlog, limits.spacing, limits.burst, limits.count, limits.per =
    unpack_from(LIMITS_LAYOUT, stored, at)
  return limits
end

function Limit.pack(limits)
  return pack(LIMITS_LAYOUT, limits.concurrency, limits.backlog, limits.spacing, limits.burst, limits.count, limits.per)
end

-- Returns '' in place of packed settings that are all zero.
function Limit.omit_if_zero(packed)
  if packed:find('%Z') then return packed end
  return ''
end

function Limit.pack_rules(rules)
  local ordered = rules.ordered and 1 or 0
  local header = pack(RULES_LAYOUT, ordered, 0, rules.slowed_keys, rules.capped_keys)
  return Limit.omit_if_zero(header .. Limit.pack(rules.queue_limits) .. Limit.pack(rules.key_defaults))
end

-- Returns the limits that apply to a key: its own limits where it has them, and otherwise its queue's defaults.
function Limit.for_key(rules, own_limits)
  local function effective(name)
    local value = own_limits[name]
    if value == 0 then
      value = rules.key_defaults[name]
    end
    return math.max(0, value)
  end
  return {
    concurrency = rules.ordered and 1 or effective('concurrency'),
    backlog = effective('backlog'),
    spacing = effective('spacing'),
    burst = effective('burst'),
    per = effective('per'),
  }
end

-- Reports whether the limits can keep a job from starting.
function Limit.slows(limits)
  return limits.concurrency > 0 or limits.spacing > 0
end

-- Reports whether a queue or any of its keys has a cap on its backlog.
function Limit.has_caps(rules)
  return rules.capped_keys > 0 or rules.queue_limits.backlog > 0 or rules.key_defaults.backlog > 0
end

-- Reports whether the jobs of a key need permits, given the limits that apply to the key.
function Limit.needs_permits(rules, key_limits)
  return Limit.slows(rules.queue_limits) or Limit.slows(key_limits)
end

-- Counts jobs that start now.
function Limit.take(limits, meter, jobs)
  meter.permits = meter.permits + jobs
  if limits.spacing > 0 then
    meter.next_allowed_at = Limit.next_start(meter, catch_up_of(limits)) + jobs * limits.spacing
  end
end

-- Returns when the rate lets the next job start, or 0 if it does so now.
function Limit.opens_at(limits, meter)
  local opens_at = meter.next_allowed_at - (limits.burst - 1) * limits.spacing
  if limits.spacing > 0 and opens_at > now then return opens_at end
  return 0
end

-- Clears a next_allowed_at that no longer matters. If an earlier and slower rate has set it, it is brought within
-- reach of the current rate.
function Limit.adjust(limits, meter)
  if limits.spacing > 0 and now - meter.next_allowed_at < Limit.LULL then
    meter.next_allowed_at = math.min(meter.next_allowed_at, now + limits.burst * limits.spacing)
  else
    meter.next_allowed_at = 0
  end
end
