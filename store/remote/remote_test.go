package remote_test

import (
	"context"
	"errors"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/audit"
	"github.com/weir/weir/internal/event"
	"github.com/weir/weir/internal/flow"
	"github.com/weir/weir/internal/flow/steps"
	"github.com/weir/weir/internal/store"
	"github.com/weir/weir/internal/testing/storetest"
	"github.com/weir/weir/internal/testing/storetest/api"
	"github.com/weir/weir/internal/testing/storetest/live"
	"github.com/weir/weir/server"
	"github.com/weir/weir/store/memory"
	"github.com/weir/weir/store/remote"
)

const secret = "a-secret-for-tests"

func handler(s weir.Store, roles ...server.Role) *server.Server {
	return must(server.New(s, &server.Config{
		Tokens: []server.Token{{Secret: secret, Roles: roles}}, Client: weir.Config{Logger: slog.New(slog.DiscardHandler), MaxPayload: 16 << 20},
	}))
}

// withClock lets the suite set the clock of the store behind the server.
type withClock struct {
	store.Store
	behind store.Store
	engine flow.Service
	close  func()
}

func (s withClock) SetClock(now func() time.Time) {
	s.behind.(interface{ SetClock(func() time.Time) }).SetClock(now)
}

func (s withClock) EraseFromAudit(ctx context.Context, erasure audit.Erasure) error {
	return audit.Erase(ctx, s.Store, erasure)
}

func (s withClock) Signal(ctx context.Context, id int64, name string, value []byte) error {
	return steps.Signal(ctx, s.Store, id, name, value)
}

func (s withClock) Flows() flow.Service {
	return withEngine{Service: s.Store.(flow.Served).Flows(), engine: s.engine}
}

// withEngine runs an engine behind the server for as long as a worker is up. The suite decides when
// sweeps and schedules happen, so it cannot have the server's Run, which would run that engine.
type withEngine struct {
	flow.Service
	engine flow.Service
}

func (f withEngine) Run(ctx context.Context, report func(error)) { f.engine.Run(ctx, report) }
func (f withEngine) Wake()                                       { f.engine.Wake() }
func (f withEngine) Nudge(ctx context.Context)                   { f.engine.Nudge(ctx) }

func engineOf(s weir.Store) flow.Service {
	return flow.ServiceOf(store.Of(s), event.NewReporter(slog.New(slog.DiscardHandler), nil))
}

// countAudit returns how much the audit log adds to a memory store's count. A record that expires counts twice.
func countAudit(s weir.Store) (count int) {
	for record := range store.RecordsWithPrefix(context.Background(), store.Of(s), store.InternalPrefix+"audit:") {
		count++
		if !record.NextAt.IsZero() {
			count++
		}
	}
	return count
}

func (s withClock) Close() error {
	defer s.close()
	return s.Store.Close()
}

func fixture(t *testing.T) storetest.Fixture {
	behind := memory.New()
	engine := engineOf(behind)
	connect := func() weir.Store {
		network := api.NewNetwork()
		srv, transport := &http.Server{Handler: handler(behind, server.Admin)}, &http.Transport{DialContext: network.Dial}
		go func() { _ = srv.Serve(network) }()
		s := must(remote.Open(t.Context(), "http://:"+secret+"@weir", remote.HTTPClient(&http.Client{Transport: transport})))
		return store.NewHandle(&withClock{store.Of(s), store.Of(behind), engine, func() { _ = srv.Close() }})
	}
	f := storetest.Fixture{Store: connect(), Connect: connect, Distrustful: true}.CountedBy(behind)
	countAll := f.CountStored
	f.CountStored = func() int { return countAll() - countAudit(behind) } // The log is meant to stay behind.
	return f
}

func TestConformance(t *testing.T) { storetest.Run(t, fixture) }

func TestAgreesWithMemory(t *testing.T) { storetest.Compare(t, fixture) }

func TestAnEnqueueIsUncertainOnlyIfItMayHaveArrived(t *testing.T) {
	var fault func(http.ResponseWriter, *http.Request)
	weirs := handler(memory.New(), server.Enqueue)
	srv := httptest.NewServer(http.StripPrefix("/under", http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if fault == nil {
			weirs.ServeHTTP(w, r)
		} else {
			fault(w, r)
		}
	})))
	q := weir.New(must(remote.Open(t.Context(), srv.URL+"/under/", remote.Token(secret))), nil)
	uncertain := func(options ...weir.Option) bool {
		_, err := live.Kind.Enqueue(t.Context(), q, "", options...)
		if err == nil {
			t.Fatal("the enqueue has succeeded")
		}
		return errors.Is(err, weir.ErrUncertain)
	}
	live.Equal(t, "after a refusal", uncertain(weir.Queue("weir.tasks")), false)
	fault = func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusBadGateway) }
	live.Equal(t, "after a proxy's error", uncertain(), true)
	fault = func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }
	live.Equal(t, "after a cut", uncertain(), true)
	srv.Close()
	live.Equal(t, "with no server", uncertain(), false)
}

