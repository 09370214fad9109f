-- The tags of jobs, and the messages that they ask for. internal/store/outbox.go gives the rules.
--
-- A run is a range of consecutive ids that have the same tags. It is one member of a set that is sorted as text: the
-- packed last id, the packed first id, and the tags as appendTag in outbox.go packs them.
--
--   success_tags     runs of the tags that jobs were added with, and that ask about successes
--   other_tags       runs of the rest of the tags that jobs were added with, which a success need not read
--   subscriptions    a run of one job and one tag for each tag that was added later
--
-- Only in subscriptions can several runs have the same job. Two fields of the meta hash spare later jobs a search:
--
--   last_tagged            the highest id that has ever had a tag
--   last_success_tagged    the same for the tags that ask about successes

--#include outbox

local Tag = {}

--#on_demand Tag

local BOUNDS_LAYOUT = '>I7I7'
local TAG_LAYOUT = '>BsI4c0' -- flags, topic and data

-- The values of store.TagFlags.
local ON_OPEN = 1
local ON_SUCCESS = 2
local ON_OTHER_END = 4
local MERGEABLE = 8
local HOLD_ON_RETRY = 16

local latest_search = {} -- by set, what next_run has found last; a change of the set clears it

local function has_flag(tag, flag)
  return tag.flags % (2 * flag) >= flag
end

-- Restates store.TagFlags.Wants.
local function wants(tag, change)
  if change == 'added' or change == 'retried' then return has_flag(tag, ON_OPEN) end
  if change == 'succeeded' then return has_flag(tag, ON_SUCCESS) end
  return has_flag(tag, ON_OTHER_END)
end

