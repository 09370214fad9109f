-- Deletes a batch that has been delivered, and sets its bad entries aside. After the
-- queue and the batch's id, it takes a reason, a score, a period and a text for each.
-- It returns 0 if that has been done already.

local batch, staged, rejected = unpack(KEYS)
local queue, id = ARGV[1], ARGV[2]

if redis.call('LINDEX', batch, 1) ~= id then return 0 end
local from = redis.call('LINDEX', batch, 2)
redis.call('LLEN', rejected) -- fails, before any write, if the key is something else

local function optional(text) return text ~= '' and text or nil end

redis.call('SREM', staged, queue) -- first, for a server that is out of memory
for i = 3, #ARGV, 4 do
  redis.call('RPUSH', rejected, cjson.encode{
    from = from, reason = ARGV[i], score = optional(ARGV[i + 1]), period = optional(ARGV[i + 2]), entry = ARGV[i + 3],
  })
end
return redis.call('DEL', batch)
