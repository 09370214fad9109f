package store

import (
	"cmp"
	"slices"
)

// Overflow describes a cap on a backlog that an enqueue would have exceeded.
type Overflow struct {
	Queue   string  // empty if the cap is a tenant's, over all queues
	Key     *string // nil if the cap is the queue's
	Limit   int     // the cap
	Waiting int     // jobs that were already in the backlog
	Adding  int     // jobs that the enqueue would have added to it
}

// Covers reports whether a job counts against the cap.
func (o *Overflow) Covers(job *Body) bool {
	return (o.Queue == "" || job.Queue == o.Queue) && (o.Key == nil || job.Key == *o.Key)
}

// FullError refuses an enqueue. It lists every cap that would have been exceeded.
type FullError []Overflow

func (FullError) Error() string { return ErrFull.Error() }
func (FullError) Unwrap() error { return ErrFull }

// Refuse returns a [FullError] for the overflows, or nil if there are none. It sorts the
// slice in place, with the caps of keys before the caps of queues.
func Refuse(overflows []Overflow) error {
	if len(overflows) == 0 {
		return nil
	}
	slices.SortFunc(overflows, func(a, b Overflow) int {
		switch {
		case a.Key != nil && b.Key != nil:
			return cmp.Or(cmp.Compare(a.Queue, b.Queue), cmp.Compare(*a.Key, *b.Key))
		case a.Key != nil:
			return -1
		case b.Key != nil:
			return +1
		default:
			return cmp.Compare(a.Queue, b.Queue)
		}
	})
	return FullError(overflows)
}

// Backlogs is what [CheckBacklogs] needs from a store written in Go. A limit of 0 means that
// there is no cap, and the store need not count the waiting jobs. Parked jobs are in no backlog.
type Backlogs interface {
	// QueueBacklog returns a queue's backlog and cap, and whether any of its keys may have a cap.
	QueueBacklog(queue string) (waiting, limit int, keysCapped bool)
	// KeyBacklog returns a key's backlog and cap.
	KeyBacklog(queue, key string) (waiting, limit int)
}

// CheckBacklogs returns a [FullError] if the jobs that the plans add would exceed a cap.
func CheckBacklogs(specs []Spec, plans []Plan, b Backlogs) error {
	type scope struct {
		queue, key string
		ofKey      bool
	}
	adding := map[scope]int{}
	var limit int
	var keysCapped bool
	for i := range specs {
		s := &specs[i]
		if i == 0 || s.Queue != specs[i-1].Queue {
			_, limit, keysCapped = b.QueueBacklog(s.Queue)
		}
		if plans[i].Admission != Added || s.Uncapped {
			continue
		}
		if limit > 0 {
			adding[scope{queue: s.Queue}]++
		}
		if keysCapped {
			adding[scope{queue: s.Queue, key: s.Key, ofKey: true}]++
		}
	}

	var overflows []Overflow
	for s, n := range adding {
		o := Overflow{Queue: s.queue, Adding: n}
		if s.ofKey {
			o.Key = &s.key
			o.Waiting, o.Limit = b.KeyBacklog(s.queue, s.key)
		} else {
			o.Waiting, o.Limit, _ = b.QueueBacklog(s.queue)
		}
		if o.Limit > 0 && o.Waiting+n > o.Limit {
			overflows = append(overflows, o)
		}
	}
	return Refuse(overflows)
}
