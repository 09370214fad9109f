package storetest

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/weir/weir"
)

// This file has the cases for handlers that ignore their timeouts.

func stuckHandlersAreExplained(h *harness) {
	release := make(chan struct{})
	defer close(release)
	ignoreTimeout := func(context.Context, *job) error {
		<-release
		return nil
	}
	first := h.add("first", weir.Key("a"), weir.Timeout(time.Second))
	second := h.add("second", weir.Key("b"), weir.Timeout(time.Second))
	h.worker(2, ignoreTimeout).start()
	waiting := h.add("waiting", weir.Key("a"))
	h.expectCauses(first, "")
	h.expectCauses(waiting, "slots backlog")

	sleep(4 * time.Second)
	h.expectCauses(first, "stuck")
	h.equal("the timeout is named", strings.HasSuffix(h.why(first)[0].Text, "after its timeout of 1s"), true)
	text := fmt.Sprintf("handlers that are stuck past their timeouts hold 2 of its workers' 2 slots (jobs %d, %d)",
		first, second)
	h.expectCauses(waiting, "stuck slots")
	h.equal("a job that needs a slot", h.why(waiting)[0], weir.Reason{Cause: weir.CauseStuck, Text: text, Job: first})

	h.setQueue(weir.QueueSettings{KeyConcurrency: 1})
	h.worker(2, nothing).start()
	h.expectCauses(waiting, "key_concurrency stuck")
	text = fmt.Sprintf("it waits for handlers that are stuck past their timeouts (job %d)", first)
	h.equal("a job at its key's limit", h.why(waiting)[1].Text, text)
}

func deadWorkersJobIsNotStuck(h *harness) {
	id := h.add("orphan", weir.Timeout(time.Second))
	h.lease().start(1)
	h.jump(5 * time.Second)
	h.expect(id, jobStatus{State: weir.Running})
	h.expectCauses(id, "")
}
