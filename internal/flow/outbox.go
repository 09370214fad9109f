package flow

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/weir/weir/internal/store"
	"github.com/weir/weir/internal/timing"
)

const (
	// pollInterval is how often a worker looks for the messages that other processes have caused.
	pollInterval = time.Second
	// After a pass, a worker rests for restFactor times as long as the pass took, and at most for maxRest.
	// Messages then pile up a little, and are cheaper to deal with together.
	restFactor = 4
	maxRest    = 20 * time.Millisecond
	// maxConflictRest is the longest that a worker rests after another has beaten it to some messages.
	maxConflictRest = 40 * time.Millisecond
	// roundTimeout bounds the time from reading a message to the last write that follows from it.
	roundTimeout = 30 * time.Second
	// nudgeTimeout bounds what a process with no worker does about its own changes.
	nudgeTimeout = 250 * time.Millisecond
	// maxLatePasses is how often a settling goes on for messages that were written after it began. Those
	// may follow from the earlier ones, but on a busy store there is no end to them.
	maxLatePasses = 100
)

// Run implements [Service].
func (e *Engine) Run(ctx context.Context, report func(error)) {
	woken, stop := e.listen()
	defer stop()
	expireAt := time.Now()
	for ctx.Err() == nil {
		began := time.Now()
		p, err := e.pass(ctx, store.OutboxPrefix)
		if err == nil && !began.Before(expireAt) {
			expireAt = began.Add(expireInterval)
			err = e.expireGroups(ctx)
		}
		report(ignoreConflict(err))

		switch {
		case errors.Is(err, store.ErrConflict):
			rest(ctx, rand.N(maxConflictRest), nil)
		case err != nil:
			rest(ctx, pollInterval, nil)
		case p.done == 0:
			rest(ctx, pollInterval, woken)
		case p.done < store.MaxPage/2:
			rest(ctx, min(restFactor*time.Since(began), maxRest), nil)
		}
	}
}

func rest(ctx context.Context, d time.Duration, woken <-chan struct{}) {
	select {
	case <-time.After(d):
	case <-woken:
	case <-ctx.Done():
	}
}

// ignoreConflict drops the error which says that another process has done the work.
func ignoreConflict(err error) error {
	if errors.Is(err, store.ErrConflict) {
		return nil
	}
	return err
}

// Nudge implements [Service].
func (e *Engine) Nudge(ctx context.Context) {
	if e.wake() || e.cannotNudge.Load() {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, nudgeTimeout)
	defer cancel()
	if err := e.Settle(ctx); err != nil && ctx.Err() == nil {
		e.cannotNudge.Store(true) // Most likely it has only a producer's rights. Workers do the same within a second.
	}
}

// Settle implements [Service].
func (e *Engine) Settle(ctx context.Context) error { return e.settle(ctx, store.OutboxPrefix) }

// SettleKey implements [Service].
func (e *Engine) SettleKey(ctx context.Context, key string) error {
	// A link can lead to other messages, and those to a group's. A group that is done leads to others again.
	for _, topics := range []string{labelTopics, linkTopics, otherTopics, groupTopics, otherTopics} {
		if err := e.settle(ctx, store.OutboxPrefix+topics+hash(key)); err != nil {
			return err
		}
	}
	return nil
}

// Link implements [Service].
func (e *Engine) Link(ctx context.Context) error {
	if err := e.catchUp(ctx, store.OutboxPrefix+labelTopics); err != nil {
		return err
	}
	return e.catchUp(ctx, store.OutboxPrefix+linkTopics)
}

// catchUp is like settle, but stops after a short pass, since new messages may keep coming.
func (e *Engine) catchUp(ctx context.Context, prefix string) error {
	for {
		p, err := e.pass(ctx, prefix)
		if !errors.Is(err, store.ErrConflict) && (err != nil || p.done < store.MaxPage/2) {
			return err
		}
	}
}

// settle makes passes over the messages whose names have a prefix, until one finds nothing to do.
func (e *Engine) settle(ctx context.Context, prefix string) error {
	var began time.Time
	for latePasses := 0; latePasses < maxLatePasses; {
		p, err := e.pass(ctx, prefix)
		if !errors.Is(err, store.ErrConflict) && (err != nil || p.done == 0) {
			return err
		}
		began = cmp.Or(began, p.now)
		if p.oldest.After(began) {
			latePasses++
		}
	}
	return nil
}

// progress is what a pass has found and done.
type progress struct {
	now    time.Time // the store's time at its start
	oldest time.Time // when the oldest message that it has read was written
	done   int       // how many messages it has dealt with
}

// pass deals with some of the messages of each key, among those whose names have a prefix. Every page starts
// where a topic does, so a job's messages are dealt with in order. A page that fails does not keep the pass from
// the later ones.
func (e *Engine) pass(ctx context.Context, prefix string) (p progress, firstErr error) {
	filter := store.RecordFilter{Prefix: prefix, Limit: store.MaxPage}
	for previousTopic := ""; ; {
		r := round{Engine: e}
		lastTopic, err := r.run(ctx, filter)
		p.now = cmp.Or(p.now, r.now)
		p.oldest = timing.Earliest(p.oldest, r.oldest)
		p.done += int(r.done.Load())
		firstErr = cmp.Or(firstErr, err)
		if lastTopic == "" {
			return p, firstErr
		}

		// A key that has filled a second page with its groups waits for the next pass.
		filter.After = store.OutboxOf(lastTopic) + "\x7f"
		if ownerOf(lastTopic) == ownerOf(previousTopic) && r.done.Load() > 0 {
			filter.After = store.OutboxPrefix + ownerOf(lastTopic) + "\x7f"
		}
		previousTopic = lastTopic
	}
}

// message is a message of the outbox, with its instruction.
type message struct {
	store.Message
	instruction
	record *store.Record
}

func readMessage(record *store.Record) (*message, error) {
	m := &message{record: record}
	var err error
	m.Message, err = store.ReadMessage(record)
	if err != nil {
		return nil, err
	}
	if _, err := Unpack(m.Data, &m.instruction); err != nil {
		return nil, fmt.Errorf("the message %q: %w", record.Name, err)
	}
	return m, nil
}

// acknowledgement returns the swap that deletes the message.
func (m *message) acknowledgement() store.Swap { return deletion(*m.record) }

func deletion(record store.Record) store.Swap {
	record.Value = nil
	return record.Next()
}

// newMessage returns the record of a message that this package writes itself, in the partition of a queue.
func newMessage(topic, queue string, i instruction, now time.Time) store.Record {
	post := store.Post{Topic: topic, Data: encode(i)}
	m := post.Message(0, now)
	return store.Record{
		Name:    fmt.Sprintf("%s~%016x", store.OutboxOf(topic), rand.Uint64()),
		Queue:   queue,
		Version: store.MessageVersion,
		Value:   m.Encode(),
	}
}
