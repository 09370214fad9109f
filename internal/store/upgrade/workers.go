package upgrade

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/weir/weir/internal/store"
)

// Require returns an error that wraps [store.ErrInUse] if a live worker is older than the format
// that introduced a feature. The error begins with feature, which is a phrase such as "a schedule with a year".
//
// An older worker can still start later. So a feature must also be stored in a way that such a
// worker refuses, and cannot misread.
func Require(ctx context.Context, s store.Store, format int, feature string) error {
	older, err := olderWorkers(ctx, s, format)
	if err != nil || len(older) == 0 {
		return err
	}
	return fmt.Errorf("%s needs format %d, but %w, and would mishandle it: %s; upgrade them first",
		feature, format, store.ErrInUse, describe(older))
}

// RequireAll is [Require], and also fails if the store or its server is older than the format.
func RequireAll(ctx context.Context, s store.Store, format int, feature string) error {
	stored, err := store.FormatOf(ctx, s)
	if err != nil {
		return fmt.Errorf("read the store's format: %w", err)
	}
	if stored.Version < format {
		return fmt.Errorf("%s needs format %d, but the store or its server has format %d; upgrade it first",
			feature, format, stored.Version)
	}
	return Require(ctx, s, format, feature)
}

// LockOut makes sure that no program older than a format can use the store, for a feature that any such program
// would mishandle. If need be it finalizes the store, unless an older worker is live. tx is the transaction that the
// caller has open, if any. Finalizing might wait for that, so it is then left to the user.
func LockOut(ctx context.Context, s store.Store, tx store.Tx, format int, feature string) error {
	stored, err := store.FormatOf(ctx, s)
	if err != nil {
		return fmt.Errorf("read the store's format: %w", err)
	}
	if stored.Oldest >= format {
		return nil
	}
	migrator, canMigrate := s.(store.Migrator)
	if !canMigrate || tx != (store.Tx{}) {
		return fmt.Errorf("%s needs a store that older versions of weir are locked out of; run weir migrate --finalize",
			feature)
	}
	err = migrator.Finalize(ctx, format, store.SpareAll)
	if errors.Is(err, store.ErrInUse) {
		return cmp.Or(Require(ctx, s, format, feature), err)
	}
	return err
}

// olderWorkers returns the live workers whose programs are older than a format.
func olderWorkers(ctx context.Context, s store.Store, format int) ([]store.WorkerStats, error) {
	workers, err := s.Workers(ctx)
	if err != nil {
		return nil, fmt.Errorf("list workers: %w", err)
	}
	return slices.DeleteFunc(workers, func(w store.WorkerStats) bool { return w.Overdue || w.Format >= format }), nil
}

// maxNamed is how many workers a message names.
const maxNamed = 10

// describe names workers for a message.
func describe(workers []store.WorkerStats) string {
	var names []string
	for _, w := range workers[:min(len(workers), maxNamed)] {
		names = append(names, fmt.Sprintf("%q (format %d, holding %d)", w.Name, w.Format, w.Held))
	}
	if more := len(workers) - maxNamed; more > 0 {
		names = append(names, fmt.Sprintf("and %d more", more))
	}
	return strings.Join(names, ", ")
}
