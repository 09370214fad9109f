package store

import (
	"strings"
	"sync"
)

// Topic is a sort of change to a queue.
type Topic string

// The topics.
const (
	// Work says that workers should look: a job became ready or was scheduled,
	// a pause ended, a permit was freed, or a running job is to stop. A store may
	// leave out the notice for a job that joins other jobs in its lane.
	Work Topic = "work"
	// Ended says that a job has finished or been deleted.
	Ended Topic = "ended"
)

// Notice hints that a queue has changed.
type Notice struct {
	Topic Topic
	Queue string
}

// Watchers delivers notices to the callbacks that one process has registered with
// [Store.Watch]. The zero value is ready to use.
type Watchers struct {
	mu  sync.RWMutex
	all map[Notice]callbackSet
}

// callbackSet holds callbacks by address, since functions cannot be compared.
type callbackSet map[*func(queue string)]struct{}

// Watch implements [Store.Watch].
func (w *Watchers) Watch(topic Topic, queues []string, notify func(queue string)) (stop func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.all == nil {
		w.all = map[Notice]callbackSet{}
	}
	for _, queue := range queues {
		n := Notice{Topic: topic, Queue: queue}
		if w.all[n] == nil {
			w.all[n] = callbackSet{}
		}
		w.all[n][&notify] = struct{}{}
	}
	return func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		for _, queue := range queues {
			n := Notice{Topic: topic, Queue: queue}
			delete(w.all[n], &notify)
			if len(w.all[n]) == 0 {
				delete(w.all, n)
			}
		}
	}
}

// Wanted returns the notices that anyone is watching for, in no order.
func (w *Watchers) Wanted() (notices []Notice) {
	w.mu.RLock()
	defer w.mu.RUnlock()
	for n := range w.all {
		notices = append(notices, n)
	}
	return notices
}

// Any reports whether anyone is watching.
func (w *Watchers) Any() bool {
	w.mu.RLock()
	defer w.mu.RUnlock()
	return len(w.all) > 0
}

// AnyOn reports whether anyone is watching a topic.
func (w *Watchers) AnyOn(topic Topic) bool {
	w.mu.RLock()
	defer w.mu.RUnlock()
	for n := range w.all {
		if n.Topic == topic {
			return true
		}
	}
	return false
}

// Notify calls the callbacks that watch for the notices, and reports whether there were any.
func (w *Watchers) Notify(notices ...Notice) (delivered bool) {
	w.mu.RLock()
	defer w.mu.RUnlock()
	for _, n := range notices {
		for notify := range w.all[n] {
			(*notify)(n.Queue)
			delivered = true
		}
	}
	return delivered
}

// Announce is [Watchers.Notify] for notices that a server has written as "topic queue".
func (w *Watchers) Announce(notices ...string) {
	for _, n := range notices {
		topic, queue, _ := strings.Cut(n, " ")
		w.Notify(Notice{Topic: Topic(topic), Queue: queue})
	}
}

// Changes is [Store.Watch] with a channel. Notices that arrive while the receiver is busy
// are merged into one.
func Changes(s Store, topic Topic, queues []string) (changed <-chan struct{}, stop func()) {
	c := make(chan struct{}, 1)
	stop = s.Watch(topic, queues, func(string) {
		select {
		case c <- struct{}{}:
		default:
		}
	})
	return c, stop
}
