#!lua flags=no-writes
-- Reads a page of a job's attachments. It returns the time, whether there are more, and the attachments in the form
-- that Attachment.next gives.

--#include attachment

local id = number_arg()
local after_name = text_arg()
local limit = number_arg()
local bytes_left = number_arg()

-- They are read one at a time, since any of them can be large.
local page = {}
local attachment = Attachment.next(id, after_name)
while attachment and #page < limit and bytes_left > 0 do
  page[#page + 1] = attachment
  bytes_left = bytes_left - #attachment
  local name = unpack_from('s', attachment)
  attachment = Attachment.next(id, name)
end
return {{}, now, attachment and 1 or 0, page}
