-- Jobs are stored in columns. A column maps job ids to strings. It has one hash for each block of consecutive ids,
-- which is small enough for Redis to keep as one compact string.
--
--   job:BLOCK           the job's body, which never changes
--   large:BLOCK         its metadata and payload, if they are too large for the body
--   place:BLOCK         its attempt record, if it is running or has succeeded: see job.lua
--   status:BLOCK        everything else that can change; a usual job has no status: see status.lua
--   ordering:BLOCK      whether it is urgent, and its sequence, if it has either: see ordering.lua
--   result:BLOCK, progress:BLOCK, checkpoint:BLOCK

--#include call

local Column = {BLOCK_SIZE = 64}

-- A job's field in its block's hash is one byte. The first job of a block has this byte, and the others count up.
local FIRST_FIELD = 64

local block_names = {} -- by number, because formatting one takes about as long as a command

function Column.redis_key(column, block)
  local name = block_names[block]
  if not name then
    name = digits(block)
    block_names[block] = name
  end
  return root .. column .. ':' .. name
end

function Column.block_of(id)
  return math.floor(id / Column.BLOCK_SIZE)
end

-- Returns the Redis key and the field of a job's value.
function Column.locate(column, id)
  return Column.redis_key(column, Column.block_of(id)), string.char(FIRST_FIELD + id % Column.BLOCK_SIZE)
end

-- Returns false if the job has no value in the column.
function Column.get(column, id)
  return call('HGET', Column.locate(column, id))
end

function Column.put(column, id, value)
  local redis_key, field = Column.locate(column, id)
  call('HSET', redis_key, field, value)
end

function Column.delete(column, id)
  call('HDEL', Column.locate(column, id))
end

-- Iterates over the blocks that a range of ids touches. It yields each block, and the range's first and last id in it.
function Column.blocks(first, last)
  return function()
    if first > last then return nil end
    local block = Column.block_of(first)
    local from = first
    first = (block + 1) * Column.BLOCK_SIZE
    return block, from, math.min(last, first - 1)
  end
end

local whole_block_fields -- computed at most once

-- Returns the fields of a range of ids that lie in one block. The caller must not change the list.
function Column.fields(from, to)
  local is_whole_block = to - from + 1 == Column.BLOCK_SIZE
  if is_whole_block and whole_block_fields then return whole_block_fields end

  local fields = {}
  for id = from, to do
    fields[id - from + 1] = string.char(FIRST_FIELD + id % Column.BLOCK_SIZE)
  end
  if is_whole_block then
    whole_block_fields = fields
  end
  return fields
end

-- Stores value_of(id) for each id of a range, and skips the ids for which it returns nil.
function Column.fill(column, first, last, value_of)
  for block, from, to in Column.blocks(first, last) do
    local args = {}
    local n = 0
    for id = from, to do
      local value = value_of(id)
      if value then
        args[n + 1] = string.char(FIRST_FIELD + id % Column.BLOCK_SIZE)
        args[n + 2] = value
        n = n + 2
      end
    end
    if n > 0 then
      call('HSET', Column.redis_key(column, block), unpack(args))
    end
  end
end

-- Returns all values of a block, by id.
function Column.read_block(column, block)
  local stored = call('HGETALL', Column.redis_key(column, block))
  local id_offset = block * Column.BLOCK_SIZE - FIRST_FIELD
  local values = {}
  for i = 1, #stored, 2 do
    values[id_offset + stored[i]:byte()] = stored[i + 1]
  end
  return values
end
