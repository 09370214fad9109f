#!lua flags=allow-oom
-- Gives tags to jobs, and returns for each whether its job exists. It leaves the rest for another call once it has
-- copied many bytes into messages.

--#include move
--#include change

local bytes_left = number_arg()
-- Each further argument is a packed id, followed by a packed tag.

local function subscribe(job, packed_tag)
  if not Move.is_finished(job) then return Tag.subscribe(job.id, packed_tag) end

  local output = job.error
  if job.state == 'succeeded' then
    output = Column.get('result', job.id) or ''
  end
  bytes_left = bytes_left - #output
  Tag.report_ending(job, packed_tag, output)
end

local found = {}
while args_read < #ARGV and bytes_left > 0 do
  local packed = text_arg()
  local id, tag_at = unpack_from('>I7', packed)
  local job = Job.load(id)
  if job then
    subscribe(job, packed:sub(tag_at))
  end
  found[#found + 1] = job and 1 or 0
end
return finish(found)
