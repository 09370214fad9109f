// Package server puts a store behind HTTP: a dashboard, a JSON API with its OpenAPI
// document, workers in any language, the calls of package remote, and GraphQL for backups.
//
// A [Server] keeps no state of its own. Any number can share a store, and any of them
// answers for any job. To mount one under a path, wrap it in [http.StripPrefix].
package server

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/api/budget"
	"github.com/weir/weir/internal/api/relay"
	"github.com/weir/weir/internal/audit"
	"github.com/weir/weir/internal/event"
	"github.com/weir/weir/internal/event/activity"
	"github.com/weir/weir/internal/event/hook"
	"github.com/weir/weir/internal/flow"
	"github.com/weir/weir/internal/quota"
	"github.com/weir/weir/internal/store"
	"github.com/weir/weir/internal/store/upgrade"
	"github.com/weir/weir/internal/store/valid"
)

// Config adjusts a [Server]. With the zero value, the server answers anyone on this machine and nobody else.
type Config struct {
	// Client sets the log and, for the jobs that pass through the server, the middleware, the
	// event hook and the largest payload. It cannot have a codec.
	Client weir.Config

	// Tokens are the only way in, if there are any. [Server.SetTokens] replaces them.
	Tokens []Token
	// Authenticate takes the place of Tokens for a server that is behind an application's own sign-in. It
	// returns what the request may do. A token with no roles denies access. The token's secret is not used.
	Authenticate func(*http.Request) Token

	// ExportDir is the directory for the exports and backups of /admin. It is created when it is
	// first needed. If ExportDir is empty, exports and backups are refused.
	ExportDir string
	// Metrics, if it is set, answers /metrics.
	Metrics http.Handler
	// AccessLog, if it is set, gets a record of each request, at the level Info. Its handler is called
	// before the request ends, so it must not block.
	AccessLog *slog.Logger
	// MaxWaiting is how many requests may wait or stream at once. The default is 10,000.
	MaxWaiting int
	// MaxMemory is the budget, in bytes, for all bodies, answers, waits and streams together. With
	// [Server.HTTPServer] it also covers connections. Requests that do not fit are refused. It must
	// be at least 64 MiB. The default is 512 MiB, or 32 times the largest payload if that is more.
	MaxMemory int
}

const (
	defaultMaxWaiting = 10_000
	// hookTimeout is how long a stopping server waits for one call of OnEvent.
	hookTimeout = 2 * time.Second
)

// withDefaults returns a copy of the config with its limits filled in. It accepts nil.
func (c *Config) withDefaults() Config {
	var filled Config
	if c != nil {
		filled = *c
	}
	if filled.Client.MaxPayload <= 0 {
		filled.Client.MaxPayload = weir.DefaultMaxPayload
	}
	if filled.MaxWaiting <= 0 {
		filled.MaxWaiting = defaultMaxWaiting
	}
	if filled.MaxMemory == 0 {
		filled.MaxMemory = max(budget.DefaultSize, 32*filled.Client.MaxPayload)
	}
	return filled
}

// Server is an [http.Handler]. [Server.Run] must be running while it serves requests.
type Server struct {
	config Config
	store  store.Store
	mux    *http.ServeMux
	log    hook.Log

	owner     *caller // does the server's own work, which is not audited
	local     *caller // is anyone on this machine, if there are no tokens
	audit     *audit.Log
	keyring   keyring
	signedIn  callerCache
	ticketKey ticketKey
	order     *upgrade.OrderCheck
	flows     flow.Service // the one engine, which every guard shares

	stopping context.Context // ends when the context of Run does
	stop     context.CancelFunc
	waiting  atomic.Int64 // requests that are waiting or streaming
	budget   *budget.Budget

	waiters *waiters
	tasks   *tasks
	recent  *recentStats
	cache   *readCache
	quotas  *quota.Cache

	// The runs of the relay's workers pass through no client, so the server records and publishes their events.
	relay    *relay.Relay
	activity *activity.Recorder
	events   *hook.Events[weir.Event]
}

