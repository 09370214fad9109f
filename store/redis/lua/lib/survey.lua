-- Finds the queues that have scheduled, ready or running jobs, without opening them.

--#include queue

local Survey = {}

--#on_demand Survey

local NO_JOBS = string.rep('\0', 3 * 7) -- a stored queue begins with those three counts

-- Returns the names of the queues that a lease's worker serves, in all partitions.
function Survey.queues_of(lease)
  local worker = cjson.decode(call('HGET', root .. 'workers', digits(lease.id)) or '{}')
  if type(worker.queues) ~= 'table' then return {} end
  return worker.queues
end

-- Returns those of the named queues that are occupied. The open queues must have been saved.
function Survey.occupied(names)
  -- A partition can have far fewer queues than the worker serves.
  if call('HLEN', queues_key) < #names / 2 then
    names = call('HKEYS', queues_key)
  end

  local occupied = {}
  for from = 1, #names, MAX_COMMAND_ARGS do
    local page = call('HMGET', queues_key, unpack(names, from, math.min(#names, from + MAX_COMMAND_ARGS - 1)))
    for i = 1, #page do
      if page[i] and page[i]:sub(1, #NO_JOBS) ~= NO_JOBS then
        occupied[#occupied + 1] = names[from + i - 1]
      end
    end
  end
  return occupied
end
