// Package weirprom gives Prometheus the state of a store's queues, and what this process does to their jobs.
package weirprom

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/store"
)

// Config adjusts a [Collector]. The zero value is the default.
type Config struct {
	// MaxKeys is how many keys, over all queues, get series of their own for their slots and
	// waits. The busiest do, and the others are summed for each queue, since there can be
	// millions. The default is 100, and a negative value is none.
	MaxKeys int

	// KeysOf names the queues for whose 100 busiest keys the unfinished jobs are counted too.
	// Unless it is empty, no series names a key of any other queue.
	KeysOf []string

	// Queues names the queues whose jobs this process runs. Their counters and histograms are there from the
	// first scrape, at zero, so that Prometheus sees their first increase. The default is all the store's queues.
	Queues []string
}

const (
	defaultMaxKeys = 100
	maxKeys        = 100 // how many keys of a queue have their jobs counted
	maxStuckJobs   = 100 // how many stuck jobs get a series each
	scrapeTimeout  = 5 * time.Second
)

// Collector is a [prometheus.Collector]. It reads the store at each scrape. Register it, and make
// [Collector.Observe] the OnEvent of the clients whose jobs it is to count.
type Collector struct {
	client *weir.Client
	store  store.Store
	config Config

	up, jobs, blocked, paused, oldest, workers, keyJobs *prometheus.Desc
	stuck, stuckFor, keySlots, oldestUnpaused, wanted   *prometheus.Desc

	events    *prometheus.CounterVec
	wait, run *prometheus.HistogramVec
	keys      *keyCounters
	demands   demandCache
}

// New returns a collector for s. A nil config means the defaults.
func New(s weir.Store, config *Config) *Collector {
	desc := func(name, help string, labels ...string) *prometheus.Desc {
		return prometheus.NewDesc(name, help, labels, nil)
	}
	histogram := func(name, help string) *prometheus.HistogramVec {
		buckets := prometheus.ExponentialBuckets(0.001, 4, 12)
		options := prometheus.HistogramOpts{Name: name, Help: help, Buckets: buckets}
		return prometheus.NewHistogramVec(options, []string{"queue"})
	}
	settings := *cmp.Or(config, &Config{})
	settings.MaxKeys = max(0, cmp.Or(settings.MaxKeys, defaultMaxKeys))
	return &Collector{
		client:  weir.New(s, nil),
		store:   store.Of(s),
		config:  settings,
		up:      desc("weir_store_up", "Whether the store has answered this scrape."),
		jobs:    desc("weir_jobs", "Jobs in the store. Finished ones count until they are pruned.", "queue", "state"),
		blocked: desc("weir_jobs_blocked", "Ready jobs that a pause, a snooze or a key's limit holds back.", "queue"),
		paused:  desc("weir_queue_paused", "Whether the queue is paused.", "queue"),
		oldest:  desc("weir_oldest_ready_seconds", "How long the longest-waiting ready job has been due.", "queue"),
		workers: desc("weir_workers", "Live workers that serve the queue.", "queue"),
		keyJobs: desc("weir_key_jobs", "Unfinished jobs of a key.", "queue", "key", "state"),
		stuck:   desc("weir_jobs_stuck", "Running jobs whose handlers have not returned after their timeouts.", "queue"),
		stuckFor: desc("weir_job_stuck_seconds", "How long a stuck job has run past its timeout.",
			"queue", "kind", "id", "worker"),
		oldestUnpaused: desc("weir_oldest_unpaused_seconds",
			"How long the longest-waiting ready job has been due, of those that no pause holds.", "queue"),
		wanted:   desc("weir_slots_wanted", "Slots that the running and due jobs could use within their limits.", "queue"),
		keySlots: desc("weir_key_slots", "Workers' slots that a key's jobs hold now.", keyLabels...),
		keys:     newKeyCounters(settings.MaxKeys),
		events: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: "weir_job_events_total",
			Help: "What this process has done to jobs, such as succeeded, retrying, failed or stalled.",
		}, []string{"queue", "event"}),
		wait: histogram("weir_job_wait_seconds", "From when a job was due until its start, in this process."),
		run:  histogram("weir_job_run_seconds", "How long handlers have run, in this process."),
	}
}

