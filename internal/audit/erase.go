package audit

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"

	"github.com/weir/weir/internal/store"
)

// Erasure is the erasure of a tenant whose data has just been deleted.
type Erasure struct {
	Key  string
	Jobs int // how many were deleted
}

// Eraser is a store that knows who its user is, and so carries out [Erase] itself.
type Eraser interface {
	EraseFromAudit(ctx context.Context, erasure Erasure) error
}

// Erase takes a tenant's key out of the log of any store, and adds an entry that says that a tenant was erased.
// If nothing else is known of the store's user, that entry names this program.
func Erase(ctx context.Context, s store.Store, erasure Erasure) error {
	if eraser, ok := s.(Eraser); ok {
		return eraser.EraseFromAudit(ctx, erasure)
	}
	program, _ := os.Executable() // Without these two names, the entry still says what was done and when.
	host, _ := os.Hostname()
	actor := Actor{By: filepath.Base(program), Via: ViaGo, From: host}
	return NewLog(s, slog.Default()).Watch(actor).EraseFromAudit(ctx, erasure)
}

// EraseFromAudit implements [Eraser].
func (w *Watched) EraseFromAudit(ctx context.Context, erasure Erasure) error {
	// The entry is added first, so that no failure can leave the log rewritten with no word of who did it.
	entry := Entry{Action: actionErase, Subject: subjectTenant, Count: erasure.Jobs, Erased: true}
	if err := w.log.add(ctx, w.sign(ctx, []Entry{entry})); err != nil {
		return fmt.Errorf("write to the audit log: %w", err)
	}
	for _, s := range allSeries {
		err := forget(ctx, w.Store, s, erasure.Key)
		for errors.Is(err, store.ErrConflict) { // An entry has been pushed out meanwhile.
			err = forget(ctx, w.Store, s, erasure.Key)
		}
		if err != nil {
			return fmt.Errorf("take the key out of the audit log: %w", err)
		}
	}
	return nil
}

// forget rewrites the entries of a series that are about a key.
func forget(ctx context.Context, s store.Store, of series, key string) error {
	var swaps []store.Swap
	for entry, err := range of.entriesAfter(ctx, s, 0, store.MaxPage) {
		if err != nil {
			return err
		}
		if entry.Key == key {
			entry.dropTenantData()
			swaps = append(swaps, rewrite(entry.record, entry))
		}
	}
	for some := range slices.Chunk(swaps, entriesPerSwap) {
		if _, err := s.Swap(ctx, some, nil); err != nil {
			return err
		}
	}
	return nil
}

// dropTenantData leaves an entry with no text that a tenant chose, or that is likely to be named after it.
func (e *Entry) dropTenantData() {
	e.Erased = true
	e.Key = ""
	e.Queue = ""
	e.Name = ""
	e.Changes = nil
	if e.ByTenant {
		e.By = ""
		e.From = ""
	}
}
