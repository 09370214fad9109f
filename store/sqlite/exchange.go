package sqlite

import (
	"context"
	"math"
	"slices"
	"time"

	"github.com/weir/weir/internal/store"
)

func (e *engine) Exchange(ctx context.Context, req *store.Request) (reply *store.Reply, err error) {
	if err := e.writer.write(ctx, func(t *txn) { reply = t.exchange(req) }); err != nil {
		return nil, err
	}
	return reply, nil
}

// exchange takes the steps that [store.Request] lists, in that order.
func (t *txn) exchange(req *store.Request) *store.Reply {
	before, alive := t.renewLease(req)
	if !alive {
		return &store.Reply{LeaseLost: true}
	}
	messagesBefore := t.meta.lastMessage
	if before.lastExchange > req.LastReply {
		t.releaseUndelivered(req.Lease, req.LastReply)
	}
	t.recordStarts(req.Lease, req.Starts)
	t.recordReports(req.Lease, req.Reports)
	stale := t.recordSuccesses(req.Lease, req.Outcomes)
	t.recordOtherOutcomes(req.Lease, req.Outcomes)

	reply := &store.Reply{
		Gap:           before.lastExchange != req.LastReply,
		Queues:        t.answerWants(req),
		RecordVersion: before.recordVersion,
	}
	if req.Close {
		t.abandon(req.Lease, math.MaxInt32)
	}
	t.writeMessages()
	reply.Posted = t.meta.lastMessage > messagesBefore || t.mayHavePosted(req.Outcomes, stale)
	if req.Survey {
		t.save()
		reply.Surveyed = true
		reply.Occupied = column[string](t.session, "occupied_queues", nil)
	}
	reply.Stops = column[int64](t.session, "stopped_claims", args{"lease": req.Lease})
	if reply.Gap {
		reply.Held = t.claimsBefore(req.Lease, req.Number)
	}
	return reply
}

// mayHavePosted reports whether any of the stale successes may have caused a message when it was recorded. That is
// how a worker learns of the messages of a job that was completed in a transaction, and of those of a lost reply.
func (t *txn) mayHavePosted(outcomes []store.Outcome, stale map[store.ClaimRef]bool) bool {
	return len(stale) > 0 && slices.ContainsFunc(outcomes, func(o store.Outcome) bool {
		return stale[o.ClaimRef] && (o.Post != nil || t.mayHaveTags(o.ID))
	})
}

// claimsBefore returns the claims that a lease has from before an exchange, in order of job id.
func (t *txn) claimsBefore(lease, exchange int64) (claims []store.ClaimRef) {
	var ref store.ClaimRef
	for range t.rows("earlier_claims", args{"lease": lease, "number": exchange}, &ref.ID, &ref.Queue, &ref.Token) {
		claims = append(claims, ref)
	}
	return claims
}

// claimArgs returns the parameters that identify one claim of a lease.
func claimArgs(lease int64, ref store.ClaimRef) args {
	return args{"id": ref.ID, "lease": lease, "token": ref.Token, "queue": ref.Queue}
}

// claim is what an exchange needs to know of a row of weir_held.
type claim struct {
	jobDeleted bool
	woken      bool // see [store.Wake]
}

// findClaims returns the claims that a lease has on any of the jobs.
func (t *txn) findClaims(lease int64, ids []int64) map[store.ClaimRef]claim {
	if len(ids) == 0 {
		return nil
	}
	claims := make(map[store.ClaimRef]claim, len(ids))
	var ref store.ClaimRef
	var c claim
	named := args{"lease": lease}
	t.forIDs("find_claims", slices.Clone(ids), named, func(statement string) {
		for range t.rows(statement, named, &ref.ID, &ref.Queue, &ref.Token, &c.jobDeleted, &c.woken) {
			claims[ref] = c
		}
	})
	return claims
}

// releaseUndelivered hands back the jobs that were claimed in replies which never reached the worker.
func (t *txn) releaseUndelivered(lease, lastReply int64) {
	ids := column[int64](t.session, "undelivered_claims", args{"lease": lease, "last_reply": lastReply})
	jobs := t.load(ids)
	for _, id := range ids {
		t.settle(id, jobs[id], &store.Outcome{Verdict: store.Release})
	}
	t.releasePermits(ids)
	t.endStep(ids)
}

func (t *txn) recordStarts(lease int64, starts []store.ClaimRef) {
	for _, ref := range starts {
		named := claimArgs(lease, ref)
		named["now"] = micros(t.now)
		t.exec("start_claim", named)
	}
}

func (t *txn) recordReports(lease int64, reports []store.Report) {
	if len(reports) == 0 {
		return
	}
	ids := make([]int64, len(reports))
	for i := range reports {
		ids[i] = reports[i].ID
	}
	claims := t.findClaims(lease, ids)

	var held []*store.Report
	var touched []int64 // the jobs of which only the time of the last update changes
	for i := range reports {
		report := &reports[i]
		if c, found := claims[report.ClaimRef]; !found || c.jobDeleted {
			continue
		}
		held = append(held, report)
		if report.Progress == nil && report.Checkpoint == nil {
			touched = append(touched, report.ID)
		} else {
			t.putReport(report.ID, t.now, report.Progress, report.Checkpoint)
		}
	}
	t.execForIDs("touch_reports", touched, args{"now": micros(t.now)})
	t.attachReported(held)
}

