package archive

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/weir/weir/internal/enqueue"
	"github.com/weir/weir/internal/exactjson"
	"github.com/weir/weir/internal/flow"
	"github.com/weir/weir/internal/schedule/cron"
	"github.com/weir/weir/internal/store"
	"github.com/weir/weir/internal/store/valid"
)

// A store keeps a job's costs and links in hidden entries of its metadata. The file has fields for them.

// jobID is the id that a job has in the file. It is written as a string.
type jobID int64

func (id jobID) MarshalText() ([]byte, error) { return strconv.AppendInt(nil, int64(id), 10), nil }

func (id *jobID) UnmarshalText(text []byte) error {
	n, err := strconv.ParseInt(string(text), 10, 64)
	if err != nil || n < 1 {
		return fmt.Errorf("%.40q is not the id of a job", text)
	}
	*id = jobID(n)
	return nil
}

// idMap gives the ids that jobs have in the store. An id that it lacks stays as it is.
type idMap map[jobID]int64

func (m idMap) of(id jobID) int64 { return cmp.Or(m[id], int64(id)) }

// ties is what a job has in hidden entries.
type ties struct {
	Costs map[string]int64 `json:"costs,omitempty"`
	Links *links           `json:"links,omitempty"`
}

// links is [flow.Links] as the file has it.
type links struct {
	Group       string        `json:"group,omitzero"`
	After       []jobID       `json:"after,omitempty"`
	AfterLabels []string      `json:"after_labels,omitempty"` // those that have not been turned into ids yet
	Anyway      bool          `json:"anyway,omitzero"`
	Label       string        `json:"label,omitzero"`
	Call        string        `json:"call,omitzero"`
	Delay       time.Duration `json:"delay,omitzero"`
	At          time.Time     `json:"at,omitzero"`
	OnFailure   *futureJob    `json:"on_failure,omitempty"`
	FinalOf     *flow.Group   `json:"final_of,omitempty"`
	Failure     *ending       `json:"failure,omitempty"`
	Parent      *parent       `json:"parent,omitempty"`
}

// parent is [flow.Parent] as the file has it.
type parent struct {
	ID    jobID  `json:"id"`
	Token string `json:"token"`
}

// futureJob is a job that is to be added later.
type futureJob struct {
	cron.Job
	At time.Time `json:"at,omitzero"`
	ties
}

// ending is [flow.Ending] as the file has it.
type ending struct {
	ID        jobID       `json:"id,omitzero"`
	State     store.State `json:"state"`
	Error     string      `json:"error,omitzero"`
	Result    string      `json:"result,omitzero"`
	Key       *string     `json:"key,omitempty"`
	Abandoned bool        `json:"abandoned,omitzero"`
	ToldAt    time.Time   `json:"told_at,omitzero"` // when the job that keeps this copy got it
}

func endingOf(e flow.Ending) *ending {
	return &ending{
		ID:        jobID(e.ID),
		State:     e.State,
		Error:     e.Error,
		Result:    string(e.Result),
		Key:       e.Key,
		Abandoned: e.Abandoned,
	}
}

// stored returns the ending of a job that has an id in the store.
func (e *ending) stored(id int64) flow.Ending {
	return flow.Ending{
		ID:        id,
		State:     e.State,
		Error:     e.Error,
		Result:    bytesOf(e.Result),
		Key:       e.Key,
		Abandoned: e.Abandoned,
	}
}

func (e *ending) check() error {
	switch {
	case !slices.Contains(store.FinalStates, e.State):
		return valid.Errorf("ending", "%.40q is not a final state", e.State)
	case e.Error != valid.ErrorText(e.Error):
		return valid.Errorf("ending", "%.40q is not text that an error can hold", e.Error)
	case e.Result != "" && e.State != store.Succeeded:
		return valid.Errorf("ending", "only a job that has succeeded has a result")
	case e.Key != nil && valid.Key("key", *e.Key) != nil:
		return valid.Key("key", *e.Key)
	}
	return valid.Output("result", bytesOf(e.Result))
}

// checkWithID is for the endings that must say whose they are.
func (e *ending) checkWithID() error {
	if e.ID == 0 {
		return valid.Errorf("ending", "it has no id")
	}
	return e.check()
}