// Observe counts an event.
func (c *Collector) Observe(e weir.Event) {
	c.events.WithLabelValues(e.Queue, string(e.Type)).Inc()
	switch {
	case e.Type == weir.EventStarted:
		c.wait.WithLabelValues(e.Queue).Observe(e.Waited.Seconds())
		c.countForKey(e, usage{starts: 1, waitSeconds: max(0, e.Waited).Seconds()})
	case endsARun(e):
		c.run.WithLabelValues(e.Queue).Observe(e.Ran.Seconds())
		c.countForKey(e, usage{slotSeconds: max(0, e.Ran).Seconds()})
	}
}

func (c *Collector) countForKey(e weir.Event, u usage) {
	if c.mayNameKeysOf(e.Queue) {
		c.keys.add(e.Queue, e.Key, u)
	} else {
		c.keys.addToOthers(e.Queue, u)
	}
}

func (c *Collector) mayNameKeysOf(queue string) bool {
	if c.config.MaxKeys == 0 {
		return false
	}
	return len(c.config.KeysOf) == 0 || slices.Contains(c.config.KeysOf, queue)
}

// endsARun reports whether a handler in this process has returned.
func endsARun(e weir.Event) bool {
	switch e.Type {
	case weir.EventStalled, weir.EventExpired:
		return false
	case weir.EventSnoozed:
		return e.Err == nil // An error means that the worker had no handler for the job.
	default:
		return e.Attempt > 0
	}
}

// Describe implements [prometheus.Collector].
func (c *Collector) Describe(descs chan<- *prometheus.Desc) {
	gauges := []*prometheus.Desc{
		c.up, c.jobs, c.blocked, c.paused, c.oldest, c.workers, c.keyJobs, c.keySlots, c.stuck, c.stuckFor,
		c.oldestUnpaused, c.wanted,
	}
	for _, d := range gauges {
		descs <- d
	}
	for _, vec := range c.vectors() {
		vec.Describe(descs)
	}
}

func (c *Collector) vectors() []prometheus.Collector {
	return []prometheus.Collector{c.events, c.wait, c.run, c.keys}
}

// Collect implements [prometheus.Collector].
func (c *Collector) Collect(metrics chan<- prometheus.Metric) {
	ctx, cancel := context.WithTimeout(context.Background(), scrapeTimeout)
	defer cancel()
	gauge := func(d *prometheus.Desc, value float64, labels ...string) {
		metrics <- prometheus.MustNewConstMetric(d, prometheus.GaugeValue, value, labels...)
	}
	queues, queuesErr := c.collectQueues(ctx, gauge)
	keysErr := c.collectKeys(ctx, gauge)
	slotsErr := c.collectSlots(ctx, gauge)
	gauge(c.up, number(queuesErr == nil && keysErr == nil && slotsErr == nil))

	c.createCounters(queues)
	for _, vec := range c.vectors() {
		vec.Collect(metrics)
	}
}

// countedEvents are the types of event that a process reports.
var countedEvents = []weir.EventType{
	weir.EventEnqueued, weir.EventStarted, weir.EventSucceeded, weir.EventRetrying, weir.EventSnoozed,
	weir.EventInterrupted, weir.EventStalled, weir.EventLost, weir.EventFailed, weir.EventCancelled, weir.EventExpired,
}

// createCounters creates the series that are still missing, at zero. Any process
// can find that a job of any queue has stalled or expired, so all queues get counters of events.
func (c *Collector) createCounters(storedQueues []string) {
	for _, queue := range slices.Concat(storedQueues, c.config.Queues) {
		for _, event := range countedEvents {
			c.events.WithLabelValues(queue, string(event))
		}
	}
	served := c.config.Queues
	if len(served) == 0 {
		served = storedQueues
	}
	for _, queue := range served {
		c.wait.WithLabelValues(queue)
		c.run.WithLabelValues(queue)
		c.keys.addToOthers(queue, usage{})
	}
}

