package storetest

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"pgregory.net/rapid"

	"github.com/weir/weir/internal/store"
	"github.com/weir/weir/internal/store/fair"
	"github.com/weir/weir/store/memory"
)

// Compare makes the same random calls on a store and on the memory store, and expects the same answers.
// After each call, the two stores must also hold the same jobs, and their counters must match a recount.
func Compare(t *testing.T, newFixture func(*testing.T) Fixture) {
	rapid.Check(t, func(rt *rapid.T) {
		p := newStorePair(t.Context(), newFixture(t))
		defer func() { _ = p.subject.Close() }()

		actions := map[string]func(*rapid.T){
			"":          p.check, // rapid runs this after every other action.
			"wait":      p.wait,
			"sweep":     p.sweep,
			"apply":     p.apply,
			"configure": p.configure,
			"list":      p.list,
			"place":     p.place,
			"prune":     p.prune,
			"permits":   p.permits,
			"tenant":    p.tenant,
		}
		// Exchanges and enqueues make up most of a real store's work, so they are listed several times.
		for i := range 3 {
			actions[fmt.Sprint("exchange", i)] = p.exchange
		}
		for i := range 2 {
			actions[fmt.Sprint("enqueue", i)] = p.enqueue
		}
		if rapid.IntRange(0, 3).Draw(rt, "with limits") < 3 {
			actions["limit"] = p.limit
			for range 3 {
				p.limit(rt)
			}
		}
		p.withSequences = rapid.Bool().Draw(rt, "with sequences and urgent jobs")
		p.withOutbox = rapid.Bool().Draw(rt, "with tags and attachments") && !p.isRemote
		if p.withOutbox {
			actions["deliver"] = p.deliver
			actions["subscribe"] = p.subscribe
		}
		p.withNames = rapid.Bool().Draw(rt, "with names")
		if p.withNames {
			actions["holder"] = p.holder
			actions["swap"] = p.swap
		}
		rt.Repeat(actions)
		for id := range p.lastID {
			p.get(rt, id+1)
		}
	})
}

// storePair is the two stores of a comparison, and the state of the calls that have been made on them.
type storePair struct {
	ctx     context.Context
	model   store.Store  // the memory store
	subject store.Store  // the store under test
	now     atomic.Int64 // the clock of both stores, in Unix microseconds

	keepCount     int  // the subject's default KeepCount, or 0 if it has the usual default
	withNames     bool // whether this comparison uses unique names, records, and claims of jobs that are not yet due
	withSequences bool // whether it uses sequences and urgent jobs
	withOutbox    bool // whether it uses tags, attachments, and held and parked jobs
	isRemote      bool // the subject is behind a server, to which tags are not sent

	lastID      int64
	lastLease   int64
	lastVersion int64
	workers     [2]randomWorker
}

func newStorePair(ctx context.Context, f Fixture) *storePair {
	p := &storePair{ctx: ctx, model: store.Of(memory.New()), subject: store.Of(f.Store), keepCount: f.KeepCount}
	p.isRemote = f.Distrustful
	p.now.Store(time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC).UnixMicro())
	for _, s := range []store.Store{p.model, p.subject} {
		s.(clocked).SetClock(func() time.Time { return time.UnixMicro(p.now.Load()) })
	}
	return p
}

// These generators draw from small sets, so that calls often meet. A repeated value is drawn more often.
var (
	someQueue    = rapid.SampledFrom([]string{"a", "a", "a", "b"})
	someKey      = rapid.SampledFrom([]string{"", "x", "y", "z"})
	someDuration = rapid.SampledFrom([]time.Duration{
		0, 0, 0, time.Millisecond, time.Second, 3 * time.Second, time.Hour,
	})
	someBytes  = rapid.SampledFrom([][]byte{nil, []byte("{}"), []byte(`{ "é" : "\u0000" }`)})
	someStates = rapid.SliceOfN(rapid.SampledFrom(store.States), 0, 2)
)

