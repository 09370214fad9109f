package server

import (
	"cmp"
	"net/http"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/relay"
)

type workers struct {
	Workers []weir.WorkerInfo `json:"workers"`
}

type news struct{ relay.News }

func (*news) deep() {}

func (s *Server) workerRoutes() []route {
	return []route{
		handle(route{pattern: "GET /v1/workers", id: "listWorkers", role: Read, summary: "List the workers, oldest first"},
			func(c *call, _ *none) (workers, error) {
				all, err := c.client.Workers(c.ctx)
				return workers{all}, err
			}),
		handle(route{pattern: "POST /v1/leases", id: "takeLease", role: Work, status: http.StatusCreated, summary: "Become a worker"},
			func(c *call, in *relay.NewLease) (*relay.Orders, error) {
				in.Name = cmp.Or(in.Name, c.r.RemoteAddr)
				return s.relay.Open(c.ctx, c.store, in)
			}),
		handle(route{
			pattern: "POST /v1/exchange", id: "exchange", role: Work, maxBody: 2 * largeBody, query: []parameter{waitParameter},
			summary: "Renew a lease, say how its jobs stand, and get jobs for its free slots. With wait, it waits for some",
		}, func(c *call, in *news) (*relay.Orders, error) {
			return s.relay.Exchange(c.ctx, c.store, &in.News, c.wait, c.linger)
		}),
	}
}
