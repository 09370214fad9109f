package dispatch_test

import (
	"context"
	"fmt"
	"log/slog"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/store"
	"github.com/weir/weir/store/memory"
)

// These tests run real workers on a memory store in simulated time, and count what they ask of it.

const roundTrip = 2 * time.Millisecond

// countingLink makes each exchange take a round trip.
type countingLink struct {
	store.Store
	exchanges, wants, fullSweeps atomic.Int64
	hints, releases              atomic.Int64
	dropsNotices                 bool
	ignoresSurveys               bool // as a server of the first release does
	ignoresMaxClaims             bool // as such a server does, or a store with a partition for each queue
}

func (l *countingLink) Exchange(ctx context.Context, req *store.Request) (*store.Reply, error) {
	l.exchanges.Add(1)
	l.wants.Add(int64(len(req.Wants)))
	for _, o := range req.Outcomes {
		if o.Verdict == store.Release {
			l.releases.Add(1)
		}
	}
	sent := *req
	sent.Survey = req.Survey && !l.ignoresSurveys
	if l.ignoresMaxClaims {
		sent.MaxClaims = 0
	}
	time.Sleep(roundTrip)
	return l.Store.Exchange(ctx, &sent)
}

func (l *countingLink) Sweep(ctx context.Context, req store.SweepRequest) (store.Swept, error) {
	if !req.Brief {
		l.fullSweeps.Add(1)
	}
	return l.Store.Sweep(ctx, req)
}

func (l *countingLink) Watch(topic store.Topic, queues []string, notify func(string)) func() {
	if l.dropsNotices {
		return func() {}
	}
	return l.Store.Watch(topic, queues, func(queue string) {
		l.hints.Add(1)
		notify(queue)
	})
}

type payload struct {
	Sent  time.Time
	Takes time.Duration
}

type site struct {
	*testing.T
	*countingLink
	client *weir.Client
	kinds  []weir.Kind[payload]

	mu    sync.Mutex
	waits []time.Duration
	ran   map[int]int // by worker
}

func simulate(t *testing.T, kinds int, f func(*site)) {
	synctest.Test(t, func(t *testing.T) {
		s := &site{T: t, countingLink: &countingLink{Store: store.Of(memory.New())}, ran: map[int]int{}}
		s.client = weir.New(store.NewHandle(s.countingLink), &weir.Config{Logger: slog.New(slog.DiscardHandler)})
		for i := range kinds {
			s.kinds = append(s.kinds, weir.Define[payload](fmt.Sprint("kind", i)))
		}
		f(s)
	})
}

func (s *site) worker(number, slots int) *weir.Worker {
	w := &weir.Worker{Client: s.client, Concurrency: slots}
	for _, kind := range s.kinds {
		w.Handlers = append(w.Handlers, kind.Handle(func(_ context.Context, job *weir.Job[payload]) error {
			s.mu.Lock()
			s.waits = append(s.waits, time.Since(job.Args.Sent))
			s.ran[number]++
			s.mu.Unlock()
			time.Sleep(job.Args.Takes)
			return nil
		}))
	}
	return w
}

// start runs workers until the test ends, and lets them come to rest.
func (s *site) start(workers int) {
	var running sync.WaitGroup
	s.Cleanup(running.Wait)
	for i := range workers {
		running.Go(func() { _ = s.worker(i, 100).Run(s.Context()) })
	}
	time.Sleep(time.Second + 100*time.Millisecond)
	s.exchanges.Store(0)
	s.wants.Store(0)
}

func (s *site) add(kind int, takes time.Duration, options ...weir.Option) int64 {
	receipt, err := s.kinds[kind].Enqueue(s.Context(), s.client, payload{Sent: time.Now(), Takes: takes}, options...)
	if err != nil {
		s.Error(err)
	}
	return receipt.ID
}

// trickle adds 300 jobs a second, at random moments.
func (s *site) trickle(jobs int) {
	random := rand.New(rand.NewPCG(1, 2))
	for range jobs {
		time.Sleep(time.Duration(random.ExpFloat64() * float64(time.Second) / 300))
		s.add(random.IntN(len(s.kinds)), 20*time.Millisecond, weir.Key(fmt.Sprint(random.IntN(100))))
	}
}

// takeWaits returns the waits of the jobs that have started since the previous call, the shortest first.
func (s *site) takeWaits() []time.Duration {
	s.mu.Lock()
	defer s.mu.Unlock()
	waits := slices.Sorted(slices.Values(s.waits))
	s.waits = nil
	return waits
}

