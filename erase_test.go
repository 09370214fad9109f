package weir_test

import (
	"testing"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/flow"
	"github.com/weir/weir/internal/store"
	"github.com/weir/weir/internal/testing/storetest/live"
	"github.com/weir/weir/store/memory"
)

func TestAnErasureFindsWhatOtherKeysHaveAskedFor(t *testing.T) {
	ctx, s := t.Context(), memory.New()
	client := weir.New(s, nil)
	own := weir.OnFailure(task.Spec("own", weir.OnFailure(task.Spec("erased", weir.Key("acme")))))
	hooked := task.Spec("", weir.Key("globex"), own)
	must(client.SetSchedule(ctx, weir.Schedule{Name: "s", Cron: "@yearly", Job: hooked}))

	parent := must(client.Enqueue(ctx, task.Spec("", weir.Key("globex"))))[0].ID
	queue := task.Spec("").Queue()
	req := store.Request{Lease: 1, TTL: time.Minute, Number: 1, Worker: &store.Worker{Format: store.CurrentFormat}}
	req.Wants = []store.Want{{Queue: queue, Count: 1, Slots: 1}}
	next := store.Spec{Body: must(store.Of(s).Exchange(ctx, &req)).Queues[0].Claims[0].Body}
	next.Key = "acme"
	success := store.Outcome{
		ClaimRef: store.ClaimRef{ID: parent, Queue: queue, Token: 1},
		Verdict:  store.Succeed,
		Post:     must(flow.Then("globex", "", []flow.Job{flow.JobOf(&next)})),
	}
	last := store.Request{Lease: 1, TTL: time.Minute, Number: 2, LastReply: 1, Outcomes: []store.Outcome{success}}
	must(store.Of(s).Exchange(ctx, &last))

	live.Equal(t, "erased", must(client.EraseTenant(ctx, "acme")), weir.Erased{Jobs: 1})
	mended := task.Spec("", weir.Key("globex"), weir.OnFailure(task.Spec("own")))
	changed := must(client.SetSchedule(ctx, weir.Schedule{Name: "s", Cron: "@yearly", Job: mended}))
	live.Equal(t, "the schedule differs from one without the hook", changed, false)
}
