package dispatch

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/weir/weir/internal/store"
)

// script drives a dispatcher by hand, and plays the store.
type script struct {
	*testing.T
	*Dispatcher
	now    time.Time
	req    *store.Request
	lastID int64
	stops  map[int64]error
}

func newScript(t *testing.T, slots int, queues ...string) *script {
	leases := int64(0)
	d := New(Config{
		Worker:   store.Worker{Queues: queues, Concurrency: slots},
		Lease:    15 * time.Second,
		Prefetch: 100,
		NewLease: func() int64 {
			leases++
			return leases
		},
	})
	return &script{T: t, Dispatcher: d, now: time.Unix(1e9, 0), stops: map[int64]error{}}
}

func (s *script) equal(what string, got, want any) {
	s.Helper()
	if diff := cmp.Diff(want, got, cmpopts.EquateEmpty(), cmpopts.EquateErrors()); diff != "" {
		s.Fatalf("%s (-want +got):\n%s", what, diff)
	}
}

// plan expects an exchange, and returns its wants as "queue count/slots".
func (s *script) plan() (wants []string) {
	s.Helper()
	s.req, _ = s.Plan(s.now)
	if s.req == nil {
		s.Fatal("no exchange is planned")
	}
	for _, w := range s.req.Wants {
		wants = append(wants, fmt.Sprintf("%s %d/%d", w.Queue, w.Count, w.Slots))
	}
	return wants
}

// rest expects no exchange, and returns how long that holds.
func (s *script) rest() time.Duration {
	s.Helper()
	req, at := s.Plan(s.now)
	if req != nil {
		s.Fatalf("an exchange is planned: %+v", req)
	}
	return at.Sub(s.now)
}

// reply answers the planned exchange, and returns the jobs that then start.
func (s *script) reply(queues ...store.Status) []*Job {
	s.Receive(s.req, &store.Reply{Queues: queues}, s.now)
	return s.starts()
}

func (s *script) starts() (jobs []*Job) {
	for j := s.Next(s.now); j != nil; j = s.Next(s.now) {
		j.Stop = func(cause error) { s.stops[j.ID] = cause }
		jobs = append(jobs, j)
	}
	return jobs
}

// grant fills the first want from a long backlog. edit may change the claims.
func (s *script) grant(edit func(*store.Claim)) store.Status {
	want := s.req.Wants[0]
	status := store.Status{Ready: 1000}
	for i := range want.Count {
		s.lastID++
		c := store.Claim{ID: s.lastID, Body: store.Body{Queue: want.Queue, Policy: store.DefaultPolicy}}
		if edit != nil {
			edit(&c)
		}
		c.Started = i < want.Slots && !c.Alone()
		status.Claims = append(status.Claims, c)
	}
	return status
}

func (s *script) finish(jobs ...*Job) []*Job {
	for _, j := range jobs {
		s.Finish(j, store.Outcome{Verdict: store.Succeed}, s.now)
	}
	return s.starts()
}

// warm leaves four jobs running and four prefetched. edit may change the prefetched claims.
func (s *script) warm(edit func(*store.Claim)) []*Job {
	s.plan()
	s.finish(s.reply(s.grant(nil))...)
	s.equal("wants after four quick jobs", s.plan(), []string{"q 8/4"})
	return s.reply(s.grant(func(c *store.Claim) {
		if c.ID > 8 && edit != nil {
			edit(c)
		}
	}))
}

func (s *script) verdicts() (all []store.Verdict) {
	for _, o := range s.req.Outcomes {
		all = append(all, o.Verdict)
	}
	return all
}

func TestIdleWorkerOnlyPolls(t *testing.T) {
	s := newScript(t, 4, "q")
	s.equal("wants", s.plan(), []string{"q 4/4"})
	s.reply(store.Status{})
	s.equal("rest", s.rest(), time.Second)

	s.equal("a hint for another queue is taken", s.Hint("other", s.now), false)
	s.Hint("q", s.now)
	s.equal("wants after a hint", s.plan(), []string{"q 4/4"})
	s.reply(store.Status{Scheduled: true, DueIn: 30 * time.Millisecond})
	s.equal("rest", s.rest(), 30*time.Millisecond)
}

func TestBusyWorkerFollowsHintsSlowly(t *testing.T) {
	s := newScript(t, 1, "q")
	s.plan()
	s.reply(s.grant(nil))
	s.Hint("q", s.now)
	s.equal("rest", s.rest(), hintEvery)
	s.now = s.now.Add(hintEvery)
	s.equal("wants", s.plan(), []string{"q 0/0"})
}

func TestSlotsGoByPriorityThenEvenly(t *testing.T) {
	s := newScript(t, 7, "a", "b", "c")
	s.equal("wants while the queues are stale", s.plan(), []string{"a 0/0", "b 0/0", "c 0/0"})
	s.reply(store.Status{Ready: 50}, store.Status{Ready: 50}, store.Status{Ready: 1, Priority: -1})
	s.equal("wants", s.plan(), []string{"a 3/3", "b 3/3", "c 1/1"})
}

