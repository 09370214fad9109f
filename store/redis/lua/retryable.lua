#!lua flags=no-writes
-- Takes ids, and returns the ids of the jobs that an operator's retry would act on.

--#include unique

local function is_retryable(job)
  if job.state == 'ready' or job.state == 'running' or Move.is_held(job) then return false end
  return not job.unique_name or Unique.may_retry(job)
end

local ids = {}
while args_read < #ARGV do
  local job = Job.load(number_arg())
  if job and is_retryable(job) then
    ids[#ids + 1] = job.id
  end
end
return {{}, ids}
