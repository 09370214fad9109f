package store

import "context"

type apartKey struct{}

// Apart marks the context of calls that must not wait for the application's own connections. Those may all be in
// use, perhaps by the caller's transaction. A store that borrows connections then uses one of its own.
func Apart(ctx context.Context) context.Context { return context.WithValue(ctx, apartKey{}, true) }

// ApartFrom returns the context for reading the store while the caller may have a transaction open.
func ApartFrom(ctx context.Context, tx Tx) context.Context {
	if tx == (Tx{}) {
		return ctx
	}
	return Apart(ctx)
}

// IsApart reports whether a context comes from [Apart].
func IsApart(ctx context.Context) bool { return ctx.Value(apartKey{}) != nil }
