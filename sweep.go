package weir

import (
	"context"
	"errors"
	"time"

	"github.com/weir/weir/internal/store"
)

// sweeps keeps the store in order until ctx ends. Once last is closed it
// finishes the sweep in progress, so that a worker which only ever drains still
// prunes all that is due.
func (s *shift) sweeps(ctx context.Context, last <-chan struct{}) {
	// A quarter of the lease, so that a quiet fleet is not taken for an outage.
	interval := min(time.Second, s.config.Lease/4)
	failing := false
	for ctx.Err() == nil {
		more, err := s.sweep(ctx, interval)
		if !failing && isOwnFault(ctx, err) {
			s.client.config.Logger.Warn("cannot sweep the store", "error", err)
		}
		if failing = err != nil; more {
			continue
		}
		if pause(ctx, interval, last); isClosed(last) {
			return
		}
	}
}

// isOwnFault reports whether an error of upkeep is worth logging. The exchanges tell of an outage.
func isOwnFault(ctx context.Context, err error) bool {
	return err != nil && ctx.Err() == nil && !errors.Is(err, context.DeadlineExceeded) && !isFatal(err)
}

func (s *shift) sweep(ctx context.Context, interval time.Duration) (more bool, err error) {
	ctx, cancel := context.WithTimeout(ctx, s.config.Deadline())
	defer cancel()
	swept, err := s.client.store.Sweep(ctx, store.SweepRequest{Interval: interval})
	for _, j := range swept.Stalled {
		s.client.emit(EventStalled, j.ID, &j.Body, Event{Attempt: j.Spent + 1})
		switch j.State {
		case store.Failed:
			s.client.emit(EventFailed, j.ID, &j.Body, Event{Err: errors.New(j.Error)})
		case store.Cancelled:
			s.client.emit(EventCancelled, j.ID, &j.Body, Event{})
		}
	}
	for _, j := range swept.Expired {
		s.client.emit(EventExpired, j.ID, &j.Body, Event{})
	}
	return swept.More, err
}
