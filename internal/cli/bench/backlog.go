package bench

import (
	"context"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/timing"
)

// addBacklogs adds so many jobs that no backlog of the scene runs out.
func (p *play) addBacklogs(ctx context.Context) error {
	if !p.scene.probes {
		return p.addInRotation(ctx, p.scene.backlogs, p.mostJobsRun())
	}
	for i := range p.scene.backlogs {
		if i > 0 { // The tenant before gets the time to take what it can.
			if err := timing.Sleep(ctx, p.settleTime()); err != nil {
				return err
			}
		}
		if err := p.addInRotation(ctx, p.scene.backlogs[i:i+1], 5*p.slots()); err != nil {
			return err
		}
	}
	return nil
}

// mostJobsRun returns somewhat more jobs than the workers could run of any one kind and tenant.
func (p *play) mostJobsRun() int {
	quickest := hangs
	for _, b := range p.scene.backlogs {
		quickest = min(quickest, b.takes)
	}
	const margin = time.Second // for the time that it takes to add the jobs, and to stop
	return p.slots() * int((p.settleTime()+p.Duration+margin)/quickest)
}

// addInRotation adds n jobs of each kind of each backlog, as if all had arrived at the same rate.
func (p *play) addInRotation(ctx context.Context, backlogs []backlog, n int) error {
	var round []weir.Spec
	for _, b := range backlogs {
		for _, kind := range b.kinds {
			round = append(round, p.spec(sceneJob{Tenant: b.tenant, Takes: b.takes}, kind, b.priority))
		}
	}
	var batch []weir.Spec
	for i := range n {
		batch = append(batch, round...)
		if len(batch) < batchSize && i < n-1 {
			continue
		}
		if _, err := p.client.Enqueue(ctx, batch...); err != nil {
			return err
		}
		batch = nil
	}
	return nil
}

// spec returns a job as the stage queues it.
func (p *play) spec(job sceneJob, kind, priority int) weir.Spec {
	if p.FIFO { // With A's key, a scene of A alone leaves a store with one key.
		return weir.Define[sceneJob](p.queues[0]).Spec(job, weir.Key("A"))
	}
	return weir.Define[sceneJob](p.queues[kind]).Spec(job, weir.Key(job.Tenant), weir.Priority(priority))
}
