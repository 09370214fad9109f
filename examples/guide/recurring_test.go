package guide

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/weirtest"
)

var (
	index  = weir.Define[string]("index")
	report = weir.Define[string]("report")
	push   = weir.Define[string]("push", weir.Attempts(1))
)

func reindex(ctx context.Context, q *weir.Client, tenant, document string) (weir.Outcome, error) {
	receipt, err := index.Enqueue(ctx, q, document, weir.Key(tenant),
		weir.Unique(document), weir.OnDuplicate(weir.Replace), weir.Delay(5*time.Second), weir.MaxWait(time.Minute))
	return receipt.Outcome, err
}

func TestDebounce(t *testing.T) {
	q := weirtest.NewClient(t, nil)
	for _, want := range []weir.Outcome{weir.Added, weir.Replaced} {
		if got, err := reindex(t.Context(), q, "acme", "plan.md"); got != want {
			t.Errorf("got %q, %v; want %q", got, err, want)
		}
	}
}

func scheduleReport(ctx context.Context, q *weir.Client, tenant, zone string) error {
	_, err := q.SetSchedule(ctx, weir.Schedule{
		Name: "report:" + tenant, Cron: "30 6 * * mon-fri", Zone: zone, Overlap: weir.OverlapSkip,
		Job: report.Spec("daily", weir.Key(tenant)),
	})
	return err
}

func TestScheduleInATenantsZone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		q := weirtest.NewClient(t, nil)
		if err := scheduleReport(t.Context(), q, "acme", "Asia/Tokyo"); err != nil {
			t.Fatal(err)
		}
		if s, err := q.Schedule(t.Context(), "report:acme"); err != nil || s.Next[0].Format("Mon 15:04 MST") != "Mon 06:30 JST" {
			t.Errorf("the schedule is %+v, %v", s, err)
		}
	})
}

func sendAll(ctx context.Context, jobs []*weir.BatchJob[string]) (refused []int, err error) {
	return []int{len(jobs) - 1}, ctx.Err()
}

var pusher = push.HandleBatch(weir.Batch{Size: 500, Wait: time.Second, SameKey: true},
	func(ctx context.Context, jobs []*weir.BatchJob[string]) error {
		refused, err := sendAll(ctx, jobs)
		for _, i := range refused {
			jobs[i].SetOutcome(errors.New("the device refused it"))
		}
		return err
	})

func TestBatchWithARefusal(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		q := weirtest.NewClient(t, nil)
		if _, err := q.Enqueue(t.Context(), push.Spec("a"), push.Spec("b"), push.Spec("c")); err != nil {
			t.Fatal(err)
		}
		weirtest.Drain(t, q, pusher)
		if stats, err := q.Stats(t.Context()); err != nil || stats[0].Succeeded != 2 || stats[0].Failed != 1 {
			t.Errorf("the queue is %+v, %v", stats, err)
		}
	})
}
