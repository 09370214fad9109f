package weirprom

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/weir/weir/internal/event/activity"
	"github.com/weir/weir/internal/quota"
	"github.com/weir/weir/internal/store"
)

// demand is what one queue's jobs ask of workers.
type demand struct {
	oldestUnpaused time.Duration
	slots          float64
}

// Reading the demands takes time in proportion to the keys that have jobs, and there can be millions.
const (
	// readTimeout leaves the rest of a scrape time to finish. Queues that have not been read by then count as a whole.
	readTimeout = scrapeTimeout / 2
	// A reading that takes over slowRead is used again, for reuseFactor times as long as it took.
	slowRead    = 100 * time.Millisecond
	reuseFactor = 20

	// maxScheduled is how many of a queue's scheduled jobs are searched for those that are due.
	maxScheduled = 10_000
)

// demandCache keeps scrapes from loading a store that has very many keys. It is safe for concurrent use.
type demandCache struct {
	mu         sync.Mutex
	demands    map[string]demand
	freshUntil time.Time
}

// get returns the demands by queue. The caller must not change them.
func (c *demandCache) get(ctx context.Context, s store.Store, isServed func(string) bool) (map[string]demand, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	began := time.Now()
	if began.Before(c.freshUntil) {
		return c.demands, nil
	}
	demands, err := readDemands(ctx, s, isServed)
	if err != nil {
		return nil, err
	}
	c.demands = demands
	if took := time.Since(began); took > slowRead {
		c.freshUntil = time.Now().Add(reuseFactor * took)
	}
	return demands, nil
}

func readDemands(ctx context.Context, s store.Store, isServed func(string) bool) (map[string]demand, error) {
	queues, err := s.Stats(ctx)
	if err != nil {
		return nil, err
	}
	view, err := quota.NewCache(s).Current(ctx)
	if err != nil {
		return nil, err
	}
	// The queues that are likely to be slow to read come last, where they cannot use up the others' time.
	slices.SortStableFunc(queues, func(a, b store.QueueStats) int { return cmp.Compare(a.Ready, b.Ready) })
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	r := demandReader{store: s, view: view, estimate: newEstimate()}
	demands := map[string]demand{}
	for i := range queues {
		q := &queues[i]
		oldest, err := r.addQueue(ctx, q, isServed(q.Name))
		if err != nil && ctx.Err() == nil {
			return nil, err
		}
		if err != nil {
			oldest = r.addQueueAsAWhole(q)
		}
		demands[q.Name] = demand{oldestUnpaused: oldest}
	}
	for queue, slots := range r.estimate.slotsByQueue() {
		demands[queue] = demand{oldestUnpaused: demands[queue].oldestUnpaused, slots: slots}
	}
	return demands, nil
}

// demandReader adds the jobs of a store's queues to an estimate.
type demandReader struct {
	store    store.Store
	view     *quota.View
	estimate *estimate
}

// addQueue adds each key of a queue, and returns the longest wait that no pause explains. After an error it has
// added nothing.
func (r *demandReader) addQueue(ctx context.Context, q *store.QueueStats, isServed bool) (time.Duration, error) {
	mayHaveDue := !isServed && q.Scheduled > 0
	if q.Paused || q.Ready == 0 && !mayHaveDue {
		return r.addQueueAsAWhole(q), nil
	}
	keys, err := r.store.Keys(ctx, q.Name, nil)
	if err != nil {
		return 0, err
	}
	if mayHaveDue {
		if err := r.countDueAsReady(ctx, q.Name, keys); err != nil {
			return 0, err
		}
	}
	names := make([]string, len(keys.Keys))
	for i := range keys.Keys {
		names[i] = keys.Keys[i].Name
	}
	tenants, err := r.view.Tenants(ctx, names)
	if err != nil {
		return 0, err
	}
	runSeconds, err := r.meanRunSeconds(ctx, q.Name)
	if err != nil {
		return 0, err
	}

	var oldest time.Duration
	isSnoozed := r.usesSnoozedLimit(q.Name)
	for i := range keys.Keys {
		k := &keys.Keys[i]
		l := load{queue: q.Name, running: k.Running, slots: float64(k.Running), runSeconds: runSeconds}
		isPaused := k.Paused || tenants[i].Paused
		if !isPaused {
			oldest = max(oldest, k.OldestReady)
		}
		awaitsRetry := q.Ordered && k.Retrying > 0
		if !isPaused && !isSnoozed && !awaitsRetry && k.SnoozedUntil <= keys.Now.UnixMicro() {
			l.slots += float64(k.Ready)
		}
		r.addKey(&l, q, k, tenants[i])
	}
	return oldest, nil
}

