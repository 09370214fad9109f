-- Selects jobs from the lanes of one band, in fair order. It gives the same order as fair.Band.Select.
--
-- The lanes wait in a line that is sorted by Fair.precedes. A lane that has been served mostly belongs at the back of
-- the line. If it is due again sooner, it waits in a binary heap instead.

--#include fair

local Select = {}

-- Serves lanes until take refuses, or no lane is runnable.
--
--   line                the band's first runnable lanes, in order
--   take(lane)          takes the lane's next job, or returns false. A lane whose capacity it lowers to 0 is blocked
--   has_caps            whether to look at each lane's ready_at_cap. A lane with that many jobs left gives no more
--   run_length(lane)    how many jobs the lane gets in a row, or 0 to stop. Without this function it gets one
--
-- The loop runs for every job that is claimed, so its steps are not functions of their own.
local function select_jobs(band, line, take, has_caps, run_length)
  for _, lane in ipairs(line) do
    lane.stride = Fair.stride(lane.weight)
  end
  local band_stride = Fair.stride(band.weight)
  local heap = {}
  local first = 1 -- the line goes from line[first] to line[last]
  local last = #line

  local lane = line[1]
  while lane do
    if run_length and not Select.start_run(band, lane, take, run_length(lane)) then return end
    if not take(lane) then return end
    if lane == heap[1] then
      Select.heap_pop(heap)
    else
      first = first + 1
    end

    -- Charge the lane for the job.
    local pass = lane.pass + lane.stride
    local max_pass = pass + lane.stride
    lane.pass = pass
    if max_pass > band.max_pass then band.max_pass = max_pass end
    local virtual_time = band.virtual_time + band_stride

    -- Put the lane back in the order, unless it is out of jobs or of capacity, or has reached its cap.
    local spent_lane = nil
    if lane.ready == 1 then
      Fair.change(band, lane, 0, 0)
      band_stride = Fair.stride(band.weight)
    else
      lane.ready = lane.ready - 1
      band.ready = band.ready - 1
      if lane.capacity == 0 or (has_caps and lane.ready == lane.ready_at_cap) then
        spent_lane = lane
      elseif first > last or pass > line[last].pass or Fair.precedes(line[last], lane) then
        last = last + 1
        line[last] = lane
      else
        Select.heap_push(heap, lane)
      end
    end

    -- Find the lane to serve next.
    lane = line[first]
    if heap[1] and (not lane or Fair.precedes(heap[1], lane)) then
      lane = heap[1]
    end

    -- Advance the virtual time, but keep it within one job of the least lane. A spent lane still counts for that,
    -- because fair.Band.Select takes it out only afterwards.
    local least = lane
    if spent_lane and (not lane or Fair.precedes(spent_lane, lane)) then
      least = spent_lane
    end
    if least then
      if virtual_time >= least.pass + least.stride then
        virtual_time = least.pass + least.stride - 1
      elseif virtual_time < least.pass then
        virtual_time = least.pass
      end
      if virtual_time > band.virtual_time then band.virtual_time = virtual_time end
    end

    if spent_lane and spent_lane.capacity == 0 then
      Fair.change(band, spent_lane, spent_lane.ready, Fair.FULL)
      band_stride = Fair.stride(band.weight)
    end
  end
end

--#on_demand Select

function Select.heap_push(heap, lane)
  local at = #heap + 1
  while at > 1 do
    local parent = (at - at % 2) / 2
    if Fair.precedes(heap[parent], lane) then break end
    heap[at] = heap[parent]
    at = parent
  end
  heap[at] = lane
end

-- Removes heap[1].
function Select.heap_pop(heap)
  local lane = table.remove(heap)
  local size = #heap
  if size == 0 then return end

  local at = 1
  local child = 2
  while child <= size do
    if child < size and Fair.precedes(heap[child + 1], heap[child]) then
      child = child + 1
    end
    if Fair.precedes(lane, heap[child]) then break end
    heap[at] = heap[child]
    at = child
    child = 2 * child
  end
  heap[at] = lane
end

-- Serves all but the last job of a lane's run, and reports whether the selection is to go on.
function Select.start_run(band, lane, take, length)
  for _ = 2, length do
    if not take(lane) then return false end
    lane.pass = lane.pass + lane.stride
    lane.ready = lane.ready - 1
    band.ready = band.ready - 1
    band.max_pass = math.max(band.max_pass, lane.pass)
  end
  return length > 0
end
