package weirtest

import (
	"github.com/weir/weir"
	"github.com/weir/weir/internal/store"
	"github.com/weir/weir/internal/store/rig"
)

// Tx is a transaction for one client of this package. Pass its field to [weir.Client.In], [weir.Run.CompleteIn],
// [weir.StepIn] or [weir.Groups.CloseIn].
//
// Those clients also accept a real database's transaction. They cannot see how that ends,
// so what is done in it takes effect at once.
type Tx struct {
	Tx weir.Tx

	state rig.Tx
}

// Begin opens a transaction.
func Begin() *Tx {
	tx := &Tx{}
	tx.Tx = store.NewTx(&tx.state)
	return tx
}

// Commit makes all that was done in the transaction take effect. It does nothing and returns an error if the
// transaction has ended, if its job is no longer held, or if one of its groups has been closed meanwhile.
func (tx *Tx) Commit() error { return tx.state.End(true) }

// Rollback drops all that was done in the transaction. It returns an error if the transaction has ended.
func (tx *Tx) Rollback() error { return tx.state.End(false) }
