package sqlite

import (
	"slices"
	"time"

	"github.com/weir/weir/internal/store"
)

// minWantsToScreen is the fewest wants for which one query that finds the idle queues is likely to save time.
const minWantsToScreen = 3

// answerWants returns a status for each of the request's wants.
func (t *txn) answerWants(req *store.Request) (statuses []store.Status) {
	idle := t.idleQueues(req.Wants)
	claimed := 0
	for i := range req.Wants {
		want := req.WantAfter(i, claimed)
		if running, isIdle := idle[want.Queue]; isIdle {
			statuses = append(statuses, store.Status{Running: running})
			t.drained[want.Queue] = true
			continue
		}
		status := t.answerWant(req, want)
		statuses = append(statuses, status)
		claimed += len(status.Claims)
		t.closeLanes()
	}
	return statuses
}

// idleQueues finds wanted queues that have no waiting job, and so need not be read whole. It returns how many
// jobs each has running. It leaves out the queues that are cached, and those whose wants ask about limits.
func (t *txn) idleQueues(wants []store.Want) map[string]int {
	var names []string
	for i := range wants {
		if want := &wants[i]; want.Run == 0 && t.queues[want.Queue] == nil {
			names = append(names, want.Queue)
		}
	}
	if len(names) < minWantsToScreen {
		return nil
	}

	idle := make(map[string]int, len(names))
	for _, name := range names {
		idle[name] = 0
	}
	var index, waiting, running int
	for range t.rows("queue_loads", args{"names": jsonText(names)}, &index, &waiting, &running) {
		if waiting > 0 {
			delete(idle, names[index])
		} else {
			idle[names[index]] = running
		}
	}
	return idle
}

// answerWant claims jobs of one queue for the request's lease, and describes what is left in the queue.
func (t *txn) answerWant(req *store.Request, want store.Want) store.Status {
	q := t.queue(want.Queue)
	wasUnblocked := q.unblocked
	due := t.nextDue(q)
	if due.hasCome(t.now, want.Ahead) {
		t.promoteDueJobs(q, want.Ahead)
		due = t.nextDue(q)
	}
	t.recomputeDirtyKeys()
	next := t.nextBand(q)
	if q.mayHaveBlockedLanes(next) && t.unblockDueLanes(q) {
		next = t.nextBand(q)
	}
	t.chargeLanes(q, want.Charges)

	var status store.Status
	next = t.selectJobs(q, next, &want, &status)
	t.insertClaims(req, q, status.Claims)
	t.describeQueue(q, next, &status)
	status.Await(due.rescheduled, 0, t.now)
	status.Await(due.fresh, want.Ahead, t.now)
	if want.Peek > 0 && next != nil {
		t.listLanes(q, &want.Steering, &status)
	}
	if want.Run > 0 {
		t.describeBlocks(q, &status)
	}

	t.drained[q.name] = status.Ready == 0
	// Capacity that this call freed is worth a notice only if the claim has left jobs that could use it.
	q.unblocked = wasUnblocked && (status.Ready > 0 || status.Throttled)
	return status
}

// dueTimes says when a queue's first rescheduled job is due, and when its first fresh job is.
// A time is zero if there is no such job.
type dueTimes struct{ rescheduled, fresh time.Time }

func (t *txn) nextDue(q *queue) (due dueTimes) {
	if q.counts.Scheduled > 0 {
		t.row("next_due", args{"queue": q.name}, timeColumn{&due.rescheduled}, timeColumn{&due.fresh})
	}
	return due
}

// hasCome reports whether any job is due. A fresh job counts as due sooner by ahead.
func (d dueTimes) hasCome(now time.Time, ahead time.Duration) bool {
	isDueBy := func(at, limit time.Time) bool { return !at.IsZero() && !at.After(limit) }
	return isDueBy(d.rescheduled, now) || isDueBy(d.fresh, now.Add(ahead))
}

// promoteDueJobs moves the scheduled jobs that are due into their lanes.
func (t *txn) promoteDueJobs(q *queue, ahead time.Duration) {
	type dueJob struct {
		id     int64
		seq    int64
		parked bool
		urgent bool
		lane   laneName
	}
	var due []dueJob
	var row dueJob
	row.lane.queue = q.name
	named := args{"queue": q.name, "now": micros(t.now), "ahead": ahead.Microseconds(), "limit": store.MaxPromote}
	for range t.rows("due_jobs", named,
		&row.id, &row.seq, &row.parked, &row.urgent, &row.lane.key, &row.lane.priority,
	) {
		due = append(due, row)
	}
	for _, j := range due {
		t.countScheduled(q.name, j.lane.key, j.id, j.seq, -1)
		if j.parked {
			t.countParked(q.name, j.lane.key, -1)
		}
		seq := t.joinLane(j.lane, j.id, j.seq, j.urgent)
		t.exec("promote", args{"id": j.id, "seq": seq, "now": micros(t.now)})
		q.counts.Scheduled--
		q.counts.Ready++
		q.notifyWork = true
	}
}

// insertClaims gives the request's lease the jobs that have just left their lanes.
func (t *txn) insertClaims(req *store.Request, q *queue, claims []store.Claim) {
	if len(claims) == 0 {
		return
	}
	var started, prefetched []int64
	for i := range claims {
		c := &claims[i]
		if c.Started {
			started = append(started, c.ID)
		} else {
			prefetched = append(prefetched, c.ID)
		}
		if c.Expires {
			t.exec("stop_expiring", args{"id": c.ID})
		}
	}
	named := args{"lease": req.Lease, "token": req.Number, "queue": q.name, "now": micros(t.now), "started_at": nil}
	t.execForIDs("insert_claims", prefetched, named)
	named["started_at"] = micros(t.now)
	t.execForIDs("insert_claims", started, named)
}

// describeQueue tells a worker what the queue has left, and when limits allow more. next is the queue's next band.
func (t *txn) describeQueue(q *queue, next *band, status *store.Status) {
	now := t.nowMicros()
	if capacity := q.Capacity(q.settings.Limits, now); next != nil && capacity > 0 {
		status.Ready = min(next.Ready, capacity)
		status.Priority = next.priority
	}
	status.Behind = q.counts.Ready - status.Ready
	status.Running = max(q.counts.Running, q.Permits)

	queueOpensAt := q.Opens(q.settings.Limits.Rate, now)
	switch {
	case next != nil && queueOpensAt != 0:
		status.Throttle(queueOpensAt, now)
	case q.mayHaveBlockedLanes(next) && !q.settings.Paused:
		var laneOpensAt int64
		t.row("timed_lanes", args{"queue": q.name}, new(string), &laneOpensAt)
		status.Throttle(laneOpensAt, now)
	}
}

// describeBlocks says for how long limits block the queue, and the keys of the jobs just claimed.
func (t *txn) describeBlocks(q *queue, status *store.Status) {
	now := t.nowMicros()
	status.BlockQueue(q.BlockedUntil(q.settings.Limits, now), now)
	for _, name := range status.KeysWithPermits() {
		until := t.key(q.name, name).Until
		if until == 0 {
			continue
		}
		hasBacklog := slices.ContainsFunc(t.lanesOfKey(q.name, name), func(l *lane) bool { return l.Ready > 0 })
		status.BlockKey(name, until, hasBacklog, now)
	}
}

// mayHaveBlockedLanes reports whether the queue has ready jobs besides the runnable
// ones of its next band, which may be nil. If not, the query for blocked lanes can be saved.
func (q *queue) mayHaveBlockedLanes(next *band) bool {
	if next == nil {
		return q.counts.Ready > 0
	}
	return q.counts.Ready > next.Ready
}
