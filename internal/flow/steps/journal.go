package steps

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/weir/weir/internal/flow"
	"github.com/weir/weir/internal/store"
	"github.com/weir/weir/internal/store/envelope"
	"github.com/weir/weir/internal/store/valid"
)

// Recorder adds attachments to a running job, for as long as its worker holds it.
type Recorder interface {
	// Attach has an attachment stored, at the latest with the job's outcome. The channel receives
	// nil once it is durable, or else an error.
	Attach(attachment store.Attachment) <-chan error
	// AttachIn makes an attachment part of the application's transaction.
	AttachIn(ctx context.Context, tx store.Tx, attachment *store.Attachment) error
}

// MisuseError reports a use of steps that would go wrong in every run.
type MisuseError struct{ error }

func (e MisuseError) Unwrap() error { return e.error }

func misuse(format string, args ...any) error { return MisuseError{fmt.Errorf(format, args...)} }

// Journal is the steps of a job during one run. It is safe for concurrent use.
type Journal struct {
	store    store.Store
	flows    flow.Service
	job      *store.Claim
	recorder Recorder

	loading chan struct{} // a lock that can be waited for with a context

	mu          sync.Mutex
	attachments flow.Attachments // nil until they have been read
	// The store's clock showed storeTime no later than localTime.
	storeTime time.Time
	localTime time.Time

	// These count what came before [Journal.Resume], and is not in used or attachments.
	earlierSteps int
	unread       int

	used        map[string]bool // the names of this run's steps
	resultBytes int
	failures    []error // of this run's steps, apart from waitErrors
	waitErrors  []waitError
	failedWaits []step // those after which the handler has made nothing but calls and receives
	isWaiting   bool
	wakeAt      time.Time // when the first of the waits runs out, or zero if none does
}

// NewJournal returns the journal of a run. It calls the store only once a step needs it.
func NewJournal(s store.Store, flows flow.Service, job *store.Claim, recorder Recorder) *Journal {
	return &Journal{
		store:    s,
		flows:    flows,
		job:      job,
		recorder: recorder,
		loading:  make(chan struct{}, 1),
		used:     map[string]bool{},
	}
}

