package wire

import (
	"cmp"
	"context"

	"github.com/weir/weir/internal/audit"
	"github.com/weir/weir/internal/store"
	"github.com/weir/weir/internal/store/valid"
)

// EraseFromAudit is [audit.Erase]. It is a call of its own because no client may write the log's records.
var EraseFromAudit = &Call[audit.Erasure, None]{
	name: "erase-from-audit",
	check: func(in *audit.Erasure, _ int) error {
		return cmp.Or(valid.Name("key", in.Key), valid.Range("jobs", int64(in.Jobs), 0, store.MaxExact))
	},
	do: func(ctx context.Context, s store.Store, in *audit.Erasure) (None, error) {
		return None{}, audit.Erase(ctx, s, *in)
	},
}
