package archive

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/weir/weir/internal/flow"
	"github.com/weir/weir/internal/store"
)

// Groups and the outbox are read at the start of each pass, before its horizon. So a group is written as closed only
// if the file has its members, and whatever has left the outbox by then is among the jobs.
//
// The counts come from the first reading, plus the members that the file shows to have ended since. A group that was
// not done at the first reading may have unfinished members in the file. So it is written as not done, and its
// final jobs are left out, for it to add again.

// flowExport is what an export remembers of groups and the outbox.
type flowExport struct {
	first, latest *flow.Snapshot
	firstReadAt   time.Time // when the first reading had ended, by the store's clock
	denial        error     // set if the store is a server that does not show these to the token

	ended      map[flow.GroupRef]*flow.Counts // the members that have been written as finished
	endedSince map[flow.GroupRef]*flow.Counts // those of them that finished after the first reading
	origins    map[origin]bool                // of the final jobs, hooks and children that have been written
	rewound    map[int64]bool                 // the jobs that have been written as if they had not finished
}

// origin tells apart the jobs that weir adds exactly once. The final jobs of a group in one queue are added together.
type origin struct {
	token   string
	failed  jobID
	finalOf flow.GroupRef
	doneAt  int64
	queue   string
}

// originOf returns a job's origin, or the zero origin if a user has added it.
func originOf(l *links, queue string) origin {
	switch {
	case l == nil:
		return origin{}
	case l.Parent != nil:
		return origin{token: l.Parent.Token}
	case l.Failure != nil:
		return origin{failed: l.Failure.ID}
	case l.FinalOf != nil:
		return origin{finalOf: l.FinalOf.GroupRef, doneAt: l.FinalOf.DoneAt.UnixMicro(), queue: queue}
	default:
		return origin{}
	}
}

// readFlows reads the groups and the outbox.
func (e *exporter) readFlows(ctx context.Context) error {
	f := &e.flows
	snapshot, err := flow.TakeSnapshot(ctx, e.store)
	if errors.Is(err, store.ErrDenied) {
		f.denial = fmt.Errorf("only an admin's token for all queues can export groups, dependencies and steps: %w", err)
		snapshot = &flow.Snapshot{IsUsable: true}
	} else if err != nil {
		return err
	}
	f.latest = snapshot
	if f.first != nil {
		return nil
	}
	f.first = snapshot
	f.ended = map[flow.GroupRef]*flow.Counts{}
	f.endedSince = map[flow.GroupRef]*flow.Counts{}
	f.origins = map[origin]bool{}
	f.rewound = map[int64]bool{}
	f.firstReadAt, err = storeTime(ctx, e.store)
	return err
}

// lineOf returns the line of a job, with its costs, links and attachments.
func (e *exporter) lineOf(ctx context.Context, archived *store.ArchivedJob) (*job, error) {
	j := e.restorableJob(archived)
	var l *flow.Links
	if e.flows.latest.IsUsable {
		l = readLinks(&archived.Body)
	}
	if e.flows.denial != nil && (l != nil || archived.Attached) {
		return nil, e.flows.denial
	}
	var attachments flow.Attachments
	if archived.Attached {
		var err error
		attachments, _, err = flow.ReadAttachments(ctx, e.store, j.ID)
		if err != nil {
			return nil, err
		}
	}
	if l != nil {
		attachments.ResolveLabels(l)
		if e.isOfForgottenGroup(archived, l.Group) {
			l.Group = ""
		}
	}
	j.Meta, j.ties = splitMeta(&archived.Body, l)
	if err := j.readJournal(attachments, e.flows.latest); err != nil {
		return nil, fmt.Errorf("job %d: %w", j.ID, err)
	}
	return j, nil
}

// isOfForgottenGroup reports whether a job names a group that it would wrongly join when it is restored.
func (e *exporter) isOfForgottenGroup(j *store.ArchivedJob, name string) bool {
	wasRetried := slices.ContainsFunc(j.History, func(e store.Event) bool { return e.Type == store.Retried })
	g := e.flows.latest.Groups[flow.GroupRef{Key: j.Key, Name: name}]
	if g == nil {
		return wasRetried && !j.State.Final() && j.CreatedAt.Before(e.flows.firstReadAt)
	}
	return g.Precedes(e.store, &j.Job) && (wasRetried || (j.State.Final() && j.FinishedAt.Before(g.CreatedAt)))
}

