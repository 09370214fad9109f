package flow

import (
	"context"
	"fmt"
	"iter"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/weir/weir/internal/store"
)

// This file reads for an export what a store has apart from its jobs. It writes nothing, and takes the messages
// that are still in the outbox into account. restore.go is its counterpart.

// SavedGroup is a group apart from its unfinished members, which count themselves when they are restored.
type SavedGroup struct {
	Group // its Total counts only the members that have ended
	Final []Job

	firstIDs map[int]int64 // of its members, by partition
}

// Precedes reports whether a job that names the group was added before any of the group's members.
// It may then belong to an earlier group of that name, which has been forgotten.
func (g *SavedGroup) Precedes(s store.Store, job *store.Job) bool {
	firstID, hasMembers := g.firstIDs[store.PartitionOf(s, job.Queue)]
	return job.CreatedAt.Before(g.CreatedAt) && (!hasMembers || job.ID < firstID)
}

// Pending is jobs that have yet to be added: follow-ups, a failure hook, a child, or a group's final jobs.
type Pending struct {
	Source int64     // the job that they follow from, or 0
	Delays *GroupRef // the group that is not done until they have been added, if any
	Jobs   []Job
}

// Snapshot is a store's groups, and what the messages in its outbox have yet to do.
type Snapshot struct {
	Groups  map[GroupRef]*SavedGroup
	Pending []Pending
	// News has the endings that held jobs have yet to be told of, by the id of the held job.
	News map[int64][]Ending
	// Returns has the endings that parents have yet to be told of, by [Parent.Token].
	Returns map[string]Ending
	// IsUsable says that the store is ready for links. If not, its jobs' metadata has none, whatever it says.
	IsUsable bool
	TakenAt  time.Time // when the reading began, by the store's clock
}

// TakeSnapshot reads the groups, and then the outbox. So the final jobs of a group that is done are
// either pending, or have been added by the time that it returns.
func TakeSnapshot(ctx context.Context, s store.Store) (*Snapshot, error) {
	snapshot := &Snapshot{Groups: map[GroupRef]*SavedGroup{}, News: map[int64][]Ending{}, Returns: map[string]Ending{}}
	format, err := store.FormatOf(ctx, s)
	if err != nil || format.Oldest < flowFormat {
		return snapshot, err
	}
	snapshot.IsUsable = true
	e := &Engine{store: s}
	// A server would hide the records from a listing by a token that may not see them. It refuses this request.
	_, snapshot.TakenAt, err = store.ReadRecords(ctx, s, []string{groupPrefix, endingPrefix})
	if err != nil {
		return nil, err
	}
	groups, err := e.allGroups(ctx)
	if err != nil {
		return nil, fmt.Errorf("read groups: %w", err)
	}
	for _, g := range groups {
		if g.exists() {
			snapshot.Groups[g.ref] = e.save(g)
		}
	}

	for m, err := range e.messagesWith(ctx, store.OutboxPrefix) {
		if err == nil {
			err = snapshot.include(ctx, e, m, groups[m.Topic])
		}
		if err != nil {
			return nil, fmt.Errorf("read the outbox: %w", err)
		}
	}
	return snapshot, nil
}

// messagesWith yields the messages whose names have a prefix.
func (e *Engine) messagesWith(ctx context.Context, prefix string) iter.Seq2[*message, error] {
	return func(yield func(*message, error) bool) {
		for record, err := range e.withPrefix(ctx, prefix, "") {
			if err != nil {
				yield(nil, err)
				return
			}
			if !yield(readMessage(&record)) {
				return
			}
		}
	}
}

// allGroups returns every group by its topic, as [Engine.currentGroup] does for one.
func (e *Engine) allGroups(ctx context.Context) (map[string]*groupState, error) {
	groups := map[string]*groupState{}
	for m, err := range e.messagesWith(ctx, store.OutboxPrefix+groupTopics) {
		if err != nil {
			return nil, err
		}
		if m.Member != nil {
			groups[m.Topic] = &groupState{ref: *m.Member}
		}
	}
	uncounted := slices.Collect(maps.Keys(groups))
	for g, err := range e.groupsAfter(ctx, groupPrefix+groupTopics, "") {
		if err != nil {
			return nil, err
		}
		groups[topicIn(g.records[0].Name)] = g
	}
	for _, topic := range uncounted {
		g, err := e.currentGroup(ctx, groups[topic].ref)
		if err != nil {
			return nil, err
		}
		groups[topic] = g
	}
	return groups, nil
}

func (e *Engine) save(g *groupState) *SavedGroup {
	saved := &SavedGroup{Group: g.describe(), firstIDs: map[int]int64{}}
	saved.Total -= saved.Unfinished()
	if g.closing != nil {
		saved.Final = g.closing.Final
	}
	for _, t := range g.tallies {
		if t.Total > 0 {
			saved.firstIDs[store.PartitionOf(e.store, t.Queues[0])] = t.FirstID
		}
	}
	return saved
}

