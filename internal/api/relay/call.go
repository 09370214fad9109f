package relay

import (
	"errors"
	"fmt"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/enqueue"
	"github.com/weir/weir/internal/store"
	"github.com/weir/weir/internal/store/valid"
	"github.com/weir/weir/internal/worker/dispatch"
	"github.com/weir/weir/internal/worker/gate"
)

// exchangesPerRequest is how many exchange numbers belong to each request of a worker. They start at
// the request's seq times this constant, so the store sees every exchange of a later request as later.
const exchangesPerRequest = 1 << 16

// call is the state of one request of a worker. Serving it can take several exchanges with the store.
type call struct {
	*Relay
	guarded store.Store // enforces the rights of the worker's token
	lease   lease
	number  int64 // the number of the latest exchange

	lostReplies int64 // how many requests before this one have had no answer

	pending       store.Request  // what the next exchange will send
	pendingEvents []weir.Event   // published once the store has the pending outcomes
	statuses      []store.Status // the store's latest word on each of the worker's queues, in their order
	peekOnly      bool           // the next exchange must claim nothing
	session       *session       // nil until the call first asks for jobs

	gate        *gate.Gate    // nil until the first exchange
	endings     []gate.Ending // those that the gate has yet to be told of
	corrections []gate.Ending // see correction.go
	hasCalls    bool          // some held lanes could start jobs now
	callsAt     time.Time     // when others could; zero if that is not known

	running map[store.ClaimRef]*run

	// newJobs go into the reply. As in package dispatch, their size is capped.
	newJobs     []Job
	newBytes    int
	maxNewBytes int
}

// run is a job that the worker is running, or that the reply will tell it to start.
type run struct {
	*claim
	sealed     string
	stopReason string // empty unless the worker must stop the job
}

func (r *Relay) newCall(guarded store.Store, l lease) *call {
	return &call{Relay: r, guarded: guarded, lease: l, running: map[store.ClaimRef]*run{}, newJobs: []Job{}}
}

// readRequest rebuilds the worker's state from its request, and queues its updates for the next exchange.
func (c *call) readRequest(req *Request) error {
	c.number = req.Seq * exchangesPerRequest
	c.pending.Close = req.Close

	// A reply that never arrived may have been too large, so each one halves the cap.
	c.lostReplies = req.Seq - c.lease.lastSeq() - 1
	c.maxNewBytes = dispatch.MaxBytes >> min(c.lostReplies, dispatch.MaxHalvings)

	for i := range req.Jobs {
		err := c.readUpdate(&req.Jobs[i])
		if invalid, ok := errors.AsType[*valid.Error](err); ok {
			return valid.Errorf(fmt.Sprintf("jobs[%d].%s", i, invalid.Field), "%s", invalid.Reason)
		}
		if err != nil {
			return err
		}
	}
	if req.Close && c.lease.Solo != nil {
		c.release(c.lease.Solo)
	}
	return nil
}

// readUpdate queues a job's report and outcome. A job without an outcome counts as running.
func (c *call) readUpdate(update *JobUpdate) error {
	job, err := unsealClaim(update.Claim)
	if err != nil {
		return err
	}
	outcome, err := update.outcome(job)
	if err != nil {
		return err
	}
	if err := update.checkLimits(); err != nil {
		return err
	}
	if err := valid.NewOutput("checkpoint", update.Checkpoint); err != nil {
		update.Checkpoint = nil
		outcome = failedAttempt(job, err)
	}
	if report, ok := update.report(job); ok {
		c.pending.Reports = append(c.pending.Reports, report)
	}
	if outcome.Verdict != 0 {
		c.finish(job, outcome)
		c.endings = append(c.endings, update.ending(job))
		if len(update.Costs) > 0 {
			c.corrections = append(c.corrections, gate.Ending{Job: job.gated(), Corrected: update.Costs})
		}
		return nil
	}

	r := &run{claim: job, sealed: update.Claim}
	if job.Timeout > 0 && job.age() > job.Timeout {
		r.stopReason = stopTimeout
	}
	c.running[job.ref()] = r
	return nil
}

// eventTypes has the event for each verdict. Releasing a job that never started has none.
var eventTypes = map[store.Verdict]weir.EventType{
	store.Succeed:   weir.EventSucceeded,
	store.Fail:      weir.EventFailed,
	store.Retry:     weir.EventRetrying,
	store.Expire:    weir.EventExpired,
	store.Snooze:    weir.EventSnoozed,
	store.SnoozeKey: weir.EventSnoozed,
	store.Interrupt: weir.EventInterrupted,
}

// finish queues a job's outcome for the next exchange.
func (c *call) finish(job *claim, outcome store.Outcome) {
	outcome.ClaimRef = job.ref()
	c.pending.Outcomes = append(c.pending.Outcomes, outcome)

	eventType, ok := eventTypes[outcome.Verdict]
	if !ok {
		return
	}
	event := job.event(eventType)
	event.Ran = outcome.Ran
	event.Delay = outcome.Delay
	if outcome.Error != "" {
		event.Err = errors.New(outcome.Error)
	}
	c.pendingEvents = append(c.pendingEvents, event)
}

// release hands a job that has not started back to the store, with the next exchange.
func (c *call) release(job *claim) {
	c.finish(job, store.Outcome{Verdict: store.Release})
	if job == c.lease.Solo {
		c.lease.Solo = nil
	}
}

// giveToWorker adds a job to the reply.
func (c *call) giveToWorker(stored *store.Claim, job *claim) {
	r := &run{claim: job, sealed: job.seal()}
	c.running[job.ref()] = r
	c.newBytes += stored.Size()
	c.newJobs = append(c.newJobs, Job{
		Claim:       r.sealed,
		ID:          stored.ID,
		Kind:        stored.Kind,
		Queue:       stored.Queue,
		Key:         stored.Key,
		Priority:    stored.Priority,
		Payload:     stored.Payload,
		Meta:        enqueue.VisibleMeta(stored.Meta),
		Checkpoint:  stored.Checkpoint,
		Attempt:     stored.Spent + 1,
		MaxAttempts: stored.Policy.Attempts,
		Timeout:     stored.Policy.Timeout.Seconds(),
	})
	c.onEvent(job.event(weir.EventStarted))
}

func (c *call) reply() *Reply {
	reply := &Reply{Lease: seal(c.lease), Jobs: c.newJobs, Stop: []Stop{}}
	for _, r := range c.running {
		if r.stopReason != "" {
			reply.Stop = append(reply.Stop, Stop{Claim: r.sealed, Reason: r.stopReason})
		}
	}
	return reply
}
