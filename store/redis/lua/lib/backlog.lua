--#include status

-- Caps on backlogs.
--
--   capped    set: the queues that have any, for arrive.lua

-- Returns the caps that a range of new jobs would pass, but for those whose terms have an admission.
-- Each is its queue, its limit, the jobs waiting, those being added, and its key if it has one.
local function overflows(first, last, body_of, terms)
  local adding, found = {}, {}
  for id = first, last do
    if not (terms[id] and terms[id].admission) then
      local name, lane_name = status.address(body_of(id), 1)
      local q, of = queue.open(name), lane_name:sub(3)
      adding[q] = adding[q] or {}
      adding[q][of] = (adding[q][of] or 0) + 1
    end
  end

  local function check(q, most, waiting, jobs, name)
    if most > 0 and waiting + jobs > most then found[#found + 1] = {q.name, most, waiting, jobs, name} end
  end
  for q, by_key in pairs(adding) do
    local total = 0
    for name, jobs in pairs(by_key) do
      total = total + jobs
      local k = (q.rules.capped > 0 or q.rules.each_key.backlog > 0) and key.open(q, name)
      if k and key.limits(k).backlog > 0 then
        local waiting = k.scheduled
        for _, l in ipairs(lane.of_key(q, name)) do waiting = waiting + l.ready end
        check(q, key.limits(k).backlog, waiting, jobs, name)
      end
    end
    check(q, q.rules.own.backlog, q.scheduled + q.ready, total)
  end
  return found
end
