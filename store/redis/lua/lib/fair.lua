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

-- Takes one job from the first of heap, a binary heap of the tier's least runnable
-- lanes, and puts the heap in order again.
function fair.serve(t, heap)
  local l, size, step = heap[1], #heap, fair.stride(t.weight)
  l.pass = l.pass + fair.stride(l.weight)
  if l.pass > t.top then t.top = l.pass end
  if l.ready > 1 then
    l.ready, t.ready = l.ready - 1, t.ready - 1
  else
    fair.change(t, l, 0, false)
    l, size = table.remove(heap), size - 1
    if size == 0 then return end
  end

  local at, child = 1, 2
  while child <= size do
    if child < size and fair.before(heap[child + 1], heap[child]) then child = child + 1 end
    if fair.before(l, heap[child]) then break end
    heap[at], at, child = heap[child], child, 2 * child
  end
  heap[at] = l

  l = heap[1]
  t.level = math.max(t.level, l.pass, math.min(t.level + step, l.pass + fair.stride(l.weight) - 1))
end
