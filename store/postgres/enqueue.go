package postgres

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/weir/weir/internal/store"
)

func (e *engine) Enqueue(ctx context.Context, tx store.Tx, specs []store.Spec) ([]store.Receipt, error) {
	inTx := tx != store.Tx{}
	if !inTx && len(specs) == 1 && isPlain(&specs[0]) {
		return e.enqueuePlainJob(ctx, specs)
	}
	var a enqueueAnswer
	var err error
	args := e.columns(specs)
	unique := slices.ContainsFunc(specs, func(s store.Spec) bool { return needsAddUnique(&s) })
	if unique {
		args = append(args, uniqueColumns(specs)...)
	}
	switch {
	case inTx && unique:
		err = e.rowIn(ctx, tx, call("enqueue_unique_in_tx", args...),
			jsonColumn{&a.ids}, jsonColumn{&a.admissions}, jsonColumn{&a.refusals}, &a.barred)
	case inTx:
		err = e.rowIn(ctx, tx, call("enqueue_in_tx", args...), jsonColumn{&a.ids}, jsonColumn{&a.refusals})
	case unique:
		err = e.change(ctx, e.shared, call("enqueue_unique", args...), &a.ids, &a.admissions, &a.refusals, &a.barred)
	default:
		err = e.row(ctx, e.shared, call("enqueue", args...).durably(), &a.ids, &a.refusals)
	}
	return e.finishEnqueue(ctx, !inTx, specs, &a, err)
}

// isPlain reports whether a job is ready at once, does not expire, and does not need weir.add_unique.
func isPlain(s *store.Spec) bool {
	return s.Delay == 0 && s.At.IsZero() && s.Expire == 0 && !needsAddUnique(s)
}

// needsAddUnique reports whether a job has one of the options that [uniqueColumns] passes on.
func needsAddUnique(s *store.Spec) bool {
	return s.Unique.Name != "" || s.Sequence != "" || s.Urgent || s.Uncapped || s.Unless != "" || len(s.Tags) > 0
}

// enqueuePlainJob adds the only job of specs, which is plain.
func (e *engine) enqueuePlainJob(ctx context.Context, specs []store.Spec) ([]store.Receipt, error) {
	s := &specs[0]
	var meta []byte // NULL if there is none
	if len(s.Meta) > 0 {
		meta = s.Meta
	}
	add := call("enqueue_plain_job",
		version(), e.now(), s.Payload, s.Kind, s.Queue, s.Key, s.Priority,
		s.Policy.Attempts, s.Policy.MaxStalls, int64(s.Policy.Backoff), int64(s.Policy.Timeout), meta)
	var a enqueueAnswer
	var id *int64 // nil if the job is refused
	err := e.row(ctx, e.shared, add.durably(), &id, &a.refusals)
	if id != nil {
		a.ids = []int64{*id}
	}
	return e.finishEnqueue(ctx, true, specs, &a, err)
}

// enqueueAnswer is the answer of a call that adds jobs.
type enqueueAnswer struct {
	ids        []int64
	admissions []int32 // nil if all were added
	refusals   []store.Overflow
	barred     bool
}

// finishEnqueue turns the answer or the error of a call that adds jobs into receipts. If the call commits by itself,
// and not with the caller's transaction, it also wakes this process's workers.
func (e *engine) finishEnqueue(
	ctx context.Context, commits bool, specs []store.Spec, a *enqueueAnswer, err error,
) ([]store.Receipt, error) {
	if err != nil {
		if commits && mayHaveCommitted(err) {
			return nil, fmt.Errorf("%w: %w", store.ErrUncertain, err)
		}
		return nil, err
	}
	if a.barred {
		return nil, store.ErrBarred
	}
	if err := store.Refuse(a.refusals); err != nil {
		return nil, err
	}
	receipts := make([]store.Receipt, len(a.ids))
	for i, id := range a.ids {
		receipts[i].ID = id
		if a.admissions != nil {
			receipts[i].Admission = store.Admission(a.admissions[i])
		}
		if commits && (i == 0 || specs[i].Queue != specs[i-1].Queue) {
			e.Notify(store.Notice{Topic: store.Work, Queue: specs[i].Queue})
		}
	}
	if queues := e.arrivals.add(specs); queues != nil {
		// If this fails, the next claim or sweep absorbs the arrivals.
		_ = e.row(ctx, e.upkeep, call("absorb_queues", version(), e.now(), queues))
	}
	return receipts, nil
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
		column(specs, func(s *store.Spec) time.Duration { return atLeastMicrosecond(s.Expire) }),
	}
}

