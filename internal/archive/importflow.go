package archive

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"

	"github.com/weir/weir/internal/flow"
	"github.com/weir/weir/internal/store"
)

// An import that has links goes through these stages. Each can be repeated, and is safe beside live workers.
//
//  1. It creates the groups, which cannot be done before the last stage.
//  2. It restores the jobs, and then the late ones. They join their groups and find their dependencies by themselves.
//  3. It tells parents of their children, and restores the groups' endings and the pending jobs.
//  4. It counts the members that had ended, and lets the groups go on.

// The markers of the stages that write to the partition of the queue "". They count groups and lines.
const (
	groupsMarker  = "groups"
	pendingMarker = "pending"
)

// flowImport is what a run remembers for the later stages.
type flowImport struct {
	restorer *flow.Restorer

	late        []*job
	endings     map[jobID]*ending // of the finished jobs that held jobs have yet to be told of
	calls       []call
	openCalls   map[string]bool // the tokens of those that have not returned
	returns     []childReturn
	areJobsDone bool

	group        *plannedGroup // whose endings are being read
	groupEndings []ending
	pending      []*pending
	pendingCount int64 // how many such lines have been read
	pendingBytes int
}

// call is a child whose id its parent knows.
type call struct {
	parent, child jobID
	token         string
}

// childReturn is a finished child. Its parent may not have been told.
type childReturn struct {
	parent
	ending *ending
}

// beginFlows makes the store ready for links, and creates the groups.
func (im *importer) beginFlows(ctx context.Context) error {
	if !im.hasFlows() {
		return nil
	}
	if err := flow.ServiceOf(im.store, nil).Require(ctx, store.Tx{}); err != nil {
		return err
	}
	im.markers.ids = &newIDs{changed: idMap{}, cancelled: map[jobID]bool{}, lastList: map[string]string{}}
	im.flowImport = flowImport{
		restorer:  flow.NewRestorer(im.store, im.id),
		endings:   map[jobID]*ending{},
		openCalls: map[string]bool{},
	}
	groups := im.flows.sortedGroups()
	return im.writeOnce(ctx, groupsMarker, 0, len(groups), func(i int) ([]store.Swap, error) {
		return im.beginGroup(ctx, groups[i])
	})
}

func (im *importer) hasFlows() bool { return im.flows.isNeeded && !im.Repeated }

func (im *importer) beginGroup(ctx context.Context, g *plannedGroup) ([]store.Swap, error) {
	if !g.isImported {
		return nil, nil
	}
	presence, err := im.restorer.Find(ctx, &g.line.Group)
	switch {
	case err != nil || presence == flow.Present:
		return nil, err
	case presence == flow.NameTaken:
		return nil, fmt.Errorf("%v: %w", g.line.GroupRef, ErrGroupTaken)
	}
	// The jobs that final jobs name have no ids yet. Until the last stage, the group has a draft that names none.
	draft := idMap{}
	for _, id := range namedBy(g.line.Final) {
		draft[id] = im.unreachedID(id)
	}
	final, err := storedJobs(g.line.Final, draft)
	if err != nil {
		return nil, err
	}
	return im.restorer.Begin(ctx, &flow.SavedGroup{Group: g.line.Group, Final: final})
}

// writeOnce makes the swaps of some items, each exactly once in all runs. The items have the places after first,
// and a marker has the place of the last that is done.
func (im *importer) writeOnce(
	ctx context.Context, name string, first int64, count int, swapsOf func(i int) ([]store.Swap, error),
) error {
	for {
		m, err := im.markers.get(ctx, name)
		if err != nil || m.LastID >= first+int64(count) {
			return err
		}
		var swaps []store.Swap
		for size := 0; m.LastID < first+int64(count) && len(swaps) < batchJobs && size < batchBytes; m.LastID++ {
			more, err := swapsOf(int(m.LastID - first))
			if err != nil {
				return err
			}
			for i := range more {
				size += len(more[i].Value)
			}
			swaps = append(swaps, more...)
		}
		_, err = im.store.Swap(ctx, append(swaps, m.swap("")), nil)
		if err != nil && !errors.Is(err, store.ErrConflict) {
			return err
		}
		im.markers.forget(name)
	}
}

// noteJob remembers what the later stages need of a job of any queue, whether or not an earlier run has added it.
func (im *importer) noteJob(j *job) {
	id := jobID(j.ID)
	e := &ending{ID: id, State: j.State, Error: j.Error, Result: j.Result, Key: &j.Key}
	if j.State.Final() && im.flows.awaited[id] {
		im.endings[id] = e
	}
	if j.State.Final() && j.Links != nil && j.Links.Parent != nil {
		p := *j.Links.Parent
		if im.openCalls[p.Token] || p.ID > id {
			im.returns = append(im.returns, childReturn{parent: p, ending: e})
		}
	}
	if !im.includes(j.Queue) {
		return
	}
	for _, token := range j.openCalls() {
		im.openCalls[token] = true
	}
	for _, c := range j.Children {
		if c.ID != 0 && (c.Ending != nil || im.flows.children[c.Token]) {
			im.calls = append(im.calls, call{parent: id, child: c.ID, token: c.Token})
		}
	}
}

