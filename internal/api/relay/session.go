package relay

import (
	"crypto/sha256"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weir/weir/internal/store"
	"github.com/weir/weir/internal/worker/gate"
	"github.com/weir/weir/internal/worker/share"
)

const (
	// A session's size is about the most lanes that its planner keeps: one for each slot,
	// lanesPerQueue for each queue, and idleLanes.
	lanesPerQueue = 16
	idleLanes     = 64
	// maxSessionSize bounds the total size of a server's sessions, to a few tens of megabytes.
	maxSessionSize = 100_000
	// A session is dropped once its worker has been neither given jobs nor seen running any for keepSessionFor.
	keepSessionFor = time.Minute
)

// session is what a server remembers of a worker's shares between its requests. It is only a cache. Each request
// says which jobs the worker runs, so a new session keeps the reserve, and divides the slots to within one. What it
// lacks is the time that each key has had, which settles the rest.
type session struct {
	size       int
	prefetches bool
	usedAt     time.Time // guarded by sessions.mu

	gate atomic.Pointer[gate.Gate] // nil while a request has it

	// mu guards the other fields, since a request that the worker has given up on may still be served.
	mu      sync.Mutex
	planner *share.Planner
	queues  map[string]*share.Queue
	holds   map[store.ClaimRef]*share.Hold
}

func newSession(l *lease) *session {
	slots := l.Worker.Concurrency
	s := &session{
		size:       slots + lanesPerQueue*len(l.Worker.Queues) + idleLanes,
		prefetches: l.Prefetch > 0,
		planner:    share.New(share.Config{Slots: slots, Reserve: l.reserve(), IdleLanes: idleLanes}),
		queues:     map[string]*share.Queue{},
		holds:      map[store.ClaimRef]*share.Hold{},
	}
	for _, name := range l.Worker.Queues {
		s.queues[name] = s.planner.AddQueue()
	}
	return s
}

// syncHolds makes the planner agree with the jobs that the worker is running. The caller holds the lock.
func (s *session) syncHolds(running map[store.ClaimRef]*run, now time.Time) {
	for ref, hold := range s.holds {
		if running[ref] != nil {
			continue
		}
		if s.prefetches {
			hold.Cancel() // It never ran, or another server has heard how long: see [call.chargeEnded].
		} else {
			hold.End(false, now)
		}
		delete(s.holds, ref)
	}
	for ref, r := range running {
		q := s.queues[ref.Queue]
		if q != nil && !r.isWaiting && s.holds[ref] == nil {
			// Most sealed claims have no priority. That only sends the job's charge astray if it is not the default.
			s.holds[ref] = &share.Hold{}
			q.Lane(r.Key, r.Priority).Start(s.holds[ref], now)
		}
	}
}

// sessions has the sessions of a server's workers. The zero value is ready to use.
type sessions struct {
	mu      sync.Mutex
	byLease map[sessionName]*session
	size    int
	sweptAt time.Time
}

// sessionName identifies a lease together with all that its session is built from, since a worker can forge a lease.
type sessionName struct {
	lease      int64
	slots      int
	reserve    int
	prefetches bool
	queues     [sha256.Size]byte
}

func (l *lease) sessionName() sessionName {
	return sessionName{
		lease:      l.ID,
		slots:      l.Worker.Concurrency,
		reserve:    l.reserve(),
		prefetches: l.Prefetch > 0,
		queues:     sha256.Sum256([]byte(strings.Join(l.Worker.Queues, "\n"))),
	}
}

// get returns a worker's session, or a new one that is not kept yet.
func (all *sessions) get(l *lease) *session {
	all.mu.Lock()
	defer all.mu.Unlock()
	if s := all.byLease[l.sessionName()]; s != nil {
		return s
	}
	return newSession(l)
}

// takeGate removes and returns the gate of a worker's session. It returns nil if there is none.
func (all *sessions) takeGate(l *lease) *gate.Gate {
	all.mu.Lock()
	defer all.mu.Unlock()
	if s := all.byLease[l.sessionName()]; s != nil {
		return s.gate.Swap(nil)
	}
	return nil
}

// keep remembers the session of a worker that has jobs, if there is room for it.
func (all *sessions) keep(l *lease, s *session) {
	all.mu.Lock()
	defer all.mu.Unlock()
	now := time.Now()
	s.usedAt = now
	if now.Sub(all.sweptAt) >= keepSessionFor {
		all.sweep(now)
	}
	name := l.sessionName()
	if all.byLease[name] != nil || all.size+s.size > maxSessionSize {
		return
	}
	if all.byLease == nil {
		all.byLease = map[sessionName]*session{}
	}
	all.byLease[name] = s
	all.size += s.size
}

func (all *sessions) sweep(now time.Time) {
	all.sweptAt = now
	for name, s := range all.byLease {
		if now.Sub(s.usedAt) >= keepSessionFor {
			delete(all.byLease, name)
			all.size -= s.size
		}
	}
}
