package server

import (
	"context"
	"errors"
	"fmt"

	"github.com/weir/weir/internal/store"
	"github.com/weir/weir/internal/store/upgrade"
)

var _ upgrade.OrderChecker = (*guard)(nil)

// RequireOrder checks the workers with the server's own rights, because a token that adds jobs
// may not be allowed to list workers. Only an owner is told their names.
func (g *guard) RequireOrder(ctx context.Context) error {
	err := g.order.Require(ctx)
	if errors.Is(err, store.ErrInUse) && !g.token.isOwner() {
		return fmt.Errorf("%s cannot be stored yet: %w; upgrade them first", upgrade.OrderFeature, store.ErrInUse)
	}
	return err
}
