package sqlite

import (
	"time"

	"github.com/weir/weir/internal/store"
)

const (
	// fixedPoll is how often a process that has watchers polls if it has no inotify.
	fixedPoll = 4 * time.Millisecond

	// inotify reports the first write of a commit, but the commit shows only after its sync.
	// So after a write the polls start at fastestPoll, and slow down to slowestPoll while all is quiet.
	fastestPoll = 250 * time.Microsecond
	slowestPoll = time.Second
	// They slow down by pollBackoff each time, or by quietBackoff if they are unlikely to find anything. That is so
	// once they are longestSync apart, and after a write of the process's own.
	pollBackoff  = 2
	quietBackoff = 8
	longestSync  = 128 * time.Millisecond
	// A write that is reported within ownWriteWithin of the process's own commit is taken for that.
	ownWriteWithin = 500 * time.Microsecond

	// Following each commit takes several wake-ups, which are wasted on a worker that is busy or is gathering
	// its notices. So the poll after a notice comes only after relaxedPoll, and inotify is left off. That ends
	// when a poll has no notice to give, or when the process answers a notice with a call within promptCall.
	relaxedPoll = 8 * time.Millisecond
	promptCall  = time.Millisecond
)

// commitWatcher notifies this process's watchers of the commits of other connections. The
// writer notifies them of its own commits directly.
//
// It polls PRAGMA data_version, which reads only shared memory and ignores the connection's own
// commits. When that has changed, the signal numbers in weir_queue say which queues are affected.
type commitWatcher struct {
	store.Watchers
	watcherAdded chan struct{}

	// The writer's goroutine owns these fields.
	timer         *time.Timer // until the next poll; nil while nobody watches
	interval      time.Duration
	wal           *fileWatcher // nil if the system has no inotify to give
	notifiedAt    time.Time    // when the last poll notified a watcher; zero if it did not
	expectsCommit bool         // the write that inotify last reported may have been another process's
	dataVersion   int64        // at the last poll
	lastSignal    int64        // the highest signal number seen so far
}

func (e *engine) Watch(topic store.Topic, queues []string, notify func(string)) (stop func()) {
	stop = e.writer.Watch(topic, queues, notify)
	trySignal(e.writer.watcherAdded)
	return stop
}

// startPolling begins to look for commits, unless it does so already. An empty walPath means no inotify.
func (w *commitWatcher) startPolling(walPath string) {
	if w.timer == nil {
		w.timer = time.NewTimer(fastestPoll)
		w.interval = fastestPoll
	}
	if w.wal == nil && walPath != "" {
		w.wal = newFileWatcher(walPath)
	}
}

// pollEvents returns the channels that call for poll and for pollSoon. Either can be nil.
func (w *commitWatcher) pollEvents() (pollDue <-chan time.Time, walWritten <-chan struct{}) {
	if w.timer == nil {
		return nil, nil
	}
	if w.wal != nil {
		walWritten = w.wal.written
	}
	return w.timer.C, walWritten
}

// pollSoon goes back to the fastest polling, because a commit is on its way.
func (w *commitWatcher) pollSoon() {
	w.notifiedAt = time.Time{}
	w.expectsCommit = true
	w.interval = fastestPoll
	w.timer.Reset(w.interval)
}

// followWrite is called when inotify has reported a write. The process's own last transaction ended at committedAt.
func (w *commitWatcher) followWrite(committedAt time.Time) {
	if w.notifiedAt.IsZero() {
		w.pollSoon()
		w.expectsCommit = time.Since(committedAt) >= ownWriteWithin
	}
}

// followCall is called when a call of this process arrives. If it answers a notice, the next one is awaited too.
func (w *commitWatcher) followCall() {
	if time.Since(w.notifiedAt) < promptCall {
		w.pollSoon()
	}
}

// poll looks for commits and schedules the next poll. If nobody watches any more, it ends the polling.
func (w *commitWatcher) poll(s *session) {
	wasRelaxed := !w.notifiedAt.IsZero()
	w.notifiedAt = time.Time{}
	if !w.Any() {
		w.timer = nil
		return
	}

	notified := w.notifyOfCommits(s)
	switch {
	case w.wal == nil:
		w.interval = fixedPoll
	case notified:
		w.notifiedAt = time.Now()
		w.interval = relaxedPoll
	case !w.wal.arm():
		w.interval = fixedPoll
	case wasRelaxed:
		w.expectsCommit = true
		w.interval = relaxedPoll / 4 // inotify cannot report a commit that is being synced already
	case w.expectsCommit && w.interval < longestSync:
		w.interval *= pollBackoff
	default:
		w.interval = min(quietBackoff*w.interval, slowestPoll)
	}
	w.timer.Reset(w.interval)
}

// notifyOfCommits sends the notices of what other connections have committed since the last poll.
// It reports whether anyone was watching for them.
func (w *commitWatcher) notifyOfCommits(s *session) (notified bool) {
	dataVersion := w.dataVersion
	lastSignal := w.lastSignal
	var notices []store.Notice
	s.row("data_version", nil, &dataVersion)
	if dataVersion != w.dataVersion {
		var queue string
		var workSignal, endedSignal int64
		for range s.rows("signals_since", args{"seen": w.lastSignal}, &queue, &workSignal, &endedSignal) {
			if workSignal > w.lastSignal {
				notices = append(notices, store.Notice{Topic: store.Work, Queue: queue})
			}
			if endedSignal > w.lastSignal {
				notices = append(notices, store.Notice{Topic: store.Ended, Queue: queue})
			}
			lastSignal = max(lastSignal, workSignal, endedSignal)
		}
	}
	if s.takeErr() != nil {
		return false // the next poll tries again
	}
	w.dataVersion = dataVersion
	w.lastSignal = lastSignal
	return w.Notify(notices...)
}

func (w *commitWatcher) stopPolling() {
	if w.wal != nil {
		w.wal.close()
	}
}
