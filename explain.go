package weir

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/weir/weir/internal/store"
	"github.com/weir/weir/internal/worker"
	"github.com/weir/weir/internal/worker/gate"
)

// Cause is a sort of reason for which a job waits.
type Cause string

// The causes, the most important first. More may be added.
const (
	CauseQueuePaused       Cause = "queue_paused"
	CauseKeyPaused         Cause = "key_paused"
	CauseTenantPaused      Cause = "tenant_paused"
	CauseNoHandler         Cause = "no_handler" // the last worker that got it does not know its kind
	CauseDependency        Cause = "dependency" // a job that it runs [After] has yet to end
	CauseSignal            Cause = "signal"     // it waits in [Receive]
	CauseChild             Cause = "child"      // it waits in [Call]
	CauseSleep             Cause = "sleep"      // it waits in [Sleep]
	CauseNotDue            Cause = "not_due"
	CauseNoWorker          Cause = "no_worker"   // no live worker serves its queue
	CauseKeySnoozed        Cause = "key_snoozed" // by [SnoozeKey]
	CauseLimitSnoozed      Cause = "limit_snoozed"
	CauseBehindJob         Cause = "behind_job" // in an ordered queue or a sequence, or with the same unique name
	CauseKeyConcurrency    Cause = "key_concurrency"
	CauseKeyRate           Cause = "key_rate"
	CauseQueueConcurrency  Cause = "queue_concurrency"
	CauseQueueRate         Cause = "queue_rate"
	CauseTenantConcurrency Cause = "tenant_concurrency"
	CauseTenantRate        Cause = "tenant_rate"
	CauseLimitConcurrency  Cause = "limit_concurrency" // of a named limit, in total or for its key
	CauseLimitRate         Cause = "limit_rate"
	CauseStoreFull         Cause = "store_full" // Redis has no room for more of its queue's results
	CauseStuck             Cause = "stuck"      // its handler, or those it waits for, ignore a [Timeout]
	CauseReserve           Cause = "reserve"    // its key holds so many slots that the free ones are kept for others
	CauseSlots             Cause = "slots"      // running jobs hold slots of its workers
	CauseBacklog           Cause = "backlog"    // other jobs go first
)

// causeOrder is the order in which a job's reasons are listed.
var causeOrder = []Cause{
	CauseQueuePaused, CauseKeyPaused, CauseTenantPaused, CauseNoHandler,
	CauseDependency, CauseSignal, CauseChild, CauseSleep, CauseNotDue, CauseNoWorker, CauseKeySnoozed,
	CauseLimitSnoozed, CauseBehindJob, CauseKeyConcurrency, CauseKeyRate, CauseQueueConcurrency, CauseQueueRate,
	CauseTenantConcurrency, CauseTenantRate, CauseLimitConcurrency, CauseLimitRate, CauseStoreFull, CauseStuck,
	CauseReserve, CauseSlots, CauseBacklog,
}

// Reason is one thing that a job waits for.
type Reason struct {
	Cause Cause `json:"cause"`
	// Text is for people. Its wording may change.
	Text string `json:"text"`

	// Until is when the reason ends, by the store's clock, if that is known.
	Until time.Time `json:"until,omitzero"`
	// Limit is the named limit, under the causes that concern one.
	Limit string `json:"limit,omitempty"`
	// Step is the name of the step, under [CauseSignal], [CauseChild] and [CauseSleep].
	Step string `json:"step,omitempty"`
	// Job is the job that is waited for under [CauseBehindJob], [CauseDependency] and [CauseChild], if it is known.
	// Under [CauseStuck] it is one of the stuck jobs.
	Job int64 `json:"job,string,omitzero"`
	// Ahead is an estimate of how many jobs of its queue go first, under [CauseBacklog].
	// Where keys share time, it supposes that the jobs of all keys take equally long.
	Ahead int `json:"ahead,omitzero"`
	// Slots says who holds the slots, under [CauseSlots]. [CauseReserve] always comes with that cause.
	Slots *Slots `json:"slots,omitempty"`
}

