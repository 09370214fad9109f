package weir

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/weir/weir/internal/flow"
	"github.com/weir/weir/internal/store"
	"github.com/weir/weir/internal/store/valid"
)

// This file has the options that tie a job to others.

// Group makes the job a member of the named group of its key: see [Groups]. Once that is closed, an enqueue
// returns [ErrGroupClosed], unless it is made with the context of a running member. A job that is skipped
// as a duplicate is no member.
func Group(name string) Option {
	return Option{link: func(l *flow.Links) error {
		l.Group = name
		return valid.Name("group", name)
	}}
}

// After makes the job wait, in no slot, until the jobs with these ids have succeeded. If one of them ends in any other
// way, the job is cancelled with the reason, unless it is to run [Anyway]. It can read their results with
// [Run.Dependencies]. An id that no job has is refused.
//
// Each After adds to the earlier ones, up to 1,000 jobs. The job's [Delay] counts from when it is added,
// and its [Expire] from when it is let go.
func After(ids ...int64) Option {
	ids = slices.Clone(ids)
	return Option{link: func(l *flow.Links) error {
		l.After = slices.Concat(l.After, ids)
		return nil
	}}
}

// Label names the job for [AfterLabel], among the jobs of one call. A job with a [Unique] name cannot have one.
func Label(label string) Option {
	return Option{link: func(l *flow.Links) error {
		l.Label = label
		return valid.Name("label", label)
	}}
}

// AfterLabel is [After] for jobs of the same call, which have no ids yet. So a chain or a diamond can be added at once.
// A label that no job of the call has is refused, and so is a cycle.
func AfterLabel(labels ...string) Option {
	labels = slices.Clone(labels)
	return Option{link: func(l *flow.Links) error {
		l.AfterLabels = slices.Concat(l.AfterLabels, labels)
		return nil
	}}
}

// Anyway makes a job run once those that it waits for have ended, in whatever state.
func Anyway() Option {
	return Option{link: func(l *flow.Links) error {
		l.Anyway = true
		return nil
	}}
}

// OnFailure adds another job, exactly once, when this one fails for good, stalls too often or expires. A cancel does
// not add it. That job finds this one's id and error in [Run.Failure], and has this one's key unless it has its own.
// No cap on a backlog refuses it. It is kept in this job's metadata, so its payload must be small.
func OnFailure(hook Spec) Option {
	err := hook.Err()
	var job flow.Job
	if err == nil {
		stored := []store.Spec{hook.inStore()}
		err = writeLinks([]Spec{hook}, stored)
		job = flow.JobOf(&stored[0])
	}
	return Option{link: func(l *flow.Links) error {
		if err != nil {
			return fmt.Errorf("on-failure: %w", err)
		}
		l.OnFailure = &job
		return nil
	}}
}

// Group returns the name of the job's group, or "".
func (s Spec) Group() string { return s.linksOrZero().Group }

// OnFailure returns the kind of the job that is added if this one fails, or "".
func (s Spec) OnFailure() string {
	if s.links != nil && s.links.OnFailure != nil {
		return s.links.OnFailure.Kind
	}
	links, _ := flow.LinksOf(&s.job.Body) // A schedule's job has its links in its metadata, which is valid.
	if links.OnFailure == nil {
		return ""
	}
	return links.OnFailure.Kind
}

func (s Spec) linksOrZero() flow.Links {
	if s.links == nil {
		return flow.Links{}
	}
	return *s.links
}

// anyWaits reports whether any of the jobs waits for others.
func anyWaits(specs []Spec) bool {
	for i := range specs {
		if links := specs[i].links; links != nil && links.Waits() {
			return true
		}
	}
	return false
}