// gaugeFunc adds one sample to a scrape.
type gaugeFunc func(d *prometheus.Desc, value float64, labels ...string)

// collectQueues adds the gauges of each queue that has jobs, settings or workers, and returns the queues' names.
func (c *Collector) collectQueues(ctx context.Context, gauge gaugeFunc) (names []string, err error) {
	queues, err := c.client.Stats(ctx)
	if err != nil {
		return nil, err
	}
	workers, err := c.client.Workers(ctx)
	if err != nil {
		return nil, err
	}
	stuck, err := c.collectStuck(ctx, gauge)
	if err != nil {
		return nil, err
	}
	serving := map[string]float64{}
	for _, w := range workers {
		for _, queue := range w.Queues {
			serving[queue] += number(!w.Overdue)
		}
	}
	demands, err := c.demands.get(ctx, c.store, func(queue string) bool { return serving[queue] > 0 })
	if err != nil {
		return nil, err
	}

	unlisted := maps.Clone(serving)
	for _, q := range queues {
		delete(unlisted, q.Name)
	}
	for name := range unlisted {
		queues = append(queues, weir.QueueStats{Name: name})
	}
	for _, q := range queues {
		gauge(c.jobs, float64(q.Scheduled), q.Name, string(weir.Scheduled))
		gauge(c.jobs, float64(q.Ready), q.Name, string(weir.Ready))
		gauge(c.jobs, float64(q.Running), q.Name, string(weir.Running))
		gauge(c.jobs, float64(q.Succeeded), q.Name, string(weir.Succeeded))
		gauge(c.jobs, float64(q.Failed), q.Name, string(weir.Failed))
		gauge(c.jobs, float64(q.Cancelled), q.Name, string(weir.Cancelled))
		gauge(c.jobs, float64(q.Expired), q.Name, string(weir.Expired))
		gauge(c.blocked, float64(q.Blocked), q.Name)
		gauge(c.paused, number(q.Paused), q.Name)
		gauge(c.oldest, q.OldestReady.Seconds(), q.Name)
		gauge(c.workers, serving[q.Name], q.Name)
		gauge(c.stuck, stuck[q.Name], q.Name)
		gauge(c.oldestUnpaused, demands[q.Name].oldestUnpaused.Seconds(), q.Name)
		gauge(c.wanted, demands[q.Name].slots, q.Name)
		names = append(names, q.Name)
	}
	return names, nil
}

// collectStuck adds a series for each of the first stuck jobs, and returns how many each queue has.
func (c *Collector) collectStuck(ctx context.Context, gauge gaugeFunc) (map[string]float64, error) {
	jobs, err := store.StuckJobs(ctx, c.store, store.Filter{})
	if err != nil {
		return nil, err
	}
	counts := map[string]float64{}
	for i, job := range jobs {
		counts[job.Queue]++
		if i < maxStuckJobs {
			gauge(c.stuckFor, job.Overrun.Seconds(), job.Queue, job.Kind, strconv.FormatInt(job.ID, 10), job.Worker)
		}
	}
	return counts, nil
}

func (c *Collector) collectKeys(ctx context.Context, gauge gaugeFunc) error {
	for _, queue := range slices.Compact(slices.Sorted(slices.Values(c.config.KeysOf))) {
		keys, err := c.client.Keys(ctx, queue)
		if err != nil {
			return err
		}
		for _, k := range keys[:min(len(keys), maxKeys)] {
			gauge(c.keyJobs, float64(k.Scheduled), queue, k.Key, string(weir.Scheduled))
			gauge(c.keyJobs, float64(k.Ready), queue, k.Key, string(weir.Ready))
			gauge(c.keyJobs, float64(k.Running), queue, k.Key, string(weir.Running))
		}
	}
	return nil
}

func number(yes bool) float64 {
	if yes {
		return 1
	}
	return 0
}
