package weir

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/weir/weir/internal/dispatch"
	"github.com/weir/weir/internal/store"
)

// exchanges makes the desk's calls of the store, one at a time, until the desk
// is done, the store is of no more use, or ctx ends.
func (s *shift) exchanges(ctx context.Context) error {
	var outage error
	for {
		s.mu.Lock()
		done, unrecorded := s.desk.Done(), s.desk.Unrecorded()
		if done || ctx.Err() != nil {
			s.mu.Unlock()
			return unrecordedError(unrecorded, outage)
		}
		req, at := s.desk.Plan(time.Now())
		s.mu.Unlock()
		if req == nil {
			pause(ctx, time.Until(at), s.news)
			continue
		}

		err := s.exchange(ctx, req)
		switch log := s.client.config.Logger; {
		case isFatal(err):
			return fmt.Errorf("the worker cannot go on: %w", err)
		case err != nil && outage == nil:
			log.Warn("cannot reach the store; starting no jobs until it answers", "error", err)
		case err == nil && outage != nil:
			log.Info("the store answers again")
		}
		outage = err
	}
}

// exchange makes one call, and acts on its reply.
func (s *shift) exchange(ctx context.Context, req *store.Request) error {
	ctx, cancel := context.WithTimeout(ctx, s.config.Deadline())
	defer cancel()
	reply, err := s.client.store.Exchange(ctx, req)

	s.mu.Lock()
	now := time.Now()
	if err != nil {
		s.desk.Fail(now)
		s.mu.Unlock()
		return err
	}
	settled := s.desk.Receive(req, reply, now)
	s.launch(now)
	s.mu.Unlock()

	if reply.LeaseLost && !req.Close {
		s.client.config.Logger.Warn("the lease ran out; stopping its jobs and taking a new one", "lease", s.config.Lease)
	}
	for _, j := range settled {
		s.announce(j)
	}
	return nil
}

// announce sends the event for a job that the worker is done with.
func (s *shift) announce(j *dispatch.Job) {
	end, ran := j.Note.(*ending)
	if !ran {
		return
	}
	event := end.event
	if j.Lost {
		event = EventLost
	}
	s.client.emit(event, j.ID, &j.Body, Event{
		Attempt: j.Spent + 1, Waited: j.Waited, Ran: j.Outcome.Ran, Delay: j.Outcome.Delay, Err: end.err,
	})
}

func isFatal(err error) bool {
	return errors.Is(err, store.ErrClosed) || errors.Is(err, store.ErrNewerFormat)
}

func unrecordedError(jobs int, outage error) error {
	if jobs == 0 {
		return nil
	}
	return errors.Join(fmt.Errorf("the outcomes of %d jobs were not recorded, so they will run again", jobs), outage)
}