func atMost[T int | int64 | time.Duration](s *site, what string, got, most T) {
	s.Helper()
	s.Logf("%s: %v", what, got)
	if got > most {
		s.Errorf("%s: got %v, want at most %v", what, got, most)
	}
}

func TestATrickleIsGathered(t *testing.T) {
	for _, workers := range []int{1, 4} {
		simulate(t, 40, func(s *site) {
			s.start(workers)
			s.trickle(3000)
			time.Sleep(200 * time.Millisecond)

			waits := s.takeWaits()
			atMost(s, "jobs that have not started", 3000-len(waits), 0)
			atMost(s, "exchanges", s.exchanges.Load(), 1200)
			atMost(s, "hints for each worker", s.hints.Load()/int64(workers), 3000/4)
			atMost(s, "median wait", waits[len(waits)/2], 20*time.Millisecond)
			atMost(s, "longest wait", waits[len(waits)-1], 80*time.Millisecond)
			if workers > 1 { // Their shares vary at random, but one that kept in step with the others took four fifths.
				atMost(s, "jobs of the busiest worker", slices.Max(slices.Collect(maps.Values(s.ran))), 3000*3/5)
			}

			s.add(0, 0)
			time.Sleep(100 * time.Millisecond)
			atMost(s, "the wait of a job after the trickle", s.takeWaits()[0], roundTrip)
		})
	}
}

func TestJobsThatComeSlowlyAreNotGathered(t *testing.T) {
	simulate(t, 1, func(s *site) {
		s.start(1)
		for range 200 {
			s.add(0, 0)
			time.Sleep(15 * time.Millisecond)
		}
		waits := s.takeWaits()
		atMost(s, "the 95th percentile of the waits", waits[190], roundTrip)
	})
}

func TestATrickleUnderALooseLimitIsGathered(t *testing.T) {
	simulate(t, 40, func(s *site) {
		for kind := range s.kinds {
			err := s.client.SetQueue(s.Context(), fmt.Sprint("kind", kind), weir.QueueSettings{KeyConcurrency: 10})
			if err != nil {
				s.Fatal(err)
			}
		}
		s.start(4)
		s.trickle(3000)
		atMost(s, "exchanges", s.exchanges.Load(), 1200)
	})
}

func TestAnUrgentJobGetsASlotWhenAPoolIsOverdrawn(t *testing.T) {
	simulate(t, 4, func(s *site) {
		s.ignoresMaxClaims = true
		s.start(1)
		s.trickle(600)
		for i := range 300 {
			s.add(i%3, 10*time.Second, weir.Key(fmt.Sprint(i)))
		}
		urgent := s.add(3, 0, weir.Priority(-1), weir.Key("0"))
		began := time.Now()
		if _, err := s.client.Wait(s.Context(), urgent); err != nil {
			s.Fatal(err)
		}
		atMost(s, "the time until the urgent job has ended", time.Since(began), 300*time.Millisecond)
	})
}

func TestAnotherKeysQuickJobsDoNotKeepOverdueJobsPrefetched(t *testing.T) {
	simulate(t, 1, func(s *site) {
		for range 1000 {
			s.add(0, 0, weir.Key("hangs"))
		}
		for range 200 {
			s.add(0, 20*time.Second, weir.Key("hangs"))
		}
		var sending sync.WaitGroup
		defer sending.Wait()
		sending.Go(func() {
			for range 1000 {
				s.add(0, 0, weir.Key("quick"))
				time.Sleep(4 * time.Millisecond)
			}
		})
		s.start(1)
		held := 0
		filter := store.Filter{States: []store.State{store.Running}, Brief: true}
		for jobs, err := range store.Pages(s.Context(), s.Store, filter) {
			if err != nil {
				s.Fatal(err)
			}
			held += len(jobs)
		}
		atMost(s, "jobs that a worker with 100 slots holds after a second", held, 100)
	})
}

func TestARateIsNotSpentOnJobsThatTheReserveBars(t *testing.T) {
	simulate(t, 1, func(s *site) {
		settings := weir.QueueSettings{Rate: weir.Rate{Count: 1000}}
		if err := s.client.SetQueue(s.Context(), "kind0", settings); err != nil {
			s.Fatal(err)
		}
		random := rand.New(rand.NewPCG(1, 2))
		for range 4000 {
			s.add(0, time.Duration(90_000+random.IntN(20_000))*time.Microsecond, weir.Key("long"))
			s.add(0, time.Duration(9000+random.IntN(2000))*time.Microsecond, weir.Key("short"))
		}
		ctx, cancel := context.WithTimeout(s.Context(), 4*time.Second)
		defer cancel()
		_ = s.worker(0, 20).Run(ctx)
		atMost(s, "jobs that were handed back", s.releases.Load(), 30)
	})
}