// Explain is [Client.Get], and also fills in why the job is waiting, if it is. For a running
// job the only reason is [CauseStuck]. It takes several calls of the store, so poll with Get.
func (c *Client) Explain(ctx context.Context, id int64) (*JobInfo, error) {
	job, err := c.Get(ctx, id)
	if err != nil || job.State.Final() {
		return job, err
	}
	switch {
	case store.TenantKeyOf(c.store) != "":
		job.Waiting, err = c.reasonsWithinTenant(ctx, job)
	case job.State == Running:
		job.Waiting, err = c.runningReasons(ctx, job)
	default:
		job.Waiting, err = c.waitingReasons(ctx, job)
	}
	if err != nil {
		return nil, err
	}
	slices.SortStableFunc(job.Waiting, func(a, b Reason) int {
		return slices.Index(causeOrder, a.Cause) - slices.Index(causeOrder, b.Cause)
	})
	return job, nil
}

// runningReasons says whether a running job's handler is stuck.
func (c *Client) runningReasons(ctx context.Context, job *JobInfo) ([]Reason, error) {
	if job.Timeout == 0 {
		return nil, nil
	}
	stuck, err := store.StuckJobs(ctx, c.store, store.Filter{IDs: []int64{job.ID}})
	if err != nil || len(stuck) == 0 {
		return nil, err
	}
	text := fmt.Sprintf("its handler is stuck on worker %s: it has not returned %v after its timeout of %v",
		stuck[0].Worker, stuck[0].Overrun.Round(time.Second), job.Timeout)
	return []Reason{{Cause: CauseStuck, Text: text}}, nil
}

// waitingReasons says what a scheduled or ready job waits for. There is always some reason.
func (c *Client) waitingReasons(ctx context.Context, job *JobInfo) ([]Reason, error) {
	view, err := c.readQueue(ctx, job.Queue, &job.Key)
	if err != nil {
		return nil, err
	}
	key := &view.keys[0]
	workers, err := c.liveWorkersOf(ctx, job.Queue)
	if err != nil {
		return nil, err
	}
	shared, err := c.sharedReasons(ctx, job, view.now)
	if err != nil {
		return nil, err
	}
	turn, err := c.sequenceReasons(ctx, job)
	if err != nil {
		return nil, err
	}

	reasons := slices.Concat(view.keyReasons(key, job.ID), view.queueReasons(), ownReasons(job), turn, shared)
	if len(shared) > 0 { // A worker blocks a key for a moment if it cannot keep skipping it. That is no handler's doing.
		reasons = slices.DeleteFunc(reasons, func(r Reason) bool {
			return r.Cause == CauseKeySnoozed && r.Until.Sub(view.now) <= gate.MaxBlock
		})
	}
	if len(workers) == 0 {
		text := fmt.Sprintf("no live worker serves queue %q", job.Queue)
		reasons = append(reasons, Reason{Cause: CauseNoWorker, Text: text})
	}
	if job.Held {
		awaited, err := c.dependencyReasons(ctx, job)
		return append(reasons, awaited...), err
	}
	if waits := stepReasons(job, view.now); len(waits) > 0 {
		return append(reasons, waits...), nil
	}
	if job.RunAt.After(view.now) {
		return append(reasons, timedReason(CauseNotDue, "it is not due for", job.RunAt, view.now)), nil
	}

	waitsOnlyForASlot := len(reasons) == 0
	stuck, err := c.stuckReasons(ctx, job, workers, reasons)
	if err != nil {
		return nil, err
	}
	reasons = append(reasons, stuck...)
	ahead, byShares, err := c.jobsAhead(ctx, job, key)
	if err != nil {
		return nil, err
	}
	if ahead > 0 || len(reasons) == 0 {
		reasons = append(reasons, backlogReason(ahead, byShares && !view.queue.ShareJobs))
	}
	if !waitsOnlyForASlot {
		return reasons, nil
	}
	slots, err := c.slotReasons(ctx, job, workers)
	return append(reasons, slots...), err
}

func (c *Client) liveWorkersOf(ctx context.Context, queue string) ([]WorkerInfo, error) {
	workers, err := c.Workers(ctx)
	return slices.DeleteFunc(workers, func(w WorkerInfo) bool {
		return w.Overdue || !slices.Contains(w.Queues, queue)
	}), err
}

