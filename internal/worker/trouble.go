package worker

import (
	"errors"
	"time"

	"github.com/weir/weir/internal/event/hook"
	"github.com/weir/weir/internal/store"
)

// reminderInterval is how often a worker repeats a warning about trouble that lasts.
const reminderInterval = time.Minute

// troubleLog logs what keeps a worker from starting jobs, without repeating itself at
// every exchange. It belongs to the goroutine that exchanges.
type troubleLog struct {
	log   hook.Log
	lease time.Duration

	outage         error // the error of the latest exchange
	hookWarnedAt   time.Time
	fullWarnedAt   time.Time
	snoozeWarnedAt time.Time
}

func (t *troubleLog) slowHook() {
	if time.Since(t.hookWarnedAt) >= reminderInterval {
		t.hookWarnedAt = time.Now()
		t.log.Warn("OnEvent is behind; starting no jobs until it catches up")
	}
}

// observe logs what has changed since the previous exchange.
func (t *troubleLog) observe(x exchange) {
	if x.err != nil {
		t.failure(x.err)
	} else {
		t.success(x)
	}
	t.outage = x.err
}

func (t *troubleLog) failure(err error) {
	cause := store.Cause(err)
	switch {
	case cause != nil && !errors.Is(t.outage, cause):
		t.log.Warn(cause.Error()+"; starting no jobs until it can be written", "error", err)
	case t.outage == nil:
		t.log.Warn("cannot reach the store; starting no jobs until it answers", "error", err)
	}
}

func (t *troubleLog) success(x exchange) {
	switch {
	case x.result.Reply.LeaseLost && !x.request.Close:
		t.log.Warn("the lease ran out; stopping its jobs and taking a new one", "lease", t.lease)
	case t.outage != nil:
		t.log.Info("the store answers again")
	}

	if err := x.result.SnoozeErr; err != nil && time.Since(t.snoozeWarnedAt) >= reminderInterval {
		t.snoozeWarnedAt = time.Now()
		t.log.Warn("cannot store a snooze; only this worker keeps to it so far", "error", err)
	}
	if time.Since(t.fullWarnedAt) < reminderInterval {
		return
	}
	for i, status := range x.result.Reply.Queues {
		if status.StoreFull {
			t.fullWarnedAt = time.Now()
			t.log.Warn("the store is full, so this queue's jobs wait; "+
				"delete finished jobs, keep fewer, or give the store more memory", "queue", x.request.Wants[i].Queue)
		}
	}
}
