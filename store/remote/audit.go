package remote

import (
	"context"

	"github.com/weir/weir/internal/api/wire"
	"github.com/weir/weir/internal/audit"
)

// EraseFromAudit implements [audit.Eraser].
func (e *engine) EraseFromAudit(ctx context.Context, erasure audit.Erasure) error {
	_, err := wire.EraseFromAudit.Make(ctx, e.post, erasure)
	return err
}
