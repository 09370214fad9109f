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
