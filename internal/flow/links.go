package flow

import (
	"bytes"
	"cmp"
	"encoding/json"
	"slices"
	"time"

	"github.com/weir/weir/internal/enqueue"
	"github.com/weir/weir/internal/exactjson"
	"github.com/weir/weir/internal/schedule/cron"
	"github.com/weir/weir/internal/store"
	"github.com/weir/weir/internal/store/valid"
)

// MaxAfter is the most jobs that one job can wait for.
const MaxAfter = 1000

// Links says how a job is tied to others. It is kept in two reserved entries of the job's metadata: one has the
// group, and the other has the rest as JSON. So it goes wherever the job does, and is part of the stored formats.
type Links struct {
	Group string `json:"-"`

	After       []int64  `json:"after,omitempty"`
	AfterLabels []string `json:"after_labels,omitempty"`
	Anyway      bool     `json:"anyway,omitzero"` // it runs however those end
	Label       string   `json:"label,omitzero"`
	Call        string   `json:"call,omitzero"` // tells the labels of one call from those of others

	// A held job is due never, so [Prepare] keeps its own [store.Spec.Delay] and At here, where an export finds them.
	Delay time.Duration `json:"delay,omitzero"`
	At    time.Time     `json:"at,omitzero"`

	OnFailure *Job `json:"on_failure,omitempty"`

	// Only weir sets these.
	FinalOf *Group  `json:"final_of,omitempty"`
	Failure *Ending `json:"failure,omitempty"`
	Parent  *Parent `json:"parent,omitempty"`
}

// Parent is the job that has called a child, and waits for it.
type Parent struct {
	ID    int64  `json:"id"`
	Token string `json:"token"` // see [ChildName] and [ReturnName]
}

// IsLinked reports quickly whether a job may have links.
func IsLinked(job *store.Body) bool { return enqueue.HasReserved(job.Meta) }

// MayHaveHook reports quickly whether a job's links may have an OnFailure.
func MayHaveHook(job *store.Body) bool { return bytes.Contains(job.Meta, []byte("on_failure")) }

// LinksOf returns a job's links. They are empty if it has none.
func LinksOf(job *store.Body) (Links, error) {
	var links Links
	if !IsLinked(job) {
		return links, nil
	}
	entries := enqueue.Entries(job.Meta)
	links.Group = entries[enqueue.GroupEntry]
	if encoded, found := entries[enqueue.FlowEntry]; found {
		if err := json.Unmarshal([]byte(encoded), &links); err != nil {
			return Links{}, valid.Errorf("metadata", "its entry %q is damaged: %v", enqueue.FlowEntry, err)
		}
	}
	return links, nil
}

// Write puts the links into a job's metadata, in place of any that it has.
func (l *Links) Write(job *store.Body) error {
	others := string(encode(l))
	if others == "{}" {
		others = ""
	}
	return enqueue.SetReserved(job, l.Group, others)
}

// PassOnKey gives a job's key to its failure hook, unless that has its own, and likewise to the hook's hook.
// It changes a copy of the hook.
func (l *Links) PassOnKey(key string) error {
	if l.OnFailure == nil || l.OnFailure.Key != "" || key == "" {
		return nil
	}
	hook := l.OnFailure.Spec()
	hook.Key = key
	inner, err := LinksOf(&hook.Body)
	if err == nil && inner.OnFailure != nil {
		err = cmp.Or(inner.PassOnKey(key), inner.Write(&hook.Body))
	}
	l.OnFailure = new(JobOf(&hook))
	return err
}

// Equal reports whether two jobs have the same links. Those that are pointers must be the very same.
func (l *Links) Equal(other *Links) bool {
	return l.Group == other.Group && l.Anyway == other.Anyway && l.Label == other.Label && l.Call == other.Call &&
		slices.Equal(l.After, other.After) && slices.Equal(l.AfterLabels, other.AfterLabels) &&
		l.OnFailure == other.OnFailure && l.FinalOf == other.FinalOf && l.Failure == other.Failure &&
		l.Parent == other.Parent
}

// Waits reports whether the job waits for others.
func (l *Links) Waits() bool { return len(l.After)+len(l.AfterLabels) > 0 }

// Check refuses links that a user cannot give to a job.
func (l *Links) Check(job *store.Spec) error {
	hasName := job.Unique.Name != ""
	switch {
	case l.FinalOf != nil, l.Failure != nil, l.Parent != nil:
		return valid.Errorf("metadata", "only weir can make a job a final job, a failure hook or a child")
	case len(l.After)+len(l.AfterLabels) > MaxAfter:
		return valid.Errorf("after", "a job can wait for at most %d others; for more, use a group", MaxAfter)
	case l.Waits() && hasName && job.OnDuplicate != store.Skip:
		return valid.Errorf("after", "a job that waits for others cannot replace or throttle its duplicates")
	case l.Label != "" && hasName:
		return valid.Errorf("label", "a job with a unique name cannot have one; add it first, and wait for its id")
	}
	return cmp.Or(
		valid.Key("group", l.Group),
		valid.Key("label", l.Label),
		valid.Key("call", l.Call),
		valid.Each(l.AfterLabels, func(label *string) error { return valid.Name("label", *label) }),
		valid.Each(l.After, func(id *int64) error { return valid.Range("id to wait for", *id, 1, store.MaxExact) }),
		l.checkOnFailure(job.Key),
	)
}

func (l *Links) checkOnFailure(key string) error {
	if l.OnFailure == nil {
		return nil
	}
	hook := l.OnFailure.Spec()
	links, err := LinksOf(&hook.Body)
	if err != nil {
		return err
	}
	if links.Label != "" || len(links.AfterLabels) > 0 {
		return valid.Errorf("on-failure", "its job is added by itself, so it can have no label and wait for none")
	}
	// The failure is added to the metadata later, and must fit then.
	const room = valid.MaxMeta - maxFailureBytes
	return cmp.Or(
		valid.Spec(&hook, valid.MaxMeta),
		valid.Size("on-failure's metadata", hook.Meta, room),
		CheckFollowers(GroupRef{Key: key, Name: l.Group}, []Job{*l.OnFailure}),
		links.Check(&hook),
	)
}

// Job is a job that is to be added later, in the form in which it is kept until then.
type Job struct {
	cron.Job
	At time.Time `json:"at,omitzero"`
}

// JobOf is the inverse of [Job.Spec].
func JobOf(spec *store.Spec) Job { return Job{Job: cron.JobOf(spec), At: storableTime(spec.At)} }

// storableTime returns a due time that JSON can hold. Any time before 1970 means "at once", as the zero time does.
func storableTime(at time.Time) time.Time {
	if at.Unix() < 0 {
		return time.Time{}
	}
	return at.UTC()
}

// Size returns how many bytes the job takes in a post.
func (j *Job) Size() int { return len(encode(j)) + len(",") }

// Spec returns the job as it was given.
func (j *Job) Spec() store.Spec {
	spec := j.Job.Spec()
	spec.At = j.At
	return spec
}

// encode returns one of this package's own values as JSON. Their strings have been checked, so that cannot fail.
func encode(v any) []byte {
	data, _ := exactjson.Marshal(v)
	return data
}
