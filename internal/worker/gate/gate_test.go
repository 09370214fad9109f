package gate_test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/store"
	"github.com/weir/weir/store/memory"
)

const (
	// A change of settings reaches every worker within reachesWithin.
	reachesWithin = 1500 * time.Millisecond
	// While jobs wait, the workers are never all idle for longer than maxIdle.
	maxIdle   = 4 * time.Second
	batchWait = 20 * time.Millisecond
	// The workers may call the store this often for each job, and each of them this often in each second.
	callsPerJob    = 12
	callsPerSecond = 60
	// After each lost reply a worker begins to wait afresh, and so polls up to quickPolling times as often.
	quickPolling = 8
)

var (
	kind    = weir.Define[int]("job") // The argument is an index of world.jobs.
	config  = &weir.Config{Logger: slog.New(slog.DiscardHandler)}
	errLost = errors.New("the reply is lost")
)

func TestWorkersKeepToAnyMixOfLimits(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		s := drawScenario(t)
		t.Logf("%+v", s)
		rapid.SyncTest(t, func(t *rapid.T) { check(t, s) })
	})
}

// tester is a [testing.T] or a [rapid.T].
type tester interface {
	rapid.TB
	Context() context.Context
	Cleanup(func())
}

func check(t tester, s scenario) {
	w := newWorld(t, s)
	w.run()
	w.checkOrder()
	for i := range s.Phases {
		w.checkPhase(i)
	}
}

// job is a job of a scenario, and what its handler has seen.
type job struct {
	backlog
	key          int
	runs         int
	began, ended time.Time
}

// world runs one scenario.
type world struct {
	tester
	scenario
	store     store.Store
	client    *weir.Client
	changedAt []time.Time // when each phase began
	createdAt time.Time
	calls     atomic.Int64
	isTooBusy atomic.Bool

	mu         sync.Mutex
	jobs       []*job
	ended      int
	activeAt   time.Time // when a job last began or ended, or the last phase began
	semaphores map[string]bool
}

func newWorld(t tester, s scenario) *world {
	m := memory.New()
	w := &world{tester: t, scenario: s, store: store.Of(m), client: weir.New(m, config), createdAt: time.Now()}
	w.semaphores = map[string]bool{}
	t.Cleanup(func() { w.ok(m.Close()) })
	for i, settings := range s.Queues {
		settings.Ordered = new(s.IsOrdered && i == 0)
		w.ok(w.client.SetQueue(t.Context(), queueName(i), settings))
	}

	var specs []weir.Spec
	for _, b := range s.Backlogs {
		for i := range b.Jobs {
			j := &job{backlog: b, key: (b.FirstKey + i%b.Keys) % s.Keys}
			specs = append(specs, kind.Spec(len(w.jobs), j.options()...))
			w.jobs = append(w.jobs, j)
		}
	}
	_, err := w.client.Enqueue(t.Context(), specs...)
	w.ok(err)
	return w
}

func (j *job) options() []weir.Option {
	options := []weir.Option{weir.Queue(queueName(j.Queue)), weir.Key(strconv.Itoa(j.key)), weir.Priority(j.Priority)}
	for _, name := range limitNames {
		options = append(options, weir.Cost(name, j.Cost))
	}
	if j.IsSequence {
		options = append(options, weir.Sequence("s"))
	}
	return options
}

func (w *world) ok(err error) {
	w.Helper()
	if err != nil {
		w.Fatal(err)
	}
}

// run goes through the phases, and waits for all jobs to end.
func (w *world) run() {
	ctx, stop := context.WithCancel(w.Context())
	var workers sync.WaitGroup
	defer workers.Wait()
	defer stop()

	previous := &phase{}
	for i := range w.Phases {
		time.Sleep(previous.Length)
		w.changedAt = append(w.changedAt, time.Now())
		w.ok(w.Phases[i].apply(ctx, w.client, previous))
		previous = &w.Phases[i]
		if i > 0 {
			continue
		}
		for range w.Workers {
			workers.Go(func() { _ = w.worker().Run(ctx) })
		}
	}
	w.note(nil, func(*job) {})
	for !w.isDone() {
		time.Sleep(time.Second)
	}
	time.Sleep(maxIdle)
	w.checkNothingIsHeld()
}

