package server

import (
	"context"
	"net/http"
	"time"

	"github.com/weir/weir/internal/api/problem"
	"github.com/weir/weir/internal/store"
)

// readyDeadline is how long the store may take to answer before it counts as unreachable.
const readyDeadline = 2 * time.Second

const metricsPattern = "GET /metrics"

type health struct {
	Status string `json:"status"`
}

func (s *Server) healthRoutes() []route {
	routes := []route{
		handle(route{
			pattern: "GET /healthz",
			id:      "checkHealth",
			summary: "Succeed while the server is up",
			public:  true,
		}, checkHealth),
		handle(route{
			pattern: "GET /readyz",
			id:      "checkReadiness",
			summary: "Fail while the store is out of reach, or the server is stopping",
			public:  true,
		}, s.checkReadiness),
	}
	if s.config.Metrics != nil {
		routes = append(routes, route{pattern: metricsPattern, serve: s.serveMetrics})
	}
	return routes
}

func (s *Server) serveMetrics(c *call) error {
	if err := c.token.mayEverywhere(Metrics); err != nil && c.token.mayEverywhere(Read) != nil {
		return err
	}
	s.config.Metrics.ServeHTTP(c.pacedWriter(), c.r)
	return nil
}

func checkHealth(*call, *none) (health, error) { return health{Status: "ok"}, nil }

// checkReadiness gives no details of the store's error, because anyone may ask. The log has them.
func (s *Server) checkReadiness(c *call, _ *none) (health, error) {
	if s.stopping.Err() != nil {
		return health{}, problem.New(http.StatusServiceUnavailable, "unavailable", "the server is stopping")
	}
	ctx, cancel := context.WithTimeout(c.ctx, readyDeadline)
	defer cancel()
	_, err := store.ReadInternal(ctx, s.store, "none") // Any cheap read will do, and no record has this name.
	if cause := store.Cause(err); cause != nil {
		return health{}, problem.New(http.StatusServiceUnavailable, "unavailable", "%v", cause)
	}
	if err != nil {
		return health{}, problem.New(http.StatusServiceUnavailable, "unavailable", "the store is out of reach")
	}
	return health{Status: "ok"}, nil
}
