package archive

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/weir/weir/internal/flow"
	"github.com/weir/weir/internal/store"
)

// Ids can change, and a job's links cannot. So a job is restored only after the jobs that it names. Most name only
// earlier jobs of the file. The others are late: they are kept in memory, and restored after all the rest.

// flowPlan is what an import must know of the whole file before it restores any job that has links.
type flowPlan struct {
	isNeeded bool // something to import needs a store that is ready for links

	jobs   []fileJob // all of the file's, in order of id
	queues []string  // see fileJob.queue
	groups map[flow.GroupRef]*plannedGroup
	labels map[label]jobID

	late     map[jobID]int   // the place of each late job in the order in which they are restored, from 1
	awaited  map[jobID]bool  // the jobs that a held job has yet to be told of
	children map[string]bool // the tokens of the children that are imported, or whose endings the file has
	inStore  map[jobID]bool  // the named jobs of other queues that the store has, with the same ids
}

// fileJob is the little that is remembered of every job.
type fileJob struct {
	id          jobID
	fingerprint uint64
	queue       int32 // an index into flowPlan.queues
	isFinished  bool
}

type label struct{ call, name string }

// plannedGroup is a group that the file has, or that one of its jobs names.
type plannedGroup struct {
	line       *group           // nil if the file has none
	ended      []flow.Member    // the finished members to import, with the file's ids
	unique     map[jobID]string // the queues of the unfinished members to import that have unique names
	isTouched  bool             // a member or a final job is to be imported
	leftOut    string           // a queue that has an unfinished member, and is not imported
	isImported bool             // the import restores the group itself
	// A final job that has yet to finish reads its group's endings. So these are kept here, and restored before it.
	hasLiveFinal bool
	endings      []ending
}

// flowPlanner makes a flowPlan.
type flowPlanner struct {
	queueIndex  map[string]int32
	linked      []linkedJob // the jobs to import that have links or a sequence, in order of id
	lastInOrder map[store.SequencePath]jobID
	latestGroup *plannedGroup
	namedLater  []jobID // by pending jobs and final jobs
}

// linkedJob is what decides when a job can be restored.
type linkedJob struct {
	id      jobID
	named   []jobID
	labels  []label
	finalOf *plannedGroup // set if it is an unfinished final job
	follows jobID         // the job before it in its sequence, or 0
	needs   []jobID       // those that it is held for, and has not been told of
	isHeld  bool
}

func newFlowPlan() flowPlan {
	return flowPlan{
		groups:   map[flow.GroupRef]*plannedGroup{},
		labels:   map[label]jobID{},
		late:     map[jobID]int{},
		awaited:  map[jobID]bool{},
		children: map[string]bool{},
		inStore:  map[jobID]bool{},
	}
}

func (f *flowPlan) group(ref flow.GroupRef) *plannedGroup {
	if f.groups[ref] == nil {
		f.groups[ref] = &plannedGroup{unique: map[jobID]string{}}
	}
	return f.groups[ref]
}

// fileJob returns the file's job with an id, or nil.
func (f *flowPlan) fileJob(id jobID) *fileJob {
	i, isFound := slices.BinarySearchFunc(f.jobs, id, func(j fileJob, id jobID) int { return cmp.Compare(j.id, id) })
	if !isFound {
		return nil
	}
	return &f.jobs[i]
}

// importedJob is like fileJob, but only finds the jobs of the queues that are imported.
func (p *Plan) importedJob(id jobID) *fileJob {
	if j := p.flows.fileJob(id); j != nil && p.includes(p.flows.queues[j.queue]) {
		return j
	}
	return nil
}

// noteJob takes in a job of any queue.
func (p *planner) noteJob(j *job, stored *store.Job) {
	f := &p.flows
	index, isKnown := p.queueIndex[j.Queue]
	if !isKnown {
		index = int32(len(f.queues))
		p.queueIndex[j.Queue] = index
		f.queues = append(f.queues, j.Queue)
	}
	id := jobID(j.ID)
	remembered := fileJob{id: id, fingerprint: fingerprint(stored), queue: index, isFinished: j.State.Final()}
	f.jobs = append(f.jobs, remembered)

	linked := linkedJob{id: id, isHeld: stored.IsHeld()}
	if j.Links != nil {
		p.noteLinks(j, f.queues[index], &linked)
	}
	if !p.includes(j.Queue) {
		return
	}
	if holdsName(stored) {
		p.heldNames[id] = nameHash(stored)
	}
	f.isNeeded = f.isNeeded || j.hasFlow()
	if j.Sequence != "" && !j.State.Final() {
		linked.follows = p.lastInOrder[stored.SequencePath()]
		p.lastInOrder[stored.SequencePath()] = id
	}
	if len(linked.named)+len(linked.labels) > 0 || linked.finalOf != nil || linked.follows != 0 {
		p.linked = append(p.linked, linked)
	}
}

