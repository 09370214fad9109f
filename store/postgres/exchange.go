package postgres

import (
	"cmp"
	"context"
	"math"
	"time"

	"github.com/weir/weir/internal/store"
)

func (e *engine) Exchange(ctx context.Context, req *store.Request) (*store.Reply, error) {
	if isIdleSurvey(req) {
		return e.exchangeWhileIdle(ctx, req)
	}
	return e.exchange(ctx, req)
}

func (e *engine) exchange(ctx context.Context, req *store.Request) (*store.Reply, error) {
	var a answer
	if err := e.change(ctx, e.exchanges, e.exchangeCall(req), a.fields()...); err != nil {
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
	peeks := make([]int32, n)
	for i, w := range req.Wants {
		queues[i] = w.Queue
		counts[i] = int32(w.Count)
		slots[i] = int32(w.Slots)
		bytes[i] = int64(w.Bytes)
		aheads[i] = w.Ahead
		slotBytes[i] = int64(w.SlotBytes)
		runs[i] = int32(w.Run)
		steerings[i] = encodeSteering(&w.Steering)
		peeks[i] = int32(w.Peek)
	}
	queues, s := groupSteps(queues, req.Steps(1))
	x := &s.extras
	return call("exchange",
		version(), e.now(), req.Lease, req.Number, req.LastReply, req.TTL.Microseconds(),
		req.Survey, req.Close, req.Record,
		workerName, worker.Queues, worker.Concurrency, worker.Format,
		queues, counts, slots, bytes, aheads, slotBytes, runs, steerings, peeks, cmp.Or(req.MaxClaims, math.MaxInt32),
		s.ends, s.verbs, s.tokens, s.firstIDs, s.lastIDs, s.durations, s.delays, s.data, s.checkpoints,
		x.queues, x.tokens, x.ids, x.names, x.values, x.topics, x.posts)
}

// steps is a list of weir.step, queue after queue, as a slice for each field.
type steps struct {
	ends []int32 // for each queue, the number of steps up to the end of its own

	verbs                     []string
	tokens, firstIDs, lastIDs []int64
	durations, delays         []time.Duration
	data, checkpoints         [][]byte

	extras extras
}

// groupSteps puts steps in the order of their queues. It returns the wanted queues, followed by those that only steps
// mention.
func groupSteps(wanted []string, list []store.Step) (queues []string, all steps) {
	queues = wanted
	byQueue := make(map[string][]*store.Step, len(wanted))
	for _, queue := range wanted {
		byQueue[queue] = nil
	}
	for i := range list {
		s := &list[i]
		earlier, known := byQueue[s.Queue]
		if !known {
			queues = append(queues, s.Queue)
		}
		byQueue[s.Queue] = append(earlier, s)
	}
	for _, queue := range queues {
		for _, s := range byQueue[queue] {
			all.add(s)
		}
		all.ends = append(all.ends, int32(len(all.verbs)))
	}
	return queues, all
}

func (all *steps) add(s *store.Step) {
	for _, a := range s.Attachments {
		all.extras.add(s.ClaimRef, a.Name, a.Value, a.Post)
	}
	if s.Post != nil && s.Verb == "succeed" {
		all.extras.add(s.ClaimRef, "", nil, s.Post)
	}
	if len(s.Attachments) > 0 && s.Data == nil && s.Checkpoint == nil { // The report has nothing else to record.
		return
	}

	all.verbs = append(all.verbs, s.Verb)
	all.tokens = append(all.tokens, s.Token)
	all.firstIDs = append(all.firstIDs, s.ID)
	all.lastIDs = append(all.lastIDs, s.LastID)
	all.durations = append(all.durations, s.Took)
	all.delays = append(all.delays, s.Delay)
	all.data = append(all.data, s.Data)
	all.checkpoints = append(all.checkpoints, s.Checkpoint)
}

// extras has the attachments and the posts of a worker's updates, as weir.record_extras takes them.
type extras struct {
	queues        []string
	tokens, ids   []int64
	names, topics []string
	values, posts [][]byte
}

func (x *extras) add(claim store.ClaimRef, name string, value []byte, post *store.Post) {
	topic, data := postColumns(post)
	x.queues = append(x.queues, claim.Queue)
	x.tokens = append(x.tokens, claim.Token)
	x.ids = append(x.ids, claim.ID)
	x.names = append(x.names, name)
	x.values = append(x.values, value)
	x.topics = append(x.topics, topic)
	x.posts = append(x.posts, data)
}