// splitMeta returns a job's metadata without its costs and links, and those. l is its links, or nil to take none.
// Metadata that has neither is returned byte for byte.
func splitMeta(body *store.Body, l *flow.Links) (meta string, t ties) {
	t.Costs = body.Costs()
	if l != nil {
		t.Links = linksOf(l)
	}
	if len(t.Costs) == 0 && t.Links == nil {
		return string(body.Meta), ties{}
	}
	entries := enqueue.Entries(body.Meta)
	for limit := range t.Costs {
		delete(entries, store.CostPrefix+limit)
	}
	if t.Links != nil {
		delete(entries, enqueue.GroupEntry)
		delete(entries, enqueue.FlowEntry)
	}
	return string(encodeMeta(entries)), t
}

func encodeMeta(entries map[string]string) []byte {
	if len(entries) == 0 {
		return nil
	}
	encoded, _ := exactjson.Marshal(entries) // Strings that have been decoded from JSON always encode.
	return encoded
}

// readLinks returns a job's links, or nil if it has none that can be read.
func readLinks(body *store.Body) *flow.Links {
	if !flow.IsLinked(body) {
		return nil
	}
	l, err := flow.LinksOf(body)
	if err != nil || l.Equal(&flow.Links{}) {
		return nil
	}
	return &l
}

func linksOf(l *flow.Links) *links {
	written := &links{
		Group:       l.Group,
		AfterLabels: l.AfterLabels,
		Anyway:      l.Anyway,
		Label:       l.Label,
		Call:        l.Call,
		Delay:       l.Delay,
		At:          l.At,
		FinalOf:     l.FinalOf,
	}
	for _, id := range l.After {
		written.After = append(written.After, jobID(id))
	}
	if l.OnFailure != nil {
		written.OnFailure = new(futureJobOf(*l.OnFailure))
	}
	if l.Failure != nil {
		written.Failure = endingOf(*l.Failure)
	}
	if l.Parent != nil {
		written.Parent = &parent{ID: jobID(l.Parent.ID), Token: l.Parent.Token}
	}
	return written
}

// stored is the inverse of linksOf.
func (l *links) stored(ids idMap) (flow.Links, error) {
	stored := flow.Links{
		Group:       l.Group,
		AfterLabels: l.AfterLabels,
		Anyway:      l.Anyway,
		Label:       l.Label,
		Call:        l.Call,
		Delay:       l.Delay,
		At:          l.At,
		FinalOf:     l.FinalOf,
	}
	for _, id := range l.After {
		stored.After = append(stored.After, ids.of(id))
	}
	if l.Failure != nil {
		stored.Failure = new(l.Failure.stored(ids.of(l.Failure.ID)))
	}
	if l.Parent != nil {
		stored.Parent = &flow.Parent{ID: ids.of(l.Parent.ID), Token: l.Parent.Token}
	}
	if l.OnFailure == nil {
		return stored, nil
	}
	hook, err := l.OnFailure.stored(ids)
	stored.OnFailure = &hook
	return stored, err
}

// named returns the ids of all the jobs that the links name. l may be nil.
func (l *links) named() (ids []jobID) {
	if l == nil {
		return nil
	}
	ids = slices.Clone(l.After)
	if l.Failure != nil {
		ids = append(ids, l.Failure.ID)
	}
	if l.Parent != nil {
		ids = append(ids, l.Parent.ID)
	}
	if l.OnFailure != nil {
		ids = append(ids, l.OnFailure.Links.named()...)
	}
	return ids
}

// maxHookDepth bounds how deeply failure hooks can be nested in a file. No job's metadata has room for that many.
const maxHookDepth = 16

// check validates the links of a job with a key. l may be nil.
func (l *links) check(key string) error {
	for depth := 0; l != nil; depth++ {
		if depth == maxHookDepth {
			return valid.Errorf("on-failure", "its jobs are nested too deeply")
		}
		if err := l.checkOwn(key); err != nil || l.OnFailure == nil {
			return err
		}
		key = l.OnFailure.Key
		l = l.OnFailure.Links
	}
	return nil
}

