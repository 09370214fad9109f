package postgres

import (
	"cmp"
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

func (e *engine) exchangeCall(req *store.Request) statement {
	var worker store.Worker
	var name *string
	if req.Worker != nil {
		worker, name = *req.Worker, &req.Worker.Name
	}
	n := len(req.Wants)
	names, counts, slots, bytes := make([]string, n), make([]int32, n), make([]int32, n), make([]int64, n)
	for i, w := range req.Wants {
		names[i], counts[i], slots[i], bytes[i] = w.Queue, int32(w.Count), int32(w.Slots), int64(w.Bytes)
	}
	s := stepsOf(req)
	for i, queue := range s.queues {
		if (i == 0 || queue != s.queues[i-1]) && !slices.Contains(names, queue) {
			names = append(names, queue)
		}
	}
	return call("exchange",
		version(), e.now(), req.Lease, req.Number, req.Heard, req.TTL.Microseconds(), req.Close,
		name, worker.Queues, worker.Concurrency, names, counts, slots, bytes,
		s.verbs, s.queues, s.tokens, s.firstIDs, s.lastIDs, s.rans, s.delays, s.data, s.checkpoints)
}

// steps is a list of weir.step, as a slice for each field.
type steps struct {
	verbs, queues             []string
	tokens, firstIDs, lastIDs []int64
	rans, delays              []time.Duration
	data, checkpoints         [][]byte
}

var verbs = map[store.Verdict]string{
	store.Succeed: "succeed", store.Fail: "fail", store.Retry: "retry", store.Snooze: "snooze",
	store.Interrupt: "interrupt", store.Release: "release", store.Expire: "expire",
}

func stepsOf(req *store.Request) *steps {
	s := &steps{}
	for _, h := range req.Starts {
		s.add("start", &store.Outcome{Hold: h}, nil, nil)
	}
	for _, r := range req.Reports {
		s.add("report", &store.Outcome{Hold: r.Hold}, r.Progress, r.Checkpoint)
	}
	successes := make([]*store.Outcome, 0, len(req.Outcomes))
	for i := range req.Outcomes {
		if o := &req.Outcomes[i]; o.Verdict == store.Succeed {
			successes = append(successes, o)
		} else {
			s.add(verbs[o.Verdict], o, []byte(o.Error), nil)
		}
	}
	s.addSuccesses(successes)
	return s
}

// addSuccesses makes one step of consecutive jobs that came from one claim, took
// as long and have no result.
func (s *steps) addSuccesses(all []*store.Outcome) {
	slices.SortFunc(all, func(a, b *store.Outcome) int { return cmp.Compare(a.ID, b.ID) })
	var last *store.Outcome
	for _, o := range all {
		if last != nil && o.ID == last.ID+1 && o.Token == last.Token && o.Queue == last.Queue &&
			o.Took() == last.Took() && o.Result == nil && last.Result == nil {
			s.lastIDs[len(s.lastIDs)-1] = o.ID
		} else {
			s.add(verbs[store.Succeed], o, o.Result, nil)
		}
		last = o
	}
}

func (s *steps) add(verb string, o *store.Outcome, data, checkpoint []byte) {
	s.verbs, s.queues = append(s.verbs, verb), append(s.queues, o.Queue)
	s.tokens, s.firstIDs, s.lastIDs = append(s.tokens, o.Token), append(s.firstIDs, o.ID), append(s.lastIDs, o.ID)
	s.rans, s.delays = append(s.rans, o.Took()), append(s.delays, o.Delay)
	s.data, s.checkpoints = append(s.data, data), append(s.checkpoints, checkpoint)
}
