package postgres

import (
	"slices"
	"time"

	"github.com/weir/weir/internal/store"
)

// answer is what weir.exchange returns, as a slice for each column.
type answer struct {
	now     *time.Time // nil if the lease is lost
	ids     []int64    // the claimed jobs, want after want
	started []int64    // those of them that got a slot

	// These have an element for each want.
	claimed  []int32
	ready    []int64
	behind   []int64
	running  []int64
	priority []int16
	due      []*time.Time

	limitStatuses []limitStatus // for the wants that limits have affected
	blocks        []blocks      // for the wants that have a Run and a limit
	laneReports   []laneReport  // for the wants that have peeked, or have claimed jobs of keys with weights

	recordVersion int64

	jobs     jobColumns
	statuses statusColumns
	stops    []int64
	held     []store.ClaimRef // nil unless the worker has missed a reply
	occupied []string
	posted   bool
}

// jobColumns has the rows of weir.job for the claimed jobs, in order of id.
type jobColumns struct {
	ids                 []int64
	kinds, keys         []string
	priorities          []int16
	createdAt           []time.Time
	attempts, maxStalls []int32
	backoffs, timeouts  []int64
	metas, payloads     [][]byte
}

// statusColumns has the rows of weir.status for those claimed jobs that have one, in order of id.
type statusColumns struct {
	ids           []int64
	spent, stalls []int32
	suspect       []bool
	runAt         []time.Time
	expiresAt     []*time.Time
	checkpoints   [][]byte

	attached []int64 // the claimed jobs that have attachments, whether or not they have a status
}

// limitStatus is what limits add to the answer to a want. It is a weir.note, as JSON. Times are microseconds.
type limitStatus struct {
	Want        int  // counts from 1
	TookPermits bool `json:"seated"`
	NeedsSlot   bool `json:"needs_slot"`
	Spacing     int64
	Until       int64
}

// blocks says until when limits block a want's queue, and the keys of its claimed jobs. weir.blocks returns it.
type blocks struct {
	Want  int // counts from 1
	Until int64
	Keys  []struct {
		Key     string
		Until   int64
		Backlog bool
	}
}

// fields returns where to scan the results of weir.exchange, in their order.
func (a *answer) fields() []any {
	j, s := &a.jobs, &a.statuses
	reply := composite{
		&a.now, &a.ids, &a.started, &a.claimed, &a.ready, &a.behind, &a.priority, &a.running, &a.due,
		&a.limitStatuses, &a.blocks, &a.laneReports, &a.recordVersion,
	}
	jobs := composite{
		&j.ids, &j.kinds, &j.keys, &j.priorities, &j.createdAt,
		&j.attempts, &j.maxStalls, &j.backoffs, &j.timeouts, &j.metas, &j.payloads,
	}
	statuses := composite{&s.ids, &s.spent, &s.stalls, &s.suspect, &s.runAt, &s.expiresAt, &s.checkpoints, &s.attached}
	return []any{reply, jobs, statuses, &a.stops, &a.held, &a.occupied, &a.posted}
}

// composite scans the fields of a composite value, and leaves them as they are if the value is NULL.
type composite []any

func (composite) ScanNull() error { return nil }

func (c composite) ScanIndex(i int) any { return c[i] }

func (a *answer) reply(req *store.Request) *store.Reply {
	if a.now == nil {
		return &store.Reply{LeaseLost: true}
	}
	slices.Sort(a.started)
	reply := &store.Reply{
		Queues: make([]store.Status, len(req.Wants)),
		Stops:  a.stops,
		Gap:    a.held != nil,
		Held:   a.held,

		RecordVersion: a.recordVersion,
		Posted:        a.posted,
	}
	if req.Survey {
		slices.Sort(a.occupied)
		reply.Surveyed = true
		reply.Occupied = slices.Compact(a.occupied)
	}
	ids := a.ids
	for i, want := range req.Wants {
		status := &reply.Queues[i]
		status.Ready = int(a.ready[i])
		status.Behind = int(a.behind[i])
		status.Priority = a.priority[i]
		status.Running = int(a.running[i])
		if due := a.due[i]; due != nil {
			status.Scheduled = true
			status.DueIn = max(0, due.Sub(*a.now))
		}
		status.Claims = make([]store.Claim, a.claimed[i])
		for n := range status.Claims {
			status.Claims[n] = a.claim(ids[n], want.Queue)
		}
		ids = ids[a.claimed[i]:]
	}
	a.addLimits(reply.Queues)
	for _, report := range a.laneReports {
		report.addTo(&reply.Queues[report.Want-1])
	}
	return reply
}

// addLimits adds what limits have done to the status of each want.
func (a *answer) addLimits(statuses []store.Status) {
	now := a.now.UnixMicro()
	for _, limit := range a.limitStatuses {
		status := &statuses[limit.Want-1]
		status.TookPermits = limit.TookPermits
		status.NeedsSlot = limit.NeedsSlot
		status.Spacing = time.Duration(limit.Spacing) * time.Microsecond
		status.Throttle(limit.Until, now)
	}
	for _, blocked := range a.blocks {
		status := &statuses[blocked.Want-1]
		status.BlockQueue(blocked.Until, now)
		for _, key := range blocked.Keys {
			status.BlockKey(key.Key, key.Until, key.Backlog, now)
		}
	}
}

// claim builds a claimed job from the columns. A job that was deleted after it was claimed and before it was read
// comes out empty, and is among the stops.
func (a *answer) claim(id int64, queue string) store.Claim {
	j := store.Job{ID: id}
	j.Queue = queue
	if i, found := slices.BinarySearch(a.jobs.ids, id); found {
		all := &a.jobs
		j.Kind = all.kinds[i]
		j.Key = all.keys[i]
		j.Priority = all.priorities[i]
		j.Meta = all.metas[i]
		j.Payload = all.payloads[i]
		j.Policy = store.Policy{
			Attempts:  int(all.attempts[i]),
			MaxStalls: int(all.maxStalls[i]),
			Backoff:   time.Duration(all.backoffs[i]),
			Timeout:   time.Duration(all.timeouts[i]),
		}
		j.CreatedAt = all.createdAt[i].UTC()
		j.RunAt = j.CreatedAt
	}
	if i, found := slices.BinarySearch(a.statuses.ids, id); found {
		all := &a.statuses
		j.Spent = int(all.spent[i])
		j.Stalls = int(all.stalls[i])
		j.Suspect = all.suspect[i]
		j.RunAt = all.runAt[i]
		j.Checkpoint = all.checkpoints[i]
		if at := all.expiresAt[i]; at != nil {
			j.ExpiresAt = *at
		}
	}
	_, j.Attached = slices.BinarySearch(a.statuses.attached, id)
	c := j.Claim(*a.now)
	_, c.Started = slices.BinarySearch(a.started, id)
	return c
}
