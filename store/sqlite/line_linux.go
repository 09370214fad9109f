package sqlite

import (
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// place is a writer's place in the line for the write lock. The line only sets
// how often each one tries, so a suspended process cannot block it.
//
// A place is a shared lock on one byte of the log, at the offset of the time of
// arrival. The kernel drops it when the process dies. SQLite locks nothing in
// that file; closing any other of its files here would drop SQLite's own locks.
type place struct {
	log     *os.File
	arrival int64
}

// joinLine returns nil if the log cannot be opened or locked. Nobody is ahead of nil.
func joinLine(logPath string) *place {
	log, err := os.Open(logPath) //nolint:gosec // it is the store's own file
	if err != nil {
		return nil
	}
	p := &place{log, time.Now().UnixNano()}
	if unix.FcntlFlock(log.Fd(), unix.F_OFD_SETLK, &unix.Flock_t{Type: unix.F_RDLCK, Start: p.arrival, Len: 1}) != nil {
		p.leave()
		return nil
	}
	return p
}

// ahead counts the writers that have waited longer.
func (p *place) ahead() int {
	if p == nil {
		return 0
	}
	return p.count(0, p.arrival)
}

// count finds the places in [from, to). The kernel names any one of them at a time.
func (p *place) count(from, to int64) int {
	found := unix.Flock_t{Type: unix.F_WRLCK, Start: from, Len: to - from}
	if from >= to || unix.FcntlFlock(p.log.Fd(), unix.F_OFD_GETLK, &found) != nil || found.Type == unix.F_UNLCK {
		return 0
	}
	if found.Len != 1 {
		return 0 // it is another program's lock
	}
	return 1 + p.count(from, found.Start) + p.count(found.Start+1, to)
}

func (p *place) leave() {
	if p != nil {
		_ = p.log.Close() // nothing was written to it
	}
}
