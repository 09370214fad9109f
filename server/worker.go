package server

import (
	"cmp"
	"encoding/json"
	"errors"
	"net/http"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/api/budget"
	"github.com/weir/weir/internal/api/relay"
)

type workers struct {
	Workers []weir.WorkerInfo `json:"workers"`
}

type exchangeRequest struct{ relay.Request }

func (*exchangeRequest) exemptFromDepthLimit() {}

func (in *exchangeRequest) field(name string) any {
	switch name {
	case "lease":
		return &in.Lease
	case "seq":
		return &in.Seq
	case "want":
		return &in.Want
	case "close":
		return &in.Close
	}
	return nil
}

func (in *exchangeRequest) decodeJob(d *json.Decoder) error {
	var job relay.JobUpdate
	err := d.Decode(&job)
	// The decoder reads on after a value of the wrong type, such as a handler's progress of 0.5.
	if _, isWrongType := errors.AsType[*json.UnmarshalTypeError](err); isWrongType && job.Claim != "" && job.Status != "" {
		job.Fault = explainDecoding(err)
		err = nil
	}
	in.Jobs = append(in.Jobs, job)
	return err
}

func workerRoutes() []route {
	return []route{
		handle(route{
			pattern: "GET /v1/workers",
			id:      "listWorkers",
			summary: "List the workers, oldest first",
			role:    Read,
		}, listWorkers),
		handle(route{
			pattern: "POST /v1/leases",
			id:      "takeLease",
			summary: "Become a worker",
			role:    Work,
			status:  http.StatusCreated,
			reads:   readsNothing,
		}, takeLease),
		handle(route{
			pattern: "POST /v1/exchange",
			id:      "exchange",
			summary: "Renew a lease, say how its jobs stand, and get jobs for its free slots. " +
				"With wait, it waits for some",
			role:       Work,
			query:      []parameter{waitParameter},
			maxBody:    largeBody,
			bodyMemory: jobsMemory(maxJobs),
			reads:      readsClaimsLater,
		}, exchange),
	}
}

func listWorkers(c *call, _ *none) (workers, error) {
	all, err := c.client.Workers(c.ctx)
	return workers{Workers: all}, err
}

func takeLease(c *call, in *relay.NewLease) (*relay.Reply, error) {
	in.Name = cmp.Or(in.Name, c.r.RemoteAddr)
	return c.server.relay.Open(c.ctx, c.store, in)
}

func exchange(c *call, in *exchangeRequest) (*relay.Reply, error) {
	kept := len(in.Lease) // These bytes stay in memory during a long poll.
	for i := range in.Jobs {
		kept += len(in.Jobs[i].Claim) + len(in.Jobs[i].Journal)
	}
	reply, err := c.server.relay.Exchange(c.ctx, c.limitClaims(), &in.Request, relay.Options{
		Host:      workerHost{call: c},
		Wait:      c.wait,
		PeekFirst: c.account.Reserved(budget.Work) == 0,
		BeginWait: func() (done func(), err error) {
			c.endWork()
			return c.beginWait(jobCopies * kept)
		},
	})
	if errors.Is(err, relay.ErrNoRoom) {
		return nil, errBusy
	}
	return reply, err
}
