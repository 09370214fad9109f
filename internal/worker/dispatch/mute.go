package dispatch

import "time"

// A hint wakes every worker, and costs the store something for each of them. A worker that gathers
// steadily has little use for hints. So it mutes them, and asks all its queues after each gathering.
const (
	// A mute lasts for muteFor. The worker then listens through one gathering, to learn whether it is still busy.
	muteFor = 3 * time.Second
	// It ends sooner if quietGatherings in a row bring no job, and they took at least idleAfter.
	quietGatherings = 2
	// It also ends when a backlog appears, since a hint may then tell of a more deserving job. The worker
	// then listens for at least listenAfterBacklog.
	listenAfterBacklog = time.Second

	// A hint costs about as much as asking queuesPerHint idle queues.
	queuesPerHint = 8
)

// mute is the state of a worker that does not listen for hints. The zero value is that of one that does.
type mute struct {
	askAt   time.Time // when to ask all queues next; zero while the worker listens
	askedAt time.Time // when it last did
	until   time.Time // when the mute ends or, while the worker listens, when the next may begin

	claimedAt time.Time // when a job last arrived
	quiet     int       // how many gatherings have ended since then
}

func (m *mute) isOn() bool { return !m.askAt.IsZero() }

func (m *mute) isDue(now time.Time) bool { return m.isOn() && !now.Before(m.askAt) }

func (m *mute) recordClaims(now time.Time) {
	m.claimedAt = now
	m.quiet = 0
}

// Listens reports whether the worker wants hints. The answer can change with every Plan.
func (d *Dispatcher) Listens() bool { return !d.mute.isOn() }

// beginMute mutes hints, if that is cheaper than hearing them.
func (d *Dispatcher) beginMute(now time.Time) {
	g := &d.gatherer
	isCheaper := time.Duration(len(d.queues))*g.interval <= queuesPerHint*g.length(&d.lease)
	if isCheaper && !now.Before(d.mute.until) {
		askAt := g.nextExchangeAt(&d.lease, mutedJitter)
		d.mute = mute{askAt: askAt, askedAt: now, until: now.Add(muteFor), claimedAt: now}
	}
}

// continueMute is called when a muted worker asks all its queues. It sets when to ask next, or ends the mute.
func (d *Dispatcher) continueMute(now time.Time) {
	m := &d.mute
	isQuiet := m.quiet >= quietGatherings && now.Sub(m.claimedAt) >= idleAfter
	switch {
	case d.anyQueueReady() || !d.takesJobs():
		*m = mute{until: now.Add(listenAfterBacklog)}
	case isQuiet || !now.Before(m.until):
		*m = mute{}
		d.gatherer.hintedAt = now // The hints that it has not heard are no silence.
	default:
		m.askAt = d.gatherer.nextExchangeAt(&d.lease, mutedJitter)
		m.askedAt = now
		m.quiet++
	}
}
