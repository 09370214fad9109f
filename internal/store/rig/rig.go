// Package rig is what package weirtest asks of the memory store, beyond the contract of a store.
package rig

import (
	"errors"
	"sync"
	"time"

	"github.com/weir/weir/internal/store"
)

// Store is a memory store that takes part in transactions, and lets a test choose which job runs.
//
// It cannot see another store's transaction end, so what is done in such a transaction takes effect at once.
type Store interface {
	store.Store

	// SetClock replaces the store's clock.
	SetClock(clock func() time.Time)

	// BeginTrial makes a waiting job ready. Until EndTrial, workers get that job once, whatever
	// its limits, and no other job.
	BeginTrial(trial Trial) error
	EndTrial()
}

// Of returns the rig of a store from package memory.
func Of(memory store.Opened) Store { return store.Of(memory).(interface{ Rig() Store }).Rig() }

// Trial is one run of one job.
type Trial struct {
	ID      int64
	Attempt int // 0 leaves the job's count as it is

	// Crash is told the name of each attachment that the run adds, and must not call the store. If it reports true,
	// the worker loses its lease in the same atomic step.
	Crash func(attachment string) bool
}

// ErrTxDone means that a transaction has been committed or rolled back.
var ErrTxDone = errors.New("the transaction has already been committed or rolled back")

// Tx is a transaction of a [Store]. The zero value is open. It is safe for concurrent use.
type Tx struct {
	mu     sync.Mutex
	isDone bool
	writes Writes // nil until a store has joined it
}

// Writes is what a store keeps of an open transaction.
type Writes interface {
	// Commit makes all of the writes take effect, or none.
	Commit() error
}

// Use calls f with the transaction's writes. If there are none yet, empty becomes them.
func (tx *Tx) Use(empty Writes, f func(Writes) error) error {
	tx.mu.Lock()
	defer tx.mu.Unlock()
	if tx.isDone {
		return ErrTxDone
	}
	if tx.writes == nil {
		tx.writes = empty
	}
	return f(tx.writes)
}

// End commits the transaction, or rolls it back.
func (tx *Tx) End(commit bool) error {
	tx.mu.Lock()
	defer tx.mu.Unlock()
	if tx.isDone {
		return ErrTxDone
	}
	tx.isDone = true
	if !commit || tx.writes == nil {
		return nil
	}
	return tx.writes.Commit()
}
