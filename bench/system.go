package main

import (
	"context"
	"fmt"
	"io"

	"github.com/weir/weir/internal/bench"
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

	// open opens the store that belongs to dir, and creates it the first time.
	open func(ctx context.Context, dir string) (queue, error)
}

// lineup is weir and its peers on one kind of store.
type lineup struct {
	weir  *system
	peers []*system
}

var onSQLite = lineup{weir: weirSQLite, peers: []*system{riverSQLite}}

func (l lineup) systems() []*system { return append([]*system{l.weir}, l.peers...) }

func systemNamed(name string) (*system, error) {
	for _, s := range onSQLite.systems() {
		if s.name == name {
			return s, nil
		}
	}
	return nil, fmt.Errorf("no system is named %q", name)
}
