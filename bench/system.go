package main

import (
	"context"
	"fmt"
	"io"
	"os"

	"github.com/weir/weir/internal/cli/bench"
)

// queue is what a system must offer to be measured. [bench.Queue] documents the
// methods. A system that has no keys ignores them.
type queue interface {
	Add(ctx context.Context, jobs ...bench.Job) error
	Work(ctx context.Context, w bench.Work) error
	Count(ctx context.Context) (bench.Counts, error)
	io.Closer
}

// system is a job queue on one kind of store.
type system struct {
	name     string
	modules  []string // whose versions the report gives
	settings string
	slots    []int // the concurrencies that may suit it best for a drain

	// newStore makes a fresh store under dir.
	newStore func(dir string) (store, error)
	// open opens the store at an address, and sets it up the first time.
	open func(ctx context.Context, address string) (queue, error)
}

// store is where one trial keeps its jobs.
type store interface {
	address() string
	// settle readies a store that has just been filled.
	settle() error
	// Close deletes it.
	io.Closer
}

// serverStore is a store that is a server, on this machine.
type serverStore interface {
	// pid returns the ID of the server's main process.
	pid(ctx context.Context) (int, error)
}

// directory is a store for files.
type directory string

func newDirectory(parent string) (store, error) {
	dir, err := os.MkdirTemp(parent, "weir-bench-")
	return directory(dir), err
}

func (d directory) address() string { return string(d) }
func (directory) settle() error     { return nil }
func (d directory) Close() error    { return os.RemoveAll(string(d)) }

// lineup is weir and its peers on one kind of store.
type lineup struct {
	name, title string
	bareList    func(ctx context.Context, address string) (bareList, error)
	weir        *system
	peers       []*system
	untuned     *system // a peer at its default settings
	stepPeer    *system // a peer that has durable steps
	workloads   []workload
	targets     map[string]target // by the title of the row

	// prepare installs what the peers need, and describes the store.
	prepare func(o options) (string, error)
}

var lineups = []lineup{onSQLite, onPostgres, onRedis}

func (l lineup) systems() []*system {
	all := append([]*system{l.weir}, l.peers...)
	for _, s := range []*system{l.untuned, l.stepPeer} {
		if s != nil {
			all = append(all, s)
		}
	}
	return all
}

// rows returns the workloads' rows, with their targets.
func (l lineup) rows(workloads ...workload) (rows []row) {
	for _, w := range workloads {
		for _, r := range w.rows(l) {
			if t, ok := l.targets[r.title]; ok {
				r.target = t
			}
			rows = append(rows, r)
		}
	}
	return rows
}

// id returns a string that identifies the system, and is the same in every process.
func (s *system) id() string { return s.name + ": " + s.settings }

func systemWithID(id string) (*system, error) {
	for _, l := range lineups {
		for _, s := range l.systems() {
			if s.id() == id {
				return s, nil
			}
		}
	}
	return nil, fmt.Errorf("there is no system %q", id)
}