func (w *world) isDone() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.isTooBusy.Load() {
		w.Fatalf("too many calls of the store: %d for %d jobs in %v", w.calls.Load(), w.ended, time.Since(w.createdAt))
	}
	if !slices.ContainsFunc(w.jobs, func(j *job) bool { return w.mustEnd(j) && j.ended.IsZero() }) {
		return true
	}
	if time.Since(w.activeAt) > maxIdle {
		w.Fatalf("the workers are idle, and only %d of %d jobs have ended", w.ended, len(w.jobs))
	}
	return false
}

// mustEnd reports whether a job has begun, or is not paused for good.
func (w *world) mustEnd(j *job) bool { return j.runs > 0 || j.key >= w.Phases[len(w.Phases)-1].Paused }

func (w *world) worker() *weir.Worker {
	handler := kind.Handle(func(_ context.Context, j *weir.Job[int]) error { return w.handle(j.Args) })
	if w.Batch > 0 {
		batch := weir.Batch{Size: w.Batch, Wait: batchWait, SameKey: w.SameKey}
		handler = kind.HandleBatch(batch, func(_ context.Context, jobs []*weir.BatchJob[int]) error {
			var indexes []int
			for _, j := range jobs {
				indexes = append(indexes, j.Args)
			}
			return w.handle(indexes...)
		})
	}
	worker := &weir.Worker{
		Client:      weir.New(store.NewHandle(&link{Store: w.store, world: w}), config),
		Handlers:    []weir.Handler{handler},
		Concurrency: w.Slots,
	}
	for i := range w.Queues {
		worker.Queues = append(worker.Queues, queueName(i))
	}
	return worker
}

func (w *world) handle(indexes ...int) error {
	w.note(indexes, func(j *job) {
		j.runs++
		j.began = time.Now()
	})
	time.Sleep(w.jobs[indexes[0]].Takes)
	w.note(indexes, func(j *job) {
		w.ended++
		j.ended = time.Now()
	})
	return nil
}

// note records something of each of some jobs.
func (w *world) note(indexes []int, record func(*job)) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.activeAt = time.Now()
	for _, i := range indexes {
		record(w.jobs[i])
	}
}

// link stands between a worker and the store. It counts calls, delays them and loses replies.
type link struct {
	store.Store
	world *world
	calls atomic.Int64
}

func (l *link) Exchange(ctx context.Context, req *store.Request) (*store.Reply, error) {
	reply, err := l.Store.Exchange(ctx, req)
	return reply, cmp.Or(err, l.deliver())
}

func (l *link) Permits(ctx context.Context, req *store.PermitRequest) (*store.PermitReply, error) {
	l.world.mu.Lock()
	for _, ask := range req.Semaphores {
		l.world.semaphores[ask.Name] = true
	}
	l.world.mu.Unlock()
	reply, err := l.Store.Permits(ctx, req)
	return reply, cmp.Or(err, l.deliver())
}

func (l *link) deliver() error {
	w := l.world
	seconds := 1 + time.Since(w.createdAt).Seconds()
	if w.LoseEvery > 0 {
		seconds *= quickPolling
	}
	allowed := w.Workers * (callsPerJob*len(w.jobs) + int(callsPerSecond*seconds))
	if w.calls.Add(1) > int64(allowed) {
		w.isTooBusy.Store(true)
		time.Sleep(time.Second) // A worker that spins would keep the fake clock from moving.
	}
	time.Sleep(w.Latency)
	if w.LoseEvery > 0 && l.calls.Add(1)%w.LoseEvery == 0 {
		return errLost
	}
	return nil
}

func (w *world) checkNothingIsHeld() {
	w.mu.Lock()
	defer w.mu.Unlock()
	req := &store.PermitRequest{Lease: store.RandomID(), Number: 1}
	for name := range w.semaphores {
		req.Semaphores = append(req.Semaphores, store.SemaphoreAsk{Name: name})
	}
	reply, err := w.store.Permits(w.Context(), req)
	w.ok(err)
	for _, answer := range reply.Semaphores {
		if answer != (store.SemaphoreAnswer{}) {
			w.Fatalf("a semaphore is still in use: %+v", answer)
		}
	}
}

