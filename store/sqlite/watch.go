package sqlite

import (
	"time"

	"github.com/weir/weir/internal/store"
)

// watchEvery is how often a process that has watchers looks for others' commits.
const watchEvery = 4 * time.Millisecond

// watch tells this process of commits. Its own are told as they happen. For
// the others the writer polls data_version, which reads only shared memory and
// ignores the connection's own commits; the queues' signals then say what changed.
type watch struct {
	store.Watchers
	joined chan struct{} // there is a new watcher

	// The writer's goroutine owns these.
	ticker      *time.Ticker
	dataVersion int64
	lastSignal  int64
}

func (e *engine) Watch(notify func(store.Notice)) (stop func()) {
	stop = e.writer.Watch(notify)
	select {
	case e.writer.joined <- struct{}{}:
	default:
	}
	return stop
}

func (w *watch) startPolling() {
	if w.ticker == nil {
		w.ticker = time.NewTicker(watchEvery)
	}
}

func (w *watch) stopPolling() {
	if w.ticker != nil {
		w.ticker.Stop()
		w.ticker = nil
	}
}

func (w *watch) ticks() <-chan time.Time {
	if w.ticker == nil {
		return nil
	}
	return w.ticker.C
}

func (w *watch) poll(s *session) {
	if !w.Any() {
		w.stopPolling()
		return
	}
	version, last := w.dataVersion, w.lastSignal
	var notices []store.Notice
	if s.row("data_version", nil, &version); version != w.dataVersion {
		var queue string
		var work, ended int64
		for range s.rows("signals_since", args{"seen": w.lastSignal}, &queue, &work, &ended) {
			notices = append(notices, store.Notice{Queue: queue, Work: work > w.lastSignal, Ended: ended > w.lastSignal})
			last = max(last, work, ended)
		}
	}
	if s.takeErr() == nil { // otherwise the next poll tries again
		w.dataVersion, w.lastSignal = version, last
		w.Notify(notices...)
	}
}
