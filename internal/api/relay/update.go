package relay

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"slices"
	"strings"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/store"
	"github.com/weir/weir/internal/store/valid"
	"github.com/weir/weir/internal/worker/gate"
)

// The values of [JobUpdate.Status].
const (
	statusWaiting     = "waiting"
	statusRunning     = "running"
	statusSucceeded   = "succeeded"
	statusFailed      = "failed"
	statusSnoozed     = "snoozed"
	statusParked      = "parked"
	statusInterrupted = "interrupted"
	statusUnstarted   = "unstarted"
)

var allStatuses = []string{
	statusWaiting, statusRunning, statusSucceeded, statusFailed,
	statusSnoozed, statusParked, statusInterrupted, statusUnstarted,
}

// readUpdate queues a job's report and outcome. An error refuses the whole request, so it is only for what the worker
// itself has got wrong. A fault in anything that can come from a handler fails that job's attempt.
func (c *call) readUpdate(ctx context.Context, u *JobUpdate) error {
	job, err := unsealClaim(u.Claim)
	if err != nil {
		return err
	}
	if !slices.Contains(allStatuses, u.Status) {
		return valid.Errorf("status", "%.40q is not one of %s", u.Status, strings.Join(allStatuses, ", "))
	}
	if u.Status == statusWaiting && c.pending.Close {
		u.Status = statusUnstarted
	}

	report, badReport := c.readReport(u, job)
	requests, badSteps := u.Steps.decode()
	j, err := c.openJournal(job, u.Journal, requests)
	if err != nil {
		return err
	}
	var outcome store.Outcome
	if fault := cmp.Or(u.Fault, badReport, badSteps, valid.Key("limit", u.Limit)); fault != nil {
		outcome = failedAttempt(job, fault)
		u.Limit = ""
	} else {
		if err := c.readSteps(ctx, u, j, requests); err != nil {
			return err
		}
		outcome = c.outcome(ctx, u, job, j)
	}

	if j != nil {
		if outcome.Verdict == store.Fail {
			j.Fail(nil)
		}
		report.Attachments = j.recorded
	}
	if report.Progress != nil || report.Checkpoint != nil || report.Attachments != nil {
		c.pending.Reports = append(c.pending.Reports, report)
	}
	if outcome.Verdict == 0 {
		c.keepRun(u, job)
	} else {
		c.endRun(u, job, outcome)
	}
	return nil
}

// readReport returns the job's progress and checkpoint. If the checkpoint is at fault, it is left out.
func (c *call) readReport(u *JobUpdate, job *claim) (store.Report, error) {
	report := store.Report{ClaimRef: job.ref()}
	if u.Progress != nil {
		u.Progress.Note = valid.Text(u.Progress.Note, valid.MaxNote)
		report.Progress, _ = json.Marshal(u.Progress) // Encoding numbers and text cannot fail.
	}
	checkpoint, err := c.lease.readOutput("checkpoint", u.Checkpoint)
	if err == nil {
		report.Checkpoint = checkpoint
	}
	return report, err
}

// readSteps takes a job's steps. While memory is short it leaves those of a running job for a later request.
func (c *call) readSteps(ctx context.Context, u *JobUpdate, j *journal, requests []StepRequest) error {
	if len(requests) == 0 {
		return nil
	}
	if u.Status != statusRunning {
		_, err := c.takeSteps(ctx, j, requests)
		return err
	}

	c.hasSteps = true
	if c.stepBytes >= c.maxNewBytes {
		return nil
	}
	answers, err := c.takeSteps(ctx, j, requests)
	if errors.Is(err, ErrNoRoom) {
		j.recorded = nil
		c.stepBytes = c.maxNewBytes
		return nil
	}
	c.answers = append(c.answers, StepAnswers{Claim: u.Claim, Journal: seal(j.State()), Answers: answers})
	return err
}

// keepRun notes that the worker still holds a job.
func (c *call) keepRun(u *JobUpdate, job *claim) {
	r := &run{claim: job, sealed: u.Claim, isWaiting: u.Status == statusWaiting}
	c.hold(r)
	if job.Timeout > 0 && u.ran(job) > job.Timeout {
		r.stopReason = stopTimeout
	}
	if job.Prefetched && !r.isWaiting {
		c.pending.Starts = append(c.pending.Starts, job.ref())
	}
}

// endRun queues the outcome of a job that the worker has listed.
func (c *call) endRun(u *JobUpdate, job *claim, outcome store.Outcome) {
	if outcome.Verdict == store.Release {
		c.finish(job, outcome)
		if job.Prefetched {
			c.holdOffPrefetching()
		}
		return
	}

	outcome.Ran = u.ran(job)
	if job.Prefetched { // Nothing has been said of its start so far.
		job.Waited += max(0, job.age()-outcome.Ran)
		c.pendingEvents = append(c.pendingEvents, job.event(weir.EventStarted))
	}
	c.finish(job, outcome)
	c.endings = append(c.endings, u.ending(job))
	if len(u.Costs) > 0 {
		for limit, cost := range u.Costs {
			u.Costs[limit] = min(max(0, cost), store.MaxCost)
		}
		c.corrections = append(c.corrections, gate.Ending{Job: job.gated(), Corrected: u.Costs})
	}
	if c.lease.Prefetch > 0 {
		c.ended = append(c.ended, endedRun{claim: job, ran: outcome.Ran})
	}
	if u.Status == statusRunning || u.Status == statusWaiting { // It is the relay that has ended the attempt.
		c.stops = append(c.stops, Stop{Claim: u.Claim, Reason: stopLost})
	}
}
