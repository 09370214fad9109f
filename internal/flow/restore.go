package flow

import (
	"context"
	"slices"
	"time"

	"github.com/weir/weir/internal/store"
)

// This file writes for an import what export.go has read. All ids here are those of the store that is written.

// TagRestored gives archived jobs the tags that follow from their links. A restored job that is unfinished
// then writes the same messages as a new one, and so joins its group, and finds the jobs that it waits for.
func TagRestored(jobs []store.ArchivedJob) error {
	for i := range jobs {
		job := &jobs[i]
		links, err := LinksOf(&job.Body)
		if err != nil {
			return err
		}
		spec := store.Spec{Body: job.Body, At: links.At}
		if delayed := job.CreatedAt.Add(links.Delay); links.Delay > 0 {
			spec.At = delayed
		}
		job.Tags = links.Tags(&spec)
	}
	return nil
}

// AdmitRestored is [TagRestored] for jobs from a client. If any has tags or attachments, it calls [Service.Require].
func AdmitRestored(ctx context.Context, s store.Store, jobs []store.ArchivedJob) error {
	if err := TagRestored(jobs); err != nil {
		return err
	}
	if !slices.ContainsFunc(jobs, func(j store.ArchivedJob) bool { return len(j.Tags)+len(j.Attachments) > 0 }) {
		return nil
	}
	return ServiceOf(s, nil).Require(ctx, store.Tx{})
}

// unknownLabel stands for the jobs to wait for, when only an attachment has room for their ids.
const unknownLabel = "weir:imported"

// WriteRestored is [Links.Write] for a job that is to be restored. New ids can be longer than the old ones or
// their labels, so it falls back on the attachment in which a job keeps the ids for its labels.
func (l Links) WriteRestored(job *store.ArchivedJob) error {
	if err := l.Write(&job.Body); err == nil || len(l.After) == 0 || len(l.AfterLabels) > 0 {
		return err
	}
	awaited := store.Attachment{Name: awaitedName, Value: Pack(l.After, nil), At: job.CreatedAt}
	job.Attachments = append(job.Attachments, awaited)
	l.After = nil
	l.AfterLabels = []string{unknownLabel}
	return l.Write(&job.Body)
}

// Message returns the swap that has workers add the jobs. It is in the partition of the queue "".
func (p *Pending) Message(now time.Time) store.Swap {
	topic := topicOf(p.Jobs[0].Key, "")
	if p.Delays != nil {
		topic = p.Delays.topic()
	}
	return store.Swap{Record: newMessage(topic, "", instruction{Add: p.Jobs}, now)}
}

// Restorer restores the groups of one import: [Restorer.Begin] before any job, and [Restorer.Finish] after the last.
// In between, a group counts one extra member. So it cannot be done too early, whatever workers and clients do.
//
// A group's tallies record how far it has come. So the calls after Begin can be repeated, also side by side.
type Restorer struct {
	engine   Engine
	importID string
}

// NewRestorer returns the restorer of an import.
func NewRestorer(s store.Store, importID string) *Restorer {
	return &Restorer{engine: Engine{store: s}, importID: importID}
}

// importProgress is what an import has done to a tally.
type importProgress struct {
	ID         string `json:"id"`
	LastEnding int64  `json:"last_ending,omitzero"` // see [Restorer.Keep]
	IsCounted  bool   `json:"counted,omitzero"`     // the members that had ended are included
}

// Presence says whether a store has a group that is to be imported.
type Presence int

// The answers.
const (
	Absent    Presence = iota
	Present            // the store has that very group, from this import or from elsewhere
	NameTaken          // the store has another group with its key and name
)

// Find looks for a group in the store.
func (r *Restorer) Find(ctx context.Context, saved *Group) (Presence, error) {
	if format, err := store.FormatOf(ctx, r.engine.store); err != nil || format.Oldest < flowFormat {
		return Absent, err
	}
	g, err := r.engine.currentGroup(ctx, saved.GroupRef)
	switch {
	case err != nil || !g.exists():
		return Absent, err
	case g.describe().CreatedAt.Equal(saved.CreatedAt), g.tallyNamed(r.homeTally(g.ref)).Import.ID == r.importID:
		return Present, nil
	default:
		return NameTaken, nil
	}
}

func (r *Restorer) home() int { return store.PartitionOf(r.engine.store, "") }

func (r *Restorer) homeTally(group GroupRef) string { return group.tallyName(r.home()) }

