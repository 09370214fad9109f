package storetest

import (
	"context"
	"errors"
	"time"

	"github.com/weir/weir"
)

// This file has the cases for urgent jobs, as a user meets them.

func urgentJobGoesFirst(h *harness) {
	h.add("one")
	h.add("two")
	urged := h.add("urged")
	h.add("urgent", weir.Urgent())
	h.add("important", weir.Priority(-1))
	later := h.add("later", weir.Delay(time.Hour))
	h.ok(h.client.Urge(h.ctx, urged))
	h.ok(h.client.Urge(h.ctx, urged))
	h.ok(h.client.Urge(h.ctx, later))

	var starts recorder
	h.worker(1, recordStarts(&starts, time.Second)).start()
	sleep(time.Minute)
	h.equal("starts", starts.String(), "important urgent urged one two")
	h.equal("a job that is not due is urgent", h.get(later).Urgent, true)
	h.equal("urging a finished job", errors.Is(h.client.Urge(h.ctx, urged), weir.ErrWrongState), true)
	h.equal("urging no job", errors.Is(h.client.Urge(h.ctx, later+1000), weir.ErrNotFound), true)
}

func urgencyCostsOtherTenantsNothing(h *harness) {
	h.addBacklog("pushy", 100)
	h.addBacklog("calm", 100)
	h.addBacklog("pushy", 100, weir.Urgent(), weir.Meta("sort", "-urgent"))
	var starts recorder
	h.worker(1, func(ctx context.Context, j *job) error {
		starts.record(j.Key + j.Meta["sort"])
		return work(ctx, time.Second)
	}).start()

	sleep(60*time.Second - time.Millisecond)
	h.between("the other tenant's starts", starts.count("calm"), 29, 31)
	h.between("urgent starts", starts.count("pushy-urgent"), 29, 31)
	h.equal("starts of the urgent jobs' tenant that were not urgent", starts.count("pushy"), 0)
}

func urgentJobIsNotHeldUpByPrefetching(h *harness) {
	h.addBacklog("acme", 1000)
	var starts recorder
	h.worker(2, recordStarts(&starts, 20*time.Millisecond)).start()
	sleep(2 * time.Second)
	h.add("urgent", weir.Key("acme"), weir.Urgent())
	sleep(500 * time.Millisecond)
	h.equal("starts of the urgent job", starts.count("urgent"), 1)
}

func jobsAreUrgedInBulk(h *harness) {
	h.add("running", weir.Meta("order", "7"))
	l := h.lease()
	l.start(1)
	h.add("other", weir.Meta("order", "8"))
	h.add("first", weir.Meta("order", "7"))
	h.add("second", weir.Meta("order", "7"))

	bulk := weir.Bulk{Action: weir.ActionUrge, Filter: weir.Filter{Meta: map[string]string{"order": "7"}}}
	done, err := h.client.Apply(h.ctx, bulk)
	h.ok(err)
	h.equal("urged", done, 2)
	h.equal("the order", l.start(3).names(), "first second other")
}
