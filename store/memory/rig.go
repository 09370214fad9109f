package memory

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/weir/weir/internal/store"
	"github.com/weir/weir/internal/store/rig"
)

// This file and rigtx.go serve package weirtest. They are no part of what the other stores must do.

// rigged implements [rig.Store]. The engine's lock guards its fields.
type rigged struct {
	*engine
	trial     *rig.Trial // or nil
	isClaimed bool       // a worker has been given the trial's job
}

func (e *engine) Rig() rig.Store { return &rigged{engine: e} }

func (r *rigged) BeginTrial(trial rig.Trial) error {
	return r.atomically(context.Background(), func() error {
		j := r.jobs[trial.ID]
		switch {
		case r.trial != nil:
			return fmt.Errorf("job %d is being run already; run one job at a time", r.trial.ID)
		case j == nil:
			return store.ErrNotFound
		case !j.State.Waiting():
			return fmt.Errorf("it is %s", j.State)
		case j.IsHeld() || j.Predecessor != 0:
			return errors.New("it waits for another job")
		case trial.Attempt > j.Policy.Attempts:
			return fmt.Errorf("it has %d attempts, and so no attempt %d", j.Policy.Attempts, trial.Attempt)
		}
		if j.State == store.Scheduled {
			r.move(j, j.Wake)
		}
		if trial.Attempt > 0 {
			j.Spent = trial.Attempt - 1
		}
		r.trial = &trial
		r.isClaimed = false
		return nil
	})
}

func (r *rigged) EndTrial() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.trial = nil
}

func (r *rigged) Exchange(ctx context.Context, req *store.Request) (reply *store.Reply, err error) {
	err = r.atomically(ctx, func() error {
		if r.trial == nil {
			reply, err = r.exchange(req)
		} else {
			reply, err = r.exchangeInTrial(*req)
		}
		return err
	})
	return reply, err
}

func (r *rigged) exchangeInTrial(req store.Request) (*store.Reply, error) {
	wants := req.Wants
	req.Wants = nil
	crashes := slices.ContainsFunc(req.Reports, func(report store.Report) bool {
		return slices.ContainsFunc(report.Attachments, r.crashesAt)
	})
	if crashes {
		req.Outcomes = nil
		req.Close = true
	}
	reply, err := r.exchange(&req)
	if err != nil {
		return nil, err
	}
	if crashes || reply.LeaseLost {
		return &store.Reply{LeaseLost: true}, nil
	}
	for _, want := range wants {
		reply.Queues = append(reply.Queues, r.answerInTrial(r.leases[req.Lease], want))
	}
	return reply, nil
}

func (r *rigged) crashesAt(a store.Attachment) bool { return r.trial != nil && r.trial.Crash(a.Name) }

// answerInTrial answers a want as if the store had only the trial's job, and only for one run.
func (r *rigged) answerInTrial(l *lease, want store.Want) store.Status {
	j := r.jobs[r.trial.ID]
	switch {
	case j == nil || j.Queue != want.Queue:
		return store.Status{}
	case j.State == store.Running:
		return store.Status{Running: 1}
	case r.isClaimed || j.State != store.Ready:
		return store.Status{}
	case l == nil || want.Slots == 0:
		return store.Status{Ready: 1, Priority: j.Priority}
	}
	r.isClaimed = true
	snapshot := j.snapshot()
	claimed := snapshot.Claim(r.now)
	claimed.Started = !claimed.Alone()
	q := r.queue(j.Queue)
	r.leaveLane(q, j)
	r.beginClaim(q, j, l, claimed.Started)
	return store.Status{Claims: []store.Claim{claimed}, Running: 1}
}
