package memory

import (
	"bytes"
	"context"

	"github.com/weir/weir/internal/store"
)

func (e *engine) Enqueue(ctx context.Context, tx store.Tx, specs []store.Spec) (receipts []store.Receipt, err error) {
	if store.TxOf(tx) != nil {
		return nil, errNoTx
	}
	err = e.atomically(ctx, func() error {
		if err := store.CheckBacklogs(specs, e); err != nil {
			return err
		}
		for _, s := range specs {
			s.Payload, s.Meta = bytes.Clone(s.Payload), bytes.Clone(s.Meta)
			e.lastID++
			j := &job{Job: store.NewJob(e.lastID, &s, e.now)}
			e.jobs[j.ID] = j
			e.ids.ReplaceOrInsert(j.ID)
			e.place(j)
			receipts = append(receipts, store.Receipt{ID: j.ID})
		}
		return nil
	})
	return receipts, err
}

func (e *engine) QueueBacklog(name string) (waiting, limit int, keysCapped bool) {
	q := e.queues[name]
	if q == nil {
		return 0, 0, false
	}
	return q.counts.Scheduled + q.counts.Ready, q.settings.Limits.Backlog, true
}

func (e *engine) KeyBacklog(queue, key string) (waiting, limit int) {
	q := e.queues[queue]
	k := q.key(key)
	for _, l := range q.lanes[key] {
		waiting += l.Ready
	}
	return waiting + k.Scheduled, q.settings.LimitsOf(&k.KeySettings).Backlog
}
