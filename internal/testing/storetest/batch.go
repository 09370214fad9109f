package storetest

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/store"
)

// This file has the cases for batch handlers, and for workers that claim jobs before they are due.

type batch = []*weir.BatchJob[string]

// batchWorker returns a worker with a batch handler. It has not been started.
func (h *harness) batchWorker(b weir.Batch, f func(context.Context, batch) error) *worker {
	w := h.worker(0, nil)
	w.Handlers = []weir.Handler{kind.HandleBatch(b, f)}
	return w
}

func batchesFillBySizeAndWait(h *harness) {
	var calls recorder
	h.addBacklog("a", 25)
	w := h.batchWorker(weir.Batch{Size: 10, Wait: 2 * time.Second}, func(_ context.Context, jobs batch) error {
		calls.record(fmt.Sprint(len(jobs), "@", time.Now().Second()))
		return nil
	}).start()
	sleep(3 * time.Second)
	h.ok(w.stop())
	h.equal("sizes and seconds", calls.String(), "10@0 10@0 5@2")

	calls = recorder{}
	h.addBacklog("a", 25)
	w.drain()
	inAnyOrder := slices.Sorted(strings.FieldsSeq(calls.String())) // The calls run side by side.
	h.equal("the same in a drain, which has no more to wait for", inAnyOrder, []string{"10@3", "10@3", "5@3"})
	h.equal("succeeded", h.stats().Succeeded, 50)
}

func badJobInABatch(h *harness) {
	h.addBacklog("a", 50)
	bad := h.add("bad")
	h.addBacklog("a", 49)
	var calls recorder
	h.batchWorker(weir.Batch{}, func(_ context.Context, jobs batch) error {
		calls.record(fmt.Sprint(len(jobs)))
		for _, j := range jobs {
			switch {
			case j.Args == "bad" && j.Attempt == 1:
				j.SetOutcome(errors.New("no luck"))
			case j.Args == "bad" && j.Attempt == 2:
				panic("less luck")
			default:
				if err := j.SetResult(j.Attempt); err != nil {
					return err
				}
			}
		}
		return nil
	}).drain()
	h.equal("sizes", calls.String(), "100 1 1")
	h.equal("succeeded, and the bad job", []any{h.stats().Succeeded, h.history(bad), string(h.get(bad).Result)},
		[]any{100, "enqueued retrying retrying succeeded", "3"})
}

func batchesOfOneKey(h *harness) {
	h.setKey("limited", weir.KeySettings{Concurrency: 2})
	h.addBacklog("free", 10)
	h.addBacklog("limited", 4)
	var calls recorder
	h.batchWorker(weir.Batch{Size: 10, SameKey: true}, func(_ context.Context, jobs batch) error {
		for _, j := range jobs {
			if j.Key != jobs[0].Key {
				h.Errorf("one call has the keys %s and %s", jobs[0].Key, j.Key)
			}
		}
		calls.record(fmt.Sprint(jobs[0].Key, len(jobs)))
		return nil
	}).drain()
	h.equal("calls", []int{calls.count("free10"), calls.count("limited2")}, []int{1, 2})
}

func batchedJobsStayApart(h *harness) {
	ids := []int64{h.add("cancelled"), h.add("finished"), h.add("unfinished")}
	var causes recorder
	start := func() *worker {
		w := h.batchWorker(weir.Batch{Size: 3}, func(ctx context.Context, jobs batch) error {
			for _, j := range jobs {
				if j.Args == "finished" {
					j.SetOutcome(nil)
				}
				context.AfterFunc(j.Context(), func() { causes.record(j.Args + ": " + context.Cause(j.Context()).Error()) })
			}
			return work(ctx, time.Hour)
		})
		w.Grace = time.Second
		w.start()
		sleep(time.Second)
		return w
	}
	w := start()
	h.ok(h.client.Cancel(h.ctx, ids[0]))
	sleep(time.Second)
	h.equal("stopped", causes.String(), "cancelled: "+weir.ErrCancelled.Error())
	h.ok(w.stop())
	h.expect(ids[0], jobStatus{State: weir.Cancelled})
	h.expect(ids[1], jobStatus{State: weir.Succeeded, Spent: 1})
	h.expect(ids[2], jobStatus{State: weir.Ready})

	start().kill()
	h.elapse(ttl)
	h.expect(ids[2], jobStatus{State: weir.Ready, Stalls: 1})
}

func claimAhead(h *harness) {
	var starts recorder
	handle := func(_ context.Context, j *job) error {
		starts.record(fmt.Sprint(j.Args, "@", time.Now().Second(), "+", j.DueIn()))
		if j.Args == "failing" && j.Attempt == 1 {
			return errors.New("no luck")
		}
		return nil
	}
	h.add("near", weir.Delay(3*time.Second))
	h.add("failing", weir.Delay(6*time.Second))
	h.add("far", weir.Delay(12*time.Second))
	w := h.worker(1, handle)
	w.Ahead = 10 * time.Second
	w.start()
	sleep(7 * time.Second)
	h.equal("starts, with the time left", starts.String(), "near@0+3s failing@0+6s far@2+10s failing@6+0s")
	h.ok(w.stop())

	// A job that was made ready for a worker that claims ahead does not start early on any other worker.
	starts = recorder{}
	h.add("other", weir.Delay(5*time.Second))
	h.lease().ask(store.Want{Ahead: time.Minute})
	h.worker(1, handle).drain()
	h.equal("starts", starts.String(), "other@12+0s")
}
