package sqlite

import "github.com/weir/weir/internal/store"

type queue struct {
	queueRow
	name  string
	saved queueRow

	work, ended bool // whether there is a notice to send
}

type queueRow struct {
	counts                  store.Counts
	settings                store.QueueSettings
	workSignal, endedSignal int64
}

// queue returns the named queue. One that is missing is stored only if it changes.
func (t *txn) queue(name string) *queue {
	if q := t.queues[name]; q != nil {
		return q
	}
	q := &queue{name: name}
	c, keep := &q.counts, &q.settings.Retention
	t.row("get_queue", args{"name": name},
		&c.Scheduled, &c.Ready, &c.Running, &c.Succeeded, &c.Failed, &c.Cancelled, &c.Expired,
		&q.settings.Paused, &keep.Keep, &keep.KeepFailed, &keep.KeepCount, &q.workSignal, &q.endedSignal)
	q.saved, t.queues[name] = q.queueRow, q
	return q
}

// saveQueues writes the queues that have changed, and notes their notices.
func (t *txn) saveQueues() {
	for _, q := range t.queues {
		if q.work {
			q.workSignal = t.signal(store.Work, q)
		}
		if q.ended {
			q.endedSignal = t.signal(store.Ended, q)
		}
		if q.queueRow == q.saved {
			continue
		}
		c, keep := &q.counts, &q.settings.Retention
		t.exec("put_queue", args{
			"name": q.name, "scheduled": c.Scheduled, "ready": c.Ready, "running": c.Running,
			"succeeded": c.Succeeded, "failed": c.Failed, "cancelled": c.Cancelled, "expired": c.Expired,
			"paused": q.settings.Paused, "keep": int64(keep.Keep), "keep_failed": int64(keep.KeepFailed), "keep_count": keep.KeepCount,
			"work_signal": q.workSignal, "ended_signal": q.endedSignal,
		})
	}
	clear(t.queues)
}

func (t *txn) signal(topic store.Topic, q *queue) int64 {
	t.notices = append(t.notices, store.Notice{Topic: topic, Queue: q.name})
	t.meta.lastSignal++
	return t.meta.lastSignal
}

func (q *queue) retention() store.Retention { return q.settings.Retention.Or(store.DefaultRetention) }

func (t *txn) keySettings(queue, key string) store.KeySettings {
	s := store.DefaultKeySettings
	t.row("get_key", args{"queue": queue, "key": key}, &s.Weight, &s.Paused)
	return s
}
