package sqlite

import "github.com/weir/weir/internal/store"

// queue caches a row of weir_queue, and collects the notices that the call owes to its watchers.
type queue struct {
	queueRow
	name  string
	saved queueRow // what the row has

	notifyWork  bool
	notifyEnded bool
	// unblocked says that jobs which a limit held back may now run. Workers are
	// notified of that only if the call leaves such jobs unclaimed.
	unblocked bool
}

type queueRow struct {
	store.Meter
	counts      store.Counts
	settings    store.QueueSettings // without ShareJobs, which is in weir_share_jobs
	limitedKeys limitedKeys
	workSignal  int64 // the number of the latest notice of store.Work: see txn.signal
	endedSignal int64 // the number of the latest notice of store.Ended
	// takesDeposits says that a program of format 1 has set its flag for sharing time. Any call that
	// writes clears the flag, or such a program would go on counting deposits that lanes no longer have.
	takesDeposits bool
}

// limitedKeys counts a queue's keys that have limits of their own. While there are
// none, claims and enqueues need not read any key.
type limitedKeys struct {
	Slowed int `json:"slowed,omitzero"` // with a concurrency or a rate
	Capped int `json:"capped,omitzero"` // with a cap on the backlog
}

// count adds a key with these limits (+1), or takes it away (-1).
func (n *limitedKeys) count(limits store.Limits, delta int) {
	if limits.Slows() {
		n.Slowed += delta
	}
	if limits.Backlog > 0 {
		n.Capped += delta
	}
}

// mayNeedPermits reports whether any of the queue's jobs could be under a limit.
func (q *queue) mayNeedPermits() bool {
	return q.limitedKeys.Slowed > 0 || q.settings.NeedsPermits(&store.BlankKey.KeySettings)
}

// retention returns the queue's retention, with the defaults filled in.
func (q *queue) retention() store.Retention { return q.settings.Retention.Or(store.DefaultRetention) }

// queue returns the named queue. A queue that is missing gets a row only if the call changes it.
func (t *txn) queue(name string) *queue {
	if q := t.queues[name]; q != nil {
		return q
	}
	q := &queue{name: name}
	c := &q.counts
	retention := &q.settings.Retention
	t.row("get_queue", args{"name": name},
		&c.Scheduled, &c.Ready, &c.Running, &c.Succeeded, &c.Failed, &c.Cancelled, &c.Expired,
		&q.settings.Paused, &retention.Keep, &retention.KeepFailed, &retention.KeepCount,
		queueLimitsColumn{&q.queueRow}, &q.Permits, &q.NextAllowedAt, &q.workSignal, &q.endedSignal)
	q.saved = q.queueRow
	q.takesDeposits = false
	t.queues[name] = q
	return q
}

// saveQueues turns the queues' flags into notices, writes the queues that have changed, and empties the cache.
func (t *txn) saveQueues() {
	for _, q := range t.queues {
		if q.notifyWork || (q.unblocked && q.counts.Ready > 0) {
			q.workSignal = t.signal(store.Work, q)
		}
		if q.notifyEnded {
			q.endedSignal = t.signal(store.Ended, q)
		}
		if q.queueRow != q.saved {
			t.putQueue(q)
		}
	}
	clear(t.queues)
}

func (t *txn) putQueue(q *queue) {
	t.exec("put_queue", args{
		"name":         q.name,
		"scheduled":    q.counts.Scheduled,
		"ready":        q.counts.Ready,
		"running":      q.counts.Running,
		"succeeded":    q.counts.Succeeded,
		"failed":       q.counts.Failed,
		"cancelled":    q.counts.Cancelled,
		"expired":      q.counts.Expired,
		"paused":       q.settings.Paused,
		"keep":         int64(q.settings.Retention.Keep),
		"keep_failed":  int64(q.settings.Retention.KeepFailed),
		"keep_count":   q.settings.Retention.KeepCount,
		"limits":       queueLimitsValue(&q.queueRow),
		"seats":        q.Permits,
		"turn":         q.NextAllowedAt,
		"work_signal":  q.workSignal,
		"ended_signal": q.endedSignal,
	})
}

// signal adds a notice for the watchers in this process, and returns a new number for it.
// The caller stores the number in the queue's row, where other processes look for it.
func (t *txn) signal(topic store.Topic, q *queue) int64 {
	t.notices = append(t.notices, store.Notice{Topic: topic, Queue: q.name})
	t.meta.lastSignal++
	return t.meta.lastSignal
}