// prepareJob returns a job as the store is to have it, and first restores whatever must come before it.
func (im *importer) prepareJob(ctx context.Context, j *job) (store.ArchivedJob, error) {
	if !j.hasFlow() || !im.hasFlows() {
		return j.restorable(nil)
	}
	im.abandonLostCalls(j)
	if j.Links == nil {
		return j.restorable(nil)
	}
	im.resolveLabels(j.Links)
	if j.isHeld() {
		im.updateTold(j)
	}
	if j.Links.FinalOf != nil && !j.State.Final() {
		g := im.flows.group(j.Links.FinalOf.GroupRef)
		if err := im.keepEndings(ctx, g, g.endings); err != nil {
			return store.ArchivedJob{}, err
		}
	}
	ids, err := im.idsOf(ctx, j.Links.named())
	if err != nil {
		return store.ArchivedJob{}, err
	}
	return j.restorable(ids)
}

// abandonLostCalls has a job call anew each child that is not imported, and would never return.
func (im *importer) abandonLostCalls(j *job) {
	for _, token := range j.openCalls() {
		if im.flows.children[token] {
			continue
		}
		j.Children = slices.DeleteFunc(j.Children, func(c child) bool { return c.Token == token })
		j.Children = append(j.Children, child{Token: token, Ending: &ending{State: store.Cancelled, Abandoned: true}})
		j.wake()
	}
}

// resolveLabels replaces labels with the ids of the file's jobs that have them.
func (im *importer) resolveLabels(l *links) {
	if l == nil {
		return
	}
	var unknown []string
	for _, name := range l.AfterLabels {
		if id, isKnown := im.flows.labels[label{l.Call, name}]; isKnown {
			l.After = append(l.After, id)
		} else {
			unknown = append(unknown, name)
		}
	}
	l.AfterLabels = unknown
}

// updateTold makes what a held job has been told agree with the file. It waits for the jobs that will run again,
// and learns now of those that have finished, since the store may prune them at once.
func (im *importer) updateTold(j *job) {
	j.Told = slices.DeleteFunc(j.Told, func(e ending) bool {
		awaited := im.importedJob(e.ID)
		return awaited != nil && !awaited.isFinished
	})
	for _, id := range j.Links.After {
		if im.endings[id] == nil {
			continue
		}
		e := *im.endings[id]
		if *e.Key == j.Key {
			e.Key = nil
		}
		j.tell(&e)
	}
}

// finishJobs restores the jobs that are left, once the last has been read.
func (im *importer) finishJobs(ctx context.Context) error {
	if im.areJobsDone {
		return nil
	}
	im.areJobsDone = true
	if err := im.flushAll(ctx); err != nil {
		return err
	}
	places := im.flows.late
	slices.SortFunc(im.late, func(a, b *job) int { return cmp.Compare(places[jobID(a.ID)], places[jobID(b.ID)]) })
	for _, j := range im.late {
		if err := im.addToBatch(ctx, j); err != nil {
			return err
		}
	}
	if err := im.flushAll(ctx); err != nil || !im.hasFlows() {
		return err
	}
	return im.tellParents(ctx)
}

// tellParents gives parents the ids of their children, and the endings that they lack.
func (im *importer) tellParents(ctx context.Context) error {
	im.returns = slices.DeleteFunc(im.returns, func(r childReturn) bool { return !im.openCalls[r.Token] })
	for _, r := range im.returns {
		im.calls = append(im.calls, call{parent: r.ID, child: r.ending.ID, token: r.Token})
	}
	var named []jobID
	for _, c := range im.calls {
		named = append(named, c.parent, c.child)
	}
	ids, err := im.idsOf(ctx, named)
	if err != nil {
		return err
	}

	var deliveries []store.Delivery
	for _, c := range im.calls {
		id := strconv.AppendInt(nil, ids.of(c.child), 10)
		deliveries = append(deliveries, store.Delivery{ID: ids.of(c.parent), Name: flow.ChildName(c.token), Value: id})
	}
	for _, r := range im.returns {
		e := r.ending.stored(ids.of(r.ending.ID))
		e.Key = nil
		d := store.Delivery{ID: ids.of(r.ID), Name: flow.ReturnName(r.Token), Value: e.Pack(), Effect: store.Wake}
		deliveries = append(deliveries, d)
	}
	return im.restorer.Deliver(ctx, deliveries)
}

