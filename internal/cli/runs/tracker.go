package runs

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"io"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/store"
)

const (
	// These bound the records that have been added and not yet printed, since the input may be endless.
	maxOutstanding      = 100_000
	maxOutstandingBytes = 64 << 20

	// jobsPerRead is how many jobs are read from the store at once.
	jobsPerRead = 256
)

// A Record is one record of the input, as a job.
type Record struct {
	Line int
	Spec weir.Spec
}

// A Failure is a record whose job has not succeeded.
type Failure struct {
	Line    int
	Payload []byte
	Reason  string

	index int
}

// Counts say how far a run has come.
type Counts struct {
	Records   int
	Succeeded int
	Failed    int
	Reused    int // of the records, those whose jobs an earlier owner had added
}

// An entry is a record on its way from the input to the output.
type entry struct {
	id       int64
	index    int // its place in the input
	line     int
	payload  []byte
	isReused bool
	state    store.State // empty until the job has ended
}

// Output says where and how a [Tracker] prints.
type Output struct {
	Stdout, Stderr io.Writer
	// InOrder prints in the order of the input, rather than as jobs end.
	InOrder bool
	// SkipReused leaves out the output of the jobs that had succeeded before the run was resumed.
	SkipReused bool
}

// A Tracker adds a run's jobs, finds out how they end, and prints their output.
// Apart from [Tracker.Hint], its methods are for one goroutine.
type Tracker struct {
	Counts
	run    *Run
	output Output
	stdout *bufio.Writer

	unfinished map[int64]*entry
	// toPrint has the entries in the order in which they are to be printed. In the order of the input, they join it
	// when they are added, and otherwise when they end.
	toPrint          []*entry
	outstanding      int
	outstandingBytes int
	failures         []Failure
	isStopping       bool
	search           searchSchedule

	mu    sync.Mutex
	hints []int64
}

// NewTracker returns a tracker that has no records yet.
func NewTracker(r *Run, output Output) *Tracker {
	const bufferSize = 64 << 10
	return &Tracker{
		run:        r,
		output:     output,
		stdout:     bufio.NewWriterSize(output.Stdout, bufferSize),
		unfinished: map[int64]*entry{},
		search:     searchSchedule{lookAt: time.Now().Add(minLookInterval)},
	}
}

// HasCapacity reports whether more records should be added now.
func (t *Tracker) HasCapacity() bool {
	return t.outstanding < maxOutstanding && t.outstandingBytes < maxOutstandingBytes
}

// IsIdle reports whether every record has ended and been printed.
func (t *Tracker) IsIdle() bool { return t.outstanding == 0 }

// Add adds a job for each record that has none from an earlier owner.
func (t *Tracker) Add(ctx context.Context, records []Record) error {
	entries := make([]*entry, len(records))
	var specs []weir.Spec
	for i, record := range records {
		payload := record.Spec.Payload()
		id := t.run.takeEarlier(payload)
		entries[i] = &entry{id: id, index: t.Records + i, line: record.Line, payload: payload, isReused: id != 0}
		if id == 0 {
			specs = append(specs, record.Spec)
		}
	}
	receipts, err := t.enqueue(ctx, specs)
	if err != nil {
		return err
	}
	t.run.added.Add(int64(len(receipts)))

	for _, e := range entries {
		if e.isReused {
			t.Reused++
			t.Hint(e.id)
		} else {
			e.id, receipts = receipts[0].ID, receipts[1:]
		}
		t.Records++
		t.outstanding++
		t.outstandingBytes += len(e.payload)
		t.unfinished[e.id] = e
	}
	if t.output.InOrder {
		t.toPrint = append(t.toPrint, entries...)
	}
	return nil
}

// enqueue adds jobs, in several calls if a server takes no request of that size.
func (t *Tracker) enqueue(ctx context.Context, specs []weir.Spec) ([]weir.Receipt, error) {
	receipts, err := t.run.Client.Enqueue(ctx, specs...)
	if !errors.Is(err, weir.ErrTooLarge) || len(specs) == 1 {
		return receipts, err
	}
	half := len(specs) / 2
	first, err := t.enqueue(ctx, specs[:half])
	if err != nil {
		return nil, err
	}
	second, err := t.enqueue(ctx, specs[half:])
	return append(first, second...), err
}

// Hint says that a job has probably ended. It is safe for concurrent use, and does not block.
func (t *Tracker) Hint(id int64) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.hints = append(t.hints, id)
}