func TestOpenNamesTheCause(t *testing.T) {
	weirs, other := httptest.NewServer(handler(memory.New(), server.Read)), httptest.NewServer(http.NotFoundHandler())
	defer weirs.Close()
	defer other.Close()
	for address, want := range map[string]string{
		strings.Replace(weirs.URL, "//", "//:hunter2@", 1): "the token is missing or wrong",
		other.URL:                  "is not from a weir server",
		"http://:hunter2/x@weir":   "percent-encode",
		"ftp://:hunter2@localhost": "http://HOST:PORT",
	} {
		_, err := remote.Open(t.Context(), address)
		live.WantError(t, err, want)
		if strings.Contains(err.Error(), "hunter2") {
			t.Errorf("the error has the secret: %v", err)
		}
	}

	w := weir.Worker{Client: weir.New(must(remote.Open(t.Context(), weirs.URL, remote.Token(secret))), nil), Handlers: []weir.Handler{live.Kind.Handle(live.Nothing)}}
	if err := w.Run(t.Context()); !errors.Is(err, weir.ErrDenied) {
		t.Errorf("a worker whose token cannot work has returned %v", err)
	}
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func TestANilHTTPClientIsTheDefault(t *testing.T) {
	srv := httptest.NewServer(handler(memory.New(), server.Read))
	defer srv.Close()
	live.Equal(t, "the close", must(remote.Open(t.Context(), srv.URL, remote.Token(secret), remote.HTTPClient(nil))).Close(), nil)
}

func TestAProxysRefusalIsNotUncertain(t *testing.T) {
	var status atomic.Int64
	weirs := handler(memory.New(), server.Admin)
	srv := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if status.Load() == 0 {
			weirs.ServeHTTP(w, r)
		} else {
			w.WriteHeader(int(status.Load()))
		}
	}))
	defer srv.Close()
	q := weir.New(must(remote.Open(t.Context(), srv.URL, remote.Token(secret))), nil)
	for code, uncertain := range map[int]bool{301: false, 401: false, 404: false, 413: false, 429: false, 408: true, 500: true, 503: true, 504: true} {
		status.Store(int64(code))
		_, err := live.Kind.Enqueue(t.Context(), q, "")
		live.Equal(t, http.StatusText(code), []bool{errors.Is(err, weir.ErrUncertain), errors.Is(err, weir.ErrTooLarge)}, []bool{uncertain, code == 413})
	}
}

// withFront has a client whose calls pass through a handler on their way to a server, in a bubble.
func withFront(t *testing.T, front func(w http.ResponseWriter, r *http.Request, next http.Handler), f func(*testing.T, *weir.Client)) {
	synctest.Test(t, func(t *testing.T) {
		network, weirs := api.NewNetwork(), handler(memory.New(), server.Admin)
		srv := &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { front(w, r, weirs) })}
		go func() { _ = srv.Serve(network) }()
		client := &http.Client{Transport: &http.Transport{DialContext: network.Dial}}
		f(t, weir.New(must(remote.Open(t.Context(), "http://:"+secret+"@weir", remote.HTTPClient(client))), nil))
		must(0, srv.Close())
		time.Sleep(time.Second) // for connections that linger
	})
}

func TestAnUploadThatIsCutShortIsNotUncertain(t *testing.T) {
	withFront(t, func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if r.ContentLength > 500_000 {
			panic(http.ErrAbortHandler)
		}
		next.ServeHTTP(w, r)
	}, func(t *testing.T, q *weir.Client) {
		_, err := live.Kind.Enqueue(t.Context(), q, strings.Repeat("x", 1e6))
		live.Equal(t, "failed, and uncertain", []bool{err != nil, errors.Is(err, weir.ErrUncertain)}, []bool{true, false})
	})
}

func TestOnlyEnqueuesThatWereMergedAreSplitToFitAProxy(t *testing.T) {
	withFront(t, func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		time.Sleep(time.Second) // so that the others are merged meanwhile
		if r.ContentLength > 2500 {
			w.WriteHeader(http.StatusRequestEntityTooLarge)
			return
		}
		next.ServeHTTP(w, r)
	}, func(t *testing.T, q *weir.Client) {
		job := live.Kind.Spec(strings.Repeat("x", 1000))
		_, err := q.Enqueue(t.Context(), job, job, job)
		live.Equal(t, "one call of three is too large", errors.Is(err, weir.ErrTooLarge), true)

		var calls errgroup.Group
		for range 10 {
			calls.Go(func() error {
				_, err := q.Enqueue(t.Context(), job)
				return err
			})
		}
		live.Equal(t, "ten calls of one", calls.Wait(), nil)
		live.Equal(t, "the jobs", must(q.Stats(t.Context()))[0].Ready, 10)
	})
}
