package postgres_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/weir/weir/internal/store"
	"github.com/weir/weir/internal/testing/testserver"
	"github.com/weir/weir/internal/worker/retention"
	"github.com/weir/weir/store/postgres"
)

// These benchmarks call the store directly, as one worker would, to show what tags, attachments and parked jobs cost.

// slots is how many jobs the worker runs at a time.
const slots = 500

// bench is a new store and a scripted worker.
type bench struct {
	*testing.B
	store  store.Store
	number int64
	held   []store.ClaimRef
}

func newBench(b *testing.B, p *testserver.Postgres) *bench {
	s := must(postgres.Open(b.Context(), newPlace(p).url()))
	b.Cleanup(func() { check(s.Close()) })
	return &bench{B: b, store: store.Of(s)}
}

func benchServer(b *testing.B) *testserver.Postgres {
	p, err := testserver.StartPostgres("")
	if err != nil {
		b.Skip(err)
	}
	b.Cleanup(func() { check(p.Close()) })
	return p
}

func (b *bench) add(specs []store.Spec) { must(b.store.Enqueue(b.Context(), store.Tx{}, specs)) }

func (b *bench) exchange(req store.Request) *store.Reply {
	req.Lease = 1
	req.TTL = time.Hour
	req.LastReply = b.number
	b.number++
	req.Number = b.number
	if req.Number == 1 {
		req.Worker = &store.Worker{Format: store.CurrentFormat}
	}
	return must(b.store.Exchange(b.Context(), &req))
}

// turn ends the jobs that the worker holds, and claims more. It reports whether it got any.
func (b *bench) turn(outcome store.Outcome) bool {
	req := store.Request{Wants: []store.Want{{Queue: tagged().Queue, Count: slots, Slots: slots}}}
	for _, outcome.ClaimRef = range b.held {
		req.Outcomes = append(req.Outcomes, outcome)
	}
	b.held = nil
	for _, c := range b.exchange(req).Queues[0].Claims {
		b.held = append(b.held, store.ClaimRef{ID: c.ID, Queue: c.Queue, Token: b.number})
	}
	return len(b.held) > 0
}

func (b *bench) drain(outcome store.Outcome) {
	for more := true; more; {
		more = b.turn(outcome)
	}
}

// acknowledge empties the outbox.
func (b *bench) acknowledge() {
	for {
		page := must(b.store.Records(b.Context(), store.RecordFilter{Prefix: store.OutboxPrefix, Limit: store.MaxPage}))
		if len(page.Records) == 0 {
			return
		}
		var swaps []store.Swap
		for _, record := range page.Records {
			record.Value = nil
			swaps = append(swaps, record.Next())
		}
		must(b.store.Swap(b.Context(), swaps, nil))
	}
}

func (b *bench) prune() {
	for pruned := 1; pruned > 0; {
		swept := must(b.store.Sweep(b.Context(), store.SweepRequest{Prunes: true}))
		pruned = must(retention.Prune(b.Context(), b.store, swept.Finished))
	}
}

func (b *bench) keepFewJobs() {
	change := store.QueueChange{Retention: store.Retention{KeepCount: 1}}
	check(b.store.ConfigureQueue(b.Context(), tagged().Queue, change))
}

// measure repeats a round of jobs, after one that warms the connections up.
func (b *bench) measure(jobs int, round func()) {
	round()
	for b.Loop() {
		round()
	}
	b.ReportMetric(float64(jobs*b.N)/b.Elapsed().Seconds(), "jobs/s")
}

var succeed = store.Outcome{Verdict: store.Succeed}

// eachSortOfJob runs a benchmark for plain jobs, for those beside parked jobs, and for tagged jobs.
func eachSortOfJob(b *testing.B, run func(*bench, store.Spec)) {
	p := benchServer(b)
	b.Run("plain", func(b *testing.B) { run(newBench(b, p), tagged()) })
	b.Run("beside parked", func(tb *testing.B) {
		b := newBench(tb, p)
		b.add(slices.Repeat([]store.Spec{tagged()}, 10*slots))
		b.drain(store.Outcome{Verdict: store.Park, Delay: 24 * time.Hour})
		run(b, tagged())
	})
	b.Run("on failure", func(b *testing.B) {
		run(newBench(b, p), tagged(store.Tag{Topic: "f", Data: make([]byte, 100), Flags: store.OnOtherEnd}))
	})
	b.Run("group", func(b *testing.B) {
		member := tagged(store.Tag{Topic: "g", Data: make([]byte, 100), Flags: groupTag.Flags})
		member.Unless = store.InternalPrefix + "closed"
		run(newBench(b, p), member)
	})
}

func BenchmarkBacklog(b *testing.B) {
	for _, keys := range []int{1, 50} {
		b.Run(fmt.Sprint(keys, " keys"), func(b *testing.B) {
			eachSortOfJob(b, func(b *bench, spec store.Spec) {
				specs := slices.Repeat([]store.Spec{spec}, 10*slots)
				for i := range specs {
					specs[i].Key = fmt.Sprint(i * keys / len(specs))
				}
				b.keepFewJobs()
				b.measure(len(specs), func() {
					b.add(specs)
					b.drain(succeed)
					b.acknowledge()
					b.prune()
				})
			})
		})
	}
}

func BenchmarkTrickle(b *testing.B) {
	eachSortOfJob(b, func(b *bench, spec store.Spec) {
		b.measure(1, func() {
			b.add([]store.Spec{spec})
			b.turn(succeed)
		})
	})
}

func BenchmarkThreeSteps(tb *testing.B) {
	b := newBench(tb, benchServer(tb))
	b.keepFewJobs()
	specs := slices.Repeat([]store.Spec{tagged()}, 4*slots)
	b.measure(len(specs), func() {
		b.add(specs)
		for b.turn(succeed) {
			for _, name := range []string{"first", "second", "third"} {
				var req store.Request
				for _, claim := range b.held {
					attachments := []store.Attachment{{Name: name, Value: []byte("null")}}
					req.Reports = append(req.Reports, store.Report{ClaimRef: claim, Attachments: attachments})
				}
				b.exchange(req)
			}
		}
		b.prune()
	})
}

func BenchmarkMessageForEachJob(tb *testing.B) {
	b := newBench(tb, benchServer(tb))
	specs := slices.Repeat([]store.Spec{tagged(groupTag)}, 4*slots)
	b.measure(len(specs), func() {
		b.add(specs)
		b.drain(store.Outcome{Verdict: store.Succeed, Result: []byte("7")})
		b.acknowledge()
	})
}

func BenchmarkParkAndWake(tb *testing.B) {
	b := newBench(tb, benchServer(tb))
	b.add(slices.Repeat([]store.Spec{tagged()}, slots))
	park := store.Outcome{Verdict: store.Park, Delay: time.Hour}
	b.measure(slots, func() {
		b.turn(park)
		var wakes []store.Delivery
		for _, claim := range b.held {
			wakes = append(wakes, store.Delivery{ID: claim.ID, Effect: store.Wake})
		}
		b.turn(park)
		must(b.store.Deliver(b.Context(), wakes))
	})
}