// isAddedAgain reports whether a job is a final job of a group that is written as not done. l may be nil.
func (f *flowExport) isAddedAgain(l *links) bool {
	if l == nil || l.FinalOf == nil {
		return false
	}
	latest := f.latest.Groups[l.FinalOf.GroupRef]
	return latest != nil && latest.CreatedAt.Equal(l.FinalOf.CreatedAt) && !f.wasDone(latest)
}

// wasDone reports whether a group was done at the first reading.
func (f *flowExport) wasDone(g *flow.SavedGroup) bool {
	first := f.first.Groups[g.GroupRef]
	return first != nil && !first.DoneAt.IsZero() && first.CreatedAt.Equal(g.CreatedAt)
}

// note remembers what the lines after the jobs need to know of a job that is being written.
func (f *flowExport) note(j *job) {
	if j.isRewound {
		f.rewound[j.ID] = true
	}
	if j.Links == nil {
		return
	}
	// A job that is retried by hand can fail again. So only a hook that is new can be one that was seen as pending.
	if j.Links.Failure == nil || j.CreatedAt.After(f.first.TakenAt) {
		f.origins[originOf(j.Links, j.Queue)] = true
	}
	if j.Links.Group == "" || !j.State.Final() {
		return
	}
	ref := flow.GroupRef{Key: j.Key, Name: j.Links.Group}
	countsIn(f.ended, ref).Add(j.State)
	if j.FinishedAt.After(f.firstReadAt) {
		countsIn(f.endedSince, ref).Add(j.State)
	}
}

func countsIn(all map[flow.GroupRef]*flow.Counts, ref flow.GroupRef) *flow.Counts {
	if all[ref] == nil {
		all[ref] = &flow.Counts{}
	}
	return all[ref]
}

// writeFlows writes the groups with their endings, and the pending jobs.
func (e *exporter) writeFlows(ctx context.Context) error {
	for _, ref := range slices.SortedFunc(maps.Keys(e.flows.latest.Groups), compareGroups) {
		g := e.flows.lineOf(e.flows.latest.Groups[ref])
		if err := e.writeNeeding(line{Group: g}, needsFlow); err != nil {
			return err
		}
		if err := e.writeEndings(ctx, g); err != nil {
			return err
		}
	}
	for _, p := range e.flows.latest.Pending {
		isRepeat := func(j futureJob) bool { return e.flows.isRepeat(&j, p.Source) }
		jobs := slices.DeleteFunc(futureJobsOf(p.Jobs), isRepeat)
		if len(jobs) == 0 {
			continue
		}
		if err := e.writeNeeding(line{Pending: &pending{Delays: p.Delays, Jobs: jobs}}, needsFlow); err != nil {
			return err
		}
	}
	return nil
}

// isRepeat reports whether a pending job is among the file's jobs, or will be added again after an import.
func (f *flowExport) isRepeat(j *futureJob, source int64) bool {
	o := originOf(j.Links, j.Queue)
	isWritten := o != origin{} && f.origins[o]
	isChild := o.token != "" // Its parent keeps the record of the call.
	return isWritten || f.isAddedAgain(j.Links) || (f.rewound[source] && !isChild)
}

func (f *flowExport) lineOf(latest *flow.SavedGroup) *group {
	g := &group{Group: latest.Group, Final: futureJobsOf(latest.Final)}
	if f.wasDone(latest) {
		return g
	}
	g.DoneAt = time.Time{}
	g.Counts = *countsIn(f.endedSince, g.GroupRef)
	if first := f.first.Groups[g.GroupRef]; first != nil && first.DoneAt.IsZero() {
		g.Include(&first.Counts)
	}
	g.AtLeast(countsIn(f.ended, g.GroupRef)) // That adds those which ended during the first reading.
	return g
}

func (e *exporter) writeEndings(ctx context.Context, g *group) error {
	if g.Total == 0 {
		return nil
	}
	for kept, err := range flow.KeptEndings(ctx, e.store, g.GroupRef) {
		if err != nil {
			return fmt.Errorf("%v: %w", g.GroupRef, err)
		}
		if err := e.write(line{Ending: &keptEnding{*endingOf(kept)}}); err != nil {
			return err
		}
	}
	return nil
}
