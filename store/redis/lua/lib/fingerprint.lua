-- Fingerprints let a listing find the jobs of a key or of a unique name without reading other jobs. fingerprint.go
-- describes them.
--
--   key_fingerprints:SEGMENT     string: the fingerprints of the keys of a segment of consecutive ids, in order
--   name_fingerprints:SEGMENT    the same for unique names
--
-- The fingerprint of the empty key and of a missing name is zero, and a string that would have only zeros is not
-- stored. Once few of a segment's jobs are left, its strings are replaced by SPARSE, and a listing reads those jobs
-- instead.
--
-- Programs of format 1 write no fingerprints. These fields of the meta hash tell which jobs may lack them:
--
--   fingerprinted          the last value of the counter that was drawn by a program that writes fingerprints
--   gap_first, gap_last    a range that covers the earlier jobs without fingerprints, until a sweep has added those

--#include column

local Fingerprint = {}

--#on_demand Fingerprint

Fingerprint.SEGMENT_SIZE = 1024 -- arrive.lua has this and FINGERPRINT_SIZE too
local FINGERPRINT_SIZE = 2
local NO_FINGERPRINT = '\0\0'
local SEGMENT_BLOCKS = Fingerprint.SEGMENT_SIZE / Column.BLOCK_SIZE
local MAX_SPARSE_BLOCKS = 2
local SPARSE = '*'

function Fingerprint.segment_of(id)
  return math.floor(id / Fingerprint.SEGMENT_SIZE)
end

local function count_blocks(segment)
  local first_block = segment * SEGMENT_BLOCKS
  return call('ZCOUNT', root .. 'blocks', first_block, first_block + SEGMENT_BLOCKS - 1)
end

-- Reports whether a segment's string can take fingerprints for jobs that were added some time ago.
local function takes_late_fingerprints(redis_key, segment)
  return count_blocks(segment) > 0 and call('STRLEN', redis_key) ~= #SPARSE
end

-- Stores the fingerprints of consecutive jobs in the column "key_fingerprints" or "name_fingerprints". is_late says
-- that the jobs are not new.
function Fingerprint.write(column, first, fingerprints, is_late)
  local at = 1
  while at <= #fingerprints do
    local segment = Fingerprint.segment_of(first)
    local offset = first % Fingerprint.SEGMENT_SIZE
    local part = fingerprints:sub(at, at + (Fingerprint.SEGMENT_SIZE - offset) * FINGERPRINT_SIZE - 1)
    local redis_key = Column.redis_key(column, segment)
    if part:find('%Z') and (not is_late or takes_late_fingerprints(redis_key, segment)) then
      call('SETRANGE', redis_key, offset * FINGERPRINT_SIZE, part)
    end
    at = at + #part
    first = (segment + 1) * Fingerprint.SEGMENT_SIZE
  end
end

-- Returns fingerprints in which those at some indexes are zero. The indexes count from 0, and rise.
function Fingerprint.without(fingerprints, indexes)
  local parts = {}
  local at = 1
  for i, index in ipairs(indexes) do
    parts[i] = fingerprints:sub(at, index * FINGERPRINT_SIZE)
    at = (index + 1) * FINGERPRINT_SIZE + 1
  end
  parts[#parts + 1] = fingerprints:sub(at)
  return table.concat(parts, NO_FINGERPRINT)
end

-- Frees the fingerprints of a block's segment as far as possible, after the block's last job has been erased.
function Fingerprint.trim(block)
  local segment = math.floor(block / SEGMENT_BLOCKS)
  local key_fingerprints = Column.redis_key('key_fingerprints', segment)
  local name_fingerprints = Column.redis_key('name_fingerprints', segment)
  local blocks_left = count_blocks(segment)
  if blocks_left == 0 then
    call('DEL', key_fingerprints, name_fingerprints)
  elseif blocks_left <= MAX_SPARSE_BLOCKS and segment < Fingerprint.segment_of(last_number) then
    call('SET', key_fingerprints, SPARSE, 'XX')
    call('SET', name_fingerprints, SPARSE, 'XX')
  end
end

-- Returns the first and last id of the range in which jobs may lack their fingerprints, or nil if there is none.
function Fingerprint.gap()
  local stored = call('HMGET', meta_key, 'gap_first', 'gap_last')
  local first = tonumber(stored[1])
  if fingerprinted_number == stored_number then return first, tonumber(stored[2]) end
  return first or fingerprinted_number + 1, stored_number
end

-- Returns the ids in a segment that have one of some distinct fingerprints, in no order. Their jobs need not exist. It
-- returns nil if the segment is sparse. The second result is whether the segment has a string.
function Fingerprint.find(column, segment, fingerprints)
  local stored = call('GET', Column.redis_key(column, segment))
  if not stored then return {}, false end
  if stored == SPARSE then return nil, true end

  local ids = {}
  for _, fingerprint in ipairs(fingerprints) do
    local at = stored:find(fingerprint, 1, true)
    while at do
      if (at - 1) % FINGERPRINT_SIZE == 0 then
        ids[#ids + 1] = segment * Fingerprint.SEGMENT_SIZE + (at - 1) / FINGERPRINT_SIZE
      end
      at = stored:find(fingerprint, at + 1, true)
    end
  end
  return ids, true
end
