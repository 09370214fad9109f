-- Swapping records. A record is a stored, versioned value: a schedule, or an internal record such as a pin. The Redis
-- keys are named after schedules, but hold all records.
--
--   schedules         hash: name -> the record's version, its receipt, and a value that only Go reads: see record.go
--   schedule_names    sorted as text: the names
--   ticks             the names, scored by when the record is next due

--#include call

local CONFLICT = 'WEIRCONFLICT the schedule has changed'
local RECEIPT_LAYOUT = '>I7B' -- a job's id and its admission

-- Reads a list of swaps from the arguments, after its length. It returns nil if any of the records does not have the
-- version that its swap expects.
local function read_swaps()
  local swaps = {}
  local names = {}
  for i = 1, number_arg() do
    swaps[i] = {
      name = text_arg(),
      old_version = number_arg(), -- 0 if the record must not exist
      new_version = number_arg(),
      next_at = number_arg(),
      job_position = number_arg(), -- of the job whose receipt the record keeps, from 1, or 0 for no job
      value = text_arg(), -- empty to delete the record
    }
    names[i] = swaps[i].name
  end

  for from = 1, #names, MAX_COMMAND_ARGS do
    local to = math.min(#names, from + MAX_COMMAND_ARGS - 1)
    for i, stored in ipairs(call('HMGET', root .. 'schedules', unpack(names, from, to))) do
      local version = stored and unpack_from('>I7', stored) or 0
      if version ~= swaps[from + i - 1].old_version then return nil end
    end
  end
  return swaps
end

-- Writes or deletes the records of swaps. first_id and admissions are as add_jobs returns them.
local function write_swaps(swaps, first_id, admissions)
  local receipts = {[0] = pack(RECEIPT_LAYOUT, 0, 0)} -- by job position, except for the jobs that were simply added
  for _, entry in ipairs(admissions) do
    local index, admission, id = unpack(entry)
    receipts[index + 1] = pack(RECEIPT_LAYOUT, id, admission)
  end

  local deleted = {}
  local never_due = {}
  for _, swap in ipairs(swaps) do
    local is_deleted = swap.value == ''
    if is_deleted then
      deleted[#deleted + 1] = swap.name
    else
      local receipt = receipts[swap.job_position] or pack(RECEIPT_LAYOUT, first_id + swap.job_position - 1, 0)
      call('HSET', root .. 'schedules', swap.name, pack('>I7', swap.new_version) .. receipt .. swap.value)
      if swap.old_version == 0 then
        call('ZADD', root .. 'schedule_names', 0, swap.name)
      end
    end

    if is_deleted or swap.next_at == 0 then
      never_due[#never_due + 1] = swap.name
    else
      call('ZADD', root .. 'ticks', swap.next_at, swap.name)
    end
  end
  call_in_parts('HDEL', root .. 'schedules', deleted)
  call_in_parts('ZREM', root .. 'schedule_names', deleted)
  call_in_parts('ZREM', root .. 'ticks', never_due)
  call('HSET', meta_key, 'format', oldest_format)
end
