-- The arithmetic of package fair, which gives the reasons. It touches no key.

local fair = {}

function fair.stride(weight) return math.max(1, math.floor(27720000000000 / weight)) end

function fair.runnable(l) return l.ready > 0 and not l.paused end

function fair.before(a, b) return a.pass < b.pass or a.pass == b.pass and a.ticket < b.ticket end

-- Keeps the tier's sums as a lane enters or leaves the order.
function fair.change(t, l, ready, paused)
  local was = fair.runnable(l)
  if was then t.weight, t.ready = t.weight - l.weight, t.ready - l.ready end
  l.ready, l.paused = ready, paused
  if fair.runnable(l) then
    t.weight, t.ready = t.weight + l.weight, t.ready + ready
    if not was then l.pass = math.max(l.pass, t.level) end
  end
  if t.ready == 0 then t.level = math.max(t.level, t.top) end
end

function fair.add(t, l, seq)
  if l.ready == 0 then l.ticket = seq end
  fair.change(t, l, l.ready + 1, l.paused)
end

function fair.put_back(t, l, seq)
  fair.add(t, l, seq)
  if l.pass > t.level then l.pass = math.max(l.pass - fair.stride(l.weight), t.level) end
end

function fair.configure(t, l, weight, paused)
  if fair.runnable(l) then t.weight = t.weight + weight - l.weight end
  if l.pass > t.level or fair.runnable(l) and weight > l.weight then
    l.pass = t.level + math.modf((l.pass - t.level) * l.weight / weight)
    t.top = math.max(t.top, l.pass)
  end
  l.weight = weight
  fair.change(t, l, l.ready, paused)
end