// Stop says that the waiting jobs are being withdrawn. From now on, a job that is missing has not failed.
func (t *Tracker) Stop() { t.isStopping = true }

// Collect finds the jobs that have ended, and prints all the output whose turn has come.
func (t *Tracker) Collect(ctx context.Context) error {
	t.mu.Lock()
	hints := t.hints
	t.hints = nil
	t.mu.Unlock()

	if err := t.check(ctx, hints, 0); err != nil {
		return err
	}
	if err := t.searchIfDue(ctx); err != nil {
		return err
	}
	return cmp.Or(t.print(ctx), t.stdout.Flush())
}

// check reads jobs, and records the ends of those that have ended. It stops once only target are unfinished.
func (t *Tracker) check(ctx context.Context, ids []int64, target int) error {
	for chunk := range slices.Chunk(ids, jobsPerRead) {
		if len(t.unfinished) <= target {
			break
		}
		jobs, err := t.read(ctx, store.Filter{IDs: chunk, Brief: true})
		if err != nil {
			return err
		}
		for _, id := range chunk {
			e, job := t.unfinished[id], jobs[id]
			switch {
			case e == nil:
			case job == nil && t.isStopping:
				delete(t.unfinished, id)
			case job == nil:
				t.end(e, store.Cancelled, "its job was deleted")
			case job.State.Final():
				t.end(e, job.State, reasonOf(job))
			}
		}
	}
	return nil
}

func reasonOf(job *store.Job) string {
	if job.State == store.Failed {
		return job.Error
	}
	return "its job is " + string(job.State)
}

// read returns the jobs that match a filter, by id.
func (t *Tracker) read(ctx context.Context, filter store.Filter) (map[int64]*store.Job, error) {
	jobs, err := t.run.list(ctx, filter)
	byID := make(map[int64]*store.Job, len(jobs))
	for i := range jobs {
		byID[jobs[i].ID] = &jobs[i]
	}
	return byID, err
}

func (t *Tracker) end(e *entry, state store.State, reason string) {
	delete(t.unfinished, e.id)
	e.state = state
	if state == store.Succeeded {
		t.Succeeded++
	} else {
		t.fail(e, reason)
	}
	if !t.output.InOrder {
		t.toPrint = append(t.toPrint, e)
	}
}

func (t *Tracker) fail(e *entry, reason string) {
	t.Failed++
	t.failures = append(t.failures, Failure{Line: e.line, Payload: e.payload, Reason: reason, index: e.index})
}

// Failures returns the records whose jobs have ended without success, in the order of the input.
func (t *Tracker) Failures() []Failure {
	slices.SortFunc(t.failures, func(a, b Failure) int { return cmp.Compare(a.index, b.index) })
	return t.failures
}

// minLookInterval is the least time between two counts of the store's unfinished jobs.
const minLookInterval = 100 * time.Millisecond

// A searchSchedule keeps a tracker's share of the store's time to a few percent.
type searchSchedule struct {
	lookAt time.Time // when to count the unfinished jobs
	fullAt time.Time // when to read them all, whatever the count
}

// searchIfDue finds the ends of which there is no hint, such as those of other workers' jobs.
// The store's count says how many there are, and they are mostly among the oldest jobs.
func (t *Tracker) searchIfDue(ctx context.Context) error {
	const (
		restPerLook = 20
		restPerFull = 100
		minFullRest = 2 * time.Second
	)
	began := time.Now()
	if len(t.unfinished) == 0 || began.Before(t.search.lookAt) {
		return nil
	}
	// The count also has any job that is not this owner's, which would hide an end for good.
	isFull := began.After(t.search.fullAt)
	target := 0
	if !isFull {
		target = t.countUnfinished(ctx)
	}
	var err error
	if target < len(t.unfinished) {
		err = t.check(ctx, slices.Sorted(maps.Keys(t.unfinished)), target)
	}

	took := time.Since(began)
	if isFull {
		t.search.fullAt = time.Now().Add(max(minFullRest, min(restPerFull*took, time.Minute)))
	} else {
		t.search.lookAt = time.Now().Add(max(minLookInterval, min(restPerLook*took, minFullRest)))
	}
	return err
}

// countUnfinished returns the store's count for the queue. If there is none, it returns the tracker's.
func (t *Tracker) countUnfinished(ctx context.Context) int {
	queues, err := t.run.Store.Stats(ctx)
	if err != nil {
		return len(t.unfinished)
	}
	for _, q := range queues {
		if q.Name == t.run.Name {
			return q.Scheduled + q.Ready + q.Running
		}
	}
	return 0
}
