package runs

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"io"
	"slices"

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
	id      int64
	index   int // its place in the input
	line    int
	payload []byte
	state   store.State // empty until the job has ended
	result  []byte      // nil if it is to be read from the store
}

// Output says where and how a [Tracker] prints.
type Output struct {
	Stdout, Stderr io.Writer
	// InOrder prints in the order of the input, rather than as jobs end.
	InOrder bool
}

// A Tracker adds a run's jobs, finds out how they end, and prints their output.
// Its methods are for one goroutine.
type Tracker struct {
	Counts
	Hints Hints

	run    *Run
	output Output
	stdout *bufio.Writer

	unfinished map[int64]*entry
	toCheck    []int64 // the jobs that have probably ended
	// toPrint has the entries in the order in which they are to be printed. In the order of the input, they join it
	// when they are added, and otherwise when they end.
	toPrint          []*entry
	outstanding      int
	outstandingBytes int
	failures         []Failure
	isStopping       bool
	search           searchSchedule
}

// NewTracker returns a tracker that has no records yet.
func NewTracker(r *Run, output Output) *Tracker {
	const bufferSize = 64 << 10
	return &Tracker{
		run:        r,
		output:     output,
		stdout:     bufio.NewWriterSize(output.Stdout, bufferSize),
		unfinished: map[int64]*entry{},
		search:     newSearchSchedule(),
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
		entries[i] = &entry{id: id, index: t.Records + i, line: record.Line, payload: payload}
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
		if e.id != 0 {
			t.Reused++
			t.toCheck = append(t.toCheck, e.id)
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

// Stop says that the waiting jobs are being withdrawn. From now on, a job that is missing has not failed.
func (t *Tracker) Stop() { t.isStopping = true }

// Collect finds the jobs that have ended, and prints all the output whose turn has come.
func (t *Tracker) Collect(ctx context.Context) error {
	for _, h := range t.Hints.take() {
		e := t.unfinished[h.id]
		switch {
		case e == nil:
		case h.result != nil:
			e.result = h.result
			t.end(e, store.Succeeded, "")
		default:
			t.toCheck = append(t.toCheck, h.id)
		}
	}
	toCheck := t.toCheck
	t.toCheck = nil
	if err := t.check(ctx, toCheck, 0); err != nil {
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
