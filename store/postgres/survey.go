package postgres

import (
	"context"
	"slices"

	"github.com/weir/weir/internal/store"
)

// idleSurvey is the latest survey of a worker that had nothing else to ask or tell. A survey reads each of the
// worker's queues. So while nothing in the store changes, its answer is used again.
type idleSurvey struct {
	lease    int64
	draws    int64 // what weir.settled_draws returned before the survey
	occupied []string
}

func isIdleSurvey(req *store.Request) bool {
	return req.Survey && !req.Close && len(req.Wants)+len(req.Starts)+len(req.Reports)+len(req.Outcomes) == 0
}

// exchangeWhileIdle makes an exchange for which isIdleSurvey holds.
func (e *engine) exchangeWhileIdle(ctx context.Context, req *store.Request) (*store.Reply, error) {
	var known, draws *int64
	last := e.idleSurvey.Load()
	if last != nil && last.lease == req.Lease && req.Number == req.LastReply+1 {
		known = &last.draws
	}
	if err := e.row(ctx, e.exchanges, call("settled_draws", known), &draws); err != nil {
		return nil, err
	}
	isUnchanged := known != nil && draws != nil && *known == *draws

	sent := *req
	sent.Survey = !isUnchanged
	reply, err := e.exchange(ctx, &sent)
	switch {
	case err != nil || reply.LeaseLost:
	case isUnchanged:
		reply.Surveyed = true
		reply.Occupied = slices.Clone(last.occupied)
	case draws != nil:
		e.idleSurvey.Store(&idleSurvey{lease: req.Lease, draws: *draws, occupied: slices.Clone(reply.Occupied)})
	}
	return reply, err
}