func (p *planner) noteLinks(j *job, queue string, linked *linkedJob) {
	f, l := &p.flows, j.Links
	isIncluded := p.includes(queue)
	linked.named = l.named()
	for _, name := range l.AfterLabels {
		linked.labels = append(linked.labels, label{l.Call, name})
	}
	if linked.isHeld {
		linked.needs = slices.DeleteFunc(slices.Clone(l.After), j.isTold)
	}
	if l.Label != "" {
		f.labels[label{l.Call, l.Label}] = linked.id
	}
	if l.Parent != nil && (isIncluded || j.State.Final()) {
		f.children[l.Parent.Token] = true
	}
	if l.FinalOf != nil && isIncluded {
		g := f.group(l.FinalOf.GroupRef)
		g.isTouched = true
		if !j.State.Final() {
			g.hasLiveFinal = true
			linked.finalOf = g
		}
	}
	if l.Group == "" {
		return
	}
	g := f.group(flow.GroupRef{Key: j.Key, Name: l.Group})
	g.isTouched = g.isTouched || isIncluded
	switch {
	case isIncluded && j.State.Final():
		g.ended = append(g.ended, flow.Member{ID: j.ID, Queue: queue, State: j.State})
	case !isIncluded && !j.State.Final():
		g.leftOut = queue
	case isIncluded && j.Unique != "":
		g.unique[linked.id] = queue
	}
}

// noteFlow takes in the line of a group, an ending or pending jobs.
func (p *planner) noteFlow(l *line) {
	switch {
	case l.Group != nil:
		g := p.flows.group(l.Group.GroupRef)
		g.line = l.Group
		p.latestGroup = g
		for _, final := range l.Group.Final {
			p.inFile[final.Queue] = true
			g.isTouched = g.isTouched || p.includes(final.Queue)
		}
		g.isTouched = g.isTouched || len(p.queues) == 0
		p.namedLater = append(p.namedLater, namedBy(l.Group.Final)...)
	case l.Ending != nil && p.latestGroup.hasLiveFinal:
		p.latestGroup.endings = append(p.latestGroup.endings, l.Ending.ending)
	case l.Pending != nil:
		for i := range l.Pending.Jobs {
			p.notePending(&l.Pending.Jobs[i], l.Pending.Delays)
		}
	}
}

func (p *planner) notePending(j *futureJob, delays *flow.GroupRef) {
	p.inFile[j.Queue] = true
	isIncluded := p.includes(j.Queue)
	p.flows.isNeeded = p.flows.isNeeded || isIncluded
	p.hasOrder = p.hasOrder || (isIncluded && j.HasOrder())
	if j.Links == nil {
		return
	}
	if j.Links.Group != "" && !isIncluded && delays != nil {
		p.flows.group(*delays).leftOut = j.Queue
	}
	if !isIncluded {
		return
	}
	p.namedLater = append(p.namedLater, j.Links.named()...)
	if j.Links.Parent != nil {
		p.flows.children[j.Links.Parent.Token] = true
	}
}

// orderJobs decides the order in which the jobs are restored, once the whole file has been read.
func (p *planner) orderJobs() error {
	for i := range p.linked {
		p.resolve(&p.linked[i])
	}
	p.orderLateJobs()
	return p.refuseCycles()
}

// refuseCycles refuses held jobs that wait for each other. No store has such jobs.
func (p *planner) refuseCycles() error {
	needs := map[jobID][]jobID{}
	for i := range p.linked {
		if j := &p.linked[i]; p.flows.late[j.id] != 0 { // All jobs of a cycle are late.
			needs[j.id] = j.needs
		}
	}
	isSound := map[jobID]bool{} // false while the job is on the path
	var visit func(id jobID) bool
	visit = func(id jobID) bool {
		if sound, isSeen := isSound[id]; isSeen {
			return sound
		}
		isSound[id] = false
		isSound[id] = !slices.ContainsFunc(needs[id], func(other jobID) bool { return !visit(other) })
		return isSound[id]
	}
	for _, id := range slices.Sorted(maps.Keys(needs)) {
		if !visit(id) {
			return fmt.Errorf("%w: see job %d", errCycle, id)
		}
	}
	return nil
}

var errCycle = errors.New("the file is damaged: some of its jobs wait for each other in a cycle")

// planFlows compares the file's links and groups with the store.
func (p *planner) planFlows(ctx context.Context) error {
	if p.Repeated {
		return nil
	}
	if err := p.findNamedJobs(ctx); err != nil {
		return err
	}
	if err := p.planGroups(ctx); err != nil {
		return err
	}
	if !p.flows.isNeeded {
		p.flows.jobs = nil
	}
	return nil
}