// successGroup is what successes must have in common to be recorded by the same statements.
type successGroup struct {
	queue string
	token int64
	took  time.Duration
}

// recordSuccesses records the successes among the outcomes. This is the hot path, so the jobs that came
// from one exchange, took equally long and have no result are recorded together, without being read.
// It returns the claims of the successes that it has ignored.
func (t *txn) recordSuccesses(lease int64, outcomes []store.Outcome) (stale map[store.ClaimRef]bool) {
	stale = map[store.ClaimRef]bool{}
	idsByGroup := map[successGroup][]int64{}
	var groups []successGroup // oldest claim first, so that rows are mostly appended
	var mayBeAwaited []int64
	for i := range outcomes {
		o := &outcomes[i]
		if o.Verdict != store.Succeed {
			continue
		}
		if t.hasSequences || (t.hasSuccessors && t.queue(o.Queue).counts.Scheduled > 0) { // a successor is always scheduled
			mayBeAwaited = append(mayBeAwaited, o.ID)
		}
		group := successGroup{queue: o.Queue, token: o.Token, took: o.Took()}
		if o.Result != nil {
			t.succeed(lease, group, []int64{o.ID}, o.Result, stale)
			continue
		}
		ids := idsByGroup[group]
		if ids == nil {
			groups = append(groups, group)
		}
		idsByGroup[group] = append(ids, o.ID)
	}
	for _, group := range groups {
		t.succeed(lease, group, idsByGroup[group], nil, stale)
	}
	t.reportSuccesses(outcomes, stale)
	t.endStep(mayBeAwaited)
	return stale
}

// reportSuccesses sees to the posts and the tags of the successes that have been recorded.
func (t *txn) reportSuccesses(outcomes []store.Outcome, stale map[store.ClaimRef]bool) {
	for i := range outcomes {
		if o := &outcomes[i]; o.Verdict == store.Succeed && !stale[o.ClaimRef] {
			t.post(o.ClaimRef, o.Post)
			t.report(change{id: o.ID, queue: o.Queue, what: store.Change(store.Succeeded), output: o.Result})
		}
	}
}

// succeed moves jobs from weir_held to weir_finished. It skips the claims that have
// ended and those whose jobs have been deleted, and adds them to stale.
func (t *txn) succeed(lease int64, group successGroup, ids []int64, result []byte, stale map[store.ClaimRef]bool) {
	named := args{
		"lease":      lease,
		"token":      group.token,
		"queue":      group.queue,
		"started_at": micros(t.now.Add(-group.took)),
		"now":        micros(t.now),
		"result":     blob(result),
	}
	succeeded := t.execForIDs("succeed", ids, named)
	if succeeded < len(ids) {
		claims := t.findClaims(lease, ids)
		for _, id := range ids {
			ref := store.ClaimRef{ID: id, Queue: group.queue, Token: group.token}
			if c, found := claims[ref]; !found || c.jobDeleted {
				stale[ref] = true
			}
		}
	}
	t.execForIDs("delete_claims", ids, named)
	q := t.queue(group.queue)
	if q.Permits > 0 {
		t.releasePermits(ids)
	}
	if succeeded > 0 {
		q.counts.Running -= succeeded
		q.counts.Succeeded += succeeded
		q.notifyEnded = true
	}
}

// recordOtherOutcomes records the outcomes that are not successes, one job at a time.
func (t *txn) recordOtherOutcomes(lease int64, outcomes []store.Outcome) {
	var others []*store.Outcome
	var ids []int64
	for i := range outcomes {
		if o := &outcomes[i]; o.Verdict != store.Succeed {
			others = append(others, o)
			ids = append(ids, o.ID)
		}
	}
	jobs := t.load(ids)
	claims := t.findClaims(lease, ids)
	for _, o := range others {
		c, found := claims[o.ClaimRef]
		if !found {
			continue
		}
		delete(claims, o.ClaimRef)
		outcome := *o
		if outcome.Verdict == store.Park && c.woken {
			outcome.Delay = 0
		}
		t.settle(o.ID, jobs[o.ID], &outcome)
	}
	t.releasePermits(ids)
	t.endStep(ids)
}

// settle ends a claim with an outcome other than a success. j is nil if the job has been deleted.
func (t *txn) settle(id int64, j *store.Job, o *store.Outcome) {
	if j == nil {
		t.exec("delete_claim", args{"id": id})
		return
	}
	ordered := t.queue(j.Queue).settings.Ordered
	t.move(j, func(now time.Time) []store.Event { return j.Settle(o, ordered, now) })
	if o.BlocksKey() {
		k := t.key(j.Queue, j.Key)
		k.Snooze(o, t.nowMicros())
		t.markDirty(k)
	}
}
