package gate_test

import (
	"context"
	"errors"
	"strconv"
	"time"

	"pgregory.net/rapid"

	"github.com/weir/weir"
)

// This file draws the scenarios that gate_test.go runs.

var limitNames = []string{"x", "y"}

const (
	// maxCost is the most that a job costs. No drawn rate has a lower count.
	maxCost = 3
	// ownKeys is how many of the keys can have settings of their own.
	ownKeys = 3
)

type scenario struct {
	Keys      int
	Queues    []weir.QueueSettings
	IsOrdered bool // the first queue is
	Workers   int
	Slots     int
	Batch     int // the size of a batch, or 0 for a plain handler
	SameKey   bool
	Latency   time.Duration // of each call of the store
	LoseEvery int64         // one in this many replies is lost, unless it is 0
	Phases    []phase
	Backlogs  []backlog
}

// phase is the settings that hold for some time. The last phase lasts until all jobs have ended, except
// those that it pauses.
type phase struct {
	Length  time.Duration
	Plan    limits
	Tenants [ownKeys]limits // their zero fields follow the plan
	Weights [ownKeys]float64
	Totals  [2]limits
	PerKey  [2]limits
	Uses    [][]string // by queue
	Paused  int        // the keys below this number are paused
}

type limits struct {
	Concurrency int
	Rate        weir.Rate
}

// backlog is some equal jobs, which go to the keys from FirstKey on in turn.
type backlog struct {
	Jobs, FirstKey, Keys int
	Queue, Priority      int
	Cost                 int
	Takes                time.Duration
	IsSequence           bool
	StartsWithin         time.Duration // unless it is 0, the longest that a job may wait
}

func oneOf[T any](t *rapid.T, values ...T) T { return rapid.SampledFrom(values).Draw(t, "") }

func drawScenario(t *rapid.T) scenario {
	s := scenario{
		Keys:      oneOf(t, 1, 2, 5, 20, 70, 200),
		IsOrdered: oneOf(t, false, false, false, true),
		Workers:   oneOf(t, 1, 2, 3),
		Slots:     oneOf(t, 4, 1, 16, 100),
		SameKey:   oneOf(t, false, true),
		Latency:   oneOf(t, 0, time.Millisecond),
		LoseEvery: oneOf[int64](t, 0, 0, 0, 11),
	}
	s.Batch = min(s.Slots, oneOf(t, 0, 0, 0, 4))
	for range oneOf(t, 1, 2, 3) {
		s.Queues = append(s.Queues, weir.QueueSettings{
			Concurrency:    oneOf(t, 0, 0, 0, 3),
			KeyConcurrency: oneOf(t, 0, 0, 0, 2),
			Rate:           weir.Rate{Count: oneOf(t, 0, 0, 0, 50)},
			KeyRate:        weir.Rate{Count: oneOf(t, 0, 0, 0, 20)},
		})
	}
	for range oneOf(t, 1, 2, 3) {
		s.Phases = append(s.Phases, drawPhase(t, &s))
	}
	for range oneOf(t, 1, 2, 4) {
		s.Backlogs = append(s.Backlogs, backlog{
			Jobs:       oneOf(t, 3, 40, 250),
			FirstKey:   oneOf(t, 0, 1, 2),
			Keys:       oneOf(t, s.Keys, 1),
			Queue:      oneOf(t, 0, 1, 2) % len(s.Queues),
			Priority:   oneOf(t, 0, 0, 1),
			Cost:       oneOf(t, 1, 1, 0, 2, maxCost),
			Takes:      oneOf(t, 0, 2*time.Millisecond, 60*time.Millisecond, 700*time.Millisecond),
			IsSequence: oneOf(t, false, false, false, true),
		})
	}
	return s
}

func drawPhase(t *rapid.T, s *scenario) phase {
	p := phase{
		Length: oneOf(t, 100*time.Millisecond, 3*time.Second),
		Plan:   drawLimits(t),
		Paused: min(s.Keys, oneOf(t, 0, 0, 1, 20, 100)),
	}
	for i := range ownKeys {
		p.Tenants[i] = drawLimits(t)
		p.Weights[i] = oneOf(t, 1, 4, 0.25)
	}
	for i := range limitNames {
		p.Totals[i] = drawLimits(t)
		p.PerKey[i] = drawLimits(t)
	}
	for range s.Queues {
		p.Uses = append(p.Uses, oneOf(t, []string{}, limitNames[:1], limitNames[1:], limitNames))
	}
	return p
}

func drawLimits(t *rapid.T) limits {
	l := limits{Concurrency: oneOf(t, 0, 0, 0, 1, 3, 20)}
	if count := oneOf(t, 0, 0, 0, 0, 10, 100, 5000); count > 0 {
		l.Rate = weir.Rate{Count: count, Per: time.Second, Burst: oneOf(t, 1, 5)}
	}
	return l
}

func queueName(i int) string { return "q" + strconv.Itoa(i) }

// stated returns the limits with a value for those that are not set, so that they undo earlier settings.
func (l limits) stated(unset int) limits {
	if l.Concurrency == 0 {
		l.Concurrency = unset
	}
	if l.Rate.Count == 0 {
		l.Rate.Count = unset
	}
	return l
}

// apply stores the phase's settings.
func (p *phase) apply(ctx context.Context, c *weir.Client, previous *phase) error {
	plan := p.Plan.stated(weir.NoLimit)
	errs := []error{c.SetPlan(ctx, weir.DefaultPlan, weir.PlanSettings{Concurrency: plan.Concurrency, Rate: plan.Rate})}
	for i, own := range p.Tenants {
		own = own.stated(weir.Inherit)
		settings := weir.TenantSettings{Weight: p.Weights[i], Concurrency: own.Concurrency, Rate: own.Rate}
		errs = append(errs, c.SetTenant(ctx, strconv.Itoa(i), settings))
	}
	for i, name := range limitNames {
		total := p.Totals[i].stated(weir.NoLimit)
		perKey := p.PerKey[i].stated(weir.NoLimit)
		errs = append(errs, c.SetLimit(ctx, name, weir.LimitSettings{
			Concurrency:    total.Concurrency,
			Rate:           total.Rate,
			KeyConcurrency: perKey.Concurrency,
			KeyRate:        perKey.Rate,
		}))
	}
	for i, uses := range p.Uses {
		errs = append(errs, c.SetQueue(ctx, queueName(i), weir.QueueSettings{Uses: uses}))
	}
	for key := previous.Paused; key < p.Paused; key++ {
		errs = append(errs, c.PauseTenant(ctx, strconv.Itoa(key)))
	}
	for key := p.Paused; key < previous.Paused; key++ {
		errs = append(errs, c.ResumeTenant(ctx, strconv.Itoa(key)))
	}
	return errors.Join(errs...)
}
