-- The attachments of jobs. Those of a block share one set, which costs far less memory than a set for each job.
--
--   attachments:BLOCK    sorted as text: the job's field in the block, the name, a NUL, the packed time, and the value
--
-- The field last_attached of the meta hash has the highest id that has ever had one, which spares later jobs a search.

--#include column

local Attachment = {}

--#on_demand Attachment

-- The names that last begin with store.LastingPrefix, and so sort between these two.
local LASTING = '!'
local AFTER_LASTING = '"'

-- Returns the Redis key for a range of jobs in one block, and the bounds of their members.
local function locate_range(first, last)
  local redis_key, first_field = Column.locate('attachments', first)
  return redis_key, '[' .. first_field, '(' .. string.char(first_field:byte() + last - first + 1)
end

function Attachment.count(id)
  return call('ZLEXCOUNT', locate_range(id, id))
end

-- Returns the value of a job's attachment, or false if it has none of that name.
function Attachment.get(id, name)
  local redis_key, field = Column.locate('attachments', id)
  local member = call('ZRANGEBYLEX', redis_key, '[' .. field .. name .. '\0', '(' .. field .. name .. '\1')[1]
  if not member then return false end
  local _, _, _, value_at = unpack_from('>c1sI7', member)
  return member:sub(value_at)
end

-- Returns a job's first attachment whose name sorts after a given one, or nil. It is a member without its field.
function Attachment.next(id, after)
  local redis_key, low, high = locate_range(id, id)
  local member = call('ZRANGEBYLEX', redis_key, low .. after .. '\1', high, 'LIMIT', '0', '1')[1]
  return member and member:sub(2)
end

-- Adds an attachment, whose name the job must not have yet.
function Attachment.add(id, name, value, at)
  local redis_key, field = Column.locate('attachments', id)
  call('ZADD', redis_key, '0', field .. name .. '\0' .. pack('>I7', at) .. value)
  if id > last_attached then
    last_attached = id
    call('HSET', meta_key, 'last_attached', digits(id))
  end
end

-- Deletes those of a job's attachments that do not last.
function Attachment.start_afresh(id)
  local redis_key, low, high = locate_range(id, id)
  local field = low:sub(2)
  call('ZREMRANGEBYLEX', redis_key, low, '(' .. field .. LASTING)
  call('ZREMRANGEBYLEX', redis_key, '[' .. field .. AFTER_LASTING, high)
end

-- Deletes the attachments of a range of jobs in one block. It returns how many the server had to free at once.
function Attachment.erase(first, last)
  local redis_key, low, high = locate_range(first, last)
  if last - first + 1 < Column.BLOCK_SIZE then return call('ZREMRANGEBYLEX', redis_key, low, high) end
  call('UNLINK', redis_key)
  return 0
end
