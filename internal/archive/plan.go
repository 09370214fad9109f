package archive

import (
	"context"
	"fmt"
	"hash/maphash"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/weir/weir/internal/quota"
	"github.com/weir/weir/internal/store"
	"github.com/weir/weir/internal/store/upgrade"
)

// Plan is an import that has been checked against its store, but not yet carried out.
type Plan struct {
	// Expected is what [Plan.Import] will return if the store does not change. Renumbered is not predicted.
	Expected Imported
	// Repeated is set if this import has been completed before, so it will add nothing.
	Repeated bool

	store  store.Store
	queues []string // the queues to import, or none for all
	id     string   // see importID

	// lastHolder maps the hash of each unique name to the id of the file's last unfinished job with that name.
	lastHolder map[uint64]int64

	flows flowPlan
}

// OverlapError refuses an import that would duplicate jobs.
type OverlapError struct {
	Jobs    int      // how many of the file's jobs the store already has
	Present []string // the queues of those jobs
	Absent  []string // the file's other queues that have jobs to import
}

func (e *OverlapError) Error() string {
	return fmt.Sprintf("the store already has %d of the file's jobs, in %s", e.Jobs, listQueues(e.Present))
}

// listQueues joins the first few names, and counts the rest.
func listQueues(names []string) string {
	const most = 10
	if len(names) > most {
		return fmt.Sprintf("%s and %d other queues", strings.Join(names[:most], ", "), len(names)-most)
	}
	return strings.Join(names, ", ")
}

// Prepare reads a whole file, and plans to import the given queues, or all queues if none is given. It changes nothing.
// It fails if the file is invalid. It returns an [OverlapError] if the store already has some of the jobs, unless an
// earlier run of the same import has added them.
func Prepare(ctx context.Context, s store.Store, file io.Reader, queues []string) (*Plan, error) {
	p := &planner{
		Plan:        &Plan{store: s, queues: queues, lastHolder: map[uint64]int64{}, flows: newFlowPlan()},
		flowPlanner: flowPlanner{queueIndex: map[string]int32{}, lastInOrder: map[store.SequencePath]jobID{}},
		present:     map[uint64]int32{},
		takenNames:  map[uint64]bool{},
		heldNames:   map[jobID]uint64{},
		inFile:      map[string]bool{},
		overlaps:    map[string]int{},
	}
	if _, err := read(ctx, file, func(l *line) error { return p.planLine(ctx, l) }); err != nil {
		return nil, err
	}
	for _, queue := range queues {
		if !p.inFile[queue] {
			available := listQueues(slices.Sorted(maps.Keys(p.inFile)))
			return nil, fmt.Errorf("the file has nothing of the queue %q; its queues are: %s", queue, available)
		}
	}
	if err := p.orderJobs(); err != nil {
		return nil, err
	}
	if err := p.planJobs(ctx); err != nil {
		return nil, err
	}
	if err := p.refuseOverlap(); err != nil {
		return nil, err
	}
	if err := p.planFlows(ctx); err != nil {
		return nil, err
	}
	if p.hasOrder {
		if err := upgrade.RequireOrder(ctx, s); err != nil {
			return nil, err
		}
	}
	if p.hasQuotas {
		if err := quota.RequireWorkers(ctx, s); err != nil {
			return nil, err
		}
	}
	return p.Plan, nil
}

// includes reports whether a queue is to be imported.
func (p *Plan) includes(queue string) bool {
	return len(p.queues) == 0 || slices.Contains(p.queues, queue)
}

// planner compares a file with a store. It keeps hashes, so that it needs little memory for each job.
type planner struct {
	*Plan
	flowPlanner
	markers    *markerCache
	present    map[uint64]int32 // how many jobs the store has with each fingerprint
	takenNames map[uint64]bool  // the hashes of the unique names of the store's unfinished jobs
	heldNames  map[jobID]uint64 // the hashes of the unique names of the file's unfinished jobs
	inFile     map[string]bool  // the file's queues
	overlaps   map[string]int   // for each queue that has jobs to import, how many of them the store has
	hasOrder   bool             // a job or a schedule to import is in a sequence or urgent
	hasQuotas  bool             // some settings to import span queues
}

var hashSeed = maphash.MakeSeed()

// fingerprint recognizes a job in any store, and in an export of any version. It hashes only what no retry or
// import changes, which rules out the id. Jobs that were added in one call can share a fingerprint.
func fingerprint(j *store.Job) uint64 {
	type origin struct {
		queue, key, kind string
		createdAt        int64
	}
	o := origin{queue: j.Queue, key: j.Key, kind: j.Kind, createdAt: j.CreatedAt.UnixMicro()}
	return maphash.Comparable(hashSeed, o)
}

func nameHash(j *store.Job) uint64 { return maphash.Comparable(hashSeed, nameOf(j)) }

