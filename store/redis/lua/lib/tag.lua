-- Tags let a listing find the jobs of a key or of a unique name without reading other jobs. tag.go describes them.
--
--   key_tags:SEGMENT     string: the tags of the keys of a segment of consecutive ids, in order
--   name_tags:SEGMENT    the same for unique names
--
-- The tag of the empty key and of a missing name is zero, and a string that would have only zeros is not stored. Once
-- few of a segment's jobs are left, its strings are replaced by SPARSE, and a listing reads those jobs instead.
--
-- Programs of format 1 write no tags. These fields of the meta hash tell which jobs may lack them:
--
--   tagged                           the last value of the counter that was drawn by a program that writes tags
--   untagged_first, untagged_last    a range that covers the earlier jobs without tags, until a sweep has tagged them

--#include column

local Tag = {}

--#on_demand Tag

Tag.SEGMENT_SIZE = 1024 -- arrive.lua has this and TAG_SIZE too
local TAG_SIZE = 2
local NO_TAG = '\0\0'
local SEGMENT_BLOCKS = Tag.SEGMENT_SIZE / Column.BLOCK_SIZE
local MAX_SPARSE_BLOCKS = 2
local SPARSE = '*'

function Tag.segment_of(id)
  return math.floor(id / Tag.SEGMENT_SIZE)
end

local function count_blocks(segment)
  local first_block = segment * SEGMENT_BLOCKS
  return call('ZCOUNT', root .. 'blocks', first_block, first_block + SEGMENT_BLOCKS - 1)
end

-- Reports whether a segment's string can take tags for jobs that were added some time ago.
local function takes_late_tags(redis_key, segment)
  return count_blocks(segment) > 0 and call('STRLEN', redis_key) ~= #SPARSE
end

-- Stores the tags of consecutive jobs in the column "key_tags" or "name_tags". is_late says that the jobs are not new.
function Tag.write(column, first, tags, is_late)
  local at = 1
  while at <= #tags do
    local segment = Tag.segment_of(first)
    local offset = first % Tag.SEGMENT_SIZE
    local part = tags:sub(at, at + (Tag.SEGMENT_SIZE - offset) * TAG_SIZE - 1)
    local redis_key = Column.redis_key(column, segment)
    if part:find('%Z') and (not is_late or takes_late_tags(redis_key, segment)) then
      call('SETRANGE', redis_key, offset * TAG_SIZE, part)
    end
    at = at + #part
    first = (segment + 1) * Tag.SEGMENT_SIZE
  end
end

-- Returns tags in which those at some indexes are zero. The indexes count from 0, and rise.
function Tag.without(tags, indexes)
  local parts = {}
  local at = 1
  for i, index in ipairs(indexes) do
    parts[i] = tags:sub(at, index * TAG_SIZE)
    at = (index + 1) * TAG_SIZE + 1
  end
  parts[#parts + 1] = tags:sub(at)
  return table.concat(parts, NO_TAG)
end

-- Frees the tags of a block's segment as far as possible, after the block's last job has been erased.
function Tag.trim(block)
  local segment = math.floor(block / SEGMENT_BLOCKS)
  local key_tags = Column.redis_key('key_tags', segment)
  local name_tags = Column.redis_key('name_tags', segment)
  local blocks_left = count_blocks(segment)
  if blocks_left == 0 then
    call('DEL', key_tags, name_tags)
  elseif blocks_left <= MAX_SPARSE_BLOCKS and segment < Tag.segment_of(last_number) then
    call('SET', key_tags, SPARSE, 'XX')
    call('SET', name_tags, SPARSE, 'XX')
  end
end

-- Returns the first and last id of the range in which jobs may lack their tags, or nil if there is none.
function Tag.untagged_range()
  local stored = call('HMGET', meta_key, 'untagged_first', 'untagged_last')
  local first = tonumber(stored[1])
  if tagged_number == stored_number then return first, tonumber(stored[2]) end
  return first or tagged_number + 1, stored_number
end

-- Returns the ids in a segment that have one of some distinct tags, in no order. Their jobs need not exist. It returns
-- nil if the segment is sparse. The second result is whether the segment has a string.
function Tag.find(column, segment, tags)
  local stored = call('GET', Column.redis_key(column, segment))
  if not stored then return {}, false end
  if stored == SPARSE then return nil, true end

  local ids = {}
  for _, tag in ipairs(tags) do
    local at = stored:find(tag, 1, true)
    while at do
      if (at - 1) % TAG_SIZE == 0 then
        ids[#ids + 1] = segment * Tag.SEGMENT_SIZE + (at - 1) / TAG_SIZE
      end
      at = stored:find(tag, at + 1, true)
    end
  end
  return ids, true
end
