package relay

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/enqueue"
	"github.com/weir/weir/internal/flow"
	"github.com/weir/weir/internal/private"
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
	host    Host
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

	running map[store.ClaimRef]*run // with the prefetched jobs that wait
	stops   []Stop                  // of the runs that the relay itself has ended
	prefetching

	hasSteps  bool // some handler waits for the reply
	stepBytes int  // of the attachments that have been read
	answers   []StepAnswers

	// newJobs go into the reply. As in package dispatch, their size is capped.
	newJobs     []Job
	newBytes    int
	maxNewBytes int
	maxNewJobs  int
}

// run is a job that the worker holds, or that the reply will give it.
type run struct {
	*claim
	sealed     string
	isWaiting  bool   // it is prefetched, and has not started
	stopReason string // empty unless the worker must stop the job
}

func (r *Relay) newCall(guarded store.Store, l lease) *call {
	return &call{
		Relay:   r,
		guarded: guarded,
		lease:   l,
		running: map[store.ClaimRef]*run{},
		newJobs: []Job{},
		stops:   []Stop{},
	}
}

// readRequest rebuilds the worker's state from its request, and queues its updates for the next exchange.
func (c *call) readRequest(ctx context.Context, req *Request) error {
	c.number = req.Seq * exchangesPerRequest
	c.pending.Close = req.Close

	// A reply that never arrived may have been too large, so each one halves the cap.
	c.lostReplies = req.Seq - c.lease.lastSeq() - 1
	c.maxNewBytes = dispatch.MaxBytes >> min(c.lostReplies, dispatch.MaxHalvings)
	c.maxNewJobs = math.MaxInt
	if req.Want != nil {
		c.maxNewJobs = *req.Want
	}
	if c.maxNewJobs < 0 {
		return valid.Errorf("want", "it is below 0")
	}

	for i := range req.Jobs {
		err := c.readUpdate(ctx, &req.Jobs[i])
		if invalid, ok := errors.AsType[*valid.Error](err); ok {
			return valid.Errorf(fmt.Sprintf("jobs[%d].%s", i, invalid.Field), "%s", invalid.Reason)
		}
		if err != nil {
			return err
		}
	}
	if (req.Close || c.maxNewJobs == 0) && c.lease.Solo != nil {
		c.release(c.lease.Solo)
	}
	if c.lease.Prefetch > 0 {
		c.sizeRefill(time.Now())
	}
	return nil
}

// hold counts a job that the worker has, or is about to have.
func (c *call) hold(r *run) {
	c.running[r.ref()] = r
	if r.isWaiting {
		c.waitingJobs++
		c.waitingBytes += r.Size
	}
}

// eventTypes has the event for each verdict. Releasing a job that never started has none.
var eventTypes = map[store.Verdict]weir.EventType{
	store.Succeed:   weir.EventSucceeded,
	store.Fail:      weir.EventFailed,
	store.Retry:     weir.EventRetrying,
	store.Expire:    weir.EventExpired,
	store.Snooze:    weir.EventSnoozed,
	store.SnoozeKey: weir.EventSnoozed,
	store.Park:      weir.EventParked,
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
	links, _ := flow.LinksOf(&stored.Body) // Metadata is validated before it is stored.
	job.Group = links.Group
	if c.lease.Prefetch > 0 {
		job.Priority = stored.Priority
	}
	var within time.Duration
	if job.Prefetched {
		job.Size = stored.Size()
		within = startWithin(stored)
	} else {
		c.onEvent(job.event(weir.EventStarted))
	}

	r := &run{claim: job, sealed: job.seal(), isWaiting: job.Prefetched}
	c.hold(r)
	c.newBytes += stored.Size()
	c.newJobs = append(c.newJobs, Job{
		Claim:       r.sealed,
		ID:          stored.ID,
		Kind:        stored.Kind,
		Queue:       stored.Queue,
		Key:         stored.Key,
		Priority:    stored.Priority,
		Payload:     c.lease.writeValue(stored.Payload),
		Meta:        enqueue.VisibleMeta(stored.Meta),
		Checkpoint:  c.lease.writeValue(stored.Checkpoint),
		Attempt:     stored.Spent + 1,
		MaxAttempts: stored.Policy.Attempts,
		Timeout:     stored.Policy.Timeout.Seconds(),
		Stalls:      stored.Stalls,
		CreatedAt:   stored.CreatedAt.UTC(),
		Costs:       job.Costs,
		StartWithin: within.Seconds(),
		Group:       links.Group,
		FinalOf:     private.GroupInfo(links.FinalOf).(*weir.GroupInfo),
		Failure:     endingOf(links.Failure),
		HasHistory:  stored.Attached,
	})
}

func (c *call) reply() *Reply {
	reply := &Reply{Lease: seal(c.lease), Jobs: c.newJobs, Stop: c.stops, Steps: c.answers}
	if c.lease.Prefetch > 0 {
		reply.PrefetchSlots = c.lease.Worker.Concurrency - c.lease.reserve()
	}
	lost := map[string]bool{}
	for _, r := range c.running {
		if r.stopReason != "" {
			reply.Stop = append(reply.Stop, Stop{Claim: r.sealed, Reason: r.stopReason})
			lost[r.sealed] = r.stopReason == stopLost
		}
	}
	// The store has recorded nothing for a job that the lease has lost.
	reply.Steps = slices.DeleteFunc(reply.Steps, func(a StepAnswers) bool { return lost[a.Claim] })
	return reply
}
