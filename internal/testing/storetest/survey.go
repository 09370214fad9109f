package storetest

import (
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/store"
)

// This file has the cases for what keeps the cost of many idle queues low.

func surveyListsOccupiedQueues(h *harness) {
	l := h.lease()
	survey := func(outcomes []store.Outcome) []string {
		req := l.request(store.Request{Survey: true, Outcomes: outcomes})
		if req.Worker != nil {
			req.Worker.Queues = []string{"done", "later", queue, "ready"}
		}
		reply, err := h.direct.Exchange(h.ctx, req)
		h.ok(err)
		h.equal("surveyed", reply.Surveyed, true)
		return reply.Occupied
	}
	h.equal("in an empty store", len(survey(nil)), 0)

	h.ok(h.client.Cancel(h.ctx, h.add("a", weir.Queue("done"))))
	h.add("b")
	running := l.start(1)
	h.add("c", weir.Queue("later"), weir.Delay(time.Hour))
	h.add("d", weir.Queue("ready"))
	h.equal("with jobs in each state", survey(nil), []string{"later", queue, "ready"})
	h.equal("along with the last outcome of a queue", survey(running.outcomes(succeed)), []string{"later", "ready"})
}

func briefSweepVisitsNoQueue(h *harness) {
	h.ok(h.client.Cancel(h.ctx, h.add("a")))
	expiring := h.add("b", weir.Expire(time.Second))
	h.jump(time.Minute)
	swept, err := h.direct.Sweep(h.ctx, store.SweepRequest{Prunes: true, Brief: true})
	h.ok(err)
	h.equal("sets of finished jobs", len(swept.Finished), 0)
	h.expect(expiring, jobStatus{State: weir.Expired})
	h.equal("those of a full sweep", len(h.sweep().Finished), 2)
}

func wantsShareMaxClaims(h *harness) {
	var wants []store.Want
	for i, name := range []string{"none", "one", "two", "three"} {
		for range i {
			h.add("a", weir.Queue(name))
		}
		wants = append(wants, store.Want{Queue: name, Count: 4, Slots: 4})
	}
	req := h.lease().request(store.Request{Wants: wants, MaxClaims: 4})
	req.Worker.Queues = []string{"none", "one", "two", "three"}
	reply, err := h.direct.Exchange(h.ctx, req)
	h.ok(err)
	var claimed, left []int
	for _, status := range reply.Queues {
		claimed = append(claimed, len(status.Claims))
		left = append(left, status.Ready)
	}
	h.equal("claimed and left", [][]int{claimed, left}, [][]int{{0, 1, 2, 1}, {0, 0, 0, 2}})
}