// newTally returns a tally that has no member yet.
func (r *Restorer) newTally(saved *Group, queue string) *tally {
	return &tally{
		GroupRef:  saved.GroupRef,
		FirstID:   store.MaxExact,
		Queues:    []string{queue},
		CreatedAt: saved.CreatedAt,
	}
}

// Begin returns the swaps that create an absent group. They are in the partition of the queue "".
func (r *Restorer) Begin(ctx context.Context, saved *SavedGroup) ([]store.Swap, error) {
	record, _, err := r.readTally(ctx, r.homeTally(saved.GroupRef)) // A job of a forgotten group can leave one.
	if err != nil {
		return nil, err
	}
	t := r.newTally(&saved.Group, r.engine.queueIn(r.home()))
	t.Import.ID = r.importID
	c := closing{GroupRef: saved.GroupRef, Final: saved.Final, ClosedAt: saved.ClosedAt, CancelledAt: saved.CancelledAt}
	if saved.DoneAt.IsZero() {
		t.Total = 1
	} else {
		c.Done = &saved.Group
	}
	record.Value = encode(t)
	swaps := []store.Swap{record.Next()}
	if !saved.ClosedAt.IsZero() {
		swaps = append(swaps, store.Record{Name: saved.closeName(r.home()), Value: encode(c)}.Next())
	}
	return swaps, nil
}

// readTally returns a tally and its record. If there is none, the tally is empty and the record has only its name.
func (r *Restorer) readTally(ctx context.Context, name string) (store.Record, *tally, error) {
	t := &tally{}
	page, err := r.engine.store.Records(ctx, store.RecordFilter{Name: name, Limit: 1})
	if err != nil || len(page.Records) == 0 {
		return store.Record{Name: name}, t, err
	}
	_, err = Unpack(page.Records[0].Value, t)
	return page.Records[0], t, err
}

// isRestoring reports whether a home tally is that of a group which this import has begun and not finished.
func (r *Restorer) isRestoring(t *tally) bool {
	return t.Import.ID == r.importID && !t.Import.IsCounted
}

// Keep adds a page of endings to a group. places has a number for each, which rises from one to the next and from
// page to page, and is the same in every run of the import.
func (r *Restorer) Keep(ctx context.Context, group GroupRef, endings []Ending, places []int64) error {
	return retryConflicts(func() error {
		record, t, err := r.readTally(ctx, r.homeTally(group))
		if err != nil || !r.isRestoring(t) || places[len(places)-1] <= t.Import.LastEnding {
			return err
		}
		first, _ := slices.BinarySearch(places, t.Import.LastEnding+1)
		t.Import.LastEnding = places[len(places)-1]
		record.Value = encode(t)
		return r.addEndings(ctx, group, endings[first:], record.Next())
	})
}

// addEndings creates those of the endings that the group does not have. It makes other swaps in the same atomic step.
func (r *Restorer) addEndings(ctx context.Context, group GroupRef, endings []Ending, swaps ...store.Swap) error {
	names := make([]string, len(endings))
	for i := range endings {
		names[i] = group.endingName(endings[i].ID)
	}
	existing, _, err := store.ReadRecords(ctx, r.engine.store, names)
	if err != nil {
		return err
	}
	for i, name := range names {
		if _, exists := existing[name]; !exists {
			existing[name] = store.Record{Name: name, Value: endings[i].Pack()}
			swaps = append(swaps, existing[name].Next())
		}
	}
	if len(swaps) > 0 {
		_, err = r.engine.store.Swap(ctx, swaps, nil)
	}
	return err
}

// Member is a member that has been restored as finished, and so has written no message.
type Member struct {
	ID    int64
	Queue string
	State store.State
}

// Add counts a member that has ended in a state.
func (c *Counts) Add(state store.State) {
	c.Total++
	*c.of(state)++
}

// AtLeast raises each count of members that have ended to that of other.
func (c *Counts) AtLeast(other *Counts) {
	for _, state := range store.FinalStates {
		more := max(0, *other.of(state)-*c.of(state))
		*c.of(state) += more
		c.Total += more
	}
}

// Include adds other counts to these.
func (c *Counts) Include(other *Counts) { c.add(other) }

// Deliver is [store.Store.Deliver] for any number of deliveries.
func (r *Restorer) Deliver(ctx context.Context, deliveries []store.Delivery) error {
	_, err := (&round{Engine: &r.engine}).deliver(ctx, deliveries)
	return err
}