// resolve adds to a job's names those that are known only now.
func (p *planner) resolve(j *linkedJob) {
	for _, l := range j.labels {
		if id, isKnown := p.flows.labels[l]; isKnown {
			j.named = append(j.named, id)
			if j.isHeld {
				j.needs = append(j.needs, id)
			}
		}
	}
	for _, id := range j.needs {
		p.flows.awaited[id] = true
	}
}

// before returns the jobs that must be restored before a job.
func (p *planner) before(j *linkedJob) []jobID {
	ids := slices.Clone(j.named)
	if j.finalOf != nil {
		for i := range j.finalOf.endings {
			ids = append(ids, j.finalOf.endings[i].ID)
		}
	}
	return slices.DeleteFunc(ids, func(id jobID) bool { return p.importedJob(id) == nil })
}

// orderLateJobs finds the late jobs, and orders them so that each comes after those that it names. It keeps the
// order of a sequence too, unless one of its jobs waits for a later one. The result depends only on the file.
func (p *planner) orderLateJobs() {
	late := map[jobID]*linkedJob{}
	for i := range p.linked {
		j := &p.linked[i]
		isAhead := func(id jobID) bool { return id >= j.id || late[id] != nil }
		if late[j.follows] != nil || slices.ContainsFunc(p.before(j), isAhead) {
			late[j.id] = j
		}
	}
	isSeen := map[jobID]bool{}
	var visit func(id jobID)
	visit = func(id jobID) {
		j := late[id]
		if j == nil || isSeen[id] {
			return
		}
		isSeen[id] = true
		visit(j.follows)
		for _, earlier := range p.before(j) {
			visit(earlier)
		}
		p.flows.late[id] = len(p.flows.late) + 1
	}
	for _, id := range slices.Sorted(maps.Keys(late)) {
		visit(id)
	}
}

// findNamedJobs looks in the store for the named jobs of the queues that are not imported. It refuses an import
// that would cancel a held job for want of a job that the file has.
func (p *planner) findNamedJobs(ctx context.Context) error {
	if len(p.queues) == 0 {
		return nil
	}
	named := p.namedLater
	for i := range p.linked {
		named = append(named, p.linked[i].named...)
	}
	named = slices.DeleteFunc(named, func(id jobID) bool {
		return p.flows.fileJob(id) == nil || p.importedJob(id) != nil
	})
	for page := range slices.Chunk(slices.Compact(slices.Sorted(slices.Values(named))), store.MaxPage) {
		filter := store.Filter{Brief: true}
		for _, id := range page {
			filter.IDs = append(filter.IDs, int64(id))
		}
		for jobs, err := range store.Pages(ctx, p.store, filter) {
			if err != nil {
				return err
			}
			for i := range jobs {
				id := jobID(jobs[i].ID)
				p.flows.inStore[id] = p.flows.fileJob(id).fingerprint == fingerprint(&jobs[i])
			}
		}
	}
	for i := range p.linked {
		for _, id := range p.linked[i].needs {
			if j := p.flows.fileJob(id); j != nil && !j.isFinished && p.importedJob(id) == nil && !p.flows.inStore[id] {
				return fmt.Errorf("job %d waits for job %d, of the queue %q; import that queue along with it",
					p.linked[i].id, id, p.flows.queues[j.queue])
			}
		}
	}
	return nil
}

// ErrGroupTaken refuses an import whose jobs would join the wrong group.
var ErrGroupTaken = errors.New("the store has another group of that name; delete it once it is done")

// planGroups decides which groups to restore. A group that the store has already stays as it is.
func (p *planner) planGroups(ctx context.Context) error {
	restorer := flow.NewRestorer(p.store, p.id)
	for _, g := range p.flows.sortedGroups() {
		if !g.isTouched {
			continue
		}
		presence, err := restorer.Find(ctx, &g.line.Group)
		switch {
		case err != nil:
			return err
		case presence == flow.NameTaken:
			return fmt.Errorf("%v: %w", g.line.GroupRef, ErrGroupTaken)
		case presence == flow.Absent && g.leftOut != "" && !g.line.isDone():
			return fmt.Errorf("%v has unfinished members in the queue %q; import that queue along with it",
				g.line.GroupRef, g.leftOut)
		}
		g.isImported = true
		p.flows.isNeeded = true
		for i := range g.line.Final {
			p.hasOrder = p.hasOrder || g.line.Final[i].HasOrder()
		}
	}
	return nil
}

// sortedGroups returns the groups that have lines, by key and name.
func (f *flowPlan) sortedGroups() []*plannedGroup {
	groups := slices.Collect(maps.Values(f.groups))
	groups = slices.DeleteFunc(groups, func(g *plannedGroup) bool { return g.line == nil })
	slices.SortFunc(groups, func(a, b *plannedGroup) int { return compareGroups(a.line.GroupRef, b.line.GroupRef) })
	return groups
}

func compareGroups(a, b flow.GroupRef) int {
	return cmp.Or(cmp.Compare(a.Key, b.Key), cmp.Compare(a.Name, b.Name))
}
