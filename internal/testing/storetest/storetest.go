// Package storetest is the conformance suite, which checks what every store must do. It has three entry points:
//
//   - [Run] has a named case for each of weir's promises and features. The cases run on a fake clock.
//   - [Compare] makes the same random calls on a store and on the memory store, and expects the same answers.
//   - [RunProcesses] kills and suspends real worker processes.
//
// A case is a function of a harness (harness.go), and is listed in cases.go. It adds jobs through the client. It runs
// them with real workers (worker.go), or with scripted workers that make one exchange at a time (lease.go).
package storetest

import (
	"testing"
	"testing/synctest"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/store"
	"github.com/weir/weir/store/memory"
)

// Fixture is a new, empty store under test. The suite closes it.
type Fixture struct {
	Store weir.Store

	// Connect opens the same data again, as another process would. It is nil
	// for a store that is not durable.
	Connect func() weir.Store
	// Begin opens a transaction. It is nil for a store that takes part in none.
	Begin func() Tx
	// Steps returns the work that the store has done so far. Any unit will do in which a scan of many jobs is large.
	Steps func() int64
	// CountStored counts the rows or entries that the store holds.
	CountStored func() int
	// Search returns the tables or entries that have a text, by reading the store's raw data. It may be nil.
	Search func(text string) []string

	// MaxPromote is how many due jobs one exchange makes ready. Zero means [store.MaxPromote].
	MaxPromote int
	// KeepCount is how many finished jobs a queue keeps by default. Zero means that of [store.DefaultRetention].
	KeepCount int
	// Distrustful is set for a store that validates its arguments again, as the remote store's server does.
	Distrustful bool
}

// CountedBy returns a copy of f whose Steps and CountStored are those of a memory store.
func (f Fixture) CountedBy(s *memory.Store) Fixture {
	counted := store.Of(s).(interface {
		Steps() int64
		CountStored() int
	})
	f.Steps = counted.Steps
	f.CountStored = counted.CountStored
	return f
}

// Run runs every case on a store of its own, in a [synctest] bubble.
func Run(t *testing.T, newFixture func(*testing.T) Fixture) {
	for _, c := range cases {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			synctest.Test(t, func(t *testing.T) { c.run(newHarness(t, newFixture(t))) })
		})
	}
}