// sameAnswer leaves out what stores may differ in.
var sameAnswer = cmp.Options{
	cmpopts.EquateEmpty(),
	cmpopts.IgnoreFields(store.Job{}, "Seq"),
	cmpopts.IgnoreFields(store.Reply{}, "Posted"),
}

// both makes one call on each store, checks that their answers and errors are the same, and returns them.
func both[T any](t *rapid.T, p *storePair, call func(store.Store) (T, error)) (T, error) {
	t.Helper()
	want, wantErr := call(p.model)
	got, err := call(p.subject)
	if full, _ := errors.AsType[store.FullError](err); full != nil && cmp.Equal(error(full), wantErr) {
		return want, wantErr
	}
	if !errors.Is(err, wantErr) {
		t.Fatalf("got error %v, want %v", err, wantErr)
	}
	if diff := cmp.Diff(want, got, sameAnswer); diff != "" {
		t.Fatalf("(-memory +store):\n%s", diff)
	}
	return want, wantErr
}

// agree is like [both], for a call that must not fail.
func agree[T any](t *rapid.T, p *storePair, call func(store.Store) (T, error)) T {
	t.Helper()
	answer, err := both(t, p, call)
	if err != nil {
		t.Fatal(err)
	}
	return answer
}

// rarely is true about once in twenty times. It tests for a middle value, because rapid favours the ends of a range.
func rarely(t *rapid.T, what string) bool { return rapid.IntRange(0, 19).Draw(t, what) == 13 }

// normalizeKeepCount replaces the subject's own default KeepCount with the model's, so that the two compare equal.
func (p *storePair) normalizeKeepCount(r *store.Retention) {
	if r.KeepCount == p.keepCount {
		r.KeepCount = store.DefaultRetention.KeepCount
	}
}

// check compares the queues, workers, jobs and keys of the two stores, and recounts the counters.
func (p *storePair) check(t *rapid.T) {
	stats := agree(t, p, func(s store.Store) ([]store.QueueStats, error) {
		stats, err := s.Stats(p.ctx)
		for i := range stats {
			p.normalizeKeepCount(&stats[i].Retention)
		}
		return stats, err
	})
	agree(t, p, func(s store.Store) ([]store.WorkerStats, error) { return s.Workers(p.ctx) })
	page := agree(t, p, func(s store.Store) (store.Page, error) {
		return s.List(p.ctx, store.Filter{Limit: store.MaxPage})
	})
	for _, q := range stats {
		keys := agree(t, p, func(s store.Store) (store.Keys, error) { return s.Keys(p.ctx, q.Name, nil) })
		if page.Next == 0 {
			recount(t, &q, keys.Keys, page.Jobs)
		}
	}
	if p.withOutbox {
		agree(t, p, func(s store.Store) ([]store.Message, error) { return takeMessages(p.ctx, s) })
	}
}

// recount checks the counters of a queue and its keys against all jobs.
func recount(t *rapid.T, q *store.QueueStats, keys []store.KeyStats, jobs []store.Job) {
	var all store.Counts
	byKey := map[string]store.Counts{}
	for _, j := range jobs {
		if j.Queue != q.Name {
			continue
		}
		counts := byKey[j.Key]
		*counts.Of(j.State)++
		byKey[j.Key] = counts
		*all.Of(j.State)++
	}
	permits := 0
	for _, k := range keys {
		actual := byKey[k.Name]
		miscounted := k.Scheduled != actual.Scheduled || k.Ready != actual.Ready || k.Running != actual.Running
		lacksPermits := q.NeedsPermits(&k.KeySettings) && k.Permits < actual.Running
		if miscounted || lacksPermits {
			t.Fatalf("queue %s counts %+v, and that key has %+v", q.Name, k, actual)
		}
		permits += k.Permits
	}
	if all != q.Counts || permits != q.Permits {
		t.Fatalf("queue %s counts %+v and %d permits, and has %+v and %d", q.Name, q.Counts, q.Permits, all, permits)
	}
}