// ownReasons returns the reasons that can be read off the job itself.
func ownReasons(job *JobInfo) []Reason {
	var reasons []Reason
	last := job.History[len(job.History)-1]
	if worker.IsHandBack(store.EventType(last.Event), last.Error) {
		reasons = append(reasons, Reason{Cause: CauseNoHandler, Text: last.Error})
	}
	if job.Behind != 0 {
		text := fmt.Sprintf("job %d has the same unique name, and is running", job.Behind)
		reasons = append(reasons, Reason{Cause: CauseBehindJob, Text: text, Job: job.Behind})
	}
	return reasons
}

// keyReasons says what holds back a key's job with an id. With an id of 0, it says what holds back the key.
func (v *queueView) keyReasons(k *store.KeyStats, id int64) []Reason {
	var reasons []Reason
	subject := fmt.Sprintf("key %q", k.Name)
	if k.Paused {
		reasons = append(reasons, Reason{Cause: CauseKeyPaused, Text: subject + " is paused"})
	}
	if until := time.UnixMicro(k.SnoozedUntil); until.After(v.now) {
		text := "a handler has snoozed " + subject + " for another"
		reasons = append(reasons, timedReason(CauseKeySnoozed, text, until, v.now))
	}

	limits := v.queue.LimitsOf(&k.KeySettings)
	if v.queue.Ordered {
		limits.Concurrency = 0 // The order is a concurrency of 1, but has a better explanation.
		isOwnRetry := k.Retrying == 1 && id != 0 && k.RetryID == id
		switch {
		case k.Permits > 0:
			reasons = append(reasons, orderReason(subject, k.RunningID, "is running"))
		case k.Retrying > 0 && !isOwnRetry:
			reasons = append(reasons, orderReason(subject, k.RetryID, "is waiting to run again"))
		}
	}
	return append(reasons, v.limitReasons(subject, limits, &k.Meter, CauseKeyConcurrency, CauseKeyRate)...)
}

// queueReasons says what holds back all of the queue's jobs.
func (v *queueView) queueReasons() []Reason {
	var reasons []Reason
	q := &v.queue
	subject := fmt.Sprintf("queue %q", q.Name)
	if q.Paused {
		reasons = append(reasons, Reason{Cause: CauseQueuePaused, Text: subject + " is paused"})
	}
	if q.StoreFull {
		text := "the store is full; delete finished jobs, keep fewer, or give the store more memory"
		reasons = append(reasons, Reason{Cause: CauseStoreFull, Text: text})
	}
	return append(reasons, v.limitReasons(subject, q.Limits, &q.Meter, CauseQueueConcurrency, CauseQueueRate)...)
}

// limitReasons says which of its limits a queue or a key has reached, under the causes that are given.
func (v *queueView) limitReasons(subject string, l store.Limits, used *store.Meter, concurrency, rate Cause) []Reason {
	var reasons []Reason
	if l.Concurrency > 0 && used.Permits >= l.Concurrency {
		text := fmt.Sprintf("%s is at its concurrency of %d", subject, l.Concurrency)
		reasons = append(reasons, Reason{Cause: concurrency, Text: text})
	}
	if opens := used.Opens(l.Rate, v.now.UnixMicro()); opens != 0 {
		text := fmt.Sprintf("%s is at its rate of %v; its next start is in", subject, Rate(l.Rate))
		reasons = append(reasons, timedReason(rate, text, time.UnixMicro(opens), v.now))
	}
	return reasons
}

// timedReason returns a reason whose text ends with the time that is left.
func timedReason(cause Cause, text string, until, now time.Time) Reason {
	left := until.Sub(now).Round(time.Millisecond)
	if left > 10*time.Second {
		left = left.Round(time.Second)
	}
	return Reason{Cause: cause, Text: fmt.Sprint(text, " ", left), Until: until.UTC()}
}

// orderReason says that a key of an ordered queue waits for a job. The id is 0 if it is not known.
func orderReason(subject string, id int64, doing string) Reason {
	job := "another job"
	if id != 0 {
		job = fmt.Sprint("job ", id)
	}
	text := fmt.Sprintf("%s runs in order, and %s %s", subject, job, doing)
	return Reason{Cause: CauseBehindJob, Text: text, Job: id}
}

