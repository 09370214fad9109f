#!lua flags=no-writes
-- Looks at a hundred or so jobs. It returns the jobs that match a store.Filter, the id after which to go on or 0 at
-- the end, and a history. The history is that of the one job that is asked for, and is empty without with_history.

--#include job
--#include lease

-- How much work this script may still do. Looking at a job's body costs 1.
local budget = 750
local LOAD_COST = 5
local BLOCK_COST = 3 -- searching a segment for one fingerprint costs 1

-- Reads a list of strings, after its length.
local function list_arg()
  local list = {}
  for i = 1, number_arg() do
    list[i] = text_arg()
  end
  return list
end

-- Reads a set of strings, after its size. It returns nil for an empty set, which matches anything.
local function set_arg()
  local size = number_arg()
  if size == 0 then return nil end
  local set = {}
  for _ = 1, size do
    set[text_arg()] = true
  end
  return set
end

local low_id = number_arg()
local high_id = number_arg()
local newest_first = flag_arg()
local limit = number_arg()
local bytes_left = number_arg()
local with_bytes = flag_arg()
local with_history = flag_arg()
local only_unusual = flag_arg() -- only a job that has a status can match
local error_text = text_arg()
local only_with_error = flag_arg()
local earliest = number_arg()
local latest = number_arg()
local unique_name = text_arg() -- '' matches any job
local fingerprint_column = text_arg()
local fingerprints = list_arg() -- unless it is empty, only a job that has one of these in that column can match
local queues = set_arg()
local keys = set_arg()
local kinds = set_arg()
local states = set_arg()
-- Any further arguments are ids, which are looked at in place of the range from low_id to high_id.

local found = {}
local worker_names = {} -- by lease id

local function has_unique_name(body, kind_at)
  local stored_name = Status.read_unique_name(body, kind_at)
  -- A stored name can go on with a qualifier: see lib/unique.lua.
  return stored_name and stored_name:match('^[^\31]*') == unique_name
end

local function body_matches(body)
  if not (queues or keys or kinds or unique_name ~= '') then return true end
  local queue_name, lane_name, kind_at = Status.read_address(body)
  if queues and not queues[queue_name] then return false end
  if keys and not keys[lane_name:sub(3)] then return false end
  if unique_name ~= '' and not has_unique_name(body, kind_at) then return false end
  if not kinds then return true end

  local kind = unpack_from('s', body, kind_at)
  if kind == '' then kind = queue_name end
  return kinds[kind]
end

local function status_matches(job)
  if states and not states[job.state] then return false end
  if only_with_error and job.error == '' then return false end
  if not job.error:find(error_text, 1, true) then return false end
  return earliest <= job.updated_at and job.updated_at <= latest
end

