-- Compact sets of job ids. A span is a range of consecutive ids, stored as one member of a sorted set: a prefix, the
-- packed last id, and the packed first id. Each prefix is a set of its own.

--#include call

local Span = {BOUNDS_SIZE = 14}

function Span.add(redis_key, prefix, first, last)
  call('ZADD', redis_key, '0', prefix .. pack('>I7I7', last, first))
end

-- Adds many spans. ranges has the first id of each, followed by its last.
function Span.add_all(redis_key, prefix, ranges)
  local args = {}
  for i = 1, #ranges, 2 do
    args[i] = '0'
    args[i + 1] = prefix .. pack('>I7I7', ranges[i + 1], ranges[i])
  end
  call_in_parts('ZADD', redis_key, args)
end

-- Returns a member's first id and its last.
function Span.bounds(member)
  local last, first = unpack_from('>I7I7', member, #member - Span.BOUNDS_SIZE + 1)
  return first, last
end

-- Removes a range of ids from a set. If on_removed is given, it calls on_removed(first, last) for each part of the
-- range that was in the set.
function Span.remove(redis_key, prefix, first, last, on_removed)
  -- The range is often a whole span, and then there is no need to search.
  if call('ZREM', redis_key, prefix .. pack('>I7I7', last, first)) == 1 then
    if on_removed then on_removed(first, last) end
    return
  end

  while first <= last do
    -- Members sort by their last id, so this finds the first span that ends at first or later.
    local low = '[' .. prefix .. pack('>I7', first)
    local high = '(' .. prefix .. '\255'
    local member = call('ZRANGEBYLEX', redis_key, low, high, 'LIMIT', '0', '1')[1]
    if not member then return end
    local from, to = Span.bounds(member)
    if from > last then return end

    call('ZREM', redis_key, member)
    if from < first then
      Span.add(redis_key, prefix, from, first - 1)
    end
    if to > last then
      Span.add(redis_key, prefix, last + 1, to)
    end
    if on_removed then
      on_removed(math.max(from, first), math.min(to, last))
    end
    first = to + 1
  end
end
