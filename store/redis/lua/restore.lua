#!lua
-- Makes a swap, and adds jobs with their pasts. It returns whether they have kept their
-- ids. restore.go gives the arguments.

--#include change
--#include schedule
--#include unique

local swaps = read_swaps()
if not swaps then return redis.error_reply(CONFLICT) end
local may_keep, first = flag_arg(), number_arg()
local keep = may_keep and first > last_number

local function read_job()
  local wanted, body = number_arg(), text_arg()
  last_number = keep and wanted or last_number + 1
  local j = job.load(last_number, body)
  j.state, j.run_at, j.updated_at, j.expires_at = text_arg(), number_arg(), number_arg(), number_arg()
  j.started_at, j.finished_at, j.spent, j.stalls = number_arg(), number_arg(), number_arg(), number_arg()
  j.suspect, j.fresh, j.error = flag_arg(), flag_arg(), text_arg()
  if j.state == 'scheduled' then j.seq = 0 end
  return j
end

while arg_at < #ARGV do
  local j = read_job()
  local q = queue.open(j.queue)
  for _, name in ipairs({'large', 'result', 'progress', 'checkpoint'}) do
    local bytes = text_arg()
    if bytes ~= '' then shelf.put(name, j.id, bytes) end
    j.checkpoint_size = #bytes -- which comes last
  end
  local usual, named = flag_arg(), flag_arg()
  for _ = 1, number_arg() do call('RPUSH', job.events_key(j.id), text_arg()) end
  if named then unique.take(q, j) end
  shelf.put('job', j.id, j.body)
  call('ZADD', root .. 'blocks', shelf.block(j.id), shelf.block(j.id))

  q[j.state] = q[j.state] + 1
  if move.is_waiting(j) then status.wait(q, j, true) else span.add(queue.key(q, j.state), pack('>I7', j.finished_at), j.id, j.id) end
  if j.state == 'succeeded' then job.set_place(j.id, j.id, job.success_record(j.started_at, j.finished_at)) end
  if not usual then status.write(j) end
end
write_swaps(swaps, 0, {})
return finish(keep and 1 or 0)
