package cli

import (
	"cmp"
	"context"
	"errors"
	"log"
	"log/slog"
	"math"
	"net"
	"net/http"
	"os"
	"os/signal"
	"runtime/debug"
	"sync"
	"syscall"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/api/budget"
	"github.com/weir/weir/server"
)

const (
	defaultListen = "127.0.0.1:7420"
	// serverShutdownGrace is how long a stopping server waits for requests that are under way.
	serverShutdownGrace = 20 * time.Second
)

type serveFlags struct {
	server.Config
	listen, tokens, cert, key, accessLog string
}

func (a *app) serveCommand() *cobra.Command {
	f := serveFlags{listen: defaultListen, Config: server.Config{ExportDir: "weir-exports"}}
	cmd := &cobra.Command{
		Use:   "serve",
		Short: "Serve the dashboard and the HTTP API",
		Long: `Serve the store over HTTP: the dashboard at /, the API under /v1, its description
at /openapi.json, GraphQL at /admin, /metrics, /healthz and /readyz. The server
also fires schedules and takes back the jobs of dead workers. Any number can
share a store.

With no tokens it answers only this machine. Each line of --tokens, or of
$WEIR_TOKENS, is a secret, its roles, any queues that it is confined to, a name
for the logs, and the key of any tenant that it is confined to:

  5f1c0d9e7ab24c6e8d3f admin name=ann
  91be6a07c3d84f52a1e0 enqueue,read mail sms   # the shop
  c47d02b9e6a15f38d7c1 admin reports name=acme-api key=acme
  3e8a5b1f90c7d2e64ab8 metrics

SIGHUP reloads the tokens and the certificate, and reopens the access log.`,
		Example: `  weir serve
  curl localhost:7420/v1/jobs -d '{"kind":"mail","payload":{"to":"ann"}}'
  weir serve --listen :443 --tokens tokens.txt --tls-cert cert.pem --tls-key key.pem`,
		SuggestFor: []string{"server", "dashboard", "ui"},
		Args:       argCount(0, 0),
		RunE:       func(cmd *cobra.Command, _ []string) error { return a.serve(cmd.Context(), &f) },
	}
	flags := cmd.Flags()
	flags.Var(into(&f.listen, parseNonEmpty), "listen", "listen on `ADDR` (default "+defaultListen+")")
	flags.Var(into(&f.tokens, parseNonEmpty), "tokens", "let in only the tokens of `FILE`")
	flags.Var(into(&f.cert, parseNonEmpty), "tls-cert", "serve HTTPS, with the certificates of `FILE`")
	flags.Var(into(&f.key, parseNonEmpty), "tls-key", "with --tls-cert, use the private key in `FILE`")
	flags.Var(into(&f.ExportDir, parseNonEmpty), "export-dir",
		"write the exports and backups of /admin under `DIR` (default weir-exports)")
	flags.Var(into(&f.accessLog, parseNonEmpty), "access-log",
		"append a line of JSON for each request to `FILE`, or - for standard output")
	flags.Var(into(&f.MaxWaiting, positive(parseCount)), "max-waiting",
		"let `N` requests wait or stream at once (default 10000)")
	flags.Var(into(&f.MaxMemory, positive(parseSize)), "max-memory",
		"refuse what needs more than `SIZE` for all connections and requests (default 512MiB)")
	for _, name := range []string{"tokens", "tls-cert", "tls-key", "export-dir", "access-log"} {
		completeFlag(cmd, name, completeFile)
	}
	return cmd
}

func (a *app) serve(ctx context.Context, f *serveFlags) (err error) {
	f.Tokens, err = readTokens(f.tokens)
	if err != nil {
		return usageError{err}
	}
	if err := checkServerConfig(&f.Config); err != nil {
		return err
	}
	cert, err := f.certificate()
	if err != nil {
		return err
	}
	listener, err := f.openListener()
	if err != nil {
		return err
	}
	defer func() { _ = listener.Close() }()

	stop, halt, release := catchInterrupts(ctx)
	defer release()
	hangups := make(chan os.Signal, 1)
	signal.Notify(hangups, syscall.SIGHUP)
	defer signal.Stop(hangups)
	files := reloader{hangups: hangups, tokenFile: f.tokens, certificate: cert}
	if f.accessLog != "" {
		files.accessLog, err = a.openAccessLog(f.accessLog)
		if err != nil {
			return usagef("cannot use --access-log: %w", err)
		}
		defer files.accessLog.close(ctx)
		f.AccessLog = files.accessLog.Logger
	}
	return a.withStore(ctx, func(s weir.Store) error {
		return a.serveStore(stop, halt, s, f.Config, listener, files)
	})
}