local function add_to_page(job)
  local worker = nil
  if job.lease_id then
    worker = worker_names[job.lease_id] or Lease.load(job.lease_id).worker
    worker_names[job.lease_id] = worker
  end
  local exported = Job.export(job, with_bytes, worker, Job.is_cancelling(job))
  found[#found + 1] = exported
  for _, part in ipairs(exported) do
    bytes_left = bytes_left - #part
  end
end

-- Adds a job to the page if it exists and matches. It reports whether the script may go on.
local function visit(id, body)
  budget = budget - 1
  if body and body_matches(body) then
    budget = budget - LOAD_COST
    local job = Job.load(id, body)
    if status_matches(job) then
      add_to_page(job)
    end
  end
  return budget > 0 and #found < limit and bytes_left > 0
end

-- Each of the next functions returns the id at which it has had to stop, or nil if it has got to its end.

local function visit_given_ids()
  while args_read < #ARGV do
    local id = number_arg()
    if not visit(id, Column.get('job', id)) then return id end
  end
  return nil
end

local function visit_block(block)
  budget = budget - BLOCK_COST
  local from = math.max(low_id, block * Column.BLOCK_SIZE)
  local to = math.min(high_id, (block + 1) * Column.BLOCK_SIZE - 1)
  local direction = 1
  if newest_first then
    from, to = to, from
    direction = -1
  end

  local statuses = only_unusual and Column.read_block('status', block)
  if not only_unusual or next(statuses) then
    local bodies = Column.read_block('job', block)
    for id = from, to, direction do
      local is_candidate = bodies[id] and (not only_unusual or statuses[id])
      if is_candidate and not visit(id, bodies[id]) then return id end
    end
  end
  if budget <= 0 then return to end
  return nil
end

-- Looks at all jobs in the blocks that a range of ids touches.
local function visit_range(first, last)
  local low_block = Column.block_of(first)
  local high_block = Column.block_of(last)
  local max_blocks = math.ceil(budget / BLOCK_COST)
  local blocks
  if newest_first then
    blocks = call('ZREVRANGEBYSCORE', root .. 'blocks', high_block, low_block, 'LIMIT', 0, max_blocks)
  else
    blocks = call('ZRANGEBYSCORE', root .. 'blocks', low_block, high_block, 'LIMIT', 0, max_blocks)
  end
  for _, block in ipairs(blocks) do
    local stopped_at = visit_block(tonumber(block))
    if stopped_at then return stopped_at end
  end
  return nil
end

local function visit_candidates(ids)
  table.sort(ids)
  for i = 1, #ids do
    local id = newest_first and ids[#ids + 1 - i] or ids[i]
    if low_id <= id and id <= high_id and not visit(id, Column.get('job', id)) then return id end
  end
  return nil
end

-- Returns the first segment that has jobs, from a given one on in the order of the listing, or nil.
local function occupied_segment(from)
  local blocks
  if newest_first then
    local last_block = Column.block_of((from + 1) * Fingerprint.SEGMENT_SIZE - 1)
    blocks = call('ZREVRANGEBYSCORE', root .. 'blocks', last_block, '-inf', 'LIMIT', 0, 1)
  else
    local first_block = Column.block_of(from * Fingerprint.SEGMENT_SIZE)
    blocks = call('ZRANGEBYSCORE', root .. 'blocks', first_block, '+inf', 'LIMIT', 0, 1)
  end
  return blocks[1] and Fingerprint.segment_of(blocks[1] * Column.BLOCK_SIZE)
end

-- Looks at the jobs that have one of the fingerprints, and at all jobs of the segments whose fingerprints do not tell.
local function visit_fingerprinted()
  local gap_first, gap_last = Fingerprint.gap()
  local low_segment = Fingerprint.segment_of(low_id)
  local high_segment = Fingerprint.segment_of(math.min(high_id, stored_number))
  local segment = newest_first and high_segment or low_segment
  while segment and low_segment <= segment and segment <= high_segment do
    local first = segment * Fingerprint.SEGMENT_SIZE
    local last = first + Fingerprint.SEGMENT_SIZE - 1
    local lacks_fingerprints = gap_first and gap_first <= last and first <= gap_last
    local ids, has_string = Fingerprint.find(fingerprint_column, segment, fingerprints)
    local stopped_at
    if ids and not lacks_fingerprints then
      stopped_at = visit_candidates(ids)
    else
      stopped_at = visit_range(math.max(first, low_id), math.min(last, high_id))
    end
    if stopped_at then return stopped_at end

    segment = newest_first and segment - 1 or segment + 1
    if not has_string then -- Many segments may have been emptied.
      segment = occupied_segment(segment)
    end
    budget = budget - #fingerprints
    if segment and budget <= 0 then return newest_first and first or last end
  end
  return nil
end

local stopped_at
if args_read < #ARGV then
  stopped_at = visit_given_ids()
elseif fingerprints[1] then
  stopped_at = visit_fingerprinted()
else
  stopped_at = visit_range(low_id, high_id)
end

local history = {}
if with_history and found[1] then
  -- The limit is 1, so the script has stopped at the job that it found.
  history = call('LRANGE', Job.events_key(stopped_at), 0, -1)
end
return {{}, found, stopped_at or 0, history}
