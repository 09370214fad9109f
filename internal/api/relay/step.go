package relay

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/flow"
	"github.com/weir/weir/internal/flow/steps"
	"github.com/weir/weir/internal/store"
	"github.com/weir/weir/internal/store/envelope"
	"github.com/weir/weir/internal/store/valid"
)

// This file is the relay's use of package steps. Each request gets a new journal for a job, which goes on from the
// state that the worker has carried. What the journal records is sent with the call's first exchange, so it is fenced
// as an outcome is, and is durable before the worker has its answer. Records are written once, so a request can be
// repeated: it then finds them, and has the same answers or later ones.

// Host is what steps and follow-up jobs need of a server. It must enforce the rights of the worker's token.
type Host interface {
	Flows() flow.Service
	// Links returns those of a job.
	Links(ctx context.Context, id int64) (flow.Links, error)
	// Later decodes and checks a JSON array of jobs that are to be added later on behalf of a key.
	Later(ctx context.Context, key string, jobs []byte) ([]flow.Job, error)
}

// ErrNoRoom is what a worker's store returns if there is no memory now for a job's attachments.
var ErrNoRoom = errors.New("the server is short of memory")

// errSealedValue is not permanent, since a worker that has the codec may get the next attempt.
var errSealedValue = errors.New("the value is sealed, so only a worker in Go with its codec can read it")

// journal is a job's journal during one request.
type journal struct {
	*steps.Journal
	job      *claim
	recorded []store.Attachment
}

// Attach implements [steps.Recorder].
func (j *journal) Attach(attachment store.Attachment) <-chan error {
	j.recorded = append(j.recorded, attachment)
	saved := make(chan error, 1)
	saved <- nil
	return saved
}

// AttachIn implements [steps.Recorder].
func (*journal) AttachIn(context.Context, store.Tx, *store.Attachment) error {
	return errors.ErrUnsupported
}

// openJournal returns nil if the run has had nothing to do with steps.
func (c *call) openJournal(job *claim, sealedState string, requests []StepRequest) (*journal, error) {
	if sealedState == "" && len(requests) == 0 {
		return nil, nil
	}
	var state steps.State
	if sealedState != "" {
		if err := unsealUpTo(maxJournalBytes, "journal", sealedState, &state); err != nil {
			return nil, err
		}
	}

	// The record of a function's result depends on nothing that has been attached since the job was claimed.
	needsNews := func(r StepRequest) bool { return !r.Local && r.Type != string(steps.Run) }
	stored := &store.Claim{
		ID:       job.ID,
		Body:     store.Body{Key: job.Key},
		Attached: job.Attached || slices.ContainsFunc(requests, needsNews),
	}
	if err := (&flow.Links{Group: job.Group}).Write(&stored.Body); err != nil { // A child may join that group.
		return nil, err
	}
	j := &journal{job: job}
	j.Journal = steps.NewJournal(&meteredStore{Store: c.guarded, call: c}, c.host.Flows(), stored, j)
	j.Resume(&state)
	return j, nil
}

// meteredStore counts the attachments that a call reads.
type meteredStore struct {
	store.Store
	call *call
}

func (s *meteredStore) Attachments(ctx context.Context, id int64, after string) (store.AttachmentPage, error) {
	page, err := s.Store.Attachments(ctx, id, after)
	for i := range page.Attachments {
		s.call.stepBytes += len(page.Attachments[i].Value)
	}
	return page, err
}

// takeSteps answers a job's steps. Its only error is [ErrNoRoom], since any other belongs to one step.
func (c *call) takeSteps(ctx context.Context, j *journal, requests []StepRequest) ([]StepAnswer, error) {
	answers := make([]StepAnswer, len(requests))
	for i := range requests {
		answer := &answers[i]
		err := c.takeStep(ctx, j, &requests[i], answer)
		if errors.Is(err, ErrNoRoom) {
			return nil, err
		}
		answer.conclude(err)
	}
	return answers, nil
}

// conclude sets the answer's status, given the step's error.
func (a *StepAnswer) conclude(err error) {
	switch {
	case err == nil:
		a.Status = "done"
	case errors.Is(err, steps.ErrParked):
		a.Status = "waiting"
	case errors.Is(err, steps.ErrNoSignal):
		*a = StepAnswer{Status: "timed_out", Error: err.Error(), Permanent: true}
	default:
		_, isMisuse := errors.AsType[steps.MisuseError](err)
		_, isInvalid := errors.AsType[*valid.Error](err)
		isPermanent := isMisuse || isInvalid || a.Child != nil
		*a = StepAnswer{Status: "failed", Error: valid.ErrorText(err.Error()), Permanent: isPermanent, Child: a.Child}
	}
}

