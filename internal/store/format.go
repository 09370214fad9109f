package store

import (
	"context"
	"errors"
	"fmt"
)

const (
	// CurrentFormat is the format that this program writes. All stores number their formats alike.
	CurrentFormat = 2

	// OldestCompatible is the oldest format whose programs can share a store with this one.
	// A change that would break those programs raises it to [CurrentFormat].
	OldestCompatible = 1
)

// Format is the two numbers that a store keeps about its layout. Both are 0 if there is no store yet.
type Format struct {
	// Version is the latest format whose additive changes the store has.
	Version int
	// Oldest is the oldest format whose programs may still work on it. Every call checks it.
	Oldest int
}

// Check returns [ErrNewerFormat] if this program is too old for the store.
func (f Format) Check() error {
	if f.Oldest > CurrentFormat {
		return fmt.Errorf("%w: it needs version %d of the format, and this program knows up to %d; upgrade weir",
			ErrNewerFormat, f.Oldest, CurrentFormat)
	}
	return nil
}

// Versioned is a [Store] that outlives the programs that use it.
type Versioned interface {
	// Format returns the store's format. It works on a store of any format, and changes nothing.
	Format(ctx context.Context) (Format, error)
}

// FormatOf returns the format of any store. A store that is not [Versioned] has the current format.
func FormatOf(ctx context.Context, s Store) (Format, error) {
	if versioned, ok := s.(Versioned); ok {
		return versioned.Format(ctx)
	}
	return Format{Version: CurrentFormat, Oldest: CurrentFormat}, nil
}

// Migrator is a [Store] that can change its format. Package upgrade decides when it does.
//
// A migration has two steps, Expand and Finalize. Any number of processes can run a step at
// once. If one is killed at any moment, the store stays consistent and the step can be repeated.
type Migrator interface {
	Store
	Versioned

	// Expand makes the additive changes up to [CurrentFormat], which older programs do not
	// notice. If there is no store, it creates one that older programs are locked out of.
	Expand(ctx context.Context) error

	// Finalize locks out the programs that are older than format, ends their workers' leases,
	// and makes the changes that would break those programs.
	//
	// In the same atomic step it checks whether spare protects any of those workers. If so,
	// it returns [ErrInUse]. A worker whose lease is overdue is never protected.
	Finalize(ctx context.Context, format int, spare Spare) error
}

// Spare says which older workers keep [Migrator.Finalize] from going ahead.
type Spare int

// The workers to spare.
const (
	SpareAll  Spare = iota // every older worker that has a lease
	SpareBusy              // only older workers that hold jobs
)

// ErrInUse means that workers of an older format stand in the way of a change.
var ErrInUse = errors.New("workers of an older version of weir are using the store")
