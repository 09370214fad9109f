//go:build unix

package postgres_test

import (
	"context"
	"testing"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/testing/storetest"
	"github.com/weir/weir/store/postgres"
)

var backend = storetest.Backend{
	NewAddress: func(t *testing.T) string { return newPlace(server(t)).url() },
	Open:       func(ctx context.Context, url string) (weir.Store, error) { return postgres.Open(ctx, url) },
}

func init() { storetest.PlayChild(backend) }

func TestProcesses(t *testing.T) { storetest.RunProcesses(t, backend) }

func TestALimitHoldsThroughARestart(t *testing.T) {
	t.Parallel()
	p := ownServer(t)
	storetest.RunLimitThroughRestart(t, backend, newPlace(p).url(), func() {
		p.Crash()
		check(p.Start())
	})
}

func TestSharedLimitsHoldThroughARestart(t *testing.T) {
	if testing.Short() {
		t.Skip("it is for scripts/test --long")
	}
	t.Parallel()
	p := ownServer(t)
	own := backend
	own.NewAddress = func(*testing.T) string { return newPlace(p).url() }
	storetest.RunSharedLimits(t, own, func() {
		p.Crash()
		check(p.Start())
	})
}
