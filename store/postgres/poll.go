package postgres

import (
	"context"
	"slices"
	"time"

	"github.com/weir/weir/internal/store"
)

const (
	// pollTimeout is how long a poll may take before its connection counts as dead.
	pollTimeout = 5 * time.Second
	// manySignals is the number of signals from which it pays to ask first whether anything at all has changed.
	manySignals = 100
)

// signal is what weir.signals returns for a topic of a queue.
type signal struct {
	changes   int64
	additions int64 // 0 while no job waits
}

// isNewsAfter reports whether a signal calls for a notice, given its earlier value.
func (s signal) isNewsAfter(earlier signal) bool {
	return s.changes != earlier.changes || (s.additions != earlier.additions && s.additions != 0)
}

// poll sends the notices whose signals have news, or have not been read before.
func (l *listener) poll(ctx context.Context, wanted []store.Notice) error {
	ctx, cancel := context.WithTimeout(ctx, pollTimeout)
	defer cancel()
	if err := l.subscribe(ctx, wanted); err != nil {
		return err
	}
	unchanged, err := l.checkDraws(ctx, wanted)
	if err != nil {
		return err
	}
	foundSilent := false
	if !unchanged {
		foundSilent, err = l.readSignals(ctx, wanted)
		if err != nil {
			return err
		}
	}
	l.pace.polled(time.Now(), len(wanted), len(l.heard) > 0, foundSilent)
	return nil
}

// checkDraws reports whether all the wanted signals are sure to be as they were last read.
func (l *listener) checkDraws(ctx context.Context, wanted []store.Notice) (unchanged bool, err error) {
	known := l.draws
	l.draws = nil
	if len(wanted) < manySignals || len(l.heard) > 0 {
		return false, nil
	}
	if err := l.ask(ctx, call("settled_draws", known), &l.draws); err != nil {
		return false, err
	}
	if known == nil || l.draws == nil || *known != *l.draws {
		return false, nil
	}
	isNew := func(n store.Notice) bool {
		_, read := l.signals[n]
		return !read
	}
	return len(wanted) == len(l.signals) && !slices.ContainsFunc(wanted, isNew), nil
}

// readSignals reads the wanted signals, and sends their notices. It reports whether any had news of which no
// notification had told.
func (l *listener) readSignals(ctx context.Context, wanted []store.Notice) (foundSilent bool, err error) {
	var topics, queues []string
	for _, n := range wanted {
		topics = append(topics, string(n.Topic))
		queues = append(queues, n.Queue)
	}
	var changes, additions []int64
	if err := l.ask(ctx, call("signals", topics, queues), &changes, &additions); err != nil {
		return false, err
	}
	before := l.signals
	l.signals = make(map[store.Notice]signal, len(wanted))
	for i, n := range wanted {
		now := signal{changes: changes[i], additions: additions[i]}
		l.signals[n] = now
		earlier, read := before[n]
		if read && !now.isNewsAfter(earlier) {
			continue
		}
		l.Notify(n)
		if !l.heard[string(n.Topic)+" "+n.Queue] {
			foundSilent = true
		}
	}
	return foundSilent, nil
}
