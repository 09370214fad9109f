package dispatch

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/weir/weir/internal/store"
)

const (
	// The window holds the jobs that should start within its horizon. The
	// horizon stretches to cover a few exchanges, or it could never fill.
	minHorizon = 20 * time.Millisecond
	maxHorizon = 100 * time.Millisecond
	// A job that has not started after maxWait is handed back, so that it does
	// not sit behind slow jobs while another worker is idle.
	maxWait        = 250 * time.Millisecond
	maxWindowBytes = 8 << 20
)

// window holds the jobs of one queue that are claimed and have no slot yet.
type window struct {
	jobs   []*Job    // most urgent first
	oldest time.Time // no job arrived before this

	// pace is about how many quick jobs finished within the last horizon. Slow
	// jobs do not count: several that end together say nothing of the next 20 ms.
	pace    float64
	quick   int // finished since pacedAt
	pacedAt time.Time
}

func (d *Desk) horizon() time.Duration { return min(max(minHorizon, 3*d.lease.roundTrip), maxHorizon) }

// shortfall is how many jobs to claim ahead for q. The window refills only when
// it is half empty, so that claims are large.
func (d *Desk) shortfall(q *queue, now time.Time) int {
	q.pace = q.pace*math.Exp(-float64(now.Sub(q.pacedAt))/float64(d.horizon())) + float64(q.quick)
	q.quick, q.pacedAt = 0, now

	target := min(int(q.pace), d.config.Window)
	if 2*len(q.jobs) > target || 2*d.windowJobs > d.config.Window || 2*d.windowBytes > maxWindowBytes {
		return 0
	}
	return target - len(q.jobs)
}

// admit adds a job behind those that are at least as urgent.
func (d *Desk) admit(j *Job) {
	q := j.queue
	at := len(q.jobs)
	if at == 0 {
		q.oldest = j.Arrived
	} else if q.jobs[at-1].Priority > j.Priority {
		at, _ = slices.BinarySearchFunc(q.jobs, int(j.Priority)+1, func(e *Job, p int) int {
			return cmp.Compare(int(e.Priority), p)
		})
	}
	q.jobs = slices.Insert(q.jobs, at, j)
	d.count(j, +1)
}

func (d *Desk) pop(q *queue) *Job {
	j := q.jobs[0]
	q.jobs[0], q.jobs = nil, q.jobs[1:]
	d.count(j, -1)
	return j
}

func (d *Desk) count(j *Job, sign int) {
	d.windowJobs += sign
	d.windowBytes += sign * j.Size()
}

// evictStale hands back q's window if a job has been in it for too long, and
// reports whether it did. All of it goes, or newer jobs would pass older ones.
func (d *Desk) evictStale(q *queue, now time.Time) bool {
	if len(q.jobs) == 0 || now.Sub(q.oldest) < maxWait {
		return false
	}
	q.oldest = slices.MinFunc(q.jobs, func(a, b *Job) int { return a.Arrived.Compare(b.Arrived) }).Arrived
	if now.Sub(q.oldest) < maxWait {
		return false
	}
	d.evict(q, func(*Job) bool { return true })
	q.pace, q.quick, q.returning = 0, 0, true
	return true
}

// evict hands back the jobs in q's window that match.
func (d *Desk) evict(q *queue, match func(*Job) bool) {
	q.jobs = slices.DeleteFunc(q.jobs, func(j *Job) bool {
		if !match(j) {
			return false
		}
		d.count(j, -1)
		d.settle(j, store.Outcome{Verdict: store.Release})
		return true
	})
}