// writeLinks puts the links of one call's specs into the metadata of their jobs.
func writeLinks(specs []Spec, jobs []store.Spec) error {
	labelled := map[int]*flow.Links{}
	var inOrder []*flow.Links
	for i := range specs {
		if l := specs[i].links; l != nil && (l.Label != "" || len(l.AfterLabels) > 0) {
			labelled[i] = new(*l)
			inOrder = append(inOrder, labelled[i])
		}
	}
	if len(inOrder) > 0 {
		if err := flow.BindLabels(inOrder); err != nil {
			return err
		}
	}

	for i := range specs {
		switch {
		case specs[i].links == nil:
		case i > 0 && labelled[i] == nil && areLinkedAlike(&specs[i-1], &specs[i]):
			jobs[i].Meta = jobs[i-1].Meta
		default:
			links := *cmp.Or(labelled[i], specs[i].links)
			if err := links.PassOnKey(jobs[i].Key); err != nil {
				return err
			}
			if err := links.Write(&jobs[i].Body); err != nil {
				return err
			}
		}
	}
	return nil
}

// areLinkedAlike spares the members of a large group the encoding of the same metadata.
func areLinkedAlike(a, b *Spec) bool {
	return a.links != nil && a.links.Equal(b.links) && a.job.Key == b.job.Key && bytes.Equal(a.job.Meta, b.job.Meta)
}

// admitOwnGroup lets the jobs that a running member adds join its group, even if that is closed.
func admitOwnGroup(ctx context.Context, specs []Spec, jobs []store.Spec) {
	member, isMember := flow.MemberOf(ctx)
	if !isMember {
		return
	}
	for i := range specs {
		if member.Group == (flow.GroupRef{Key: jobs[i].Key, Name: specs[i].Group()}) {
			jobs[i].ByMember = true
			jobs[i].MemberID = member.ID
		}
	}
}

// checkScheduledLinks refuses the links that make no sense for a job that is added again and again.
func (c *Client) checkScheduledLinks(ctx context.Context, job *Spec) error {
	links := job.linksOrZero()
	switch {
	case links.Group != "" || links.Label != "" || links.Waits():
		return valid.Errorf("job", "a schedule's job can neither join a group nor wait for other jobs")
	case links.OnFailure != nil:
		return c.flows.Require(ctx, Tx{})
	default:
		return nil
	}
}

// addLinks fills in how a job is tied to others.
func (j *JobInfo) addLinks(job *store.Job) {
	j.Parked = job.Parked
	j.Held = job.IsHeld()
	// A wait with no timeout is stored as the longest that there can be. That time outlasts an urge or a cancel.
	isTimeless := job.Attached && job.RunAt.Sub(job.UpdatedAt) > valid.MaxDuration/2
	if job.RunAt.Equal(store.Never) { // That stays so if it is cancelled.
		j.RunAt = time.Time{}
		j.ExpiresAt = time.Time{}
	} else if isTimeless {
		j.RunAt = time.Time{}
	}

	links, _ := flow.LinksOf(&job.Body) // Metadata is validated before it is stored.
	j.Group = links.Group
	j.After = links.After
	j.FinalOf = groupInfoOrNil(links.FinalOf)
	j.Failure = endingOrNil(links.Failure)
	if links.OnFailure != nil {
		j.OnFailure = links.OnFailure.Kind
	}
	if links.Parent != nil {
		j.Parent = links.Parent.ID
	}
}

// IDs is a list of jobs' ids. Like every id, they are strings in JSON.
type IDs []int64

// MarshalJSON implements [json.Marshaler].
func (ids IDs) MarshalJSON() ([]byte, error) {
	texts := make([]string, len(ids))
	for i, id := range ids {
		texts[i] = strconv.FormatInt(id, 10)
	}
	return json.Marshal(texts)
}

// UnmarshalJSON implements [json.Unmarshaler].
func (ids *IDs) UnmarshalJSON(data []byte) error {
	var numbers []json.Number
	if err := json.Unmarshal(data, &numbers); err != nil {
		return err
	}
	*ids = nil
	for _, number := range numbers {
		id, err := number.Int64()
		if err != nil {
			return fmt.Errorf("%.40q is not a job's id", number)
		}
		*ids = append(*ids, id)
	}
	return nil
}