// include notes what a message has yet to do, unless restoring the jobs will write it anew. g is its topic's group.
func (s *Snapshot) include(ctx context.Context, e *Engine, m *message, g *groupState) error {
	isOpening := m.Change == store.JobAdded || m.Change == store.JobRetried
	switch {
	case m.Waiters != nil:
		for _, w := range m.Waiters {
			ending := endingOf(&m.Message)
			ending.Key = w.AwaitedKey
			s.News[w.ID] = append(s.News[w.ID], ending)
		}
	case m.Parent != nil && !isOpening:
		if _, hasReturned := s.Returns[m.Parent.Token]; !hasReturned {
			s.Returns[m.Parent.Token] = endingOf(&m.Message)
		}
	case m.Add != nil:
		jobs, err := e.jobsLeftToAdd(ctx, m)
		if err != nil || len(jobs) == 0 {
			return err
		}
		pending := Pending{Source: m.ID, Jobs: jobs}
		if g != nil && g.exists() {
			pending.Delays = &g.ref
		}
		s.Pending = append(s.Pending, pending)
	}
	return nil
}

// jobsLeftToAdd returns a message's jobs, except for those that have gone ahead to other partitions.
func (e *Engine) jobsLeftToAdd(ctx context.Context, m *message) (left []Job, err error) {
	jobs, err := m.jobs()
	if err != nil {
		return nil, err
	}
	var markers []string
	byPartition := map[int]string{}
	for i := range jobs {
		partition := store.PartitionOf(e.store, jobs[i].Queue)
		if byPartition[partition] == "" {
			byPartition[partition] = m.markerName(partition)
		}
		markers = append(markers, byPartition[partition])
	}
	var added map[string]store.Record
	if _, isPartitioned := e.store.(store.Partitioned); isPartitioned {
		added, _, err = store.ReadRecords(ctx, e.store, markers)
	}
	for i := range jobs {
		if _, isAdded := added[markers[i]]; !isAdded {
			left = append(left, JobOf(&jobs[i]))
		}
	}
	return left, err
}

// KeptEndings yields the endings that a group keeps, or will keep once its messages have been counted, by rising id.
func KeptEndings(ctx context.Context, s store.Store, group GroupRef) iter.Seq2[Ending, error] {
	return func(yield func(Ending, error) bool) {
		e := &Engine{store: s}
		changes, err := e.uncountedEndings(ctx, group)
		if err != nil {
			yield(Ending{}, err)
			return
		}
		ids := slices.Sorted(maps.Keys(changes))
		yieldChangesUpTo := func(last int64) bool {
			for ; len(ids) > 0 && ids[0] <= last; ids = ids[1:] {
				if ending := changes[ids[0]]; ending != nil && !yield(*ending, nil) {
					return false
				}
			}
			return true
		}
		for record, err := range e.withPrefix(ctx, group.endingsPrefix(), "") {
			var ending Ending
			if err == nil {
				ending, err = UnpackEnding(record.Value)
			}
			if !yieldChangesUpTo(ending.ID) {
				return
			}
			if _, isChanged := changes[ending.ID]; !isChanged && !yield(ending, err) {
				return
			}
		}
		if len(ids) > 0 {
			yieldChangesUpTo(ids[len(ids)-1])
		}
	}
}

// uncountedEndings returns the endings that a group's messages will write, by id. nil means that they delete one.
func (e *Engine) uncountedEndings(ctx context.Context, group GroupRef) (map[int64]*Ending, error) {
	g, err := e.readGroup(ctx, group)
	if err != nil || g.isDone() {
		return nil, err
	}
	changes := map[int64]*Ending{}
	for m, err := range e.messagesOf(ctx, group) {
		switch {
		case err != nil:
			return nil, err
		case m.Member == nil || !g.tallyNamed(e.tallyNameFor(m)).count(m):
		case m.Change == store.JobRetried:
			changes[m.ID] = nil
		case keepsEnding(m):
			changes[m.ID] = new(endingOf(&m.Message))
		}
	}
	return changes, nil
}

// IsOwnAttachment reports whether this package writes the attachments that have a name.
func IsOwnAttachment(name string) bool {
	hasPrefix := func(prefix string) bool { return strings.HasPrefix(name, prefix) }
	return name == awaitedName || hasPrefix(endedPrefix) || hasPrefix(ChildName("")) || hasPrefix(ReturnName(""))
}

// ResolveLabels replaces the labels that a job waits for with their ids, if the job has been linked.
func (a Attachments) ResolveLabels(links *Links) {
	if ids := a.awaitedByLabel(); ids != nil {
		links.After = ids
		links.AfterLabels = nil
	}
}
