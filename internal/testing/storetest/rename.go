package storetest

import (
	"context"
	"fmt"
	"strconv"
	"time"

	"github.com/weir/weir"
)

// This file has the cases for kinds that have been renamed.

var renamed = weir.Define[string]("renamed").Formerly("older", queue)

func renameStrandsNoJob(h *harness) {
	h.add("a")
	h.schedule(weir.Schedule{Cron: "@yearly"})
	_, err := h.client.RunSchedule(h.ctx, "s")
	h.ok(err)
	_, err = h.client.Enqueue(h.ctx, renamed.Spec("b"), weir.Define[string]("older").Spec("c"))
	h.ok(err)

	var batches recorder
	handler := renamed.HandleBatch(weir.Batch{Size: 4}, func(_ context.Context, jobs []*weir.BatchJob[string]) error {
		batches.record(strconv.Itoa(len(jobs)))
		return nil
	})
	w := weir.Worker{Client: h.client, Handlers: []weir.Handler{handler}}
	h.ok(w.Drain(h.ctx))
	h.equal("the sizes of the batches", batches.String(), "4")
	h.equal("succeeded", len(h.list(weir.Filter{Kinds: renamed.Names(), States: []weir.State{weir.Succeeded}})), 4)

	w.Handlers = append(w.Handlers, kind.Handle(nothing))
	h.expectInvalid(w.Drain(h.ctx), "handlers")
}

func uniqueNameOutlastsARename(h *harness) {
	kept := h.add("a", weir.Unique("kept"), weir.UniqueFor(time.Hour))
	h.add("a", weir.Unique("free"))
	h.worker(1, nothing).drain()
	waiting := h.add("a", weir.Unique("waiting"))
	shared := h.add("a", weir.Unique("shared"), weir.Queue("shared"))

	for _, others := range []int{0, 40} { // A large call looks for the names in another way.
		specs := []weir.Spec{
			renamed.Spec("b", weir.Unique("kept")),
			renamed.Spec("b", weir.Unique("waiting")),
			renamed.Spec("b", weir.Unique("shared"), weir.Queue("shared")),
			renamed.Spec("b", weir.Unique("free")),
			renamed.Spec("b", weir.Unique("waiting"), weir.Key("another")),
		}
		for i := range others {
			specs = append(specs, renamed.Spec("b", weir.Unique(fmt.Sprint(i))))
		}
		receipts, err := h.client.Enqueue(h.ctx, specs...)
		h.ok(err)
		for i, id := range []int64{kept, waiting, shared} {
			h.equal("a duplicate", receipts[i], weir.Receipt{ID: id, Outcome: weir.Skipped})
		}
		for _, receipt := range receipts[3:5] {
			h.equal("the kind of a job that is no duplicate", h.get(receipt.ID).Kind, "renamed")
		}
	}

	receipt, err := renamed.Enqueue(h.ctx, h.client, "c", weir.Unique("waiting"), weir.OnDuplicate(weir.Replace))
	h.ok(err)
	h.equal("a replacement, and the old job", []any{receipt.Outcome, h.get(waiting).State},
		[]any{weir.Replaced, weir.Cancelled})
}
