package remote_test

import (
	"context"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/store"
	"github.com/weir/weir/internal/testing/storetest/live"
	"github.com/weir/weir/server"
	"github.com/weir/weir/store/memory"
	"github.com/weir/weir/store/remote"
)

var orderKind = weir.Define[string]("q")

// connect serves a handler until the test ends, and returns a store that reaches it.
func connect(t *testing.T, handler http.Handler, options ...remote.Option) *remote.Store {
	t.Helper()
	api := httptest.NewServer(handler)
	t.Cleanup(api.Close)
	s, err := remote.Open(t.Context(), api.URL, options...)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = s.Close() })
	return s
}

func TestAServerOfTheFirstReleaseDropsNoOrder(t *testing.T) {
	handler, err := server.New(memory.New(), nil)
	if err != nil {
		t.Fatal(err)
	}
	var isOld atomic.Bool
	s := connect(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		isNewCall := strings.Contains(r.URL.Path, "ordered") || strings.HasSuffix(r.URL.Path, "/format")
		if isOld.Load() && isNewCall {
			r.URL.Path += "-unknown"
		}
		handler.ServeHTTP(w, r)
	}))
	q := weir.New(s, nil)

	isOld.Store(true)
	_, err = orderKind.Enqueue(t.Context(), q, "", weir.Sequence("s"))
	live.WantError(t, err, "its server has format 1")
	live.Add(t, q, "plain")

	isOld.Store(false)
	live.Add(t, q, "after an upgrade", weir.Urgent())

	isOld.Store(true) // The server has been rolled back, after the client's check.
	_, err = orderKind.Enqueue(t.Context(), q, "", weir.Urgent())
	live.WantError(t, err, "the server is too old")
	_, err = store.Of(s).Swap(t.Context(), nil, []store.Spec{{Urgent: true}})
	live.WantError(t, err, "the server is too old")
	_, err = store.Of(s).Restore(t.Context(), store.Swap{}, []store.ArchivedJob{{Job: store.Job{Sequence: "s"}}})
	live.WantError(t, err, "the server is too old")
}

// withWorker is a store that has one live worker, of a format that a test sets.
type withWorker struct {
	store.Store
	format, listings atomic.Int64
}

func (w *withWorker) Workers(context.Context) ([]store.WorkerStats, error) {
	w.listings.Add(1)
	var worker store.WorkerStats
	worker.Name = "veteran"
	worker.Format = int(w.format.Load())
	return []store.WorkerStats{worker}, nil
}

func TestTheServerChecksWorkersForAProducer(t *testing.T) {
	const secret = "a-producer's-secret"
	backend := &withWorker{Store: store.Of(memory.New())}
	tokens := []server.Token{{Secret: secret, Roles: []server.Role{server.Enqueue}}}
	handler, err := server.New(store.NewHandle(backend), &server.Config{Tokens: tokens})
	if err != nil {
		t.Fatal(err)
	}
	q := weir.New(connect(t, handler, remote.Token(secret)), nil)

	backend.format.Store(1)
	_, err = orderKind.Enqueue(t.Context(), q, "", weir.Sequence("s"))
	live.WantError(t, err, "workers of an older version")
	live.Equal(t, "the worker is named", strings.Contains(err.Error(), "veteran"), false)

	backend.format.Store(2)
	for range 3 {
		id := live.Add(t, q, "", weir.Sequence("s"))
		job, err := q.Get(t.Context(), id)
		live.Equal(t, "reading it with its ticket", err, nil)
		live.Equal(t, "its sequence", job.Sequence, "s")
	}
	live.Equal(t, "listings of workers", backend.listings.Load(), int64(2))
}
