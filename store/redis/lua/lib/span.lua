--#include call

-- A sorted set can hold sets of ids as spans of consecutive ones. A member is the
-- set's prefix, the span's last id, and its first.

local span = {}

function span.add(key, prefix, first, last) call('ZADD', key, 0, prefix .. pack('>I7I7', last, first)) end

-- Returns a member's first id and its last.
function span.bounds(member)
  local last, first = unpack_from('>I7I7', member, #member - 13)
  return first, last
end

-- Takes a range of ids out of a set, and calls each(first, last) for the parts
-- that were in it.
function span.cut(key, prefix, first, last, each)
  while first <= last do
    local member = call('ZRANGEBYLEX', key, '[' .. prefix .. pack('>I7', first), '(' .. prefix .. '\255', 'LIMIT', 0, 1)[1]
    if not member then return end
    local from, to = span.bounds(member)
    if from > last then return end

    call('ZREM', key, member)
    if from < first then span.add(key, prefix, from, first - 1) end
    if to > last then span.add(key, prefix, last + 1, to) end
    if each then each(math.max(from, first), math.min(to, last)) end
    first = to + 1
  end
end