// planLine adds to the plan what importing one line would do.
func (p *planner) planLine(ctx context.Context, l *line) error {
	if l.Header != nil {
		return p.readStore(ctx, l.Header.ID)
	}
	if l.isQuota() {
		p.planQuota(l)
		return nil
	}
	if l.isFlow() {
		p.noteFlow(l)
		return nil
	}
	queue := l.queueName()
	p.inFile[queue] = true
	switch {
	case l.Job != nil:
		p.hasOrder = p.hasOrder || (p.includes(queue) && l.Job.hasOrder())
		p.noteJob(l.Job, new(l.Job.archived().Job))
		return nil
	case !p.includes(queue), p.Repeated:
		return nil
	case l.Schedule != nil:
		p.flows.isNeeded = p.flows.isNeeded || l.Schedule.hasLinks()
		p.hasOrder = p.hasOrder || l.Schedule.hasOrder()
		return p.planSchedule(ctx, l.Schedule.Name)
	default:
		p.Expected.Added.add(l)
		return nil
	}
}

func (p *planner) planQuota(l *line) {
	if l.Uses != nil {
		p.inFile[l.Uses.Queue] = true
	}
	if !p.Repeated && p.includesQuota(l) {
		p.hasQuotas = true
		p.Expected.Added.add(l)
	}
}

// readStore finds out which jobs the store has, and whether this import is done. It reads the jobs before any
// partition's marker is read. If another run of this import adds a job meanwhile, the marker then covers that job, so
// the job is not mistaken for an overlap.
func (p *planner) readStore(ctx context.Context, fileID string) (err error) {
	p.id, err = importID(ctx, p.store, fileID, p.queues)
	if err != nil {
		return err
	}
	filter := store.Filter{Brief: true}
	if len(p.queues) > 0 { // An empty list that is not nil would match no job.
		filter.Queues = p.queues
	}
	for jobs, err := range store.Pages(ctx, p.store, filter) {
		if err != nil {
			return err
		}
		for i := range jobs {
			p.present[fingerprint(&jobs[i])]++
			if holdsName(&jobs[i]) {
				p.takenNames[nameHash(&jobs[i])] = true
			}
		}
	}
	p.markers = newMarkerCache(p.store, p.id)
	p.Repeated, err = p.markers.isDone(ctx)
	return err
}

// planJobs adds to the plan what importing the jobs would do. The jobs that an earlier run has added are
// matched with the store's first, since a late job can have the same fingerprint as they.
func (p *planner) planJobs(ctx context.Context) error {
	var left []*fileJob
	for i := range p.flows.jobs {
		j := &p.flows.jobs[i]
		queue := p.flows.queues[j.queue]
		if !p.includes(queue) {
			continue
		}
		marker, place := p.placeOf(j.id, queue)
		m, err := p.markers.get(ctx, marker)
		switch {
		case err != nil:
			return err
		case place <= m.LastID:
			p.match(j)
			p.Expected.Skipped++
		default:
			left = append(left, j)
		}
	}
	for _, j := range left {
		p.planJob(j)
	}
	return nil
}

// match returns 1 if the store has a job like this one, and otherwise 0. Each job of the store matches only once.
func (p *planner) match(j *fileJob) (copies int) {
	if p.present[j.fingerprint] == 0 {
		return 0
	}
	p.present[j.fingerprint]--
	return 1
}

func (p *planner) planJob(j *fileJob) {
	p.overlaps[p.flows.queues[j.queue]] += p.match(j) // Adding 0 still records that the queue has jobs to import.
	p.Expected.Added.Jobs++

	if name, isHolder := p.heldNames[j.id]; isHolder {
		if p.takenNames[name] || p.lastHolder[name] != 0 {
			p.Expected.Cancelled++
		}
		p.lastHolder[name] = int64(j.id)
	}
}

// placeOf returns the name of the marker that covers a job, and the job's place in the order that the marker follows.
func (p *Plan) placeOf(id jobID, queue string) (marker string, place int64) {
	marker = partitionMarker(store.PartitionOf(p.store, queue))
	if place, isLate := p.flows.late[id]; isLate {
		return "late-" + marker, int64(place)
	}
	return marker, int64(id)
}

func (p *planner) planSchedule(ctx context.Context, name string) error {
	page, err := p.store.Records(ctx, store.RecordFilter{Name: name, Limit: 1})
	if err != nil {
		return err
	}
	if len(page.Records) > 0 {
		p.Expected.Taken++
	} else {
		p.Expected.Added.Schedules++
	}
	return nil
}

// refuseOverlap returns an [OverlapError] if the store has any of the jobs to import.
func (p *planner) refuseOverlap() error {
	var overlap OverlapError
	for _, queue := range slices.Sorted(maps.Keys(p.overlaps)) {
		if p.overlaps[queue] == 0 {
			overlap.Absent = append(overlap.Absent, queue)
			continue
		}
		overlap.Jobs += p.overlaps[queue]
		overlap.Present = append(overlap.Present, queue)
	}
	if overlap.Jobs == 0 {
		return nil
	}
	return &overlap
}