func (p *storePair) place(t *rapid.T) {
	for _, id := range p.someIDs(t) {
		agree(t, p, func(s store.Store) (store.Place, error) { return s.Place(p.ctx, id) })
	}
	queue := someQueue.Draw(t, "queue")
	key := someKey.Draw(t, "key")
	agree(t, p, func(s store.Store) (store.Keys, error) { return s.Keys(p.ctx, queue, &key) })
}

func (p *storePair) get(t *rapid.T, id int64) {
	_, _ = both(t, p, func(s store.Store) ([]any, error) {
		job, history, err := s.Get(p.ctx, id)
		return []any{job, history}, err
	})
	if p.withOutbox {
		agree(t, p, func(s store.Store) (store.AttachmentPage, error) { return s.Attachments(p.ctx, id, "") })
	}
}

func (p *storePair) wait(t *rapid.T) {
	p.now.Add(someDuration.Draw(t, "wait").Microseconds() + 1)
}

// sweep sweeps once a second for a few seconds. Leases then run out, whereas a store that has not been called
// for a while would extend them.
func (p *storePair) sweep(t *rapid.T) {
	for range rapid.IntRange(1, 4).Draw(t, "seconds") {
		p.now.Add(time.Second.Microseconds())
		agree(t, p, func(s store.Store) (store.Swept, error) {
			swept, err := sweepAll(p.ctx, s)
			for i := range swept.Finished {
				p.normalizeKeepCount(&swept.Finished[i].Retention)
			}
			return swept, err
		})
	}
}

func (p *storePair) someIDs(t *rapid.T) []int64 {
	return rapid.SliceOfNDistinct(rapid.Int64Range(1, p.lastID+1), 1, 6, rapid.ID).Draw(t, "ids")
}

func (p *storePair) apply(t *rapid.T) {
	action := store.Action(rapid.IntRange(int(store.RetryJob), int(store.DeleteJob)).Draw(t, "action"))
	if p.withSequences && rapid.IntRange(0, 3).Draw(t, "urge") == 3 {
		action = store.UrgeJob
	}
	if p.withOutbox && rapid.IntRange(0, 4).Draw(t, "restart") == 3 {
		action = store.RestartJob
	}
	ids := p.someIDs(t)
	var states []store.State
	if rarely(t, "by state") {
		states = someStates.Draw(t, "states")
	}
	agree(t, p, func(s store.Store) ([]int64, error) { return s.Retryable(p.ctx, ids) })
	agree(t, p, func(s store.Store) ([]int64, error) { return s.Apply(p.ctx, action, ids, states) })
}

func (p *storePair) configure(t *rapid.T) {
	queue := someQueue.Draw(t, "queue")
	paused := rapid.SampledFrom([]*bool{nil, new(false), new(false), new(true)}).Draw(t, "paused")
	if rapid.IntRange(0, 3).Draw(t, "the whole queue") == 3 {
		change := store.QueueChange{Paused: paused, Retention: store.Retention{
			Keep:       someDuration.Draw(t, "keep"),
			KeepFailed: someDuration.Draw(t, "keep failed"),
			KeepCount:  rapid.IntRange(store.NoLimit, 3).Draw(t, "keep count"),
		}}
		agree(t, p, func(s store.Store) (any, error) { return nil, s.ConfigureQueue(p.ctx, queue, change) })
		return
	}
	key := someKey.Draw(t, "key")
	weight := rapid.SampledFrom([]float64{0, 1, 3, 0.7, 0.001, 1000}).Draw(t, "weight")
	change := store.KeyChange{Paused: paused, Weight: fair.WeightOf(weight)}
	agree(t, p, func(s store.Store) (any, error) { return nil, s.ConfigureKey(p.ctx, queue, key, change) })
}