func TestASlowJobWakesAboutOneWorker(t *testing.T) {
	simulate(t, 2, func(s *site) {
		s.start(8)
		for i := range 400 {
			s.add(i%2, 5*time.Millisecond)
			time.Sleep(20 * time.Millisecond)
		}
		waits := s.takeWaits()
		atMost(s, "jobs that have not started", 400-len(waits), 0)
		atMost(s, "the longest wait", waits[len(waits)-1], 2*roundTrip)
		atMost(s, "exchanges", s.exchanges.Load(), 400*5) // Eight workers that raced would make nine for each job.
	})
}

func TestAWorkerThatYieldsTakesOverFromOneThatHasGone(t *testing.T) {
	simulate(t, 1, func(s *site) {
		ctx, stopWinner := context.WithCancel(s.Context())
		var running sync.WaitGroup
		running.Go(func() { _ = s.worker(1, 10).Run(ctx) })
		time.Sleep(time.Second)
		s.add(0, 2*time.Second)
		time.Sleep(100 * time.Millisecond)
		s.start(1)
		s.add(0, 0, weir.Delay(time.Hour)) // The hint finds no job but the one that runs elsewhere.
		time.Sleep(100 * time.Millisecond)
		stopWinner()
		running.Wait()
		s.takeWaits()

		for range 2 {
			s.add(0, 0)
			time.Sleep(200 * time.Millisecond)
		}
		waits := s.takeWaits()
		atMost(s, "the wait of the first job", waits[1], 130*time.Millisecond)
		atMost(s, "the wait of the next", waits[0], roundTrip)
	})
}

func TestProducersThatWaitAreNotSlowedDown(t *testing.T) {
	for _, c := range []struct{ workers, producers int }{{1, 1}, {1, 8}, {4, 1}} {
		simulate(t, 8, func(s *site) {
			s.start(c.workers)
			began := time.Now()
			var sending sync.WaitGroup
			for i := range c.producers {
				sending.Go(func() {
					time.Sleep(time.Duration(i) * time.Millisecond)
					for range 500 {
						if _, err := s.client.Wait(s.Context(), s.add(i%8, 0)); err != nil {
							s.Error(err)
						}
					}
				})
			}
			sending.Wait()
			atMost(s, "the time from an enqueue to the end of its wait", time.Since(began)/500, 6*roundTrip)
		})
	}
}

func TestIdleQueuesAreSurveyed(t *testing.T) {
	simulate(t, 1000, func(s *site) {
		for kind := range s.kinds {
			s.add(kind, 0)
		}
		s.dropsNotices = true
		s.start(1)
		time.Sleep(5 * time.Second)
		s.takeWaits()
		s.wants.Store(0)
		s.fullSweeps.Store(0)
		time.Sleep(time.Minute)
		atMost(s, "wants in a minute", s.wants.Load(), 0)
		atMost(s, "sweeps that visit every queue", s.fullSweeps.Load(), 4)

		s.add(700, 0)
		s.add(800, 0, weir.Delay(1500*time.Millisecond))
		time.Sleep(2 * time.Second)
		waits := s.takeWaits()
		atMost(s, "jobs that have not started without notices", 2-len(waits), 0)
		atMost(s, "the wait of the delayed one", waits[len(waits)-1], 1510*time.Millisecond)
	})
}

func TestAServerThatCannotSurveyIsAskedAboutEachQueue(t *testing.T) {
	simulate(t, 50, func(s *site) {
		s.dropsNotices = true
		s.ignoresSurveys = true
		s.start(1)
		s.add(30, 0)
		time.Sleep(1100 * time.Millisecond)
		atMost(s, "jobs that have not started", 1-len(s.takeWaits()), 0)
	})
}

func TestManyKindsAreDrainedInBatches(t *testing.T) {
	for _, keys := range []int{1, 5} {
		simulate(t, 300, func(s *site) {
			for i := range 300 * 20 {
				s.add(i%300, 0, weir.Key(fmt.Sprint(i/300%keys)))
			}
			s.add(299, 0, weir.Delay(5*time.Second))
			if err := s.worker(0, 10).Drain(s.Context()); err != nil {
				s.Fatal(err)
			}
			atMost(s, "jobs that have not run", 6001-len(s.takeWaits()), 0)
			atMost(s, "exchanges", s.exchanges.Load(), 6000/10)
			atMost(s, "wants", s.wants.Load(), 2000)
		})
	}
}
