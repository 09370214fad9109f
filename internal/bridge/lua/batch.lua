-- Begins each script that takes entries out of the source and stages them as a batch.
--
-- A batch is a list: the source's id, its own id and the key that it came from, and
-- then a score, a period and a text for each entry. A queue has at most one.

local batch, staged, identity, from = unpack(KEYS)
local queue, random = ARGV[1], ARGV[2]
local room, room_bytes = tonumber(ARGV[3]), tonumber(ARGV[4])
local first_own_argument = 5

if redis.call('EXISTS', batch) == 1 then return end

-- This deletes nothing, but a server that is out of memory lets a script go on
-- once it has written. Such a server is the one that most needs emptying.
redis.call('DEL', batch)
redis.call('HSETNX', identity, 'id', random)
-- The count keeps the ids apart even if this call is sent twice.
local number = redis.call('HINCRBY', identity, 'batches', 1)
local header = {redis.call('HGET', identity, 'id'), random .. number, from}

-- A page of a timetable is stale for a queue once a batch has been taken since it was
-- read. An entry that it lists could then be mistaken for a later one that is identical.
local latest = from .. ' ' .. queue
local function is_stale(batches_then)
  return tonumber(redis.call('HGET', identity, latest) or 0) > tonumber(batches_then)
end

local function has_room() return room > 0 and room_bytes > 0 end

local function use_room(text) room, room_bytes = room - 1, room_bytes - #text end

-- Takes a score, a period and a text for each of some entries.
-- A script has no rollback, so an entry is staged before it is removed.
local function stage(...)
  if header then
    redis.call('HSET', identity, latest, number)
    redis.call('SADD', staged, queue)
    redis.call('RPUSH', batch, unpack(header))
    header = nil
  end
  redis.call('RPUSH', batch, ...)
end

