package remote

import (
	"context"
	"errors"
	"hash/fnv"
	"net/http"

	"github.com/weir/weir/internal/api/problem"
	"github.com/weir/weir/internal/api/wire"
	"github.com/weir/weir/internal/flow"
	"github.com/weir/weir/internal/store"
	"github.com/weir/weir/internal/store/upgrade"
)

var _ store.Partitioned = (*engine)(nil)

var errNoTx = errors.New("a store behind a server takes part in no transaction; open the database itself")

func (e *engine) Enqueue(ctx context.Context, tx store.Tx, jobs []store.Spec) ([]store.Receipt, error) {
	if tx != (store.Tx{}) {
		return nil, errNoTx
	}
	if flow.HasLinks(jobs) {
		return e.enqueueLinked(ctx, jobs)
	}
	if upgrade.HasOrder(jobs) {
		return e.enqueueOrdered(ctx, jobs)
	}
	if e.facts.NeedsTickets {
		return e.enqueueWithTickets(ctx, jobs)
	}
	return wire.Enqueue.Make(ctx, e.postJobs, jobs)
}

func (e *engine) Exchange(ctx context.Context, req *store.Request) (*store.Reply, error) {
	reply, err := wire.Exchange.Make(ctx, e.postOnce, wire.PackRequest(req))
	if err != nil {
		return nil, err
	}
	return reply.Unpack(), nil
}

func (e *engine) Permits(ctx context.Context, req *store.PermitRequest) (*store.PermitReply, error) {
	return wire.Permits.Make(ctx, e.postOnce, *req)
}

func (e *engine) KeyBacklogs(ctx context.Context, keys []string) ([]int, error) {
	return wire.KeyBacklogs.Make(ctx, e.post, keys)
}

func (e *engine) ForgetKey(ctx context.Context, key string) (bool, error) {
	return wire.ForgetKey.Make(ctx, e.post, key)
}

func (*engine) Complete(context.Context, store.Tx, int64, *store.Outcome) error { return errNoTx }

func (e *engine) Sweep(ctx context.Context, req store.SweepRequest) (store.Swept, error) {
	return wire.Sweep.Make(ctx, e.post, req)
}

func (e *engine) Finished(ctx context.Context, f store.FinishedFilter) (store.FinishedPage, error) {
	return wire.Finished.Make(ctx, e.post, f)
}

func (e *engine) Prune(ctx context.Context, set store.FinishedSet, ranges []store.FinishedRange) (int, error) {
	return wire.Prune.Make(ctx, e.post, wire.Pruning{Set: set, Ranges: ranges})
}

// SetPin implements [store.Pinner].
func (e *engine) SetPin(ctx context.Context, pin store.Pin) error {
	_, err := wire.SetPin.Make(ctx, e.post, pin)
	return err
}

func (e *engine) Get(ctx context.Context, id int64) (store.Job, []store.Event, error) {
	if ticket := e.tickets.find(id); ticket != nil {
		h, err := wire.GetWithTicket.Make(ctx, e.post, wire.TicketedID{ID: id, Ticket: ticket})
		return h.Job, h.Events, err
	}
	h, err := wire.Get.Make(ctx, e.post, id)
	return h.Job, h.Events, err
}

func (e *engine) List(ctx context.Context, f store.Filter) (store.Page, error) {
	return wire.List.Make(ctx, e.post, f)
}

func (e *engine) Apply(ctx context.Context, action store.Action, ids []int64, states []store.State) ([]int64, error) {
	return wire.Apply.Make(ctx, e.post, wire.Application{Action: action, IDs: ids, States: states})
}

func (e *engine) Retryable(ctx context.Context, ids []int64) ([]int64, error) {
	return wire.Retryable.Make(ctx, e.post, ids)
}

func (e *engine) Holders(ctx context.Context, name store.Path) ([]int64, error) {
	ids, err := wire.Holders.Make(ctx, e.post, name)
	refusal, _ := errors.AsType[*problem.Problem](err)
	if refusal == nil || refusal.Status != http.StatusNotFound {
		return ids, err
	}
	// A server of format 1 lacks the call, and has one holder for a name.
	id, err := wire.Holder.Make(ctx, e.post, name)
	if id == 0 {
		return nil, err
	}
	return []int64{id}, nil
}

func (e *engine) Records(ctx context.Context, f store.RecordFilter) (store.RecordPage, error) {
	return wire.Records.Make(ctx, e.post, f)
}

func (e *engine) Swap(ctx context.Context, swaps []store.Swap, jobs []store.Spec) ([]store.Receipt, error) {
	in := wire.Swaps{Swaps: swaps, Jobs: jobs}
	if flow.HasLinks(jobs) {
		return wire.SwapLinked.Make(ctx, withFlows(e.postJobs), in)
	}
	if upgrade.HasOrder(jobs) {
		return wire.SwapOrdered.Make(ctx, e.postOrdered, in)
	}
	return wire.Swap.Make(ctx, e.postJobs, in)
}

func (e *engine) Restore(ctx context.Context, swap store.Swap, jobs []store.ArchivedJob) (bool, error) {
	in := wire.Restoration{Swap: swap, Jobs: jobs}
	if upgrade.HasArchivedOrder(jobs) {
		return wire.RestoreOrdered.Make(ctx, e.postOrdered, in)
	}
	return wire.Restore.Make(ctx, e.postJobs, in)
}

func (e *engine) ConfigureQueue(ctx context.Context, queue string, change store.QueueChange) error {
	_, err := wire.ConfigureQueue.Make(ctx, e.post, wire.QueueChange{Queue: queue, Change: change})
	return err
}

func (e *engine) ConfigureKey(ctx context.Context, queue, key string, change store.KeyChange) error {
	_, err := wire.ConfigureKey.Make(ctx, e.post, wire.KeyChange{Queue: queue, Key: key, Change: change})
	return err
}

func (e *engine) Stats(ctx context.Context) ([]store.QueueStats, error) {
	return wire.Stats.Make(ctx, e.post, wire.None{})
}

func (e *engine) Keys(ctx context.Context, queue string, only *string) (store.Keys, error) {
	return wire.Keys.Make(ctx, e.post, wire.KeyFilter{Queue: queue, Only: only})
}

func (e *engine) Place(ctx context.Context, id int64) (store.Place, error) {
	return wire.Place.Make(ctx, e.post, id)
}

func (e *engine) Workers(ctx context.Context) ([]store.WorkerStats, error) {
	workers, err := wire.Workers.Make(ctx, e.post, wire.None{})
	for i := range workers {
		workers[i].Format = max(1, workers[i].Format) // A server of format 1 does not send it.
	}
	return workers, err
}

func (e *engine) Warnings() []string { return e.facts.Warnings }

// TenantKey implements [store.Confined].
func (e *engine) TenantKey() string { return e.facts.TenantKey }

func (e *engine) DefaultRetention() store.Retention { return e.facts.DefaultRetention }

func (e *engine) LastIDs(ctx context.Context) ([]int64, error) {
	return wire.LastIDs.Make(ctx, e.post, wire.None{})
}

// PartitionOf does not know how the server's store divides its queues, so it treats each queue as a partition.
func (e *engine) PartitionOf(queue string) int {
	if !e.facts.Partitioned {
		return 0
	}
	h := fnv.New64a()
	_, _ = h.Write([]byte(queue)) // Writing to a hash cannot fail.
	return int(h.Sum64())
}
