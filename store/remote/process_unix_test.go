//go:build unix

package remote_test

import (
	"context"
	"net/http/httptest"
	"sync"
	"testing"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/store"
	"github.com/weir/weir/internal/testing/storetest"
	"github.com/weir/weir/server"
	"github.com/weir/weir/store/memory"
	"github.com/weir/weir/store/remote"
)

var backend = storetest.Backend{
	NewAddress: func(t *testing.T) string {
		behind := memory.New()
		var running sync.WaitGroup
		running.Go(func() { engineOf(behind).Run(t.Context(), func(error) {}) })
		t.Cleanup(running.Wait)
		srv := httptest.NewServer(handler(behind, server.Admin))
		t.Cleanup(srv.Close)
		return srv.URL
	},
	Open: func(ctx context.Context, address string) (weir.Store, error) {
		s, err := remote.Open(ctx, address, remote.Token(secret))
		if err != nil {
			return nil, err
		}
		// Real processes go by the real clock, so the one that the suite sets is of no store.
		unused := memory.New()
		return store.NewHandle(&withClock{store.Of(s), store.Of(unused), engineOf(unused), func() {}}), nil
	},
}

func init() { storetest.PlayChild(backend) }

func TestProcesses(t *testing.T) {
	t.Parallel()
	storetest.RunProcesses(t, backend)
}
