package relay

import (
	"context"
	"strings"
	"sync"
	"time"

	"github.com/weir/weir/internal/store"
)

const (
	// One worker of a line looks this often, in case notices are lost.
	pollEvery = time.Second
	// A line that has emptied stays for this long, since its workers mostly come back.
	keepEmpty = 10 * time.Second
)

// lobby is where idle workers wait. Those of the same queues form a line, and take turns
// to look for jobs, one at a time. So the store has as much to do for thousands as for one.
type lobby struct {
	stopping context.Context
	store    store.Store

	mu    sync.Mutex
	lines map[string]*line
}

type line struct {
	turns   chan turn
	waiting int // under the lobby's lock
}

// turn is one worker's to look. It answers with how soon the next should.
type turn chan time.Duration

func (l *lobby) join(queues []string) *line {
	l.mu.Lock()
	defer l.mu.Unlock()
	name := strings.Join(queues, "\n")
	if l.lines[name] == nil {
		l.lines[name] = &line{turns: make(chan turn)}
		go l.usher(name, l.lines[name], queues)
	}
	l.lines[name].waiting++
	return l.lines[name]
}

func (l *lobby) leave(from *line) {
	l.mu.Lock()
	defer l.mu.Unlock()
	from.waiting--
}

// dissolve ends a line if nobody is in it.
func (l *lobby) dissolve(name string) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	empty := l.lines[name].waiting == 0
	if empty {
		delete(l.lines, name)
	}
	return empty
}

// usher gives out a line's turns: one at first, for what came before it watched, and then for each notice.
func (l *lobby) usher(name string, ln *line, queues []string) {
	changed, stop := store.Changes(l.store, store.Work, queues)
	defer stop()
	for t := make(turn, 1); ; {
		select {
		case ln.turns <- t:
		case <-time.After(keepEmpty):
			if l.dissolve(name) {
				return
			}
			continue
		case <-l.stopping.Done():
			return
		}
		select {
		case <-time.After(<-t):
		case <-changed:
		case <-l.stopping.Done():
		}
	}
}