local function unpack_tags(packed)
  local tags = {}
  local at = 1
  while at <= #packed do
    local flags, topic, data, next_at = unpack_from(TAG_LAYOUT, packed, at)
    tags[#tags + 1] = {flags = flags, topic = topic, data = data, packed = packed:sub(at, next_at - 1)}
    at = next_at
  end
  return tags
end

local function unpack_run(member)
  local last, first, tags_at = unpack_from(BOUNDS_LAYOUT, member)
  return {first = first, last = last, packed = member:sub(tags_at), member = member}
end

-- Returns the bounds of the members whose runs end within a range of ids.
local function ending_within(first, last)
  return '[' .. pack('>I7', first), '(' .. pack('>I7', last + 1)
end

-- Returns the first run of a set that ends at an id or later, or nil. Scripts mostly go through ids in rising order,
-- so one search serves for all jobs of a long run, or of a long gap between runs.
local function next_run(set, id)
  local search = latest_search[set]
  if search and search.from <= id and (not search.run or id <= search.run.last) then return search.run end

  local member = call('ZRANGEBYLEX', root .. set, '[' .. pack('>I7', id), '+', 'LIMIT', '0', '1')[1]
  local run = member and unpack_run(member)
  latest_search[set] = {from = id, run = run}
  return run
end

-- Calls visit(tag, first, last) for each tag that a set has for a range of jobs, with those of the jobs that have it.
local function visit_set(set, first, last, visit)
  local head = next_run(set, first)
  if not head or head.first > last then return end

  local runs = {head}
  if head.last <= last then
    for i, member in ipairs(call('ZRANGEBYLEX', root .. set, ending_within(first, last))) do
      runs[i] = unpack_run(member)
    end
    local tail = runs[#runs].last < last and next_run(set, last + 1)
    if tail and tail.first <= last then
      runs[#runs + 1] = tail
    end
  end

  for _, run in ipairs(runs) do
    run.tags = run.tags or unpack_tags(run.packed)
    for _, tag in ipairs(run.tags) do
      visit(tag, math.max(first, run.first), math.min(last, run.last))
    end
  end
end

local function visit_tags(id, visit)
  visit_set('success_tags', id, id, visit)
  visit_set('other_tags', id, id, visit)
  visit_set('subscriptions', id, id, visit)
end

local function add_run(set, first, last, packed)
  call('ZADD', root .. set, '0', pack(BOUNDS_LAYOUT, last, first) .. packed)
  latest_search[set] = nil
end

-- Records in the meta hash that a job has a tag.
local function record_use(id, tag)
  local success_id = has_flag(tag, ON_SUCCESS) and id or 0
  if id <= last_tagged and success_id <= last_success_tagged then return end
  last_tagged = math.max(last_tagged, id)
  last_success_tagged = math.max(last_success_tagged, success_id)
  call('HSET', meta_key, 'last_tagged', digits(last_tagged), 'last_success_tagged', digits(last_success_tagged))
end

-- Tells a tag that a range of jobs have been added, or have succeeded with no result.
local function report_range(queue_name, tag, change, first, last)
  if not wants(tag, change) then return end
  if has_flag(tag, MERGEABLE) then return Outbox.merge(queue_name, tag, change, first, last) end
  for id = first, last do
    Outbox.add(queue_name, tag, change, id)
  end
end

-- Stores the tags of the newest jobs in one set. If the jobs before them have the same tags, their run grows.
local function add_to_set(set, queue_name, first, last, packed, is_unfinished)
  if packed == '' then return end
  for _, tag in ipairs(unpack_tags(packed)) do
    record_use(last, tag)
    if is_unfinished then
      report_range(queue_name, tag, 'added', first, last)
    end
  end

  local previous = next_run(set, first - 1)
  if previous and previous.packed == packed then
    call('ZREM', root .. set, previous.member)
    first = previous.first
  end
  add_run(set, first, last, packed)
end

-- Gives tags to a range of new jobs of one queue. Their ids must be above those of all jobs that have tags.
function Tag.add(queue_name, first, last, success_tags, other_tags, is_unfinished)
  add_to_set('success_tags', queue_name, first, last, success_tags, is_unfinished)
  add_to_set('other_tags', queue_name, first, last, other_tags, is_unfinished)
end

-- Gives a packed tag to an unfinished job, unless it has it already.
function Tag.subscribe(id, packed)
  local has_it = false
  local function compare(tag)
    has_it = has_it or tag.packed == packed
  end
  visit_set('success_tags', id, id, compare)
  visit_set('other_tags', id, id, compare)
  if has_it then return end

  record_use(id, unpack_tags(packed)[1])
  add_run('subscriptions', id, id, packed)
end

-- Tells a packed tag how a job has ended.
function Tag.report_ending(job, packed, output)
  local tag = unpack_tags(packed)[1]
  if wants(tag, job.state) then
    Outbox.add(job.queue_name, tag, job.state, job.id, output)
  end
end

-- Tells a job's tags of a change. output and was are as in Outbox.add.
function Tag.report(job, change, output, was)
  visit_tags(job.id, function(tag)
    if wants(tag, change) then
      Outbox.add(job.queue_name, tag, change, job.id, output, was)
    end
  end)
end

-- Tells the tags of a range of jobs that those have succeeded. The result is '' unless the range is a single job.
function Tag.report_successes(queue_name, first, last, result)
  local function report(tag, from, to)
    if result == '' then
      report_range(queue_name, tag, 'succeeded', from, to)
    elseif wants(tag, 'succeeded') then
      Outbox.add(queue_name, tag, 'succeeded', from, result)
    end
  end
  visit_set('success_tags', first, last, report)
  visit_set('subscriptions', first, last, report)
end

function Tag.holds_on_retry(id)
  local holds = false
  visit_tags(id, function(tag)
    holds = holds or has_flag(tag, HOLD_ON_RETRY)
  end)
  return holds
end

local function erase_from_set(set, first, last)
  local head = next_run(set, first)
  if not head or head.first > last then return 0 end
  local tail = next_run(set, last + 1)

  local removed = call('ZREMRANGEBYLEX', root .. set, ending_within(first, last))
  latest_search[set] = nil
  if tail and tail.first <= last then
    call('ZREM', root .. set, tail.member)
    add_run(set, last + 1, tail.last, tail.packed)
  end
  if head.first < first then
    add_run(set, head.first, first - 1, head.packed)
  end
  return removed
end

-- Deletes the tags of a range of jobs, and returns how many runs it has deleted.
function Tag.erase(first, last)
  local removed = erase_from_set('success_tags', first, last)
  removed = removed + erase_from_set('other_tags', first, last)
  return removed + erase_from_set('subscriptions', first, last)
end
