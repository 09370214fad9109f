package postgres

import (
	"testing"
	"time"
)

func TestPollsSlowDownUnderAStreamUnlessCommitsAreSilent(t *testing.T) {
	now := time.Now()
	var p pace
	expectAfter := func(what string, signals int, notified, foundSilent bool, want time.Duration) {
		t.Helper()
		for range 20 {
			p.polled(now, signals, notified, foundSilent)
		}
		if got := p.afterNotification(now); got != want {
			t.Errorf("%s: a poll follows a notification after %v, want %v", what, got, want)
		}
	}
	expectAfter("a stream", 40, true, false, busyGap)
	expectAfter("a stream with silent commits", 40, true, true, silentGap)
	expectAfter("many queues", 1000, true, true, 1000*gapPerSignal)
	expectAfter("quiet again", 1, false, false, quickPoll)
	if p.interval != slowPoll {
		t.Errorf("while all is quiet, polls are %v apart, want %v", p.interval, slowPoll)
	}
}