// New returns a server for the store s. A nil config means the defaults.
func New(s weir.Store, config *Config) (*Server, error) {
	srv := &Server{config: config.withDefaults(), store: store.Of(s), mux: http.NewServeMux()}
	if size := srv.config.MaxMemory; size < minMemoryBudget {
		err := valid.Errorf("memory budget", "it is %d bytes, and must be at least 64 MiB", size)
		return nil, fmt.Errorf("start a server: %w", err)
	}
	if srv.config.Client.Codec != nil {
		err := valid.Errorf("codec", "a server passes sealed values on unopened; give the codec to its clients")
		return nil, fmt.Errorf("start a server: %w", err)
	}
	srv.budget = budget.New(srv.config.MaxMemory)

	srv.log = hook.NewLog(cmp.Or(srv.config.Client.Logger, slog.Default()))
	srv.config.Client.Logger = srv.log.Logger
	srv.events = hook.NewEvents(srv.config.Client.OnEvent, srv.log)

	srv.ticketKey.store = srv.store
	srv.quotas = quota.NewCache(srv.store)
	srv.order = upgrade.NewOrderCheck(srv.store)
	srv.flows = flow.ServiceOf(srv.store, event.NewReporter(srv.log.Logger, srv.observeFlow))
	srv.audit = audit.NewLog(srv.store, srv.log.Logger)
	if err := srv.loadTokens(); err != nil {
		return nil, fmt.Errorf("start a server: %w", err)
	}
	srv.owner = srv.newCaller(Token{Roles: []Role{Admin}}, srv.store)
	srv.local = srv.newAuditedCaller(Token{Roles: []Role{Admin}, Name: "local"})

	srv.stopping, srv.stop = context.WithCancel(context.Background())
	srv.relay = relay.New(srv.stopping, srv.store, srv.quotas, srv.observe)
	srv.activity = activity.NewRecorder()
	srv.waiters = newWaiters(srv.stopping, srv.store)
	srv.cache = newReadCache(srv.stopping, srv.budget, srv.bytesToRead(readsJob))
	srv.tasks = &tasks{Server: srv}
	srv.recent = &recentStats{Store: srv.store}
	srv.mount(srv.routes())
	return srv, nil
}

// Run does the server's own work until ctx ends: the store's upkeep, which remote workers
// rely on (see [weir.Client.Upkeep]), and the tasks of /admin. It then ends every wait and
// stream, so that [http.Server.Shutdown] has only short requests to wait for. Call it once.
func (s *Server) Run(ctx context.Context) {
	context.AfterFunc(ctx, s.stop)
	for _, warning := range s.store.Warnings() {
		s.config.Client.Logger.Warn(warning)
	}
	var loops sync.WaitGroup
	loops.Go(func() { s.tasks.run(ctx) })
	loops.Go(func() { s.activity.Run(ctx, s.store) })
	s.owner.client.Upkeep(ctx)
	loops.Wait()

	flushCtx := context.WithoutCancel(ctx)
	undelivered := s.events.Flush(flushCtx, hookTimeout)
	if undelivered > 0 {
		s.log.Warn("events were not delivered, because OnEvent has not returned", "events", undelivered)
	}
	s.log.Flush(flushCtx)
}

// MemoryUsed returns how many bytes of [Config.MaxMemory] are reserved now.
func (s *Server) MemoryUsed() int { return s.budget.Used() }

// observe receives the events of the relay's workers. It does not wait for the application's
// hook, because it runs within the requests that renew their leases.
func (s *Server) observe(e weir.Event) {
	s.activity.Add(store.EventType(e.Type), e.Queue, e.Key, e.Waited, e.Ran)
	size := 0
	if e.Err != nil {
		size = len(e.Err.Error())
	}
	s.events.Offer(e, size)
}

// observeFlow receives the events of the jobs that the engine adds.
func (s *Server) observeFlow(e event.Event) {
	s.observe(weir.Event{Type: weir.EventType(e.Type), ID: e.ID, Kind: e.Kind, Queue: e.Queue, Key: e.Key})
}

// ServeHTTP implements [http.Handler].
func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("X-Content-Type-Options", "nosniff")
	if r.ContentLength != 0 {
		// The deadline is set here so that it also covers a body that is refused without being read.
		_ = http.NewResponseController(w).SetReadDeadline(transferDeadline(time.Now(), 0))
	}
	s.mux.ServeHTTP(w, withSlashesEscaped(r))
}

func (s *Server) routes() []route {
	all := slices.Concat(
		s.submitRoutes(),
		jobRoutes(),
		actionRoutes(),
		signalRoutes(),
		groupRoutes(),
		queueRoutes(),
		keyRoutes(),
		tenantRoutes(),
		planRoutes(),
		limitRoutes(),
		scheduleRoutes(),
		auditRoutes(),
		s.eventRoutes(),
		workerRoutes(),
		s.healthRoutes(),
		versionRoutes(),
		s.adminRoutes(),
		s.storeRoutes(),
		dashboardRoutes(),
	)
	return append(all, documentRoute(all))
}
