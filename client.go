package weir

import (
	"cmp"
	"log/slog"
	"slices"
	"sync"

	"github.com/weir/weir/internal/activity"
	"github.com/weir/weir/internal/store"
)

// Store is where jobs are kept. Open one with a package under store/, pass it
// to [New], and close it last. Only those packages can implement it.
type Store interface {
	store.Opened
	Close() error
}

// Config adjusts a [Client] and its workers. The zero value is the default.
type Config struct {
	// Logger is told of failed jobs, stalls and trouble with the store. The
	// default is [slog.Default].
	Logger *slog.Logger

	// Middleware wraps enqueues and runs. The first is outermost.
	Middleware []Middleware

	// OnEvent is called for each [Event] in this process, from several
	// goroutines at once. It must be quick: a worker does not call its store,
	// nor renew its lease, until the calls for its last outcomes have returned.
	OnEvent func(Event)

	// MaxPayload is the largest payload accepted, in bytes. The default is
	// [DefaultMaxPayload].
	MaxPayload int
}

// Client adds, inspects and manages jobs. It is safe for concurrent use, and
// needs no closing.
type Client struct {
	store    store.Store
	config   Config
	mergers  sync.Map // by partition
	activity *activity.Recorder
}

// New returns a client of s. A nil config means the defaults.
func New(s Store, config *Config) *Client {
	c := &Client{store: store.Of(s), activity: activity.NewRecorder()}
	if config != nil {
		c.config = *config
	}
	c.config.Logger = cmp.Or(c.config.Logger, slog.Default())
	c.config.MaxPayload = cmp.Or(max(0, c.config.MaxPayload), DefaultMaxPayload)
	c.config.Middleware = slices.Clone(c.config.Middleware)
	return c
}
