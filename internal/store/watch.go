package store

import "sync"

// Notice hints that a queue has changed.
type Notice struct {
	Queue string
	// Work says that workers should look: a job became ready or was scheduled,
	// a pause ended, or a running job is to stop.
	Work bool
	// Ended says that a job has finished or been deleted.
	Ended bool
}

// Watchers is the in-process half of [Store.Watch]. The zero value is ready.
type Watchers struct {
	mu  sync.RWMutex
	all map[*func(Notice)]struct{}
}

// Watch implements [Store.Watch].
func (w *Watchers) Watch(notify func(Notice)) (stop func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.all == nil {
		w.all = make(map[*func(Notice)]struct{})
	}
	w.all[&notify] = struct{}{}
	return func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		delete(w.all, &notify)
	}
}

// Any reports whether anyone is watching.
func (w *Watchers) Any() bool {
	w.mu.RLock()
	defer w.mu.RUnlock()
	return len(w.all) > 0
}

// Notify tells every watcher.
func (w *Watchers) Notify(notices ...Notice) {
	w.mu.RLock()
	defer w.mu.RUnlock()
	for notify := range w.all {
		for _, n := range notices {
			(*notify)(n)
		}
	}
}
