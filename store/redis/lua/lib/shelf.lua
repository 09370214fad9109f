--#include call

-- A shelf maps job ids to strings. It is a hash for each block of consecutive ids,
-- small enough for Redis to keep it as one compact string. The shelves are:
--
--   job         its body, which never changes
--   large       its metadata and payload, if they are too large for the body
--   place       its hold or its success, if it has one: see job.set_place
--   status      all else that can change; the usual job has none
--   result, progress, checkpoint

local shelf = {BLOCK = 64}
local FIELD = 64 -- the byte that names a block's first job

function shelf.key(name, block) return root .. name .. ':' .. digits(block) end

function shelf.block(id) return math.floor(id / shelf.BLOCK) end

function shelf.slot(name, id) return shelf.key(name, shelf.block(id)), string.char(FIELD + id % shelf.BLOCK) end

function shelf.get(name, id) return call('HGET', shelf.slot(name, id)) end

function shelf.drop(name, id) return call('HDEL', shelf.slot(name, id)) end

function shelf.put(name, id, value)
  local key, field = shelf.slot(name, id)
  call('HSET', key, field, value)
end

-- Iterates over the parts of a range of ids that lie in one block each.
function shelf.parts(first, last)
  return function()
    if first <= last then
      local block, from = shelf.block(first), first
      first = (block + 1) * shelf.BLOCK
      return block, from, math.min(last, first - 1)
    end
  end
end

local whole_block

function shelf.fields(from, to)
  local whole = to - from + 1 == shelf.BLOCK
  if whole and whole_block then return whole_block end
  local fields = {}
  for id = from, to do fields[id - from + 1] = string.char(FIELD + id % shelf.BLOCK) end
  if whole then whole_block = fields end
  return fields
end

-- Stores value(id) for each id of a range, unless that is nil.
function shelf.fill(name, first, last, value)
  for block, from, to in shelf.parts(first, last) do
    local args, n = {}, 0
    for id = from, to do
      local v = value(id)
      if v then args[n + 1], args[n + 2], n = string.char(FIELD + id % shelf.BLOCK), v, n + 2 end
    end
    if n > 0 then call('HSET', shelf.key(name, block), unpack(args)) end
  end
end

-- Returns all of a block, by id.
function shelf.read(name, block)
  local all, found, base = call('HGETALL', shelf.key(name, block)), {}, block * shelf.BLOCK - FIELD
  for i = 1, #all, 2 do found[base + all[i]:byte()] = all[i + 1] end
  return found
end
