#!lua
-- Adds one job that is ready and not large, and returns its id. A script spends far
-- longer defining its functions than on one job, so this one leaves the job's lane to
-- the next that changes anything. It returns nothing once enough are waiting for that,
-- or if the queue has a cap.

--#include call

local BLOCK, FIELD, MAX_ARRIVALS = 64, 64, 100 -- the first two as in shelf.lua
local body, id = text_arg(), next_number()
local name, block = unpack_from('s', body), math.floor(id / BLOCK)
if arrivals == MAX_ARRIVALS or any_capped and call('SISMEMBER', root .. 'capped', name) == 1 then return {{}} end

call('HSET', meta_key, 'format', format, 'number', digits(id), 'arrivals', digits(arrivals + 1), 'last_queue', name)
call('HSET', root .. 'job:' .. digits(block), string.char(FIELD + id % BLOCK), pack('>I7', now) .. body)
if arrivals == 0 or id % BLOCK == 0 then call('ZADD', root .. 'blocks', block, block) end

if arrivals > 0 and name == last_queue then return {{}, id} end -- its workers have been told, and have yet to come
publish('work', name)
return {{'work ' .. name}, id}
