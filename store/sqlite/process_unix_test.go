//go:build unix

package sqlite_test

import (
	"context"
	"database/sql"
	"testing"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/testing/storetest"
	"github.com/weir/weir/store/sqlite"
)

var backend = storetest.Backend{
	NewAddress: newPath,
	Open:       func(ctx context.Context, path string) (weir.Store, error) { return sqlite.Open(ctx, path) },
	Between: func(path string, f func()) {
		db := must(sql.Open("sqlite", path+"?_txlock=immediate&_busy_timeout=60000"))
		tx := must(db.Begin())
		f()
		check(tx.Rollback())
		check(db.Close())
	},
}

func init() { storetest.PlayChild(backend) }

func TestProcesses(t *testing.T) { storetest.RunProcesses(t, backend) }

func TestSharedLimitsHoldThroughKills(t *testing.T) {
	if testing.Short() {
		t.Skip("it is for scripts/test --long")
	}
	t.Parallel()
	storetest.RunSharedLimits(t, backend, func() {}) // There is no server to restart.
}
