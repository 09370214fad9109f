#!lua
-- A shortcut for adding one job that is ready, is not large, and has no unique name, ordering, tag or record that bars
-- it. It returns its id.
--
-- It exists because it makes a single enqueue much faster. A script defines its functions anew each time it runs, and
-- enqueue.lua spends far longer on that than on one job. So this script only stores the job's body. Such a job is an
-- arrival, and the next script that changes queues puts it in its lane.
--
-- It adds no job and returns no id if MAX_ARRIVALS jobs are waiting for that, or if the queue has a backlog cap. The
-- caller then uses enqueue.lua.
--
-- These fields of the meta hash serve it:
--
--   arrivals      how many of the latest jobs are arrivals
--   last_queue    the address of the latest arrival: its queue, a NUL, and the name of its lane
--   any_capped    whether any queue has a backlog cap

--#include call

local MAX_ARRIVALS = 100
-- These two are as in column.lua.
local BLOCK_SIZE = 64
local FIRST_FIELD = 64
-- These two are as in fingerprint.lua.
local SEGMENT_SIZE = 1024
local FINGERPRINT_SIZE = 2

local body = text_arg()
local key_fingerprint = text_arg()
local queue_name, priority, key_name = unpack_from('sc2s', body)
local address = queue_name .. '\0' .. priority .. key_name
if arrivals == MAX_ARRIVALS then return {{}} end
if any_queue_capped and call('SISMEMBER', root .. 'capped', queue_name) == 1 then return {{}} end

local id = next_number()
local block = digits(math.floor(id / BLOCK_SIZE))
save_number('arrivals', digits(arrivals + 1), 'last_queue', address)
call('HSET', root .. 'job:' .. block, string.char(FIRST_FIELD + id % BLOCK_SIZE), pack('>I7', now) .. body)
if arrivals == 0 or id % BLOCK_SIZE == 0 then
  call('ZADD', root .. 'blocks', block, block)
end
if key_fingerprint ~= '' then
  local segment = digits(math.floor(id / SEGMENT_SIZE))
  local offset = digits(id % SEGMENT_SIZE * FINGERPRINT_SIZE)
  call('SETRANGE', root .. 'key_fingerprints:' .. segment, offset, key_fingerprint)
end

-- If the previous arrival was for the same queue, its workers have had a notice and have yet to come. They still get
-- one about a lane's first job, since they may be skipping the lanes that they know of. since:QUEUE is in lane.lua.
if arrivals > 0 then
  if address == last_arrival_address then return {{}, id} end
  local is_same_queue = last_arrival_address:sub(1, #queue_name + 1) == queue_name .. '\0'
  if is_same_queue and call('ZSCORE', root .. 'since:' .. queue_name, priority .. key_name) then return {{}, id} end
end
publish('work', queue_name)
return {{'work ' .. queue_name}, id}