func TestOneSlotAlternatesBetweenQueues(t *testing.T) {
	s := newScript(t, 1, "a", "b")
	s.plan()
	s.reply(store.Status{Ready: 50}, store.Status{Ready: 50})
	for _, want := range []string{"a 1/1", "b 1/1", "a 1/1"} {
		s.equal("wants", s.plan(), []string{want})
		running := s.reply(s.grant(nil))
		s.now = s.now.Add(200 * time.Millisecond)
		s.finish(running...)
	}
}

func TestSlowJobsAreNotPrefetched(t *testing.T) {
	s := newScript(t, 4, "q")
	s.plan()
	running := s.reply(s.grant(nil))
	s.now = s.now.Add(500 * time.Millisecond)
	s.finish(running...)
	s.equal("wants", s.plan(), []string{"q 4/4"})
}

func TestASlowStoreIsAskedForMoreAndNotLess(t *testing.T) {
	s := newScript(t, 4, "q")
	var running []*Job
	var counts []int
	for range 12 {
		s.plan()
		for len(running) > 0 { // while the exchange is on its way
			running = s.finish(running...)
		}
		s.now = s.now.Add(200 * time.Millisecond)
		if len(s.req.Wants) == 0 {
			t.Fatalf("after claims of %v, an exchange asks for nothing", counts)
		}
		counts = append(counts, s.req.Wants[0].Count)
		running = s.finish(s.reply(s.grant(nil))...)
	}
	s.equal(fmt.Sprint("the last of the claims ", counts, " is half the prefetch buffer"), counts[11] >= 40, true)
}

func TestOverduePrefetchedJobsAreReleased(t *testing.T) {
	s := newScript(t, 4, "q")
	s.warm(nil)
	arrived := s.now
	for range maxFailedChecks {
		s.now = s.now.Add(s.rest())
	}
	s.equal("wait", s.now.Sub(arrived), MaxPrefetchWait)
	s.equal("wants", s.plan(), []string{"q 0/0"})
	s.equal("outcomes", s.verdicts(), []store.Verdict{store.Release, store.Release, store.Release, store.Release})
}

func TestNewerJobsDoNotPassThoseHandedBack(t *testing.T) {
	s := newScript(t, 4, "q")
	running := s.warm(nil)
	running = append(running[2:], s.finish(running[:2]...)...)
	s.equal("wants", s.plan(), []string{"q 4/0"})

	s.now = s.now.Add(firstCheckAfter) // the exchange is slow
	for range maxFailedChecks - 1 {
		s.releaseIfOverdue(s.queues[0], s.now)
		s.now = s.now.Add(overdueCheckEvery)
	}
	s.equal("started from an overdue buffer", len(s.finish(running[0])), 0)
	s.equal("started from the late reply", len(s.reply(s.grant(nil))), 0)
	s.plan()
	s.equal("outcomes", len(s.req.Outcomes), 1+2+4)
}

func TestAWorkerThatWasOnlyHeldUpKeepsItsQuickJobs(t *testing.T) {
	s := newScript(t, 4, "q")
	running := s.warm(nil)
	s.now = s.now.Add(2 * MaxPrefetchWait)
	running = s.finish(running[0])
	for range 3 {
		running = s.finish(running...)
		s.equal("started", len(running), 1)
	}
}

func TestUrgentJobsGoToTheFront(t *testing.T) {
	s := newScript(t, 4, "q")
	running := s.warm(func(c *store.Claim) { c.Priority = map[int64]int16{11: -2, 12: -1}[c.ID] })
	var order []int64
	for _, j := range s.finish(running...) {
		order = append(order, j.ID)
	}
	s.equal("order", order, []int64{11, 12, 9, 10})
}

func TestLargeJobsStopPrefetching(t *testing.T) {
	s := newScript(t, 4, "q")
	s.plan()
	s.finish(s.reply(s.grant(nil))...)
	s.plan()
	s.equal("bytes", s.req.Wants[0].Bytes, MaxBytes)
	status := s.grant(nil)
	status.Claims = status.Claims[:4] // none of the rest fitted
	s.reply(status)
	s.equal("rest", s.rest(), time.Second)
}

func TestLargeResultsStopNewStarts(t *testing.T) {
	s := newScript(t, 4, "q")
	running := s.warm(nil)
	s.Finish(running[0], store.Outcome{Verdict: store.Succeed, Result: make([]byte, maxOutboxBytes)}, s.now)
	s.equal("started before it is recorded", len(s.starts()), 0)
	s.plan()
	s.equal("started after", len(s.reply()), 1)
}

func TestLargeResultsKeepThePrefetchBufferSmall(t *testing.T) {
	s := newScript(t, 4, "q")
	s.plan()
	for _, j := range s.reply(s.grant(nil)) {
		s.Finish(j, store.Outcome{Verdict: store.Succeed, Result: make([]byte, maxOutputBytes/3)}, s.now)
	}
	s.starts()
	s.plan()
	s.equal("jobs to claim ahead", s.req.Wants[0].Count-s.req.Wants[0].Slots, 3)
}