// importFlow deals with the line of a group, an ending or pending jobs.
func (im *importer) importFlow(ctx context.Context, l *line) error {
	if err := im.finishJobs(ctx); err != nil || !im.hasFlows() {
		return err
	}
	if l.Ending != nil {
		im.groupEndings = append(im.groupEndings, l.Ending.ending)
		if len(im.groupEndings) < batchJobs {
			return nil
		}
	}
	if err := im.flushEndings(ctx); err != nil {
		return err
	}
	switch {
	case l.Group != nil:
		im.group = im.flows.group(l.Group.GroupRef)
	case l.Pending != nil:
		im.pending = append(im.pending, l.Pending)
		im.pendingCount++
		for i := range l.Pending.Jobs {
			im.pendingBytes += len(l.Pending.Jobs[i].Payload)
		}
		if len(im.pending) == batchJobs || im.pendingBytes >= batchBytes {
			return im.flushPending(ctx)
		}
	}
	return nil
}

func (im *importer) flushEndings(ctx context.Context) error {
	endings := im.groupEndings
	im.groupEndings = nil
	return im.keepEndings(ctx, im.group, endings)
}

// keepEndings gives a group some of its endings, except for those of members that will end again.
func (im *importer) keepEndings(ctx context.Context, g *plannedGroup, endings []ending) error {
	if len(endings) == 0 || !g.isImported {
		return nil
	}
	endings = slices.DeleteFunc(slices.Clone(endings), func(e ending) bool {
		member := im.importedJob(e.ID)
		return member != nil && !member.isFinished && !g.line.isDone()
	})
	for len(endings) > 0 {
		var named []jobID
		for size := 0; len(named) < min(len(endings), batchJobs) && size < batchBytes; {
			size += len(endings[len(named)].Result)
			named = append(named, endings[len(named)].ID)
		}
		ids, err := im.idsOf(ctx, named)
		if err != nil {
			return err
		}
		page := make([]flow.Ending, len(named))
		places := make([]int64, len(named))
		for i, id := range named {
			page[i] = endings[i].stored(ids.of(id))
			places[i] = int64(id)
		}
		if err := im.restorer.Keep(ctx, g.line.GroupRef, page, places); err != nil {
			return fmt.Errorf("%v: %w", g.line.GroupRef, err)
		}
		endings = endings[len(named):]
	}
	return nil
}

// flushPending puts the pending jobs that have been read into the store's outbox.
func (im *importer) flushPending(ctx context.Context) error {
	lines := im.pending
	im.pending = nil
	im.pendingBytes = 0
	if len(lines) == 0 {
		return nil
	}
	now, err := storeTime(ctx, im.store)
	if err != nil {
		return err
	}
	first := im.pendingCount - int64(len(lines))
	return im.writeOnce(ctx, pendingMarker, first, len(lines), func(i int) ([]store.Swap, error) {
		jobs := slices.DeleteFunc(slices.Clone(lines[i].Jobs), func(j futureJob) bool { return !im.includes(j.Queue) })
		for k := range jobs {
			im.resolveLabels(jobs[k].Links)
		}
		stored, err := im.storedJobs(ctx, jobs)
		if err != nil || len(stored) == 0 {
			return nil, err
		}
		p := flow.Pending{Delays: lines[i].Delays, Jobs: stored}
		return []store.Swap{p.Message(now)}, nil
	})
}

func (im *importer) storedJobs(ctx context.Context, jobs []futureJob) ([]flow.Job, error) {
	ids, err := im.idsOf(ctx, namedBy(jobs))
	if err != nil {
		return nil, err
	}
	return storedJobs(jobs, ids)
}

// finishFlows is the last stage.
func (im *importer) finishFlows(ctx context.Context) error {
	if !im.hasFlows() {
		return nil
	}
	if err := im.flushEndings(ctx); err != nil {
		return err
	}
	if err := im.flushPending(ctx); err != nil {
		return err
	}
	for _, g := range im.flows.sortedGroups() {
		if !g.isImported {
			continue
		}
		if err := im.finishGroup(ctx, g); err != nil {
			return fmt.Errorf("%v: %w", g.line.GroupRef, err)
		}
	}
	return nil
}

func (im *importer) finishGroup(ctx context.Context, g *plannedGroup) error {
	saved := flow.SavedGroup{Group: g.line.Group}
	if len(namedBy(g.line.Final)) > 0 {
		var err error
		saved.Final, err = im.storedJobs(ctx, g.line.Final)
		if err != nil {
			return err
		}
	}
	var members []flow.Member
	for _, m := range g.ended {
		m.ID = im.markers.ids.changed.of(jobID(m.ID))
		members = append(members, m)
	}
	// A member that was added as cancelled, for the sake of its unique name, has written no message either.
	var cancelled []flow.Ending
	for _, id := range slices.Sorted(maps.Keys(g.unique)) {
		if im.markers.ids.cancelled[id] && !g.line.isDone() {
			m := flow.Member{ID: im.markers.ids.changed.of(id), Queue: g.unique[id], State: store.Cancelled}
			members = append(members, m)
			cancelled = append(cancelled, flow.Ending{ID: m.ID, State: m.State})
			saved.Add(m.State)
		}
	}
	return im.restorer.Finish(ctx, &saved, members, cancelled)
}
