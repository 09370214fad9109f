package weirprom

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
)

const (
	// A key's work counts for half as much after each halfLife, when the busiest keys are chosen.
	halfLife = time.Minute
	// startCost is what a start adds to a key's work, in seconds, so that very quick jobs count too.
	startCost = 0.001
	// A key loses its name only to one that is this many times as busy, so that series do not flap.
	incumbentFactor = 2

	// maxUnnamed bounds the keys that are followed in case they become busy, and
	// maxRetired those whose counters are kept in case they get their names back.
	maxUnnamed = 10_000
	maxRetired = 10_000

	// otherKeys is the label "key" of the series that sums the keys without a name. Any text can
	// be a key, so it is the label "other" that tells this series from that of a key.
	otherKeys = "(other)"
)

// keyLabels are the labels of the series that [keyID.labels] and [otherLabels] describe.
var keyLabels = []string{"queue", "key", "other"}

// keyID is a key of a queue.
type keyID struct{ queue, key string }

func (id keyID) labels() []string { return []string{id.queue, id.key, "false"} }

func otherLabels(queue string) []string { return []string{queue, otherKeys, "true"} }

func (id keyID) compare(other keyID) int {
	return cmp.Or(cmp.Compare(id.queue, other.queue), cmp.Compare(id.key, other.key))
}

// usage is what the counters of one key add up.
type usage struct{ starts, waitSeconds, slotSeconds float64 }

func (u usage) plus(v usage) usage {
	return usage{
		starts:      u.starts + v.starts,
		waitSeconds: u.waitSeconds + v.waitSeconds,
		slotSeconds: u.slotSeconds + v.slotSeconds,
	}
}

// followedKey is a key that has a name, or may get one.
type followedKey struct {
	id      keyID
	work    float64 // recent seconds of work
	pending usage   // not yet in any series
}

// keyCounters is a collector of the keys' counters, with a bounded number of series. The busiest
// keys have series of their own, and each queue has one for the others.
//
// All usage is added to exactly one series, and is never moved. So no counter falls, and the rates
// of a queue's series add up to the queue's. It is safe for concurrent use.
type keyCounters struct {
	maxNamed int

	starts, waitSeconds, slotSeconds *prometheus.Desc

	mu        sync.Mutex
	followed  map[keyID]*followedKey
	settledAt time.Time
	named     map[keyID]usage
	others    map[string]usage // by queue

	// The counters of keys that have lost their names. When retired is full, it replaces retiredEarlier.
	retired, retiredEarlier map[keyID]usage
}

func newKeyCounters(maxNamed int) *keyCounters {
	desc := func(name, help string) *prometheus.Desc { return prometheus.NewDesc(name, help, keyLabels, nil) }
	return &keyCounters{
		maxNamed:    maxNamed,
		starts:      desc("weir_key_starts_total", "Jobs of a key that this process has started."),
		waitSeconds: desc("weir_key_wait_seconds_total", "How long those jobs had been due when they started."),
		slotSeconds: desc("weir_key_slot_seconds_total", "How long a key's runs have held slots, once they have ended."),
		followed:    map[keyID]*followedKey{},
		settledAt:   time.Now(),
		named:       map[keyID]usage{},
		others:      map[string]usage{},
		retired:     map[keyID]usage{},
	}
}

// add counts the usage of a key.
func (c *keyCounters) add(queue, key string, u usage) {
	id := keyID{queue: queue, key: strings.ToValidUTF8(key, "\uFFFD")}
	c.mu.Lock()
	defer c.mu.Unlock()
	k := c.followed[id]
	if k == nil {
		if len(c.followed)-len(c.named) >= maxUnnamed {
			c.settle()
		}
		k = &followedKey{id: id}
		c.followed[id] = k
	}
	k.pending = k.pending.plus(u)
}

// addToOthers counts the usage of a key that must not be named.
func (c *keyCounters) addToOthers(queue string, u usage) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.others[queue] = c.others[queue].plus(u)
}

// settle gives the names to the busiest keys, adds all pending usage to the series, and
// stops following the least busy keys. The caller holds the lock.
func (c *keyCounters) settle() {
	named := map[keyID]usage{}
	for rank, k := range c.rank() {
		if rank < c.maxNamed {
			named[k.id] = c.countersOf(k.id).plus(k.pending)
		} else {
			c.others[k.id.queue] = c.others[k.id.queue].plus(k.pending)
		}
		k.pending = usage{}
		if rank-c.maxNamed >= maxUnnamed/2 {
			delete(c.followed, k.id)
		}
	}
	for id, counters := range c.named {
		if _, kept := named[id]; !kept {
			c.retire(id, counters)
		}
	}
	c.named = named
}

// rank brings the keys' work up to date, and returns them with the best claim to a name first.
func (c *keyCounters) rank() []*followedKey {
	now := time.Now()
	decay := math.Exp2(-now.Sub(c.settledAt).Seconds() / halfLife.Seconds())
	c.settledAt = now
	for _, k := range c.followed {
		k.work = decay*k.work + k.pending.slotSeconds + startCost*k.pending.starts
	}
	claim := func(k *followedKey) float64 {
		if _, isNamed := c.named[k.id]; isNamed {
			return incumbentFactor * k.work
		}
		return k.work
	}
	return slices.SortedFunc(maps.Values(c.followed), func(a, b *followedKey) int {
		return cmp.Or(cmp.Compare(claim(b), claim(a)), a.id.compare(b.id))
	})
}

// countersOf returns the values from which a key's own series go on.
func (c *keyCounters) countersOf(id keyID) usage {
	return cmp.Or(c.named[id], c.retired[id], c.retiredEarlier[id])
}

func (c *keyCounters) retire(id keyID, counters usage) {
	if len(c.retired) >= maxRetired {
		c.retiredEarlier = c.retired
		c.retired = map[keyID]usage{}
	}
	c.retired[id] = counters
}

// Describe implements [prometheus.Collector].
func (c *keyCounters) Describe(descs chan<- *prometheus.Desc) {
	descs <- c.starts
	descs <- c.waitSeconds
	descs <- c.slotSeconds
}

// Collect implements [prometheus.Collector].
func (c *keyCounters) Collect(metrics chan<- prometheus.Metric) {
	c.mu.Lock()
	c.settle()
	named := maps.Clone(c.named)
	others := maps.Clone(c.others)
	c.mu.Unlock()

	send := func(u usage, labels []string) {
		metrics <- prometheus.MustNewConstMetric(c.starts, prometheus.CounterValue, u.starts, labels...)
		metrics <- prometheus.MustNewConstMetric(c.waitSeconds, prometheus.CounterValue, u.waitSeconds, labels...)
		metrics <- prometheus.MustNewConstMetric(c.slotSeconds, prometheus.CounterValue, u.slotSeconds, labels...)
	}
	for id, u := range named {
		send(u, id.labels())
	}
	for queue, u := range others {
		send(u, otherLabels(queue))
	}
}