// limit changes one of the settings that isolate keys from each other: order, sharing by time, or a limit.
func (p *storePair) limit(t *rapid.T) {
	queue := someQueue.Draw(t, "queue")
	onOrOff := rapid.SampledFrom([]*bool{new(true), new(true), new(false)})
	var change store.QueueChange
	switch rapid.IntRange(0, 5).Draw(t, "what") {
	case 0:
		change.Ordered = onOrOff.Draw(t, "ordered")
	case 1:
		change.ShareTime = onOrOff.Draw(t, "share time")
	case 2:
		change.Limits = someLimits(t, 4, 0)
	case 3:
		change.KeyLimits = someLimits(t, 2, 0)
	default:
		key := someKey.Draw(t, "key")
		change := store.KeyChange{Limits: someLimits(t, 2, store.NoLimit)}
		agree(t, p, func(s store.Store) (any, error) { return nil, s.ConfigureKey(p.ctx, queue, key, change) })
		return
	}
	agree(t, p, func(s store.Store) (any, error) { return nil, s.ConfigureQueue(p.ctx, queue, change) })
}

// someLimits returns a change that sets one limit to about size, or clears it. The change may also set it to none,
// which is the value that exempts a key.
func someLimits(t *rapid.T, size, none int) (c store.LimitsChange) {
	n := rapid.SampledFrom([]int{size, size / 2, size + 1, 0, none}).Draw(t, "limit")
	switch rapid.IntRange(0, 4).Draw(t, "which") {
	case 0, 1:
		c.Concurrency = &n
	case 2, 3:
		c.Rate = &store.Rate{Count: n}
		if n > 0 {
			c.Rate.Per = rapid.SampledFrom([]time.Duration{time.Second, 10 * time.Millisecond, time.Hour}).Draw(t, "per")
			c.Rate.Burst = rapid.SampledFrom([]int{1, 3}).Draw(t, "burst")
		}
	default:
		c.Backlog = new(max(n, 4*n))
	}
	return c
}

func (p *storePair) list(t *rapid.T) {
	f := store.Filter{
		Queues: rapid.SliceOfN(someQueue, 0, 1).Draw(t, "queues"),
		Keys:   rapid.SliceOfN(someKey, 0, 2).Draw(t, "keys"),
		States: someStates.Draw(t, "states"),
		Error:  rapid.SampledFrom([]string{"", "", "b", "oo"}).Draw(t, "error"),
		Newest: rapid.Bool().Draw(t, "newest"),
		Brief:  rapid.Bool().Draw(t, "brief"),
		After:  rapid.Int64Range(0, p.lastID).Draw(t, "after"),
		Limit:  rapid.IntRange(1, 10).Draw(t, "limit"),
	}
	if rarely(t, "by id") {
		f.IDs = p.someIDs(t)
	}
	if p.withNames && rapid.IntRange(0, 3).Draw(t, "by name") == 3 {
		f.Name = someName.Draw(t, "name")
	}
	f.Erring = rarely(t, "erring")
	if rarely(t, "by time") {
		bound := rapid.SampledFrom([]*time.Time{&f.Since, &f.Until}).Draw(t, "bound")
		*bound = time.Now()
	}
	agree(t, p, func(s store.Store) (store.Page, error) { return s.List(p.ctx, f) })
}

// prune reads a set of finished jobs from a random position. It then prunes a range of ids, only some of which
// may be in the set.
func (p *storePair) prune(t *rapid.T) {
	set := store.FinishedSet{
		Queue: someQueue.Draw(t, "queue"),
		State: rapid.SampledFrom(store.FinalStates).Draw(t, "state"),
	}
	filter := store.FinishedFilter{
		FinishedSet: set,
		Through:     time.UnixMicro(p.now.Load()).Add(-someDuration.Draw(t, "ago")),
		WithKeys:    rapid.Bool().Draw(t, "with keys"),
	}
	read := func(s store.Store) (store.FinishedPage, error) { return s.Finished(p.ctx, filter) }
	page := agree(t, p, read)
	if len(page.Ranges) == 0 {
		return
	}
	jobs := rapid.SampledFrom(page.Ranges).Draw(t, "range")
	filter.After = store.FinishedCursor{At: jobs.At, ID: jobs.First}
	agree(t, p, read)

	jobs.First += rapid.Int64Range(0, 1).Draw(t, "skip")
	jobs.Count = rapid.IntRange(1, 4).Draw(t, "count")
	agree(t, p, func(s store.Store) (int, error) { return s.Prune(p.ctx, set, []store.FinishedRange{jobs}) })
}
