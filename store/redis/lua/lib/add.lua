-- Adding jobs. add_jobs reads these arguments, where each list comes after its length:
--
--   whether any job has a unique name
--   a list of the jobs' queues
--   a list of the jobs' bodies, without their times of creation
--   a list of options, for only those jobs that need any: see read_options
--   the fingerprints of the jobs' keys, and those of their unique names
--   a list of runs of jobs that have the same tags: see store_tags

--#include successor
--#include unique
--#include backlog

local BARRED = 'WEIRBARRED a record bars one of the jobs'

-- Reads a list of names from the arguments, after its length, and reports whether a record has any of them.
local function is_barred()
  for _ = 1, number_arg() do
    if call('HEXISTS', root .. 'schedules', text_arg()) == 1 then return true end -- see record.lua
  end
  return false
end

-- Returns the options of a job that has none in the arguments. Unique.plan can change them, and can add these:
--
--   admission       a store.Admission, unless the job is simply added
--   duplicate_of    the id of the job that has the name, if the new job is skipped
--   body            the body to store, if the job's name has been qualified
--
-- If the job has an ordering, its options also have the fields that Ordering.read sets.
local function default_options()
  return {
    run_at = now,
    expire_after = 0,
    on_duplicate = 0,
    max_wait = 0,
    large_content = '',
    predecessor = 0,
    waiting_since = now, -- max_wait counts from this time
  }
end

-- Returns the options in the arguments, by the id that their job will get.
local function read_options(first_id)
  local options_by_id = {}
  for _ = 1, number_arg() do
    local index = number_arg()
    local delay = number_arg()
    local run_at = number_arg()
    local options = default_options()
    options.run_at = math.max(now + delay, run_at, now)
    options.expire_after = number_arg()
    options.on_duplicate = number_arg()
    options.max_wait = number_arg()
    options.is_uncapped = flag_arg() or nil
    options.large_content = text_arg()
    local ordering = text_arg()
    if ordering ~= '' then
      Ordering.read(options, ordering)
    end
    options_by_id[first_id + index] = options
  end
  return options_by_id
end

-- Stores and indexes everything but the body of a job that has options.
local function add_with_options(queue, id, lane_name, body, options)
  local job = Status.usual(id, now)
  job.lane_name = lane_name
  job.size = #body + #options.large_content
  job.predecessor = options.predecessor
  job.run_at = options.run_at
  if options.max_wait > 0 then
    job.run_at = math.max(now, math.min(job.run_at, options.waiting_since + options.max_wait))
  end
  if options.ordering then
    Ordering.read(job, options.ordering)
    Ordering.write(job)
  end
  if job.sequence then
    Sequence.join(queue, job)
  end
  if job.run_at > now or job.predecessor > 0 then
    job.state = 'scheduled'
    job.seq = 0
    job.fresh = job.run_at ~= Status.NEVER
  end
  if options.expire_after > 0 then
    job.expires_at = job.run_at + options.expire_after
  end

  if job.state == 'scheduled' or job.urgent or options.expire_after > 0 then
    Status.write(job)
  end
  if options.large_content ~= '' then
    Column.put('large', id, options.large_content)
  end
  if options.admission then -- it replaces a waiting job
    Successor.pending[#Successor.pending + 1] = id
  end
  queue[job.state] = queue[job.state] + 1
  Status.index_waiting(queue, job, true)
end

-- Stores a range of new jobs, whose bodies are at ARGV[arg_offset + id]. It returns the admissions: see add_jobs.
local function store_jobs(first, last, arg_offset, options_by_id)
  local created_at = pack('>I7', now)
  local admissions = {}
  local indexed_up_to = -1 -- the last id of the last block that has been added to the set of blocks

  Column.fill('job', first, last, function(id)
    local body = ARGV[arg_offset + id]
    local options = options_by_id[id]
    if options and options.admission then
      admissions[#admissions + 1] = {id - first, options.admission, options.duplicate_of or id}
      if options.duplicate_of then return nil end
    end

    local queue_name, lane_name = Status.read_address(body, 1)
    local queue = Queue.open(queue_name)
    if options then
      body = options.body or body
      add_with_options(queue, id, lane_name, body, options)
    else
      queue.ready = queue.ready + 1
      Lane.push(queue, Lane.open(queue, lane_name), id, id, now, #body)
    end

    if id > indexed_up_to then
      local block = Column.block_of(id)
      call('ZADD', root .. 'blocks', block, block)
      indexed_up_to = (block + 1) * Column.BLOCK_SIZE - 1
    end
    return created_at .. body
  end)
  return admissions
end

-- Stores the next argument as the fingerprints of the new jobs, without those of the jobs that have been skipped.
local function store_fingerprints(column, first, admissions, options_by_id)
  local fingerprints = text_arg()
  if fingerprints == '' then return end
  local skipped = {}
  for _, entry in ipairs(admissions) do
    local index = entry[1]
    if options_by_id[first + index].duplicate_of then
      skipped[#skipped + 1] = index
    end
  end
  Fingerprint.write(column, first, Fingerprint.without(fingerprints, skipped))
end

-- Stores the tags in the arguments, without those of the jobs that have been skipped. A run of jobs comes as its queue,
-- the indexes of its first and last job, and the two strings of tags that Tag.add takes.
local function store_tags(first_id, any_may_be_skipped, options_by_id)
  for _ = 1, number_arg() do
    local queue_name = text_arg()
    local first = first_id + number_arg()
    local last = first_id + number_arg()
    local success_tags = text_arg()
    local other_tags = text_arg()
    local from = first -- the first job that has yet to get the tags
    if any_may_be_skipped then
      for id = first, last do
        local options = options_by_id[id]
        if options and options.duplicate_of then
          if from < id then Tag.add(queue_name, from, id - 1, success_tags, other_tags, true) end
          from = id + 1
        end
      end
    end
    if from <= last then Tag.add(queue_name, from, last, success_tags, other_tags, true) end
  end
end

-- Adds the jobs in the arguments, and returns the id of the first. It also returns a list for each job that was not
-- simply added: its index from 0, its admission, and the id for its receipt.
--
-- If a backlog cap is in the way, it adds no job, and returns 0 and the overflows.
local function add_jobs()
  local any_named = flag_arg()
  local any_capped = false
  for _ = 1, number_arg() do
    local queue = Queue.open(text_arg())
    if Limit.has_caps(queue.rules) then any_capped = true end
  end

  -- The bodies are left in ARGV, and are read from there by id.
  local count = number_arg()
  local first = last_number + 1
  local last = last_number + count
  local arg_offset = args_read - last_number
  args_read = args_read + count
  local function body_of(id)
    return ARGV[arg_offset + id]
  end
  local options_by_id = read_options(first)

  local name_commands = {}
  if any_named then
    name_commands = Unique.plan(first, last, body_of, function(id)
      options_by_id[id] = options_by_id[id] or default_options()
      return options_by_id[id]
    end)
  end
  if any_capped then
    local overflows = Backlog.overflows(first, last, body_of, options_by_id)
    if overflows[1] then return 0, overflows end
  end

  last_number = last
  for _, command in ipairs(name_commands) do
    call(unpack(command))
  end
  local admissions = store_jobs(first, last, arg_offset, options_by_id)
  store_fingerprints('key_fingerprints', first, admissions, options_by_id)
  store_fingerprints('name_fingerprints', first, admissions, options_by_id)
  store_tags(first, any_named, options_by_id)
  end_step()
  return first, admissions
end