// jobsAhead estimates how many jobs of its queue will start before one that is due. It supposes that the
// other keys take their shares of the starts for as long as they have jobs. byShares says if that adds any.
func (c *Client) jobsAhead(ctx context.Context, job *JobInfo, k *store.KeyStats) (ahead int, byShares bool, _ error) {
	if job.State == Scheduled { // No worker has moved it into its lane yet, and it will go to the back.
		return k.Ready, false, nil
	}
	place, err := c.store.Place(ctx, job.ID)
	if err != nil {
		return 0, false, fmt.Errorf("job %d: %w", job.ID, err)
	}
	ofRivals := 0
	if place.Lane.Weight > 0 {
		othersShare := float64(place.Before+1) * float64(place.Rivals.Weight) / float64(place.Lane.Weight)
		ofRivals = int(min(othersShare, float64(place.Rivals.Ready)))
	}
	return place.Urgent + place.Before + ofRivals, ofRivals > 0, nil
}

func backlogReason(ahead int, dependsOnRunTimes bool) Reason {
	r := Reason{Cause: CauseBacklog, Ahead: ahead}
	switch ahead {
	case 0:
		r.Text = "it is next in its queue, once a worker has a slot for it"
	case 1:
		r.Text = "about 1 job is ahead of it"
	default:
		r.Text = fmt.Sprintf("about %d jobs are ahead of it", ahead)
	}
	if dependsOnRunTimes {
		r.Text += ", if other keys' jobs take as long as its key's"
	}
	return r
}

// stuckReasons names the stuck jobs that a due job waits for, given the live workers of its queue and its
// other reasons. A stuck job matters if it counts against one of the job's limits, or if no slot is free.
func (c *Client) stuckReasons(
	ctx context.Context, job *JobInfo, workers []WorkerInfo, others []Reason,
) ([]Reason, error) {
	hasFreeSlot := func(w WorkerInfo) bool { return w.Held < w.Concurrency }
	allBusy := len(workers) > 0 && !slices.ContainsFunc(workers, hasFreeSlot)
	isLimited := slices.ContainsFunc(others, func(r Reason) bool {
		return r.Cause == CauseBehindJob || r.Cause == CauseKeyConcurrency || r.Cause == CauseQueueConcurrency ||
			r.Cause == CauseTenantConcurrency
	})
	if !allBusy && !isLimited {
		return nil, nil
	}
	stuck, err := store.StuckJobs(ctx, c.store, store.Filter{})
	if err != nil {
		return nil, err
	}

	var inLimits, inSlots []int64
	for i := range stuck {
		running := &stuck[i].Job
		if slices.ContainsFunc(others, func(r Reason) bool { return causedBy(r, job, running) }) {
			inLimits = append(inLimits, running.ID)
		}
		if slices.ContainsFunc(workers, func(w WorkerInfo) bool { return w.holds(running) }) {
			inSlots = append(inSlots, running.ID)
		}
	}
	switch {
	case len(inLimits) > 0:
		return []Reason{stuckReason("it waits for handlers that are stuck past their timeouts", inLimits)}, nil
	case allBusy && len(inSlots) > 0:
		slots := 0
		for _, w := range workers {
			slots += w.Concurrency
		}
		text := fmt.Sprintf("handlers that are stuck past their timeouts hold %d of its workers' %d slots",
			len(inSlots), slots)
		return []Reason{stuckReason(text, inSlots)}, nil
	default:
		return nil, nil
	}
}

// holds reports whether a running job is this worker's. Two workers can have the same name.
func (w WorkerInfo) holds(job *store.Job) bool {
	return w.Name == job.Worker && slices.Contains(w.Queues, job.Queue)
}

// causedBy reports whether a running job is part of the reason for which another waits.
func causedBy(r Reason, waiting *JobInfo, running *store.Job) bool {
	switch r.Cause {
	case CauseBehindJob:
		return running.ID == r.Job
	case CauseKeyConcurrency:
		return running.Queue == waiting.Queue && running.Key == waiting.Key
	case CauseQueueConcurrency:
		return running.Queue == waiting.Queue
	case CauseTenantConcurrency:
		return running.Key == waiting.Key
	}
	return false
}

func stuckReason(text string, ids []int64) Reason {
	noun := "jobs"
	if len(ids) == 1 {
		noun = "job"
	}
	return Reason{Cause: CauseStuck, Text: fmt.Sprintf("%s (%s %s)", text, noun, worker.ListIDs(ids)), Job: ids[0]}
}