// addQueueAsAWhole is [demandReader.addQueue] from the queue's counters alone. They know nothing
// of tenants, so it is exact only if the queue is paused or has no ready job.
func (r *demandReader) addQueueAsAWhole(q *store.QueueStats) (oldest time.Duration) {
	runnable := q.Ready - q.Blocked
	l := &load{queue: q.Name, running: q.Running, slots: float64(q.Running + runnable), runSeconds: defaultRunSeconds}
	r.estimate.add(l)
	r.estimate.limit(l, scope{kind: queueScope, name: q.Name}, q.Limits)
	if runnable == 0 {
		return 0
	}
	return q.OldestReady
}

// addKey adds one key's jobs in a queue, under every limit that applies to them.
func (r *demandReader) addKey(l *load, q *store.QueueStats, k *store.KeyStats, tenant *quota.Tenant) {
	e := r.estimate
	e.add(l)
	e.limit(l, scope{kind: keyScope, name: q.Name, key: k.Name}, q.LimitsOf(&k.KeySettings))
	e.limit(l, scope{kind: tenantScope, key: k.Name}, r.view.TermsOf(tenant).Stored())
	e.limit(l, scope{kind: queueScope, name: q.Name}, q.Limits)
	for _, name := range r.view.Uses[q.Name] {
		limit := r.view.Limits[name]
		e.limit(l, scope{kind: limitKeyScope, name: name, key: k.Name}, limit.PerKey.Stored())
		e.limit(l, scope{kind: limitScope, name: name}, limit.Total.Stored())
	}
}

// countDueAsReady corrects the keys of a queue that has no worker. Only a worker makes due jobs
// ready, so otherwise a fleet that has been scaled to zero would never wake up for a retry.
func (r *demandReader) countDueAsReady(ctx context.Context, queue string, keys store.Keys) error {
	byName := map[string]*store.KeyStats{}
	for i := range keys.Keys {
		byName[keys.Keys[i].Name] = &keys.Keys[i]
	}
	filter := store.Filter{
		Queues: []string{queue},
		States: []store.State{store.Scheduled},
		Limit:  maxScheduled,
		Brief:  true,
	}
	for jobs, err := range store.Pages(ctx, r.store, filter) {
		if err != nil {
			return err
		}
		for i := range jobs {
			job := &jobs[i]
			waited := keys.Now.Sub(job.RunAt)
			k := byName[job.Key]
			if k == nil || waited < 0 || job.AwaitsTurn() {
				continue
			}
			k.Ready++
			k.OldestReady = max(k.OldestReady, waited)
			if job.Seq != 0 { // It has kept its place in an ordered queue, and so has held back its key.
				k.Retrying--
			}
		}
	}
	return nil
}

// defaultRunSeconds stands for the length of a job in a queue that has run none lately.
const defaultRunSeconds = 1

func (r *demandReader) meanRunSeconds(ctx context.Context, queue string) (float64, error) {
	history, err := activity.Read(ctx, r.store, queue)
	switch {
	case errors.Is(err, store.ErrNewerFormat), errors.Is(err, store.ErrDenied):
		return defaultRunSeconds, nil
	case err != nil:
		return 0, err
	case history.All.Runs <= 0:
		return defaultRunSeconds, nil
	}
	return max(history.All.Seconds/history.All.Runs, time.Millisecond.Seconds()), nil
}

func (r *demandReader) usesSnoozedLimit(queue string) bool {
	for _, name := range r.view.Uses[queue] {
		if time.Now().Before(r.view.SnoozedUntil(name)) {
			return true
		}
	}
	return false
}