// replaceFinal replaces the final jobs of a closed group.
func (r *Restorer) replaceFinal(ctx context.Context, saved *SavedGroup) error {
	g, err := r.engine.readGroup(ctx, saved.GroupRef)
	if err != nil || g.closing == nil || saved.Final == nil {
		return err
	}
	g.closing.Final = saved.Final
	g.closedBy.Value = encode(g.closing)
	_, err = r.engine.store.Swap(ctx, []store.Swap{g.closedBy.Next()}, nil)
	return err
}

// Finish counts the members that had ended, and lets the group go on. members are those that are in the store,
// and the group is to keep the given endings too. Final jobs, if there are any, replace those that Begin was given.
func (r *Restorer) Finish(ctx context.Context, saved *SavedGroup, members []Member, endings []Ending) error {
	_, t, err := r.readTally(ctx, r.homeTally(saved.GroupRef))
	if err != nil || !r.isRestoring(t) {
		return err
	}
	if err := retryConflicts(func() error { return r.engine.bar(ctx, saved.GroupRef) }); err != nil {
		return err
	}
	if err := retryConflicts(func() error { return r.replaceFinal(ctx, saved) }); err != nil {
		return err
	}
	for page := range slices.Chunk(endings, store.MaxPage) {
		if err := retryConflicts(func() error { return r.addEndings(ctx, saved.GroupRef, page) }); err != nil {
			return err
		}
	}
	tallies := r.talliesOf(&saved.Group, members)
	for partition, ended := range tallies {
		if partition == r.home() {
			continue
		}
		if err := r.count(ctx, partition, ended, nil); err != nil {
			return err
		}
	}

	now, err := r.engine.now(ctx)
	if err != nil {
		return err
	}
	next := store.Swap{Record: newMessage(saved.topic(), "", instruction{Finish: &saved.GroupRef}, now)}
	if !saved.DoneAt.IsZero() {
		// The final jobs of a group from an old export may be pending, and must be added before it can be forgotten.
		life := max(time.Hour, saved.DoneAt.Add(groupLife).Sub(now))
		next = newTimer(saved.GroupRef, now.Add(life)).Next()
	} else {
		tallies[r.home()].Total-- // That is the extra member.
	}
	return r.count(ctx, r.home(), tallies[r.home()], []store.Swap{next})
}

// talliesOf divides the members that have ended among the partitions. A manual retry is counted in the
// partition of its job. The members that are gone cannot be retried, so they all go into the home partition.
func (r *Restorer) talliesOf(saved *Group, members []Member) map[int]*tally {
	home := r.newTally(saved, r.engine.queueIn(r.home()))
	tallies := map[int]*tally{r.home(): home}
	var inStore Counts
	for _, m := range members {
		partition := store.PartitionOf(r.engine.store, m.Queue)
		if tallies[partition] == nil {
			tallies[partition] = r.newTally(saved, m.Queue)
		}
		t := tallies[partition]
		t.Add(m.State)
		t.includeJobs(m.ID, m.Queue)
		inStore.Add(m.State)
	}
	for _, state := range store.FinalStates {
		gone := max(0, *saved.of(state)-*inStore.of(state))
		*home.of(state) += gone
		home.Total += gone
	}
	return tallies
}

// includeJobs makes the tally cover jobs of some queues, from an id on.
func (t *tally) includeJobs(firstID int64, queues ...string) {
	t.FirstID = min(t.FirstID, firstID)
	for _, queue := range queues {
		if !slices.Contains(t.Queues, queue) {
			t.Queues = append(t.Queues, queue)
		}
	}
}

// count adds members to a partition's tally, once. It makes other swaps in the same atomic step.
func (r *Restorer) count(ctx context.Context, partition int, ended *tally, others []store.Swap) error {
	return retryConflicts(func() error {
		record, t, err := r.readTally(ctx, ended.tallyName(partition))
		if err != nil || (t.Import.ID == r.importID && t.Import.IsCounted) {
			return err
		}
		if record.Version == 0 {
			record.Queue = ended.Queues[0]
			t = &tally{GroupRef: ended.GroupRef, FirstID: ended.FirstID}
		}
		t.add(&ended.Counts)
		t.includeJobs(ended.FirstID, ended.Queues...)
		t.CreatedAt = ended.CreatedAt
		t.Import = importProgress{ID: r.importID, IsCounted: true}
		record.Value = encode(t)
		_, err = r.engine.store.Swap(ctx, append(slices.Clone(others), record.Next()), nil)
		return err
	})
}