func (c *call) takeStep(ctx context.Context, j *journal, r *StepRequest, answer *StepAnswer) (err error) {
	var result []byte
	switch t := steps.Type(r.Type); {
	case r.Type == askHistory:
		answer.History, err = c.history(ctx, j)
	case r.Type == askDependencies:
		answer.Dependencies, err = c.dependencies(ctx, j)
	case r.Local:
		err = j.Pass(r.Name, t)
	case t == steps.Run:
		result, err = c.recordStep(ctx, j, r)
	case t == steps.Sleep:
		err = j.Sleep(ctx, r.Name, duration(r.Seconds))
	case t == steps.Receive:
		result, err = j.Receive(ctx, r.Name, duration(r.Seconds))
	case t == steps.Call:
		result, answer.Child, err = c.callChild(ctx, j, r)
	default:
		err = valid.Errorf("type", "%.40q is not step, sleep, receive, call, history or dependencies", r.Type)
	}
	if err == nil {
		answer.Result, err = c.storedValue(result)
	}
	return err
}

// storedValue is [lease.writeValue] for a result from the store, which must not make the whole reply unreadable.
func (c *call) storedValue(result []byte) ([]byte, error) {
	if len(result) == 0 {
		return nil, nil
	}
	if envelope.Is(result) {
		return nil, errSealedValue
	}
	if err := valid.NewOutput("stored result", result); err != nil {
		return nil, err
	}
	return c.lease.writeValue(result), nil
}

// recordStep returns nil, unless the step has been recorded with another result than the worker's.
func (c *call) recordStep(ctx context.Context, j *journal, r *StepRequest) ([]byte, error) {
	result, invalid := c.lease.readOutput("result", r.Result)
	recorded, err := j.Record(ctx, r.Name, max(0, duration(r.Ran)), result, invalid)
	if bytes.Equal(recorded, result) {
		return nil, err
	}
	return recorded, err
}

// callChild returns the child's result, or its ending and an error if it has not succeeded.
func (c *call) callChild(ctx context.Context, j *journal, r *StepRequest) ([]byte, *weir.Ending, error) {
	child, err := c.readChild(ctx, j.job.Key, r.Job)
	if err != nil {
		return nil, nil, fmt.Errorf("call %q: %w", r.Name, err)
	}
	ending, err := j.Call(ctx, r.Name, child)
	if err != nil || ending.State == store.Succeeded {
		return ending.Result, nil, err
	}
	return nil, endingOf(&ending), fmt.Errorf("call %q: %s", r.Name, ending.String())
}

func (c *call) readChild(ctx context.Context, key string, sent NewJob) (*store.Spec, error) {
	text, err := c.lease.readValue("job", sent.RawMessage)
	if err != nil {
		return nil, err
	}
	jobs, err := c.host.Later(ctx, key, slices.Concat([]byte("["), text, []byte("]")))
	if err != nil {
		return nil, err
	}
	if len(jobs) != 1 {
		return nil, valid.Errorf("job", "a call takes one job")
	}
	return new(jobs[0].Spec()), nil
}

func (c *call) history(ctx context.Context, j *journal) ([]PastStep, error) {
	recorded, err := j.History(ctx)
	if err != nil {
		return nil, err
	}
	history := make([]PastStep, len(recorded))
	for i, s := range recorded {
		history[i] = PastStep{Type: string(s.Type), Name: s.Name}
		history[i].Result, err = c.storedValue(s.Result)
		if err != nil {
			return nil, fmt.Errorf("step %q: %w", s.Name, err)
		}
	}
	return history, nil
}

func (c *call) dependencies(ctx context.Context, j *journal) ([]weir.Ending, error) {
	links, err := c.host.Links(ctx, j.job.ID)
	if err != nil || !links.Waits() {
		return nil, err
	}
	stored, err := j.Endings(ctx, &links)
	if err != nil {
		return nil, err
	}
	endings := make([]weir.Ending, len(stored))
	for i := range stored {
		endings[i] = *endingOf(&stored[i])
		endings[i].Result, err = c.storedValue(stored[i].Result)
		if err != nil {
			return nil, fmt.Errorf("job %d: %w", stored[i].ID, err)
		}
	}
	return endings, nil
}

// endingOf leaves out the result. It returns nil for nil.
func endingOf(e *flow.Ending) *weir.Ending {
	if e == nil {
		return nil
	}
	return &weir.Ending{ID: e.ID, State: weir.State(e.State), Error: e.Error}
}
