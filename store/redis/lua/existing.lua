#!lua flags=no-writes
-- Takes ids, and returns those that jobs have.

--#include column

local ids = {}
while args_read < #ARGV do
  local id = number_arg()
  if call('HEXISTS', Column.locate('job', id)) == 1 then
    ids[#ids + 1] = id
  end
end
return {{}, ids}