// checkServerConfig has the server validate its configuration on a scratch store, so that bad usage creates no store.
func checkServerConfig(config *server.Config) error {
	err := withScratchStore(func(s weir.Store) error {
		_, err := server.New(s, config)
		return err
	})
	if err != nil {
		return usageError{errors.Unwrap(err)}
	}
	return nil
}

func (f *serveFlags) certificate() (*certificate, error) {
	switch {
	case f.cert == "" && f.key == "":
		return nil, nil
	case f.cert == "" || f.key == "":
		return nil, usagef("give --tls-cert and --tls-key together")
	}
	cert := &certificate{certFile: f.cert, keyFile: f.key}
	err := cert.load()
	if err != nil {
		return nil, usagef("cannot use the certificate: %w", err)
	}
	return cert, nil
}

func (f *serveFlags) openListener() (net.Listener, error) {
	address, err := net.ResolveTCPAddr("tcp", f.listen)
	switch {
	case err != nil:
		return nil, usagef("--listen takes an address such as %s: %w", defaultListen, err)
	case len(f.Tokens) == 0 && !address.IP.IsLoopback():
		return nil, usagef("other machines could reach %s; listen on 127.0.0.1, or give --tokens to weir serve",
			f.listen)
	}
	return net.ListenTCP("tcp", address)
}

// serveStore serves until stop ends. It then waits for the requests in progress, until halt ends or the grace period
// is over.
func (a *app) serveStore(
	stop, halt context.Context, s weir.Store, config server.Config, listener net.Listener, files reloader,
) error {
	setSoftMemoryLimit(cmp.Or(config.MaxMemory, budget.DefaultSize))
	a.console.makeNonBlocking()
	config.Client.Logger = a.console.logger()
	var handler *server.Server
	memory := newMemoryGauge(func() int { return handler.MemoryUsed() })
	config.Client.OnEvent, config.Metrics = newMetrics(s, nil, memory)
	handler, err := server.New(s, &config)
	if err != nil {
		return err
	}
	running, cancel := context.WithCancel(stop)
	var background sync.WaitGroup
	defer background.Wait()
	defer cancel()
	background.Go(func() { handler.Run(running) })
	background.Go(func() { files.run(running, handler, config.Client.Logger) })

	srv, listener := handler.HTTPServer(listener, files.certificate.config())
	srv.ErrorLog = a.httpLog()
	scheme := "http"
	failed := make(chan error, 1)
	if files.certificate != nil {
		scheme = "https"
		background.Go(func() { failed <- srv.ServeTLS(listener, "", "") })
	} else {
		background.Go(func() { failed <- srv.Serve(listener) })
	}
	a.console.say("serving at %s://%s; Ctrl-C stops", scheme, listener.Addr())
	select {
	case err = <-failed:
	case <-stop.Done():
	}
	shutdownErr := shutDownServer(halt, srv)
	return cmp.Or(err, shutdownErr)
}

// shutDownServer waits for the requests in progress. If ctx ends or the grace period is over first, it closes their
// connections and returns an error.
func shutDownServer(ctx context.Context, srv *http.Server) error {
	ctx, cancel := context.WithTimeout(ctx, serverShutdownGrace)
	defer cancel()
	if err := srv.Shutdown(ctx); err == nil {
		return nil
	}
	if err := srv.Close(); err != nil {
		return err
	}
	return errors.New("stopped with requests under way")
}

// setSoftMemoryLimit asks the garbage collector to keep the process close to the server's memory budget.
// Without a limit, the heap may grow to twice what is in use. A limit set with GOMEMLIMIT is left alone.
func setSoftMemoryLimit(budgetSize int) {
	const outsideBudget = 64 << 20 // for the runtime, the store's client and the workers

	if os.Getenv("GOMEMLIMIT") != "" {
		return
	}
	size := min(int64(budgetSize), math.MaxInt64-outsideBudget) // so that the sum cannot overflow
	debug.SetMemoryLimit(size + outsideBudget)
}

func (a *app) httpLog() *log.Logger {
	return slog.NewLogLogger(a.console.logger().Handler(), slog.LevelWarn)
}

// parseSize reads a number of bytes, such as 512MiB or 2GB.
func parseSize(text string) (int, error) {
	size, err := humanize.ParseBytes(text)
	if err != nil || size > math.MaxInt {
		return 0, errors.New("write a size such as 512MiB or 2GB")
	}
	return int(size), nil
}
