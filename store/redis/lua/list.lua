#!lua flags=no-writes
-- Looks at a hundred or so jobs, and returns those that match and the id to go on
-- after, or 0 at the end. Asked for a history, it also returns that of the first.

--#include job
--#include lease

-- What is left of this script's work, in jobs looked at.
local budget = 750
local LOAD_COST, BLOCK_COST = 5, 3

-- Returns nil for an empty set, which matches anything.
local function set_arg()
  local set
  for _ = 1, number_arg() do
    set = set or {}
    set[text_arg()] = true
  end
  return set
end

local low, high, newest, limit, max_bytes = number_arg(), number_arg(), flag_arg(), number_arg(), number_arg()
local with_bytes, with_history, only_unusual, error_text = flag_arg(), flag_arg(), flag_arg(), text_arg()
local erring, earliest, latest = flag_arg(), number_arg(), number_arg()
local queues, keys, kinds, states = set_arg(), set_arg(), set_arg(), set_arg()
local found, workers = {}, {}

local function fits(body)
  if not (queues or keys or kinds) then return true end
  local name, lane_name, rest = status.address(body)
  local kind = unpack_from('s', body, rest)
  return (not queues or queues[name]) and (not keys or keys[lane_name:sub(3)]) and (not kinds or kinds[kind == '' and name or kind])
end

local function matches(j)
  return (not states or states[j.state]) and j.error:find(error_text, 1, true) and (not erring or j.error ~= '')
    and earliest <= j.updated_at and j.updated_at <= latest
end

-- Reports whether there is room for more.
local function visit(id, body)
  budget = budget - 1
  if body and fits(body) then
    local j = job.load(id, body)
    budget = budget - LOAD_COST
    if matches(j) then
      if j.lease then workers[j.lease] = workers[j.lease] or lease.load(j.lease).worker end
      local record = job.export(j, with_bytes, workers[j.lease or 0], job.is_cancelling(j))
      found[#found + 1] = record
      for _, part in ipairs(record) do max_bytes = max_bytes - #part end
    end
  end
  return budget > 0 and #found < limit and max_bytes > 0
end

local function visit_given()
  while arg_at < #ARGV do
    local id = number_arg()
    if not visit(id, shelf.get('job', id)) then return id end
  end
  return 0
end

local function visit_block(block)
  local first, last = math.max(low, block * shelf.BLOCK), math.min(high, (block + 1) * shelf.BLOCK - 1)
  if newest then first, last = last, first end
  budget = budget - BLOCK_COST
  local wanted = only_unusual and shelf.read('status', block)
  if not wanted or next(wanted) then
    local bodies = shelf.read('job', block)
    for id = first, last, newest and -1 or 1 do
      if bodies[id] and (not wanted or wanted[id]) and not visit(id, bodies[id]) then return id end
    end
  end
  return budget <= 0 and last
end

local function visit_range()
  local from, to, most = shelf.block(low), shelf.block(high), math.ceil(budget / BLOCK_COST)
  local blocks = newest and call('ZREVRANGEBYSCORE', root .. 'blocks', to, from, 'LIMIT', 0, most)
    or call('ZRANGEBYSCORE', root .. 'blocks', from, to, 'LIMIT', 0, most)
  for _, block in ipairs(blocks) do
    local stopped_at = visit_block(tonumber(block))
    if stopped_at then return stopped_at end
  end
  return 0
end

local after = arg_at < #ARGV and visit_given() or visit_range()
return {{}, found, after, with_history and found[1] and call('LRANGE', job.events_key(after), 0, -1) or {}}
