package share

import (
	"slices"
	"time"

	"github.com/weir/weir/internal/store/fair"
)

// Config describes a worker.
type Config struct {
	Slots int
	// Reserve is how many slots any one key must leave to the others. It is less than Slots.
	Reserve int
	// IdleLanes is about how many lanes to remember that have no jobs here and none known in the store.
	IdleLanes int
}

// Planner divides the slots of one worker. It is not safe for concurrent use.
type Planner struct {
	config Config
	slots  int // how many of the slots may be used for now

	queues      []*Queue
	keys        map[string]*key
	keysMet     int // how many keys have been added to keys
	lanes       int // how many lanes the queues have together
	forgetAbove int // the number of lanes at which the idle ones are forgotten

	busy          int    // slots that jobs hold, or that are planned for a claim
	pooled        int    // those of them that are planned for the claims of any queue
	holders       []*key // the keys that have such slots, those with the most first
	holdersWeight fair.Weight
	// waitingEmptyHanded counts the keys that have a listed lane and no slot.
	waitingEmptyHanded int

	// startTime is the [usage.time] from which a key starts that has been away, so that it has no credit.
	startTime float64
	// contestWeight is the total weight of those that competed for the latest slot.
	contestWeight float64
	contests      int           // counts the calls of Best
	grants        int           // counts the slots that have been given out
	freed         int           // counts the slots that have been freed
	epoch         time.Time     // see clock
	now           time.Duration // the latest time that clock has returned

	seen    []string // see TakeSeenKeys
	onlyKey *string  // see SetOnlyKey
}

// New returns the planner of a worker whose slots are all free.
func New(config Config) *Planner {
	return &Planner{
		config:      config,
		slots:       config.Slots,
		keys:        map[string]*key{},
		forgetAbove: config.IdleLanes,
	}
}

// AddQueue adds one of the queues that the worker serves.
func (p *Planner) AddQueue() *Queue {
	q := &Queue{Index: len(p.queues), planner: p, lanes: map[laneName]*Lane{}, crowd: usage{weight: 1}}
	p.queues = append(p.queues, q)
	return q
}

// Restrict sets how many of the worker's slots may be used. The reserve shrinks in proportion.
func (p *Planner) Restrict(slots int) { p.slots = slots }

// FreeSlots returns how many slots are neither held nor planned.
func (p *Planner) FreeSlots() int { return max(0, p.slots-p.busy) }

// TakeSeenKeys returns up to two different keys whose jobs the worker has met since the previous call.
func (p *Planner) TakeSeenKeys() []string {
	seen := p.seen
	p.seen = nil
	return seen
}

// SetOnlyKey says which key is the only one that the store serves, or with nil that there may be
// several. There is no reserve until the worker meets another key.
func (p *Planner) SetOnlyKey(name *string) {
	p.onlyKey = name
	for _, seen := range p.seen {
		p.see(seen)
	}
}

// see notes that a key has a job.
func (p *Planner) see(name string) {
	if p.onlyKey != nil && *p.onlyKey != name {
		p.onlyKey = nil
	}
	if len(p.seen) < 2 && !slices.Contains(p.seen, name) {
		p.seen = append(p.seen, name)
	}
}

// clock returns a time as the planner keeps it: as the time since the first one that it was given.
func (p *Planner) clock(t time.Time) time.Duration {
	if p.epoch.IsZero() {
		p.epoch = t
	}
	p.now = t.Sub(p.epoch)
	return p.now
}
