package bench

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/timing"
)

// A Stage says how a [Scene] is played. All its numbers must be positive.
type Stage struct {
	Workers     int
	Concurrency int           // the slots of each worker
	Duration    time.Duration // how long to measure; a fifth as much goes before, for the workers to settle

	// FIFO puts the same jobs in one queue, under one key and at one priority, so that they start in
	// the order in which they were added. Otherwise weir works at its default settings.
	FIFO bool
	// Remove deletes the jobs and settings afterwards, even if the scene failed or its context has ended.
	Remove bool
}

// Figures are what was measured in a scene.
type Figures struct {
	// Busy is the fraction of the slots' time that handlers used.
	Busy float64 `json:"busy"`
	// Share is B's fraction of the time used, if B has a backlog.
	Share *float64 `json:"share,omitempty"`
	// Waits is set if B sends a job now and then.
	Waits *Waits `json:"waits,omitempty"`
}

// Waits describes the jobs that B has sent. Each is timed from before its enqueue until its handler's call.
type Waits struct {
	Sent    int `json:"sent"`
	Started int `json:"started"`
	// P90Seconds is nil if more than a tenth of the jobs never started.
	P90Seconds *float64 `json:"p90_seconds"`
}

const (
	// probeInterval is the time between B's jobs. It is in step with no round period of a worker.
	probeInterval = 97 * time.Millisecond
	// patience is how long B's last jobs are given to start.
	patience = time.Second
	// firstJobTimeout bounds the wait for B's first job, which has the workers to itself.
	firstJobTimeout = time.Minute
)

// Play plays a scene in new queues of s, with workers that run as they would in production.
func (st Stage) Play(ctx context.Context, s weir.Store, scene Scene) (Figures, error) {
	p := newPlay(st, s, scene)
	figures, err := p.run(ctx)
	if ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	if st.Remove {
		err = errors.Join(err, p.remove(context.WithoutCancel(ctx)))
	}
	if err != nil {
		return Figures{}, fmt.Errorf("scene %s: %w", scene.Name, err)
	}
	return figures, nil
}

func (st Stage) slots() int { return st.Workers * st.Concurrency }

func (st Stage) settleTime() time.Duration { return st.Duration / 5 }

// A play is one scene on one stage.
type play struct {
	Stage
	scene  Scene
	store  weir.Store
	client *weir.Client
	queues []string // by kind
	meter  meter
}

// sceneJob is the payload of a scene's job.
type sceneJob struct {
	Tenant string        `json:"tenant"`
	Takes  time.Duration `json:"takes"`
	Sent   time.Time     `json:"sent,omitzero"` // if set, its wait is timed from then
}

func newPlay(st Stage, s weir.Store, scene Scene) *play {
	p := &play{Stage: st, scene: scene, store: s, client: weir.New(s, nil)}
	kinds := scene.kinds()
	if st.FIFO {
		kinds = 1
	}
	name := uniqueName()
	for kind := range kinds {
		p.queues = append(p.queues, fmt.Sprint(name, "-", kind))
	}
	return p
}

func (p *play) run(ctx context.Context) (figures Figures, err error) {
	if p.isWeighted() {
		if err := p.client.SetKey(ctx, p.queues[0], otherTenant, weir.KeySettings{Weight: p.scene.weight}); err != nil {
			return Figures{}, err
		}
	}
	measure := func(ctx context.Context) (err error) {
		figures.Waits, err = p.measure(ctx)
		return err
	}
	if p.scene.lateWorkers {
		err = p.prepareAndLeave(ctx)
		if err == nil {
			err = p.withWorkers(ctx, measure)
		}
	} else {
		err = p.withWorkers(ctx, p.runFirstJob, p.addBacklogs, measure)
	}
	if err != nil {
		return Figures{}, err
	}

	figures.Busy = p.meter.busy(p.slots())
	if p.scene.hasRivals() {
		figures.Share = new(p.meter.shareOfB())
	}
	return figures, nil
}

func (p *play) isWeighted() bool { return p.scene.weight != 0 && !p.FIFO }

// prepareAndLeave sets the scene, and leaves no worker running.
func (p *play) prepareAndLeave(ctx context.Context) error {
	if p.scene.afterOtherTenant {
		if err := p.withWorkers(ctx, p.runFirstJob); err != nil {
			return err
		}
	}
	return p.addBacklogs(ctx)
}

// runFirstJob has B send one job, if the scene calls for that, and waits for it to end.
func (p *play) runFirstJob(ctx context.Context) error {
	if !p.scene.afterOtherTenant {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, firstJobTimeout)
	defer cancel()
	receipts, err := p.client.Enqueue(ctx, p.spec(sceneJob{Tenant: otherTenant, Takes: quickJob}, 0, 0))
	if err != nil {
		return err
	}
	if _, err := p.client.Wait(ctx, receipts[0].ID); err != nil {
		return fmt.Errorf("wait for the first job: %w", err)
	}
	return nil
}

// measure lets the workers settle, and then waits out the stage's duration. Meanwhile it sends B's jobs, if any.
func (p *play) measure(ctx context.Context) (*Waits, error) {
	from := time.Now().Add(p.settleTime())
	to := from.Add(p.Duration)
	p.meter.measure(from, to)
	if !p.scene.probes {
		return nil, timing.Sleep(ctx, time.Until(to))
	}

	sent := 0
	for next := from; next.Before(to); next = next.Add(probeInterval) {
		if err := timing.Sleep(ctx, time.Until(next)); err != nil {
			return nil, err
		}
		probe := sceneJob{Tenant: otherTenant, Takes: quickJob, Sent: time.Now()}
		if _, err := p.client.Enqueue(ctx, p.spec(probe, 0, 0)); err != nil {
			return nil, err
		}
		sent++
	}
	deadline := time.Now().Add(patience)
	for time.Now().Before(to) || (len(p.meter.sortedWaits()) < sent && time.Now().Before(deadline)) {
		if err := timing.Sleep(ctx, quickJob); err != nil {
			return nil, err
		}
	}
	return waitsOf(sent, p.meter.sortedWaits()), nil
}

func (p *play) remove(ctx context.Context) error {
	_, err := p.client.Apply(ctx, weir.Bulk{Action: weir.ActionDelete, Filter: weir.Filter{Queues: p.queues}})
	if err == nil && p.isWeighted() {
		err = p.client.SetKey(ctx, p.queues[0], otherTenant, weir.KeySettings{Weight: 1})
	}
	if err != nil {
		return fmt.Errorf("cannot clear the queues %v: %w", p.queues, err)
	}
	return nil
}
