--#include status

-- A job, put together from the shelves.
--
--   events:ID      list: its history
--   stops:LEASE    hash: id -> "cancel" or "delete", for held jobs that are to stop

local job = {}
local HOLD, SUCCESS = '>c1I7I7I7I7', '>c1I7I7'

function job.hold_record(lease_id, token, claimed_at, started_at) return pack(HOLD, 'h', lease_id, token, claimed_at, started_at) end

function job.success_record(started_at, at) return pack(SUCCESS, 's', started_at, at or now) end

function job.stops_key(lease_id) return root .. 'stops:' .. digits(lease_id) end

-- Jobs mostly move together. So the field "*" is for all of a block's jobs that have
-- none of their own, and an empty record is no place.
function job.set_place(first, last, record)
  for block, from, to in shelf.parts(first, last) do
    if to - from + 1 == shelf.BLOCK then
      call('DEL', shelf.key('place', block))
      call('HSET', shelf.key('place', block), '*', record)
    else
      shelf.fill('place', from, to, function() return record end)
    end
  end
end

--#on_demand job

function job.events_key(id) return root .. 'events:' .. digits(id) end

local function get_place(id)
  local key, field = shelf.slot('place', id)
  local found = call('HMGET', key, field, '*')
  return found[1] or found[2] or ''
end

local function read_place(j, place)
  local _
  if place:sub(1, 1) == 's' then
    _, j.started_at, j.finished_at = unpack_from(SUCCESS, place)
    j.state, j.spent, j.error = 'succeeded', j.spent + 1, ''
  else
    _, j.lease, j.token, j.claimed_at, j.started_at = unpack_from(HOLD, place)
    j.state = 'running'
  end
  j.updated_at = math.max(j.updated_at, j.claimed_at or 0, j.started_at, j.finished_at)
end

-- Returns nil if there is no such job. body is its body, if the caller has read it.
function job.load(id, body)
  body = body or shelf.get('job', id)
  if not body then return nil end
  local j = status.usual(id, unpack_from('>I7', body))
  local at
  j.queue, j.lane, at = status.address(body)
  local _, flags, policy_at = unpack_from('sB', body, at)
  j.name, j.period, at = status.name(body, at)
  j.body, j.large, j.size, j.max_stalls = body, flags >= status.LARGE, #body, 3
  if flags % 2 == status.OWN_POLICY then j.max_stalls = unpack_from('>I4', body, policy_at) end
  if j.large then j.size = unpack_from('>I4', body, at) end

  local stored, place = shelf.get('status', id), get_place(id)
  if stored then status.read(j, stored) end
  if place ~= '' then read_place(j, place) end
  return j
end

function job.is_cancelling(j) return j.lease ~= nil and call('HEXISTS', job.stops_key(j.lease), j.id) == 1 end

-- Returns what job.go reads: the numbers, packed, and then the strings.
function job.export(j, with_bytes, worker, cancelling)
  local function bytes(name, if_any) return with_bytes and if_any and shelf.get(name, j.id) or '' end
  return {
    pack('>I7I7I7I7I7I7I4I4BBBI7', j.id, j.run_at, j.updated_at, j.expires_at, j.started_at, j.finished_at,
      j.spent, j.stalls, j.suspect and 1 or 0, cancelling and 1 or 0, j.fresh and 1 or 0, j.behind),
    j.state, j.error, worker or '', j.body, bytes('large', j.large),
    bytes('result', j.state == 'succeeded'), bytes('progress', j.unusual), bytes('checkpoint', j.checkpoint_size > 0),
  }
end

-- Deletes a range of jobs that are out of the books.
function job.erase(first, last)
  for block, from, to in shelf.parts(first, last) do
    local fields, unusual = shelf.fields(from, to), false
    local function drop(name)
      local key = shelf.key(name, block)
      return #fields == shelf.BLOCK and call('DEL', key) or call('HDEL', key, unpack(fields))
    end
    for i, stored in ipairs(call('HMGET', shelf.key('status', block), unpack(fields))) do
      if stored then unusual = call('DEL', job.events_key(from + i - 1)) end
    end
    for _, name in ipairs(unusual and {'status', 'progress', 'checkpoint'} or {}) do drop(name) end
    for _, name in ipairs({'job', 'large', 'place', 'result'}) do drop(name) end
    if call('EXISTS', shelf.key('job', block)) == 0 then
      call('DEL', shelf.key('place', block))
      call('ZREM', root .. 'blocks', block)
    end
  end
end