// load reads the job's attachments, once. What arrives later wakes the job, so a run need not look again.
func (j *Journal) load(ctx context.Context, tx store.Tx) error {
	select {
	case j.loading <- struct{}{}:
		defer func() { <-j.loading }()
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	if j.attachments != nil {
		return nil
	}
	if err := j.flows.Require(ctx, tx); err != nil {
		return err
	}
	attachments := flow.Attachments{}
	var now time.Time
	if j.job.Attached {
		var err error
		attachments, now, err = flow.ReadAttachments(store.Apart(ctx), j.store, j.job.ID)
		if err != nil {
			return err
		}
	}

	j.mu.Lock()
	defer j.mu.Unlock()
	j.attachments = attachments
	if j.job.Attached { // What has been read includes all that an earlier journal has counted.
		j.unread = 0
		j.resultBytes = 0
	}
	j.storeTime = now
	j.localTime = time.Now()
	for name, attachment := range attachments {
		if _, isStep := parseStep(name, stepPrefix); isStep {
			j.resultBytes += sizeOf(attachment.Value)
		}
	}
	return nil
}

// Endings returns how the jobs that this job waited for have ended, in the order in which it named them.
func (j *Journal) Endings(ctx context.Context, links *flow.Links) ([]flow.Ending, error) {
	if err := j.load(ctx, store.Tx{}); err != nil {
		return nil, err
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	var endings []flow.Ending
	all := j.attachments.Told()
	for _, id := range j.attachments.Awaited(links) {
		told, isKnown := all[id]
		if !isKnown {
			return nil, fmt.Errorf("the store has no record of how job %d has ended", id)
		}
		endings = append(endings, told.Ending)
	}
	return endings, nil
}

// record is a step as an earlier run has left it.
type record struct {
	header
	result []byte
	at     time.Time // by the store's clock
}

// begin takes a step's name for this run. It returns the step's record, or nil if it has none.
func (j *Journal) begin(ctx context.Context, tx store.Tx, name string, t Type) (step, *record, error) {
	if err := valid.Name("step name", name); err != nil {
		return step{}, nil, MisuseError{err}
	}
	if err := j.load(ctx, tx); err != nil {
		return step{}, nil, err
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	if err := j.use(name, t); err != nil {
		return step{}, nil, err
	}

	s := currentRound(j.attachments, name)
	attachment, isRecorded := j.attachments[s.recordName()]
	if !isRecorded {
		return s, nil, nil
	}
	r := &record{at: attachment.At}
	var err error
	r.result, err = flow.Unpack(attachment.Value, &r.header)
	if err == nil && r.Type != t {
		err = misuse("an earlier run has recorded a %s under this name; give the %s another", r.Type, t)
	}
	return s, r, err
}

// use takes a step's name for this run. The caller holds the lock.
func (j *Journal) use(name string, t Type) error {
	switch {
	case j.used[name]:
		return misuse("its name is used twice in one run; in a loop, put the index into the name")
	case j.earlierSteps+len(j.used) >= MaxSteps:
		return misuse("a job can have at most %d steps; split the work over several jobs", MaxSteps)
	}
	j.used[name] = true
	if t == Run || t == Sleep {
		j.failedWaits = nil
	}
	return nil
}

// lookUp returns the value of an attachment, or nil.
func (j *Journal) lookUp(name string) []byte {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.attachments[name].Value
}

// attachmentFor returns the attachment that records a step, if the job has room for it.
func (j *Journal) attachmentFor(s step, h header, result []byte) (store.Attachment, error) {
	j.mu.Lock()
	defer j.mu.Unlock()
	h.Order = j.unread + len(j.attachments)
	attachment := store.Attachment{Name: s.recordName(), Value: flow.Pack(h, result)}
	if j.resultBytes+envelope.Size(result) > MaxBytes {
		return attachment, misuse("the results of a job's steps can take at most %d bytes together", MaxBytes)
	}
	j.resultBytes += sizeOf(attachment.Value)
	j.attachments[attachment.Name] = attachment
	return attachment, nil
}

// sizeOf returns what the record of a step counts for against [MaxBytes].
func sizeOf(record []byte) int {
	header, result, _ := bytes.Cut(record, []byte("\n"))
	return len(header) + envelope.Size(result)
}

// save returns once an attachment is durable. If ctx ends first, it is still stored along with the job's outcome.
func (j *Journal) save(ctx context.Context, attachment store.Attachment) error {
	select {
	case err := <-j.recorder.Attach(attachment):
		return err
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// Step returns the recorded result of a step. If there is none, it calls run and records what that returns,
// as part of tx if that is not zero.
func (j *Journal) Step(ctx context.Context, tx store.Tx, name string, run func() ([]byte, error)) ([]byte, error) {
	return j.timedStep(ctx, tx, name, func() ([]byte, time.Duration, error) {
		began := time.Now()
		result, err := run()
		return result, time.Since(began), err
	})
}

// timedRun is the function of a step, which also says how long it took.
type timedRun func() (result []byte, took time.Duration, err error)

func (j *Journal) timedStep(ctx context.Context, tx store.Tx, name string, run timedRun) ([]byte, error) {
	result, err := j.step(ctx, tx, name, run)
	if err != nil {
		return nil, fmt.Errorf("step %q: %w", name, err)
	}
	return result, nil
}

// Returned says which error the handler has been given by a step, so that it can be recognized
// in what the handler returns.
func (j *Journal) Returned(name string, err error) {
	if errors.Is(err, ErrParked) {
		return
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	for _, s := range j.failedWaits {
		if s.name == name {
			j.waitErrors = append(j.waitErrors, waitError{step: s, err: err})
			return
		}
	}
	j.failures = append(j.failures, err)
}

// waitError is the error of a wait whose failure has been recorded.
type waitError struct {
	step step
	err  error
}

func (j *Journal) step(ctx context.Context, tx store.Tx, name string, run timedRun) ([]byte, error) {
	s, recorded, err := j.begin(ctx, tx, name, Run)
	switch {
	case err != nil:
		return nil, err
	case recorded != nil:
		return recorded.result, nil
	case ctx.Err() != nil:
		return nil, context.Cause(ctx)
	}

	result, took, err := run()
	if err != nil {
		return nil, err
	}
	attachment, err := j.attachmentFor(s, header{Type: Run, Took: took.Truncate(time.Microsecond)}, result)
	switch {
	case err != nil:
		return nil, err
	case tx != store.Tx{}:
		return result, j.recorder.AttachIn(ctx, tx, &attachment)
	default:
		return result, j.save(ctx, attachment)
	}
}

// Parks reports whether the job is to be parked, given what its handler has returned, and for how long.
// A wait that is not over parks the job even if the handler has dropped its error. Another failure comes first.
func (j *Journal) Parks(err error) (delay time.Duration, parks bool) {
	j.mu.Lock()
	defer j.mu.Unlock()
	hasFailed := slices.ContainsFunc(j.failures, func(failure error) bool { return errors.Is(err, failure) })
	if !j.isWaiting || hasFailed || (err != nil && !errors.Is(err, ErrParked)) {
		return 0, false
	}
	if j.wakeAt.IsZero() {
		return valid.MaxDuration, true
	}
	return max(0, time.Until(j.wakeAt)) + time.Microsecond - 1, true // A store drops parts of a microsecond.
}

// Fail is called when the job is about to fail for good with err. It makes void the failed waits that have
// led to that: those whose errors err wraps, and those that came last.
func (j *Journal) Fail(err error) {
	j.mu.Lock()
	defer j.mu.Unlock()
	causes := slices.Clone(j.failedWaits)
	for _, failed := range j.waitErrors {
		if errors.Is(err, failed.err) && !slices.Contains(causes, failed.step) {
			causes = append(causes, failed.step)
		}
	}
	for _, s := range causes {
		j.recorder.Attach(voidOf(s))
	}
}

func voidOf(s step) store.Attachment {
	return store.Attachment{Name: s.voidName(), Value: []byte("void")}
}
