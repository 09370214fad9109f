package audit

import (
	"context"
	"errors"

	"github.com/weir/weir/internal/store"
)

// This file passes on the optional methods of a store that groups and steps rely on.

var (
	_ store.Finalizer     = (*Watched)(nil)
	_ store.Transactional = (*Watched)(nil)
)

// Finalize implements [store.Finalizer].
func (w *Watched) Finalize(ctx context.Context, format int, spare store.Spare) error {
	finalizer, canFinalize := w.Store.(store.Finalizer)
	if !canFinalize {
		return errors.New("older versions of weir must be locked out of the store; run weir migrate --finalize")
	}
	return finalizer.Finalize(ctx, format, spare)
}

// IsAdding implements [store.Transactional].
func (w *Watched) IsAdding(ctx context.Context, unless string) (bool, error) {
	return store.IsAdding(ctx, w.Store, unless)
}