func TestSuspectIsAnnouncedBeforeItRuns(t *testing.T) {
	s := newScript(t, 4, "q")
	running := s.warm(func(c *store.Claim) { c.Suspect = true })
	s.equal("started at once", len(s.finish(running[0])), 0)
	s.plan()
	s.equal("starts", s.req.Starts, []store.ClaimRef{{ID: 9, Queue: "q", Token: 2}})
	s.equal("started after the reply", s.reply()[0].ID, int64(9))
}

func TestSoloJobWaitsForItsNeighbours(t *testing.T) {
	for _, suspect := range []bool{false, true} {
		s := newScript(t, 3, "q")
		s.plan()
		running := s.reply(s.grant(func(c *store.Claim) {
			c.Suspect = suspect
			c.Stalls = map[int64]int{3: 3}[c.ID]
		}))
		s.equal("started beside it", len(s.finish(running[0])), 0)
		s.equal("wants", s.plan(), []string(nil))
		s.reply()

		s.now = s.now.Add(15 * time.Second)
		s.plan()
		s.equal("it goes ahead after a lease's length", len(s.req.Starts) == 1, !suspect)
	}
}

func TestFailureKeepsOutcomesAndBacksOff(t *testing.T) {
	s := newScript(t, 4, "q")
	running := s.warm(nil)
	s.finish(running[0])
	saved := make(chan error, 1)
	s.Checkpoint(running[1], []byte("1"), saved, s.now)

	var wait time.Duration
	for range 20 {
		s.plan()
		s.Fail(s.now)
		wait = s.rest()
		s.now = s.now.Add(wait)
	}
	s.equal("a try and its backoff take under a third of the lease", wait+s.Timeout() < 5*time.Second, true)
	s.equal("started meanwhile", len(s.finish(running[2])), 0)
	s.equal("checkpoints confirmed", len(saved), 0)

	s.plan()
	s.equal("last reply", s.req.LastReply, int64(2))
	s.equal("outcomes", s.verdicts(), []store.Verdict{store.Succeed, store.Release, store.Release, store.Release, store.Succeed})
	s.reply(store.Status{})
	s.equal("checkpoint", <-saved, nil)
}

func TestLostLeaseStopsJobsAndKeepsTheirSlots(t *testing.T) {
	s := newScript(t, 4, "q")
	running := s.warm(nil)
	saved := make(chan error, 1)
	s.Checkpoint(running[0], []byte("1"), saved, s.now)
	s.plan()
	s.Receive(s.req, &store.Reply{LeaseLost: true}, s.now)
	s.equal("checkpoint", <-saved, ErrLeaseLost)
	s.equal("stopped", len(s.stops) == 4 && errors.Is(s.stops[5], ErrLeaseLost), true)

	s.now = s.now.Add(time.Second)
	s.finish(running[0])
	s.equal("wants", s.plan(), []string{"q 1/1"})
	s.equal("lease, number and outcomes", []int64{s.req.Lease, s.req.Number, int64(len(s.req.Outcomes))}, []int64{2, 1, 0})
}

func TestCancelReachesRunningAndWaitingJobs(t *testing.T) {
	s := newScript(t, 4, "q")
	running := s.warm(nil)
	s.Progress(running[0], []byte("1"), s.now)
	s.Progress(running[0], []byte("2"), s.now)
	s.equal("rest", s.rest(), progressLag)
	s.now = s.now.Add(progressLag)
	s.plan()
	s.equal("reports", s.req.Reports, []store.Report{{ClaimRef: running[0].ref(), Progress: []byte("2")}})

	s.Receive(s.req, &store.Reply{Stops: []int64{6, 10}}, s.now)
	s.equal("stopped", s.stops, map[int64]error{6: ErrCancelled})
	s.plan()
	s.equal("handed back", s.req.Outcomes, []store.Outcome{{ClaimRef: store.ClaimRef{ID: 10, Queue: "q", Token: 2}, Verdict: store.Release}})
}

func TestAGapIsReconciled(t *testing.T) {
	s := newScript(t, 2, "q")
	s.plan()
	running := s.reply(store.Status{Claims: []store.Claim{{ID: 1, Started: true}, {ID: 2, Started: true}}})

	saved := make(chan error, 1)
	s.Checkpoint(running[1], []byte("1"), saved, s.now)
	s.plan()
	stray := store.ClaimRef{ID: 3, Queue: "q", Token: 1}
	s.Receive(s.req, &store.Reply{Gap: true, Held: []store.ClaimRef{{ID: 1, Queue: "q", Token: 1}, stray}}, s.now)
	s.equal("stopped", s.stops, map[int64]error{2: ErrLeaseLost})
	s.equal("its checkpoint", <-saved, ErrLeaseLost)
	s.plan()
	s.equal("outcomes", s.req.Outcomes, []store.Outcome{{ClaimRef: stray, Verdict: store.Release}})
}
