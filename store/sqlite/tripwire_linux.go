package sqlite

import (
	"os"
	"sync/atomic"

	"golang.org/x/sys/unix"
)

// tripwire tells of the first write to a file after each time that it is armed.
// Being told of every write would slow a busy writer.
type tripwire struct {
	tripped chan struct{}

	path    string
	fd      int
	inotify *os.File
	armed   atomic.Bool
	stopped chan struct{}
}

// newTripwire returns nil if the user has used up their inotify instances.
func newTripwire(path string) *tripwire {
	fd, err := unix.InotifyInit1(unix.IN_CLOEXEC | unix.IN_NONBLOCK)
	if err != nil {
		return nil
	}
	w := &tripwire{
		tripped: make(chan struct{}, 1), stopped: make(chan struct{}),
		path: path, fd: fd, inotify: os.NewFile(uintptr(fd), "inotify"),
	}
	go w.listen()
	return w
}

func (w *tripwire) listen() {
	defer close(w.stopped)
	for events := make([]byte, 256); ; {
		if _, err := w.inotify.Read(events); err != nil {
			return
		}
		w.armed.Store(false)
		select {
		case w.tripped <- struct{}{}:
		default:
		}
	}
}

// arm reports whether the next write will be told.
func (w *tripwire) arm() bool {
	if w.armed.Swap(true) {
		return true
	}
	_, err := unix.InotifyAddWatch(w.fd, w.path, unix.IN_MODIFY|unix.IN_ONESHOT)
	if err != nil {
		w.armed.Store(false)
	}
	return err == nil
}

func (w *tripwire) close() {
	_ = w.inotify.Close() // nothing was written to it
	<-w.stopped
}