// atLeastMicrosecond keeps a positive duration from becoming zero in an interval, which counts whole microseconds.
func atLeastMicrosecond(d time.Duration) time.Duration {
	if d > 0 {
		return max(d, time.Microsecond)
	}
	return d
}

// uniqueColumns returns the further arguments of weir.add_unique.
func uniqueColumns(specs []store.Spec) []any {
	names := make([]string, len(specs))
	unless := map[string]bool{}
	var tags tagging
	for i := range specs {
		s := &specs[i]
		names[i] = s.Unique.Name
		if s.Unless != "" {
			unless[s.Unless] = true
		}
		tags.addJob(s.Queue, s.Tags)
	}
	if !slices.ContainsFunc(names, func(name string) bool { return name != "" }) {
		names = nil
	}
	args := []any{
		names,
		column(specs, func(s *store.Spec) time.Duration { return s.Unique.Period }),
		column(specs, func(s *store.Spec) int32 { return int32(s.OnDuplicate) }),
		column(specs, func(s *store.Spec) time.Duration { return s.MaxWait }),
		optionalColumn(specs, func(s *store.Spec) string { return s.Sequence }),
		optionalColumn(specs, func(s *store.Spec) bool { return s.Urgent }),
		optionalColumn(specs, func(s *store.Spec) bool { return s.Uncapped }),
		slices.Collect(maps.Keys(unless)),
	}
	return append(args, tags.args()...)
}

// optionalColumn is like [column], but returns nil, which is NULL, if no spec has the field set.
func optionalColumn[T comparable](specs []store.Spec, field func(*store.Spec) T) []T {
	var zero T
	values := column(specs, field)
	if len(values) == 1 && values[0] == zero {
		return nil
	}
	return values
}

// column returns a field of each spec, or only the first if they are all the same.
func column[T comparable](specs []store.Spec, field func(*store.Spec) T) []T {
	if len(specs) == 0 {
		return nil
	}
	first := field(&specs[0])
	same := 1
	for same < len(specs) && field(&specs[same]) == first {
		same++
	}
	if same == len(specs) {
		return []T{first}
	}
	values := make([]T, len(specs))
	for i := range specs {
		values[i] = field(&specs[i])
	}
	return values
}

const (
	// maxArrivals is about how many rows a client adds to weir.arrival before it absorbs them itself.
	maxArrivals = 500
	// jobsPerArrival is the most jobs that weir.add_jobs puts in one of those rows.
	jobsPerArrival = 100
)

// arrivalCounter estimates how many rows a client has added to weir.arrival. Workers absorb those rows into their
// queues, but while no worker is up they would pile up.
type arrivalCounter struct {
	mu     sync.Mutex
	rows   int
	queues map[string]bool
}

// add counts the rows of an enqueue. If that makes enough, it returns the queues to absorb and starts again from zero.
func (c *arrivalCounter) add(specs []store.Spec) []string {
	type lane struct {
		queue, key string
		priority   int16
	}
	lanes := map[lane]bool{}
	for i := range specs {
		lanes[lane{queue: specs[i].Queue, key: specs[i].Key, priority: specs[i].Priority}] = true
	}

	c.mu.Lock()
	defer c.mu.Unlock()
	if c.queues == nil {
		c.queues = map[string]bool{}
	}
	for l := range lanes {
		c.queues[l.queue] = true
	}
	c.rows += max(len(lanes), len(specs)/jobsPerArrival)
	if c.rows < maxArrivals {
		return nil
	}
	queues := slices.Collect(maps.Keys(c.queues))
	c.rows = 0
	c.queues = nil
	return queues
}
