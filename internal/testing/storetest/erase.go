package storetest

import (
	"bytes"
	"context"
	"log/slog"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/audit"
	"github.com/weir/weir/internal/erase"
	"github.com/weir/weir/internal/store"
)

// This file has the cases for erasing a tenant.

const erasedKey = "erased-tenant"

// expectNoTrace checks that no record, no export and no raw data of the store has the erased key, or its secret.
func (h *harness) expectNoTrace() {
	h.Helper()
	all := h.export()
	for record, err := range store.RecordsWithPrefix(h.ctx, h.direct, store.InternalPrefix) {
		h.ok(err)
		all = append(append(all, record.Name...), record.Value...)
	}
	for _, word := range []string{erasedKey, "secret"} {
		if bytes.Contains(all, []byte(word)) {
			h.Fatalf("the store still has %q:\n%s", word, all)
		}
		if h.Search != nil {
			h.equal("the raw data that has "+word, h.Search(word), []string(nil))
		}
	}
}

func erasureLeavesNothing(h *harness) {
	key := weir.Key(erasedKey)
	var stopped recorder
	queues := []string{queue, "other"}
	w := h.workerOn(queues, 4, func(ctx context.Context, j *job) error {
		if j.Args == "secret that hangs" {
			err := work(ctx, time.Hour)
			stopped.record(err.Error())
			return err
		}
		return j.SetResult(j.Args)
	})
	h.setTenant(erasedKey, weir.TenantSettings{Concurrency: 2, Rate: weir.Rate{Count: 100}})
	h.setKey(erasedKey, weir.KeySettings{Weight: 2})
	h.schedule(weir.Schedule{Name: "secret", Cron: "@daily", Job: kind.Spec("secret", key)})
	h.schedule(weir.Schedule{Name: "kept", Cron: "@daily", Job: kind.Spec("kept", weir.Key("kept"))})
	h.add("secret that ends", key, weir.Unique("secret"), weir.UniqueFor(time.Hour))
	w.start()
	sleep(6 * time.Second) // Its activity has been written by now.
	h.add("secret that ends", key, weir.Queue("other"))
	h.add("secret that hangs", key, weir.Sequence("secret"))
	h.add("secret in line", key, weir.Sequence("secret"))
	h.add("secret for later", key, weir.Delay(time.Hour))
	h.add("secret of no worker", key, weir.Queue("unserved"))
	kept := h.add("kept", weir.Key("kept"))
	sleep(time.Second)
	operator := h.direct
	if _, isAudited := operator.(audit.Eraser); !isAudited {
		operator = audit.NewLog(h.direct, slog.Default()).Watch(audit.Actor{By: "ann"})
	}
	h.ok(operator.ConfigureKey(h.ctx, "unserved", erasedKey, store.KeyChange{Paused: new(true)}))

	if h.Search != nil {
		found := []bool{len(h.Search(erasedKey)) > 0, len(h.Search("secret that ends")) > 0}
		h.equal("the raw data has the key and a payload at first", found, []bool{true, true})
	}

	erased, err := h.client.EraseTenant(h.ctx, erasedKey)
	h.ok(err)
	h.equal("erased", erased, weir.Erased{Jobs: 6, Schedules: 1})
	h.equal("how the handler was stopped", stopped.String(), weir.ErrCancelled.Error())
	h.ok(w.stop()) // It writes the activity that it still had.
	h.expectNoTrace()
	entries, err := audit.Read(h.ctx, h.direct, audit.Filter{Newest: true, Limit: 1})
	h.ok(err)
	h.equal("the last entry of the audit log", []any{entries[0].Action, entries[0].Count}, []any{"erase", 6})
	h.equal("jobs", h.list(weir.Filter{}), []int64{kept})
	h.equal("the other schedule", h.scheduleInfo("kept").Name, "kept")

	receipt, err := kind.Enqueue(h.ctx, h.client, "new", key, weir.Unique("secret"), weir.UniqueFor(time.Hour))
	h.ok(err)
	h.equal("a job with the old unique name", receipt.Outcome, weir.Added)
}

func erasureCanBeRepeated(h *harness) {
	_, err := h.client.EraseTenant(h.ctx, "")
	h.expectInvalid(err, "key")

	h.add("secret", weir.Key(erasedKey))
	release := make(chan struct{})
	w := h.worker(1, func(context.Context, *job) error {
		<-release
		return nil
	}).start()
	h.addBacklog(erasedKey, 5)
	_, err = h.client.EraseTenant(h.ctx, erasedKey)
	h.equal("an erasure while a handler ignores its context", err, erase.ErrStillRunning)
	tenant, err := h.client.Tenant(h.ctx, erasedKey)
	h.ok(err)
	h.equal("paused, ready and running", []any{tenant.Paused, tenant.Ready, tenant.Running}, []any{true, 0, 1})

	w.kill()
	close(release)
	erased, err := h.client.EraseTenant(h.ctx, erasedKey)
	h.ok(err)
	h.equal("erased once its worker is dead", erased.Jobs, 1)
	h.expectNoTrace()
}
