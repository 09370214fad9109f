package postgres

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/weir/weir/internal/store"
)

func (e *engine) Enqueue(ctx context.Context, tx store.Tx, specs []store.Spec) ([]store.Receipt, error) {
	ids, err := e.add(ctx, tx, specs)
	if err != nil {
		return nil, err
	}
	if queues := e.pile.add(specs); queues != nil {
		_ = e.row(ctx, e.own, call("tidy", version(), e.now(), queues)) // any claim or sweep makes up for it
	}
	receipts := make([]store.Receipt, len(ids))
	for i, id := range ids {
		receipts[i].ID = id
	}
	return receipts, nil
}

func (e *engine) add(ctx context.Context, tx store.Tx, specs []store.Spec) (ids []int64, err error) {
	args := e.columns(specs)
	var refusals []store.Overflow
	if tx != (store.Tx{}) {
		err = e.rowIn(ctx, tx, call("enqueue_in", args...), jsonColumn{&ids}, jsonColumn{&refusals})
		return ids, cmp.Or(err, store.Refuse(refusals))
	}

	if err = e.row(ctx, e.shared, call("enqueue", args...), &ids, &refusals); err != nil && mayHaveCommitted(err) {
		err = fmt.Errorf("%w: %w", store.ErrUncertain, err)
	}
	if err = cmp.Or(err, store.Refuse(refusals)); err != nil {
		return nil, err
	}
	for i := range specs {
		if i == 0 || specs[i].Queue != specs[i-1].Queue {
			e.Notify(store.Notice{Topic: store.Work, Queue: specs[i].Queue})
		}
	}
	return ids, nil
}

// mayHaveCommitted reports whether an enqueue that failed could have added its jobs.
func mayHaveCommitted(err error) bool {
	var refusal *pgconn.PgError
	switch {
	case errors.Is(err, store.ErrClosed), errors.As(err, new(unsentError)), pgconn.SafeToRetry(err):
		return false
	case !errors.As(err, &refusal), cmp.Or(refusal.SeverityUnlocalized, refusal.Severity) != "ERROR":
		return true // the connection has ended
	default:
		// After its commit the call can only be cancelled, or find the server in trouble.
		late := slices.ContainsFunc([]string{"53", "57", "58", "XX"}, func(class string) bool { return strings.HasPrefix(refusal.Code, class) })
		return late && !strings.Contains(refusal.Where, "add_jobs(")
	}
}

// columns returns the arguments of weir.add_jobs.
func (e *engine) columns(specs []store.Spec) []any {
	payloads := make([][]byte, len(specs))
	for i := range specs {
		payloads[i] = specs[i].Payload
	}
	var metas [][]byte
	for _, meta := range column(specs, func(s *store.Spec) string { return string(s.Meta) }) {
		metas = append(metas, []byte(meta))
	}
	return []any{
		version(), e.now(), payloads,
		column(specs, func(s *store.Spec) string { return s.Kind }),
		column(specs, func(s *store.Spec) string { return s.Queue }),
		column(specs, func(s *store.Spec) string { return s.Key }),
		column(specs, func(s *store.Spec) int16 { return s.Priority }),
		column(specs, func(s *store.Spec) int32 { return int32(s.Policy.Attempts) }),
		column(specs, func(s *store.Spec) int32 { return int32(s.Policy.MaxStalls) }),
		column(specs, func(s *store.Spec) int64 { return int64(s.Policy.Backoff) }),
		column(specs, func(s *store.Spec) int64 { return int64(s.Policy.Timeout) }),
		metas,
		column(specs, func(s *store.Spec) time.Duration { return s.Delay }),
		column(specs, func(s *store.Spec) time.Time { return time.UnixMicro(max(0, s.At.UnixMicro())) }),
		column(specs, func(s *store.Spec) time.Duration { return max(s.Expire, min(s.Expire, 1)*time.Microsecond) }),
	}
}

// column returns a field of each spec, or only the first if they are all the same.
func column[T comparable](specs []store.Spec, field func(*store.Spec) T) []T {
	values := []T{field(&specs[0])}
	for i := 1; i < len(specs); i++ {
		if field(&specs[i]) != values[0] {
			values = slices.Grow(values, len(specs))
			for j := 1; j < len(specs); j++ {
				values = append(values, field(&specs[j]))
			}
			break
		}
	}
	return values
}

// maxPile is about how many arrivals a client adds before it absorbs them itself.
const maxPile = 500

// pile estimates the arrivals that a client has added, in case no worker is up.
type pile struct {
	mu     sync.Mutex
	rows   int
	queues map[string]bool
}

// add returns the queues to absorb now, if any.
func (p *pile) add(specs []store.Spec) (queues []string) {
	type lane struct {
		queue, key string
		priority   int16
	}
	lanes := map[lane]bool{}
	for i := range specs {
		lanes[lane{specs[i].Queue, specs[i].Key, specs[i].Priority}] = true
	}

	p.mu.Lock()
	defer p.mu.Unlock()
	if p.queues == nil {
		p.queues = map[string]bool{}
	}
	for l := range lanes {
		p.queues[l.queue] = true
	}
	if p.rows += max(len(lanes), len(specs)/100); p.rows >= maxPile {
		queues, p.rows, p.queues = slices.Collect(maps.Keys(p.queues)), 0, nil
	}
	return queues
}
