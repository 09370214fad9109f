package redis

import "github.com/weir/weir/internal/store"

// readJob reads what Job.export in lua/lib/job.lua returns.
func (p *partition) readJob(r reply) (job store.Job) {
	numbers := r.packed()
	job.ID = p.id(numbers.number())
	job.RunAt = numbers.time()
	job.UpdatedAt = numbers.time()
	job.ExpiresAt = numbers.time()
	job.StartedAt = numbers.time()
	job.FinishedAt = numbers.time()
	job.Spent = numbers.count()
	job.Stalls = numbers.count()
	job.Suspect = numbers.bool()
	job.Cancelling = numbers.bool()
	job.Fresh = numbers.bool()
	job.Parked = numbers.bool()
	job.Attached = numbers.bool()
	if predecessor := numbers.number(); predecessor != 0 {
		job.Predecessor = p.id(predecessor)
	}

	job.State = store.State(r.text())
	job.Error = r.text()
	job.Worker = r.text()
	body := r.packed()
	largeContent := r.packed()
	readBody(&job, body, largeContent)
	job.Result = bytesOf(r.text())
	job.Progress = bytesOf(r.text())
	job.Checkpoint = bytesOf(r.text())

	ordering := r.packed()
	job.Urgent = ordering.bool()
	ordering.take(numberSize) // a position that only the scripts use
	job.Sequence = string(ordering)
	return job
}

// packOrdering returns what Ordering.read in lua/lib/ordering.lua reads, or nil for a job that has no ordering.
func packOrdering(urgent bool, sequence string) []byte {
	if !urgent && sequence == "" {
		return nil
	}
	b := make([]byte, 1+numberSize)
	if urgent {
		b[0] = 1
	}
	return append(b, sequence...)
}

// appendIDs appends the ids of the jobs whose numbers a script has listed.
func (p *partition) appendIDs(ids []int64, numbers reply) []int64 {
	for len(numbers) > 0 {
		ids = append(ids, p.id(numbers.int64()))
	}
	return ids
}

// readEvent reads an entry of a job's history, as add_event in lua/lib/move.lua writes it.
func readEvent(stored packed) (event store.Event) {
	event.At = stored.time()
	event.Attempt = stored.count()
	event.Type = store.EventType(stored.name())
	workerSize := stored.count()
	event.Worker = stored.take(workerSize)
	event.Error = string(stored)
	return event
}

// packEvent is the inverse of readEvent.
func packEvent(event store.Event) []byte {
	b := appendPacked(nil, microsOf(event.At), numberSize)
	b = appendPacked(b, int64(event.Attempt), countSize)
	b = appendName(b, string(event.Type))
	b = appendPacked(b, int64(len(event.Worker)), countSize)
	b = append(b, event.Worker...)
	return append(b, event.Error...)
}
