package store

import "context"

// Handle carries a [Store] through users' code without showing its methods, so
// that the contract can grow. Each backend's public type embeds one.
type Handle struct{ store Store }

// Opened is any type that embeds a [Handle].
type Opened interface{ handle() Handle }

// NewHandle wraps s in a Handle.
func NewHandle(s Store) Handle { return Handle{s} }

// Of returns the store that o wraps.
func Of(o Opened) Store { return o.handle().store }

func (h Handle) handle() Handle { return h }

// Close releases the store. Stop its workers first.
func (h Handle) Close() error { return h.store.Close() }

// Tx carries a caller's transaction, of a type that only its backend knows.
// The zero Tx means that there is no transaction.
type Tx struct{ tx any }

// NewTx wraps a backend's transaction in a Tx.
func NewTx(tx any) Tx { return Tx{tx} }

// TxOf returns the transaction that tx wraps, or nil.
func TxOf(tx Tx) any { return tx.tx }

// Transactional is a [Store] in which a transaction that has added jobs can stay open while others write.
type Transactional interface {
	// IsAdding reports whether a transaction that has added a job with this [Spec.Unless] may still be open.
	// It does not wait. If it reports false after that record has been created, no such job can appear any more.
	IsAdding(ctx context.Context, unless string) (bool, error)
}

// IsAdding is [Transactional.IsAdding] for any store.
func IsAdding(ctx context.Context, s Store, unless string) (bool, error) {
	if transactional, ok := s.(Transactional); ok {
		return transactional.IsAdding(ctx, unless)
	}
	return false, nil
}
