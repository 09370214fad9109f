package postgres

import "time"

const (
	// One notification can stand for other commits, which are a moment behind it. So a poll follows quickPoll after a
	// notification. The interval between polls then grows by pollBackoff, up to slowPoll, while all is quiet.
	quickPoll   = 5 * time.Millisecond
	slowPoll    = time.Second
	pollBackoff = 4

	// Under a stream of notifications the least gap between polls doubles, up to busyGap. It stays within silentGap
	// while polls find commits that sent no notification.
	busyGap   = 200 * time.Millisecond
	silentGap = 50 * time.Millisecond

	// gapPerSignal keeps the polls of very many queues to a small part of the server's time.
	gapPerSignal = 250 * time.Microsecond

	// pollWithoutListen is how often a process that has watchers polls if it cannot use LISTEN.
	pollWithoutListen = 50 * time.Millisecond
)

// pace decides when a listener polls. The zero value is ready for the first poll.
type pace struct {
	polledAt time.Time
	interval time.Duration // from the last poll to the next, if no notification comes
	gap      time.Duration // the least time from the last poll to the next
}

// polled records a poll of some signals. notified says that a notification had come since the poll before.
func (p *pace) polled(now time.Time, signals int, notified, foundSilent bool) {
	p.polledAt = now
	switch {
	case !notified:
		p.gap = quickPoll
	case foundSilent:
		p.gap = min(2*p.gap, silentGap)
	default:
		p.gap = min(2*p.gap, busyGap)
	}
	p.gap = max(p.gap, min(time.Duration(signals)*gapPerSignal, slowPoll))

	if notified {
		p.interval = quickPoll
	}
	p.interval = max(p.gap, min(pollBackoff*p.interval, slowPoll))
}

// hurry makes the next polls follow each other quickly.
func (p *pace) hurry() { p.interval = 0 }

// afterNotification returns how long to wait for the next poll, once a notification has come.
func (p *pace) afterNotification(now time.Time) time.Duration {
	return max(quickPoll, p.polledAt.Add(p.gap).Sub(now))
}

// withoutListen returns how long to wait for the next poll if no notification can come.
func (p *pace) withoutListen() time.Duration { return max(pollWithoutListen, p.gap) }
