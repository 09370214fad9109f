#!lua flags=allow-oom
-- Describes a page of the queues that are named in the hash queues, or in the set share_jobs: see lib/steer.lua. It
-- takes the name of one of those, and a cursor of its scan. It returns the time, the next cursor, whether the set
-- exists, and the queues in the form that stats.go reads.

--#include change

local PAGE_SIZE = 200

local any_shares_jobs = call('EXISTS', root .. 'share_jobs')

local function describe(queue)
  local oldest_due_at = tonumber(call('ZRANGE', Queue.redis_key(queue, 'since'), 0, 0, 'WITHSCORES')[2]) or now
  local overage = tonumber(call('HGET', root .. 'overdrafts', queue.name)) or 0 -- see overage.lua
  return {
    queue.name,
    queue.scheduled, queue.ready, queue.running, queue.succeeded, queue.failed, queue.cancelled, queue.expired,
    queue.paused and 1 or 0, queue.runnable, oldest_due_at,
    queue.keep, queue.keep_failed, queue.keep_count,
    queue.permits, queue.next_allowed_at, queue.rules.stored,
    overage,
    any_shares_jobs == 1 and call('SISMEMBER', root .. 'share_jobs', queue.name) or 0,
  }
end

local source = text_arg()
local cursor = text_arg()
local is_hash = source == 'queues'
local next_cursor, entries = unpack(call(is_hash and 'HSCAN' or 'SSCAN', root .. source, cursor, 'COUNT', PAGE_SIZE))
local queues = {}
for i = 1, #entries, is_hash and 2 or 1 do
  queues[#queues + 1] = describe(Queue.open(entries[i]))
end
return {{}, now, next_cursor, any_shares_jobs, queues}
