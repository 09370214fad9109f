#!lua flags=allow-oom
-- One step of changing the settings of a queue or a key. An empty argument leaves its setting as it is. A step that
-- goes a page at a time returns the cursor of its next page, or '' when it is done.

--#include held
--#include rules
--#include change

local PAGE_SIZE = 100 -- keys to recompute

local step = text_arg() -- the name of one of the functions in steps, which reads the further arguments
local queue = Queue.open(text_arg())
local rules = Rules.edit(queue)

local function text_arg_or(current)
  local given = text_arg()
  if given == '' then return current end
  return given
end

local function flag_arg_or(current)
  local given = text_arg()
  if given == '' then return current end
  return given == '1'
end

local function limits_arg_or(current)
  local limits = {}
  for _, name in ipairs({'concurrency', 'backlog', 'spacing', 'burst', 'count', 'per'}) do
    limits[name] = number_arg() or current[name]
  end
  return limits
end

-- Gives permits to a page of the held jobs that have come under a limit, and returns the next cursor.
local function give_permits(cursor)
  if queue.running == 0 or not Permit.may_be_needed(queue) then return '' end
  return Held.scan_queue(queue, cursor, function(id, lane_name)
    Permit.give_to_held(queue, id, lane_name)
  end)
end

local steps = {}

-- Changes the queue's settings. Its cursor is for steps.permits.
function steps.queue()
  queue.paused = flag_arg_or(queue.paused)
  rules.ordered = flag_arg_or(rules.ordered)
  local shares_time = flag_arg_or(nil)
  if shares_time ~= nil then
    call(shares_time and 'SREM' or 'SADD', root .. 'share_jobs', queue.name) -- see lib/steer.lua
  end
  rules.queue_limits = limits_arg_or(rules.queue_limits)
  rules.key_defaults = limits_arg_or(rules.key_defaults)
  queue.keep = text_arg_or(queue.keep)
  queue.keep_failed = text_arg_or(queue.keep_failed)
  queue.keep_count = text_arg_or(queue.keep_count)

  Limit.adjust(rules.queue_limits, queue)
  Rules.save(queue)
  return give_permits('')
end

-- Changes a key's settings. Its cursor is for steps.permits.
function steps.key()
  local key = Key.open(queue, text_arg())
  local needed_permits = Limit.needs_permits(rules, Key.limits(key))

  local paused = flag_arg_or(nil)
  if paused ~= nil then
    key.paused = paused
    if not paused then key.snoozed_until = 0 end
  end
  key.weight = number_arg() or key.weight
  Rules.count_own_limits(rules, key, -1)
  key.own_limits = limits_arg_or(key.own_limits)
  key.cached_limits = nil
  Rules.count_own_limits(rules, key, 1)

  Key.mark_dirty(key)
  Rules.save(queue)
  if needed_permits or not Limit.needs_permits(rules, Key.limits(key)) then return '' end
  return give_permits('')
end

function steps.permits()
  return give_permits(text_arg())
end

-- Recomputes a page of the queue's keys.
function steps.recompute()
  local cursor = text_arg_or('0')
  local next_cursor, entries = unpack(call('HSCAN', Queue.redis_key(queue, 'keys'), cursor, 'COUNT', PAGE_SIZE))
  for i = 1, #entries, 2 do
    Key.mark_dirty(Key.open(queue, entries[i]))
  end
  if next_cursor == '0' then return '' end
  return next_cursor
end

return finish(steps[step]())
