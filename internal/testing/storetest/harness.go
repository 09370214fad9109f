package storetest

import (
	"cmp"
	"context"
	"log/slog"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	gocmp "github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/store"
	"github.com/weir/weir/internal/worker/retention"
)

// queue is where a case's jobs go, unless it says otherwise.
const queue = "q"

// kind is the kind of those jobs. Its argument is a name for the job.
var kind = weir.Define[string](queue)

var quiet = slog.New(slog.DiscardHandler)

// sized returns a size for a case that proves its point on a small one too. scripts/test --long uses the large one.
func sized(short, long int) int {
	if testing.Short() {
		return short
	}
	return long
}

// clocked is a store whose clock the suite can set.
type clocked interface{ SetClock(func() time.Time) }

// harness is the store and the client that a case works with. Its methods end the test on any error.
type harness struct {
	*testing.T
	Fixture
	ctx    context.Context
	client *weir.Client
	direct store.Store // the store contract, for calls that bypass the client

	skew   atomic.Int64 // how far the store's clock is ahead of the test's, in nanoseconds
	leases int64        // how many scripted leases have been made
}

func newHarness(t *testing.T, f Fixture) *harness {
	f.MaxPromote = cmp.Or(f.MaxPromote, store.MaxPromote)
	f.KeepCount = cmp.Or(f.KeepCount, store.DefaultRetention.KeepCount)
	h := &harness{
		T:       t,
		Fixture: f,
		ctx:     t.Context(),
		client:  weir.New(f.Store, &weir.Config{Logger: quiet}),
		direct:  store.Of(f.Store),
	}
	h.direct.(clocked).SetClock(h.now)
	t.Cleanup(func() { h.ok(f.Store.Close()) })
	return h
}

// now returns the time by the store's clock.
func (h *harness) now() time.Time { return time.Now().Add(time.Duration(h.skew.Load())) }

// jump moves the store's clock by d in one step. Nothing calls the store meanwhile.
func (h *harness) jump(d time.Duration) { h.skew.Add(int64(d)) }

// elapse moves the store's clock on by d, and sweeps every second as a live worker would.
// It returns the jobs that have stalled or expired meanwhile.
func (h *harness) elapse(d time.Duration) (all store.Swept) {
	for ; d > 0; d -= time.Second {
		h.jump(min(d, time.Second))
		swept := h.sweep()
		all.Stalled = append(all.Stalled, swept.Stalled...)
		all.Expired = append(all.Expired, swept.Expired...)
	}
	return all
}

func (h *harness) sweep() store.Swept {
	h.Helper()
	swept, err := sweepAll(h.ctx, h.direct)
	h.ok(err)
	return swept
}

// upkeep sweeps, and deletes the internal records that have expired.
func (h *harness) upkeep() {
	h.sweep()
	ctx, cancel := context.WithTimeout(h.ctx, time.Millisecond)
	defer cancel()
	h.client.Upkeep(ctx)
}

// sweepAll sweeps and prunes until nothing is left to do. The result has all the jobs that stalled or expired,
// and the sets of finished jobs that the last sweep reported, sorted by queue and state.
func sweepAll(ctx context.Context, s store.Store) (all store.Swept, err error) {
	for {
		swept, err := s.Sweep(ctx, store.SweepRequest{Prunes: true})
		if err != nil {
			return all, err
		}
		all.Stalled = append(all.Stalled, swept.Stalled...)
		all.Expired = append(all.Expired, swept.Expired...)
		pruned, err := retention.Prune(ctx, s, swept.Finished)
		if err != nil {
			return all, err
		}
		if pruned == 0 && !swept.More {
			all.Finished = slices.SortedFunc(slices.Values(swept.Finished), byQueueAndState)
			return all, nil
		}
	}
}

func byQueueAndState(a, b store.FinishedStats) int {
	return cmp.Or(cmp.Compare(a.Queue, b.Queue), cmp.Compare(a.State, b.State))
}

func (h *harness) ok(err error) {
	h.Helper()
	if err != nil {
		h.Fatal(err)
	}
}

func (h *harness) equal(what string, got, want any) {
	h.Helper()
	if diff := gocmp.Diff(want, got, cmpopts.EquateEmpty(), cmpopts.EquateErrors()); diff != "" {
		h.Fatalf("%s (-want +got):\n%s", what, diff)
	}
}

// between checks that got is in a range, which includes both ends.
func (h *harness) between(what string, got, least, most int) {
	h.Helper()
	if got < least || got > most {
		h.Fatalf("%s: got %d, want %d to %d", what, got, least, most)
	}
}

// expectError checks that a job's last error contains part.
func (h *harness) expectError(id int64, part string) {
	h.Helper()
	if got := h.get(id).Error; !strings.Contains(got, part) {
		h.Fatalf("job %d has the error %q, want one with %q", id, got, part)
	}
}

// add enqueues a job whose payload is name, and returns its id.
func (h *harness) add(name string, options ...weir.Option) int64 {
	h.Helper()
	receipt, err := kind.Enqueue(h.ctx, h.client, name, options...)
	h.ok(err)
	return receipt.ID
}

// fill enqueues n jobs in one call. The function each returns the options of job i.
func (h *harness) fill(n int, each func(i int) []weir.Option) {
	h.Helper()
	specs := make([]weir.Spec, n)
	for i := range specs {
		specs[i] = kind.Spec("", each(i)...)
	}
	_, err := h.client.Enqueue(h.ctx, specs...)
	h.ok(err)
}

// addBacklog enqueues n jobs for a key.
func (h *harness) addBacklog(key string, n int, options ...weir.Option) {
	h.Helper()
	options = append(options, weir.Key(key))
	h.fill(n, func(int) []weir.Option { return options })
}

func (h *harness) setQueue(s weir.QueueSettings) {
	h.Helper()
	h.ok(h.client.SetQueue(h.ctx, queue, s))
}

func (h *harness) setKey(key string, s weir.KeySettings) {
	h.Helper()
	h.ok(h.client.SetKey(h.ctx, queue, key, s))
}

func (h *harness) setWeight(key string, weight float64) {
	h.Helper()
	h.setKey(key, weir.KeySettings{Weight: weight})
}

func (h *harness) get(id int64) *weir.JobInfo {
	h.Helper()
	job, err := h.client.Get(h.ctx, id)
	h.ok(err)
	return job
}

// jobStatus is the fields of a job that most cases check. Spent counts attempts.
type jobStatus struct {
	State         weir.State
	Spent, Stalls int
}

func (h *harness) expect(id int64, want jobStatus) {
	h.Helper()
	job := h.get(id)
	got := jobStatus{State: job.State, Spent: job.AttemptsSpent, Stalls: job.Stalls}
	h.equal("job "+string(job.Payload), got, want)
}

// history returns a job's events, separated by spaces.
func (h *harness) history(id int64) string {
	h.Helper()
	var events []string
	for _, e := range h.get(id).History {
		events = append(events, string(e.Event))
	}
	return strings.Join(events, " ")
}

// stats returns the statistics of the default queue, or zeros if the store does not list it.
func (h *harness) stats() weir.QueueStats {
	h.Helper()
	all, err := h.client.Stats(h.ctx)
	h.ok(err)
	for _, s := range all {
		if s.Name == queue {
			return s
		}
	}
	return weir.QueueStats{}
}

// list returns the ids of the jobs that match a filter.
func (h *harness) list(f weir.Filter) (ids []int64) {
	h.Helper()
	for job, err := range h.client.List(h.ctx, f) {
		h.ok(err)
		ids = append(ids, job.ID)
	}
	return ids
}
