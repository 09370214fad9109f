package weir

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/weir/weir/internal/flow"
	"github.com/weir/weir/internal/store"
	"github.com/weir/weir/internal/store/valid"
)

// This file has what a handler sees of the jobs before its own, and how it adds the jobs after it.

// Ending is how a job has ended. It is a copy, so it outlasts the job. A job that
// was deleted before it had finished counts as cancelled.
type Ending struct {
	ID     int64           `json:"id,string"`
	State  State           `json:"state"`
	Error  string          `json:"error,omitempty"`
	Result json.RawMessage `json:"result,omitempty"`

	// CodecError says why Result is still sealed, if it is. Decode then returns it.
	CodecError error `json:"-"`
}

// Decode decodes the job's result into v. If it has none, v stays as it is.
func (e Ending) Decode(v any) error {
	if e.Result == nil || e.CodecError != nil {
		return e.CodecError
	}
	if err := decode(e.Result, v); err != nil {
		return fmt.Errorf("the result of job %d does not fit %T: %w", e.ID, v, err)
	}
	return nil
}

func endingOf(e *flow.Ending) Ending {
	return Ending{ID: e.ID, State: State(e.State), Error: e.Error, Result: e.Result}
}

// openEnding is endingOf for a copy that a job or a group with some key keeps. It opens the result.
func (c *Client) openEnding(ctx context.Context, key string, e *flow.Ending) Ending {
	ending := endingOf(e)
	if err := c.reveal(ctx, "result", *cmp.Or(e.Key, &key), &ending.Result); err != nil {
		ending.CodecError = fmt.Errorf("job %d: %w", e.ID, err)
	}
	return ending
}

func endingOrNil(e *flow.Ending) *Ending {
	if e == nil {
		return nil
	}
	return new(endingOf(e))
}

// Dependencies returns how the jobs that this one waited for have ended. Those of [After] come
// first, and then those of [AfterLabel], each in the order given.
func (r *Run) Dependencies(ctx context.Context) ([]Ending, error) {
	if !r.links.Waits() {
		return nil, nil
	}
	stored, err := r.steps().Endings(ctx, r.links)
	if err != nil {
		return nil, err
	}
	endings := make([]Ending, len(stored))
	for i := range stored {
		endings[i] = r.client.openEnding(ctx, r.attempt.Job.Key, &stored[i])
		if err := endings[i].CodecError; err != nil {
			return nil, err
		}
	}
	return endings, nil
}

// Then has jobs added if, and only if, this run's success is recorded. They are added exactly once, a moment
// afterwards, and no cap on a backlog refuses them. A job with no key gets this one's. If this job is in a
// group, that is not done before they have been added, so they can join it. They can join no other.
//
// The jobs of one run can take 4 MiB together. They do not pass through [Middleware].
// An error counts even if it is ignored. It is [Permanent], unless it is a [Codec]'s.
func (r *Run) Then(specs ...Spec) error {
	jobs, err := r.client.later(r.lasting(), r.Key, specs)
	r.mu.Lock()
	defer r.mu.Unlock()
	if err == nil {
		err = flow.CheckFollowers(flow.GroupRef{Key: r.attempt.Job.Key, Name: r.links.Group}, jobs)
	}
	if err == nil {
		err = r.followUps.add(jobs)
	}
	if err != nil {
		err = permanentUnlessCodec(fmt.Errorf("add follow-up jobs: %w", err))
		r.followUps.err = err
	}
	return err
}

// followUps is what [Run.Then] has been given.
type followUps struct {
	jobs  []flow.Job
	bytes int
	err   error
}

func (f *followUps) add(jobs []flow.Job) error {
	for i := range jobs {
		f.bytes += jobs[i].Size()
	}
	if f.bytes > valid.MaxPost {
		return valid.Errorf("jobs", "they take %d bytes, and the limit is %d; add them with Enqueue", f.bytes, valid.MaxPost)
	}
	f.jobs = append(f.jobs, jobs...)
	return nil
}

// post returns the post that adds the jobs, or nil if there are none.
func (f *followUps) post(r *Run) (*store.Post, error) {
	if len(f.jobs) == 0 {
		return nil, nil
	}
	post, err := flow.Then(r.attempt.Job.Key, r.links.Group, f.jobs)
	return post, Permanent(err)
}

// later checks and seals jobs that are to be added later on behalf of a key, which those with no key get.
func (c *Client) later(ctx context.Context, key string, specs []Spec) ([]flow.Job, error) {
	specs = slices.Clone(specs)
	for i := range specs {
		if specs[i].job.Key == "" {
			specs[i].job.Key = key
		}
	}
	checked, err := c.check(specs)
	if err == nil {
		err = c.sealJobs(ctx, specs, checked)
	}
	if err != nil {
		return nil, err
	}
	// If the limits cannot be read just now, a cost that is too high takes the whole limit, as after a change.
	err = c.quotas.CheckCosts(store.Apart(ctx), Tx{}, checked)
	if _, isInvalid := errors.AsType[*InvalidError](err); isInvalid {
		return nil, err
	}
	jobs := make([]flow.Job, len(checked))
	for i := range checked {
		jobs[i] = flow.JobOf(&checked[i])
	}
	return jobs, nil
}

// maxDependencyReasons is how many of the jobs that it waits for a job's reasons name.
const maxDependencyReasons = 10

// dependencyReasons says which jobs a held job still waits for.
func (c *Client) dependencyReasons(ctx context.Context, job *JobInfo) ([]Reason, error) {
	unfinished := store.Filter{
		IDs:    append([]int64{}, job.After...),
		States: []store.State{store.Scheduled, store.Ready, store.Running},
		Brief:  true,
	}
	var awaited []store.Job
	for jobs, err := range store.Pages(ctx, c.store, unfinished) {
		if err != nil {
			return nil, err
		}
		awaited = append(awaited, jobs...)
	}
	if len(awaited) == 0 {
		text := "it waits for other jobs, and a worker has yet to look at them"
		return []Reason{{Cause: CauseDependency, Text: text}}, nil
	}

	var reasons []Reason
	for _, other := range awaited[:min(len(awaited), maxDependencyReasons)] {
		text := fmt.Sprintf("it waits for job %d (%s), which is %s", other.ID, other.Kind, other.State)
		reasons = append(reasons, Reason{Cause: CauseDependency, Text: text, Job: other.ID})
	}
	if more := len(awaited) - len(reasons); more > 0 {
		reasons = append(reasons, Reason{Cause: CauseDependency, Text: fmt.Sprintf("it waits for %d more jobs", more)})
	}
	return reasons, nil
}
