-- The start of every script: it reads the common arguments and the clock, and checks the store's format.
--
-- KEYS[1] is the partition's meta hash. All other Redis keys of the partition have the same prefix, which the lists
-- of keys in these files leave out. KEYS[2] never exists. While a Cluster moves the partition's keys one by one, that
-- missing key makes both servers refuse the script before it has begun.
--
-- Times are Unix microseconds, and 0 means never. Numbers are packed as seven bytes, most significant first ('>I7'),
-- so they sort as text and stay exact up to 2^53. Never pass a number through tostring or "..", which keep only 14
-- digits.
--
-- A script replies with a list of notices for its own process, followed by its results.
--
-- A capitalized name, such as Lane, is a module. The same word in lower case is a value that the module works on.

local call = redis.call
local pack = struct.pack
local unpack_from = struct.unpack

local meta_key = KEYS[1]
local root = meta_key:sub(1, -#'meta' - 1) -- the prefix of the partition's Redis keys

-- unpack takes no more than 8,000 values, so longer commands are split at about this many.
local MAX_COMMAND_ARGS = 4000

-- Runs a command that takes a Redis key and then a list of values or of pairs. An empty list runs none.
local function call_in_parts(verb, redis_key, args)
  for from = 1, #args, MAX_COMMAND_ARGS do
    call(verb, redis_key, unpack(args, from, math.min(#args, from + MAX_COMMAND_ARGS - 1)))
  end
end

local args_read = 0

-- Returns the next argument.
local function text_arg()
  args_read = args_read + 1
  return ARGV[args_read]
end

-- Returns the next argument as a number, or nil if it is empty.
local function number_arg()
  return tonumber(text_arg())
end

local function flag_arg()
  return text_arg() == '1'
end

-- Formats an integer with all of its digits.
local function digits(n)
  return string.format('%d', n)
end

local program_format = text_arg() -- the latest format that the caller knows
local now = number_arg() -- only tests give a time
local origin = text_arg() -- identifies the caller in the notices that it publishes
local partition = text_arg() -- its index and the number of partitions, packed: see outbox.lua
if not now then
  local time = call('TIME')
  now = time[1] * 1000000 + time[2]
end

local meta = call('HMGET', meta_key,
  'format', 'number', 'heard_at', 'arrivals', 'last_queue', 'any_capped', 'any_ordering', 'fingerprinted',
  'last_tagged', 'last_success_tagged', 'last_attached')
local stored_format = meta[1]
local stored_number = tonumber(meta[2]) or 0 -- the last value of the counter: see next_number
local last_contact_at = tonumber(meta[3]) or 0 -- when any worker last called: see lease.lua
-- arrive.lua explains these three.
local arrivals = tonumber(meta[4]) or 0
local last_arrival_address = meta[5]
local any_queue_capped = meta[6] == '1'
local any_ordering = meta[7] == '1' -- whether any job has ever been urgent or in a sequence: see ordering.lua
local fingerprinted_number = tonumber(meta[8]) or 0 -- see fingerprint.lua
-- tag.lua explains the first two of these, and attachment.lua the third.
local last_tagged = tonumber(meta[9]) or 0
local last_success_tagged = tonumber(meta[10]) or 0
local last_attached = tonumber(meta[11]) or 0

-- The oldest format whose programs may work here. Scripts write it back, in case the server has been emptied.
local oldest_format = stored_format or program_format
if oldest_format ~= program_format and tonumber(oldest_format) > tonumber(program_format) then
  return redis.error_reply('WEIRFORMAT it needs version ' .. oldest_format ..
    ' of the format, and this program knows up to ' .. program_format)
end

local last_number = stored_number

-- One counter supplies both job ids and sequence numbers, which order the jobs of a lane. A job's id is also its
-- first sequence number.
local function next_number()
  last_number = last_number + 1
  return last_number
end

-- Stores the counter, together with any further fields of the meta hash. If a program of format 1 has drawn numbers
-- since the last time, it records that their jobs have no fingerprints.
local function save_number(...)
  if fingerprinted_number ~= stored_number then
    call('HSETNX', meta_key, 'gap_first', digits(fingerprinted_number + 1))
    call('HSET', meta_key, 'gap_last', digits(stored_number))
  end
  local number = digits(last_number)
  call('HSET', meta_key, 'format', oldest_format, 'number', number, 'fingerprinted', number, ...)
end

-- Sends a notice about a queue to other processes. A failure is ignored: the Redis user may have no right to the
-- channel, and a notice is only a hint.
local function publish(topic, queue_name)
  local namespace = root:sub(1, root:find('{', 1, true) - 1)
  redis.pcall('PUBLISH', namespace .. topic, origin .. queue_name)
end
