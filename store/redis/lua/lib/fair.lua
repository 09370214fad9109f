-- The arithmetic of fairness. It restates the Go package fair, which gives the reasons, and must give exactly the
-- same results. Nothing here touches a Redis key.

--#include call

-- The values of a lane's blocked_until that no time reaches.
local Fair = {
  PAUSED = 2 ^ 53 - 1,
  FULL = 2 ^ 53 - 2, -- the lane waits for one of its key's jobs to end
}

local DEFAULT_WEIGHT = 1000000 -- weights are in millionths
local UNIT = 27720000 -- the virtual time that one job takes at the default weight

-- Returns the virtual time that one job takes at a weight.
function Fair.stride(weight)
  return math.max(1, math.floor(UNIT * DEFAULT_WEIGHT / weight))
end

function Fair.is_runnable(lane)
  return lane.ready > 0 and lane.blocked_until == 0
end

-- Reports whether lane a is served before lane b.
function Fair.precedes(a, b)
  if a.pass ~= b.pass then return a.pass < b.pass end
  return a.tie_breaker < b.tie_breaker
end

-- Sets how many jobs a lane has and until when it is blocked, and keeps its band's sums right. It runs for every job,
-- so it has Fair.is_runnable written out.
function Fair.change(band, lane, ready, blocked_until)
  if lane.ready > 0 and lane.blocked_until == 0 then
    band.weight = band.weight - lane.weight
    band.ready = band.ready - lane.ready
  elseif ready > 0 then
    local start = band.virtual_time
    local is_resumed = lane.blocked_until == Fair.PAUSED and blocked_until ~= Fair.PAUSED
    if lane.ready == 0 or is_resumed then
      if lane.pass < start then lane.pass = start end
    elseif blocked_until == 0 then -- a limit lets the lane back in
      lane.pass = math.max(lane.pass, start - Fair.max_lag_credit(band, lane))
    end
    if lane.pass > band.max_pass then band.max_pass = lane.pass end
  end

  lane.ready = ready
  lane.blocked_until = blocked_until
  if ready > 0 and blocked_until == 0 then
    band.weight = band.weight + lane.weight
    band.ready = band.ready + ready
  end
  if band.ready == 0 then -- nobody is waiting, so all debts are forgiven
    band.virtual_time = math.max(band.virtual_time, band.max_pass)
  end
end

-- Counts a job that joins the back of a lane.
function Fair.add(band, lane, seq)
  if lane.ready == 0 then
    lane.tie_breaker = seq
  end
  Fair.change(band, lane, lane.ready + 1, lane.blocked_until)
end

--#on_demand Fair

local PER_START = 1000 -- the amount of a charge that costs as much as starting one job
local MAX_CREDIT_STRIDES = 16
local MAX_DISTANCE = 2 ^ 50

-- Returns how far behind the virtual time a lane may stay when a limit lets it back in.
function Fair.max_lag_credit(band, lane)
  local stride = Fair.stride(lane.weight)
  local lead = band.max_pass - band.virtual_time
  if lead > 2 * stride then return lead end
  return stride
end

-- Counts a job that comes back unfinished, and refunds its step. It restates Band.Return.
function Fair.put_back(band, lane, seq)
  Fair.add(band, lane, seq)
  if lane.pass > band.virtual_time then
    lane.pass = math.max(lane.pass - Fair.stride(lane.weight), band.virtual_time)
  end
end

local function clamp(n, low, high)
  return math.min(math.max(n, low), high)
end

-- Moves a lane in the order of a band that has a runnable lane. It restates Band.Charge.
function Fair.charge(band, lane, amount)
  local stride = Fair.stride(lane.weight)
  local earliest = band.virtual_time
  if lane.ready > 0 then
    earliest = earliest - MAX_CREDIT_STRIDES * stride
  end
  local cost = math.modf(clamp(stride * amount / PER_START, -MAX_DISTANCE, MAX_DISTANCE))
  local pass = math.max(lane.pass, earliest) + cost
  lane.pass = clamp(pass, band.virtual_time - MAX_DISTANCE, band.virtual_time + MAX_DISTANCE)
  band.max_pass = math.max(band.max_pass, lane.pass)
end

-- Restates Band.SetWeight.
local function set_weight(band, lane, weight)
  local is_runnable = Fair.is_runnable(lane)
  if is_runnable then
    band.weight = band.weight + weight - lane.weight
  end
  if lane.pass > band.virtual_time or (is_runnable and weight > lane.weight) then
    local distance = (lane.pass - band.virtual_time) * lane.weight / weight
    lane.pass = band.virtual_time + math.modf(math.min(distance, MAX_DISTANCE))
  end
  lane.weight = weight
  band.max_pass = math.max(band.max_pass, lane.pass)
  Fair.change(band, lane, lane.ready, lane.blocked_until)
end

-- Gives a lane its key's weight, and blocks or opens it.
function Fair.apply_limits(band, lane, key)
  if key.weight ~= lane.weight then
    set_weight(band, lane, key.weight)
  end
  Fair.change(band, lane, lane.ready, key.blocked_until)
end
