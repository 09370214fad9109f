package server

import (
	"encoding/json"
	"net/http"
)

func signalRoutes() []route {
	return []route{
		handle(route{
			pattern: "POST /v1/jobs/{id}/signal",
			id:      "signalJob",
			tenants: ownJobs,
			summary: "Give a job a signal, and wake it. Sending the same signal again does nothing",
			role:    Enqueue,
			status:  http.StatusNoContent,
		}, signalJob),
	}
}

type newSignal struct {
	Name  string          `json:"name"`
	Value json.RawMessage `json:"value,omitempty" doc:"Any JSON value of up to 64 KiB. The default is null."`
}

func signalJob(c *call, in *newSignal) (none, error) {
	id, err := parseID("id", c.r.PathValue("id"))
	if err != nil {
		return none{}, err
	}
	if in.Value == nil {
		in.Value = []byte("null")
	}
	return none{}, apiError(c.client.Signal(c.ctx, id, in.Name, in.Value))
}
