package redis

import (
	"context"
	"time"

	"github.com/weir/weir/internal/store"
)

// sweepRounds is the most times that one sweep runs each of sweepSteps.
const sweepRounds = 10

// sweepSteps are the steps of lua/sweep.lua that a sweep repeats while they have more to do.
var sweepSteps = []string{"leases", "expire", "keys", "names", "queues"}

// Sweep returns what it has done in the partitions that answered, even if it also returns an error.
func (e *engine) Sweep(ctx context.Context, req store.SweepRequest) (store.Swept, error) {
	parts, err := inEach(e.partitions, func(p *partition) (partitionSwept, error) { return p.sweep(ctx, req) })
	var all store.Swept
	for _, part := range parts {
		all.Stalled = append(all.Stalled, part.Stalled...)
		all.Expired = append(all.Expired, part.Expired...)
		all.Finished = append(all.Finished, part.Finished...)
		all.More = all.More || part.More
		all.SetBack = max(all.SetBack, part.SetBack)
	}
	if err != nil || !parts[e.home().index].hasPermits {
		return all, err
	}

	// This comes last, because a lease ends in each of its partitions separately.
	more, err := e.sweepPermits(ctx)
	if more {
		all.More = true
		_, err = e.home().runSweepStep(ctx, "unfinished")
	}
	return all, err
}

// partitionSwept is what a sweep has done in one partition.
type partitionSwept struct {
	store.Swept
	hasPermits bool // The sweep has begun, and the partition has semaphores or buckets to look at.
}

func (p *partition) sweep(ctx context.Context, req store.SweepRequest) (partitionSwept, error) {
	begun, err := p.runSweepStep(ctx, "begin", req.Interval.Microseconds())
	if err != nil || !begun.more {
		return partitionSwept{}, err
	}

	swept := partitionSwept{Swept: store.Swept{SetBack: begun.setBack}, hasPermits: begun.hasPermits}
	unfinished := false
	for _, step := range sweepSteps {
		if req.Brief && step == "queues" {
			continue
		}
		more, err := p.repeatSweepStep(ctx, step, &swept.Swept)
		if err != nil {
			return swept, err
		}
		unfinished = unfinished || more
	}
	if unfinished {
		swept.More = true
		_, err = p.runSweepStep(ctx, "unfinished")
	} else if begun.lacksFingerprints {
		err = p.fingerprintOlderJobs(ctx)
	}
	return swept, err
}

// repeatSweepStep runs a step up to sweepRounds times, and adds what it does to swept. It reports whether the step
// still has more to do.
func (p *partition) repeatSweepStep(ctx context.Context, step string, swept *store.Swept) (more bool, err error) {
	for range sweepRounds {
		result, err := p.runSweepStep(ctx, step)
		if err != nil {
			return false, err
		}
		switch step {
		case "leases":
			swept.Stalled = append(swept.Stalled, result.moved...)
		case "expire":
			swept.Expired = append(swept.Expired, result.moved...)
		case "queues":
			swept.Finished = append(swept.Finished, result.finished...)
		}
		if !result.more {
			return false, nil
		}
	}
	return true, nil
}

// sweepResult is the reply of lua/sweep.lua.
type sweepResult struct {
	more     bool
	moved    []store.Job // the jobs that have stalled or expired
	setBack  time.Duration
	finished []store.FinishedStats

	hasPermits        bool
	lacksFingerprints bool
}

// runSweepStep runs lua/sweep.lua once. The first argument is the name of a step.
func (p *partition) runSweepStep(ctx context.Context, args ...any) (result sweepResult, err error) {
	r, err := p.run(ctx, p.call("sweep", args...))
	if err != nil {
		return sweepResult{}, err
	}
	result.more = r.bool()
	for jobs := r.list(); len(jobs) > 0; {
		job := p.readJob(jobs.list())
		result.moved = append(result.moved, job.Brief())
	}
	result.setBack = r.micros()
	for sets := r.list(); len(sets) > 0; {
		result.finished = append(result.finished, readFinishedStats(sets.list()))
	}
	result.hasPermits = r.bool()
	result.lacksFingerprints = r.bool()
	return result, nil
}

func readFinishedStats(r reply) (stats store.FinishedStats) {
	stats.Queue = r.text()
	stats.State = store.State(r.text())
	stats.Count = r.int()
	stats.OldestAge = r.micros()
	stats.Retention = readRetention(&r)
	return stats
}