// checkOwn validates what only weir sets. [flow.Links.Check] is for the rest.
func (l *links) checkOwn(key string) error {
	err := valid.Range("delay", l.Delay, 0, valid.MaxDuration)
	if l.Failure != nil {
		err = cmp.Or(err, l.Failure.checkWithID())
	}
	if l.Parent != nil {
		err = cmp.Or(err, valid.Range("parent", l.Parent.ID, 1, store.MaxExact), valid.Name("token", l.Parent.Token))
	}
	if l.FinalOf != nil {
		err = cmp.Or(err, checkGroup(l.FinalOf))
		if l.FinalOf.Key != key {
			return valid.Errorf("final job", "it does not have its group's key")
		}
	}
	if !l.At.Before(store.Never) {
		return valid.Errorf("time", "%s is too late for a job to be due", l.At.Format(time.RFC3339))
	}
	return err
}

// checkAsGiven validates the links that a user can give to a job.
func (l *links) checkAsGiven(job *store.Spec) error {
	if l == nil {
		return nil
	}
	stored, err := l.stored(nil)
	stored.FinalOf = nil
	stored.Failure = nil
	stored.Parent = nil
	return cmp.Or(err, stored.Check(job))
}

// plainMeta returns metadata from the file that sets no links. The first release let users have entries with the
// names that are now reserved for those, so such an entry is kept, with "weir_" in place of "weir:".
func plainMeta(meta string) []byte {
	encoded := bytesOf(meta)
	if !enqueue.HasReserved(encoded) || valid.Meta(encoded) != nil {
		return encoded
	}
	entries := enqueue.Entries(encoded)
	for _, name := range []string{enqueue.GroupEntry, enqueue.FlowEntry} {
		if value, isSet := entries[name]; isSet {
			delete(entries, name)
			entries[strings.Replace(name, ":", "_", 1)] = value
			encoded = encodeMeta(entries)
		}
	}
	return encoded
}

// addCosts puts the costs into a job's metadata.
func (t *ties) addCosts(body *store.Body) error {
	if len(t.Costs) == 0 {
		return nil
	}
	spec := store.Spec{Body: *body}
	for _, limit := range slices.Sorted(maps.Keys(t.Costs)) {
		if err := enqueue.SetCost(&spec, limit, t.Costs[limit]); err != nil {
			return err
		}
	}
	*body = spec.Body
	return nil
}

func futureJobOf(j flow.Job) futureJob {
	spec := j.Spec()
	future := futureJob{Job: j.Job, At: j.At}
	future.Meta, future.ties = splitMeta(&spec.Body, readLinks(&spec.Body))
	return future
}

func futureJobsOf(jobs []flow.Job) (all []futureJob) {
	for _, j := range jobs {
		all = append(all, futureJobOf(j))
	}
	return all
}

// stored is the inverse of futureJobOf.
func (f *futureJob) stored(ids idMap) (flow.Job, error) {
	spec := f.Spec()
	spec.At = f.At
	spec.Meta = plainMeta(f.Meta)
	if err := cmp.Or(valid.Meta(spec.Meta), f.addCosts(&spec.Body)); err != nil || f.Links == nil {
		return flow.JobOf(&spec), err
	}
	l, err := f.Links.stored(ids)
	err = cmp.Or(err, l.Write(&spec.Body))
	return flow.JobOf(&spec), err
}

func (f *futureJob) check() error {
	if err := f.Links.check(f.Key); err != nil {
		return err
	}
	stored, err := f.stored(nil)
	spec := stored.Spec()
	return cmp.Or(err, valid.Spec(&spec, valid.MaxPost), f.Links.checkAsGiven(&spec))
}

func storedJobs(jobs []futureJob, ids idMap) ([]flow.Job, error) {
	stored := make([]flow.Job, len(jobs))
	for i := range jobs {
		var err error
		stored[i], err = jobs[i].stored(ids)
		if err != nil {
			return nil, err
		}
	}
	return stored, nil
}

// namedBy returns the ids of all the jobs that some future jobs name.
func namedBy(jobs []futureJob) (ids []jobID) {
	for i := range jobs {
		ids = append(ids, jobs[i].Links.named()...)
	}
	return ids
}
