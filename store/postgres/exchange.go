package postgres

import (
	"context"
	"slices"
	"time"

	"github.com/weir/weir/internal/store"
)

func (e *engine) Exchange(ctx context.Context, req *store.Request) (*store.Reply, error) {
	var a answer
	if err := e.change(ctx, e.own, e.exchangeCall(req), a.fields()...); err != nil {
		return nil, err
	}
	return a.reply(req), nil
}

// exchangeCall returns the call of weir.exchange for a request.
func (e *engine) exchangeCall(req *store.Request) statement {
	var worker store.Worker
	var workerName *string
	if req.Worker != nil {
		worker = *req.Worker
		workerName = &req.Worker.Name
	}
	n := len(req.Wants)
	queues := make([]string, n)
	counts := make([]int32, n)
	slots := make([]int32, n)
	bytes := make([]int64, n)
	aheads := make([]time.Duration, n)
	slotBytes := make([]int64, n)
	runs := make([]int32, n)
	steerings := make([]string, n)
	for i, w := range req.Wants {
		queues[i] = w.Queue
		counts[i] = int32(w.Count)
		slots[i] = int32(w.Slots)
		bytes[i] = int64(w.Bytes)
		aheads[i] = w.Ahead
		slotBytes[i] = int64(w.SlotBytes)
		runs[i] = int32(w.Run)
		steerings[i] = encodeSteering(&w.Steering)
	}
	s := stepsOf(req)
	// The queues that only steps mention come after those of the wants.
	for i, queue := range s.queues {
		sameAsPrevious := i > 0 && queue == s.queues[i-1]
		if !sameAsPrevious && !slices.Contains(queues, queue) {
			queues = append(queues, queue)
		}
	}
	return call("exchange",
		version(), e.now(), req.Lease, req.Number, req.LastReply, req.TTL.Microseconds(), req.Close,
		workerName, worker.Queues, worker.Concurrency, worker.Format,
		queues, counts, slots, bytes, aheads, slotBytes, runs, steerings,
		s.verbs, s.queues, s.tokens, s.firstIDs, s.lastIDs, s.durations, s.delays, s.data, s.checkpoints)
}

// steps is a list of weir.step, as a slice for each field.
type steps struct {
	verbs, queues             []string
	tokens, firstIDs, lastIDs []int64
	durations, delays         []time.Duration
	data, checkpoints         [][]byte
}

func stepsOf(req *store.Request) (all steps) {
	for _, s := range req.Steps(1) {
		all.verbs = append(all.verbs, s.Verb)
		all.queues = append(all.queues, s.Queue)
		all.tokens = append(all.tokens, s.Token)
		all.firstIDs = append(all.firstIDs, s.ID)
		all.lastIDs = append(all.lastIDs, s.LastID)
		all.durations = append(all.durations, s.Took)
		all.delays = append(all.delays, s.Delay)
		all.data = append(all.data, s.Data)
		all.checkpoints = append(all.checkpoints, s.Checkpoint)
	}
	return all
}
