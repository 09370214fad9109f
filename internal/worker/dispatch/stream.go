package dispatch

import "time"

const (
	// A stream is busy while hints come less than busyInterval apart, on average over about smoothingHints.
	busyInterval   = 12 * time.Millisecond
	smoothingHints = 16
	// Hints for one queue within repeatWithin count as one. A store can repeat a notice.
	repeatWithin = 2 * time.Millisecond
	// Hints that follow each other within burstWithin count as at most maxBurst. Many are for one change.
	burstWithin = 100 * time.Microsecond
	maxBurst    = 6
	// After a silence of idleAfter the next hint is followed at once, however busy the worker was.
	idleAfter = 100 * time.Millisecond
)

// Producers that wait for their jobs send no more meanwhile, so gathering would only slow them down.
// A worker sees signs of them in two ways.
const (
	// A gathering ends in a lull of shortLull average intervals, or has no hint after its first quarter.
	// A lull of longLull intervals cuts it short.
	shortLull = 3
	longLull  = 6
	// Or hints come maxSlowdown times as far apart as they did before the worker began to gather.
	maxSlowdown = 2

	// Each gathering with such a sign adds 1 to the worker's doubt, and any other takes 1 away. At maxDoubt
	// the worker does not gather for restLength. At minDoubt it takes the stream for steady.
	maxDoubt   = 4
	minDoubt   = -4
	restLength = time.Second
)

// stream is what a worker knows about the pace at which its hints come.
type stream struct {
	hintedAt time.Time
	burst    int           // how many hints have come together up to then
	interval time.Duration // the average time between hints

	// These describe the latest spell in which the worker followed hints at once.
	promptSince    time.Time
	promptHints    int
	promptInterval time.Duration // the average time between them; 0 until the spell has ended

	hasHadJobs bool // the latest gathering has brought jobs
	doubt      int
	restUntil  time.Time // the stream does not count as busy before this
}

func (s *stream) recordHint(now time.Time) {
	since := now.Sub(s.hintedAt)
	s.hintedAt = now
	if since >= idleAfter {
		s.interval = 2 * busyInterval
		s.beginPromptSpell(now)
		return
	}
	if since >= burstWithin {
		s.burst = 0
	}
	s.burst++
	if s.burst > maxBurst {
		return
	}

	s.interval += (since - s.interval) / smoothingHints
	s.promptHints++
	if s.promptInterval == 0 && s.isBusy(now) {
		s.promptInterval = max(burstWithin, now.Sub(s.promptSince)/time.Duration(s.promptHints))
		s.interval = min(s.interval, s.promptInterval)
	}
}

func (s *stream) beginPromptSpell(now time.Time) {
	s.promptSince = now
	s.promptHints = 0
	s.promptInterval = 0
}

// isQuick reports whether hints are coming quickly enough to gather.
func (s *stream) isQuick(now time.Time) bool {
	return s.interval < busyInterval && now.Sub(s.hintedAt) < idleAfter
}

// isBusy reports whether the worker is to gather them.
func (s *stream) isBusy(now time.Time) bool { return s.isQuick(now) && !now.Before(s.restUntil) }

// longLullAt returns when a gathering is to be cut short, unless another hint comes.
func (s *stream) longLullAt() time.Time { return s.hintedAt.Add(longLull * s.interval) }

// recordGathering judges a gathering of some length that ends now, and reports whether the stream is steady.
func (s *stream) recordGathering(length time.Duration, now time.Time) (isSteady bool) {
	endsInLull := now.Sub(s.hintedAt) >= min(shortLull*s.interval, length*3/4)
	hasSlowedDown := s.promptInterval > 0 && s.interval > maxSlowdown*s.promptInterval
	if !endsInLull && !hasSlowedDown {
		if s.hasHadJobs { // A worker that gets no jobs delays none, and so learns nothing.
			s.doubt = max(minDoubt, s.doubt-1)
		}
		return s.doubt == minDoubt
	}

	s.doubt++
	if s.doubt >= maxDoubt {
		s.doubt = 0
		s.restUntil = now.Add(restLength)
		s.beginPromptSpell(now)
	}
	return false
}