// checkOrder checks that each job has run once, and that none has overtaken another. Only a lone worker with a plain
// handler promises that for every lane.
func (w *world) checkOrder() {
	type line struct {
		queue, key, priority int
		isSequence           bool
	}
	latest := map[line]*job{}
	for i, j := range w.jobs {
		if !w.mustEnd(j) {
			continue
		}
		if j.runs != 1 {
			w.Fatalf("job %d has run %d times", i, j.runs)
		}
		if waited := j.began.Sub(w.createdAt); j.StartsWithin > 0 && waited > j.StartsWithin {
			w.Fatalf("job %d has waited for %v", i, waited)
		}
		l := line{queue: j.Queue, key: j.key, priority: j.Priority, isSequence: j.IsSequence}
		previous := latest[l]
		latest[l] = j
		isSerial := j.IsSequence || (w.IsOrdered && j.Queue == 0)
		switch {
		case previous == nil:
		case isSerial && j.began.Before(previous.ended):
			w.Fatalf("job %d began before the one ahead of it had ended", i)
		case w.Workers == 1 && w.Batch == 0 && j.began.Before(previous.began):
			w.Fatalf("job %d has overtaken one of its lane", i)
		}
	}
}

// use is one job's use of a limit.
type use struct {
	*job
	permits, tokens int
}

// scope is a limit, and the jobs that it counts.
type scope struct {
	name string
	limits
}

// usesIn returns the uses of each limit under the settings of a phase, in order of their starts.
func (w *world) usesIn(p *phase) map[scope][]use {
	uses := map[scope][]use{}
	add := func(u use, l limits, name ...any) {
		s := scope{name: fmt.Sprint(name...), limits: l}
		uses[s] = append(uses[s], u)
	}
	for _, j := range slices.SortedFunc(slices.Values(w.jobs), func(a, b *job) int { return a.began.Compare(b.began) }) {
		own := p.Plan
		if j.key < ownKeys {
			own.Concurrency = cmp.Or(p.Tenants[j.key].Concurrency, own.Concurrency)
			own.Rate = cmp.Or(p.Tenants[j.key].Rate, own.Rate)
		}
		add(use{job: j, permits: 1, tokens: 1}, own, "tenant ", j.key)
		for _, name := range p.Uses[j.Queue] {
			i := slices.Index(limitNames, name)
			u := use{job: j, permits: j.Cost, tokens: j.Cost}
			if p.Totals[i].Rate.Count > 0 || p.PerKey[i].Rate.Count > 0 {
				u.permits = 1
			}
			add(u, p.Totals[i], "limit ", name)
			add(u, p.PerKey[i], "limit ", name, " of key ", j.key)
		}
	}
	return uses
}

// checkPhase checks the jobs that began while all workers had the settings of a phase.
func (w *world) checkPhase(i int) {
	p := &w.Phases[i]
	from := w.changedAt[i]
	if i > 0 {
		from = from.Add(reachesWithin)
	}
	isInPhase := func(j *job) bool {
		return !j.began.Before(from) && (i == len(w.Phases)-1 || j.began.Before(w.changedAt[i+1]))
	}
	for s, uses := range w.usesIn(p) {
		for n, u := range uses {
			if !isInPhase(u.job) {
				continue
			}
			if u.key < p.Paused {
				w.Fatalf("phase %d: a job of the paused tenant %d has run", i, u.key)
			}
			w.checkStart(s, uses[:n+1], from)
		}
	}
}

// checkStart checks that the last of some uses was within a limit. A rate counts only the starts from some time on.
func (w *world) checkStart(s scope, uses []use, from time.Time) {
	last := uses[len(uses)-1]
	period := s.Rate.Per
	if w.Batch > 0 {
		period -= batchWait // A job that has started waits for its batch.
	}
	permits, tokens := 0, 0
	for _, u := range uses {
		if u.ended.After(last.began) {
			permits += min(u.permits, s.Concurrency)
		}
		if !u.began.Before(from) && last.began.Sub(u.began) < period {
			tokens += u.tokens
		}
	}
	at := last.began.Sub(w.createdAt)
	if last.permits > 0 && permits > s.Concurrency {
		w.Fatalf("%+v has %d permits in use at %v", s, permits, at)
	}
	if tokens > s.Rate.Count+s.Rate.Burst-1+maxCost {
		w.Fatalf("%+v has %d starts in the period up to %v", s, tokens, at)
	}
}
