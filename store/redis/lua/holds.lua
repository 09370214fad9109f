#!lua flags=no-writes
-- Returns the token, queue, first id and last id of each span that a lease holds.

--#include span

local spans = call('ZRANGE', root .. 'held:' .. digits(number_arg()), 0, -1)
for i, member in ipairs(spans) do
  local token, name = unpack_from('>I7s', member)
  spans[i] = {token, name, span.bounds(member)}
end
return {{}, spans}
