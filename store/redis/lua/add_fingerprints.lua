#!lua flags=allow-oom
-- One step of fingerprinting the jobs that programs of format 1 have added. It stores the fingerprints of the range
-- that the previous step has returned. It returns the first and last id of the next range, or nothing if no job is
-- left.

--#include fingerprint

local MAX_RANGE = 2 * Fingerprint.SEGMENT_SIZE

local done_first = number_arg() -- 0 in the first step
local done_last = number_arg()
local key_fingerprints = text_arg()
local name_fingerprints = text_arg()

local first, last = Fingerprint.gap()
if not first then return {{}} end
save_number()

if done_first <= first and first <= done_last then -- Otherwise another process has got further.
  Fingerprint.write('key_fingerprints', done_first, key_fingerprints, true)
  Fingerprint.write('name_fingerprints', done_first, name_fingerprints, true)
  first = done_last + 1
end

local block = call('ZRANGEBYSCORE', root .. 'blocks', Column.block_of(first), '+inf', 'LIMIT', 0, 1)[1]
if block then
  first = math.max(first, block * Column.BLOCK_SIZE)
end
if not block or first > last then
  call('HDEL', meta_key, 'gap_first', 'gap_last')
  return {{}}
end
call('HSET', meta_key, 'gap_first', digits(first))
return {{}, first, math.min(last, first + MAX_RANGE - 1)}
