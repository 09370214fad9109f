package server

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/weir/weir/internal/audit"
	"github.com/weir/weir/internal/enqueue"
	"github.com/weir/weir/internal/event/activity"
	"github.com/weir/weir/internal/flow"
	"github.com/weir/weir/internal/quota"
	"github.com/weir/weir/internal/schedule/cron"
	"github.com/weir/weir/internal/store"
	"github.com/weir/weir/internal/store/upgrade"
	"github.com/weir/weir/internal/store/valid"
	"github.com/weir/weir/internal/worker/tenancy"
)

// guard is a store that enforces the rights of one token. Every route reaches the store
// through a guard, so access is decided only here. It does not embed the store, so a method
// that is added to the store cannot come through unguarded.
type guard struct {
	inner store.Store
	token Token

	whole      store.Store  // the server's store, with nothing around it
	flows      flow.Service // the server's engine
	maxPayload int

	pins      pinQuota
	ticketKey *ticketKey
	order     *upgrade.OrderCheck
	quotas    *quota.Cache // the server's
}

var (
	_ store.Partitioned = (*guard)(nil)
	_ enqueue.Guarded   = (*guard)(nil)
)

// MayAdd implements [enqueue.Guarded].
func (g *guard) MayAdd(jobs []store.Spec) error {
	return valid.Each(jobs, func(job *store.Spec) error {
		return cmp.Or(g.token.mayForOwn(Enqueue, job.Queue), g.token.mayAddAsTenant(job))
	})
}

func (g *guard) Enqueue(ctx context.Context, tx store.Tx, jobs []store.Spec) ([]store.Receipt, error) {
	if err := g.MayAdd(jobs); err != nil {
		return nil, err
	}
	if upgrade.HasOrder(jobs) {
		if err := g.RequireOrder(ctx); err != nil {
			return nil, err
		}
	}
	if slices.ContainsFunc(jobs, func(job store.Spec) bool { return job.At.Equal(store.Never) }) {
		defer g.Wake() // The job is held until the engine has linked it.
	}
	add := func() ([]store.Receipt, error) { return g.inner.Enqueue(ctx, tx, jobs) }
	if _, isIdempotent := g.inner.(*idempotentStore); isIdempotent {
		return add() // It applies tenants' caps itself, since a repeated request adds nothing.
	}
	return g.quotas.Add(ctx, tx, jobs, add)
}

func (g *guard) Exchange(ctx context.Context, req *store.Request) (*store.Reply, error) {
	err := g.mayExchange(req)
	if err != nil {
		return nil, err
	}
	if req.Worker != nil {
		req, err = g.checkFormat(ctx, req)
		if err != nil {
			return nil, err
		}
	}
	req, err = g.checkPosts(ctx, req)
	if err != nil {
		return nil, err
	}
	reply, err := g.inner.Exchange(ctx, req)
	if err != nil {
		return nil, err
	}
	if reply.Posted {
		g.Wake()
	}
	reply.Occupied = slices.DeleteFunc(reply.Occupied, func(queue string) bool { return g.token.may(Work, queue) != nil })
	return reply, nil
}

// mayExchange checks the queues that an exchange names.
//
// Reports need no check, because the store accepts them only from the lease that holds their jobs.
// That is true of outcomes too, but the relay counts every outcome in its queue's history and metrics.
func (g *guard) mayExchange(req *store.Request) error {
	var workerQueues []string
	if req.Worker != nil {
		workerQueues = req.Worker.Queues
	}
	return cmp.Or(
		g.token.may(Work, workerQueues...),
		g.mayWatchRecord(req.Record),
		valid.Each(req.Starts, func(start *store.ClaimRef) error { return g.token.may(Work, start.Queue) }),
		valid.Each(req.Outcomes, func(outcome *store.Outcome) error { return g.token.may(Work, outcome.Queue) }),
		valid.Each(req.Wants, func(want *store.Want) error { return g.token.may(Work, want.Queue) }),
	)
}

// checkFormat refuses a worker that is too old for the store. The store cannot do so itself, because it sees
// only the server's format. The returned request has the latest format that both the worker and the server know.
func (g *guard) checkFormat(ctx context.Context, req *store.Request) (*store.Request, error) {
	worker := *req.Worker
	worker.Format = max(1, worker.Format) // Workers of format 1 do not send theirs.
	worker.Format = min(worker.Format, store.CurrentFormat)

	format, err := g.Format(ctx)
	if err != nil {
		return nil, err
	}
	if worker.Format < format.Oldest {
		return nil, fmt.Errorf(
			"%w: the store needs version %d of the format, and this worker knows up to %d; upgrade weir",
			store.ErrDenied, format.Oldest, worker.Format)
	}
	checked := *req
	checked.Worker = &worker
	return &checked, nil
}

// Format is allowed for every token.
func (g *guard) Format(ctx context.Context) (store.Format, error) {
	return store.FormatOf(ctx, g.inner)
}

func (*guard) Complete(context.Context, store.Tx, int64, *store.Outcome) error {
	return errors.ErrUnsupported
}

// Sweep does nothing unless the token is an owner's and its client prunes. The server sweeps for all other workers.
func (g *guard) Sweep(ctx context.Context, req store.SweepRequest) (store.Swept, error) {
	if !g.token.isOwner() || !req.Prunes {
		return store.Swept{}, nil
	}
	return g.inner.Sweep(ctx, req)
}

func (g *guard) Finished(ctx context.Context, f store.FinishedFilter) (store.FinishedPage, error) {
	if err := g.token.mayEverywhere(Admin); err != nil {
		return store.FinishedPage{}, err
	}
	return g.inner.Finished(ctx, f)
}

func (g *guard) Prune(ctx context.Context, set store.FinishedSet, ranges []store.FinishedRange) (int, error) {
	if err := g.token.mayEverywhere(Admin); err != nil {
		return 0, err
	}
	return g.inner.Prune(ctx, set, ranges)
}

// SetPin implements [store.Pinner]. A token that may read or add a job may also wait for it,
// and so pin it. A pin with no ids removes the earlier pin.
func (g *guard) SetPin(ctx context.Context, pin store.Pin) error {
	mayEnqueue := g.token.mayForOwn(Enqueue, pin.Queue) == nil
	err := g.token.mayForOwn(Read, pin.Queue)
	if err != nil && !mayEnqueue {
		return err
	}
	if g.token.isTenant() {
		pin.IDs, err = g.reachableIDs(ctx, pin.IDs)
		if err != nil {
			return err
		}
	}
	removing := len(pin.IDs) == 0
	if !removing && !g.token.isOwner() {
		if err := g.pins.acquire(pin); err != nil {
			return err
		}
	}
	if err := store.SetPin(ctx, g.inner, pin); err != nil {
		return err
	}
	if removing {
		g.pins.release(pin)
	}
	return nil
}

func (g *guard) Watch(topic store.Topic, queues []string, notify func(queue string)) (stop func()) {
	if g.token.isTenant() {
		return notifyRegularly(g.reachableQueues(queues), notify)
	}
	return g.inner.Watch(topic, g.reachableQueues(queues), notify)
}

func (g *guard) reachableQueues(queues []string) []string {
	return slices.DeleteFunc(slices.Clone(queues), func(queue string) bool { return !g.token.reaches(queue) })
}

func (g *guard) Get(ctx context.Context, id int64) (store.Job, []store.Event, error) {
	if err := g.token.mayForOwn(Read); err != nil {
		return store.Job{}, nil, err
	}
	return g.getIfReachable(ctx, id)
}

// getIfReachable treats a job that is outside the token's queues or tenant as if it did not exist.
func (g *guard) getIfReachable(ctx context.Context, id int64) (store.Job, []store.Event, error) {
	job, events, err := g.inner.Get(ctx, id)
	isHidden := err == nil && (!g.token.reaches(job.Queue) || !g.token.reachesKey(job.Key))
	if isHidden || errors.Is(err, store.ErrNotFound) { // A store's own wording would tell the two apart.
		return store.Job{}, nil, store.ErrNotFound
	}
	return job, events, err
}

func (g *guard) List(ctx context.Context, f store.Filter) (store.Page, error) {
	err := cmp.Or(
		g.token.mayForOwn(Read, f.Queues...),
		valid.Each(f.Keys, func(key *string) error { return g.token.mayNameKey(*key) }),
	)
	if err != nil {
		return store.Page{}, err
	}
	return g.inner.List(ctx, g.narrow(f))
}

// narrow keeps a filter, which must name nothing that the token does not reach, to what it does.
func (g *guard) narrow(f store.Filter) store.Filter {
	if len(f.Queues) == 0 {
		f.Queues = g.token.Queues
	}
	if g.token.isTenant() {
		f.Keys = []string{*g.token.Key}
	}
	return f
}

func (g *guard) Apply(ctx context.Context, action store.Action, ids []int64, states []store.State) ([]int64, error) {
	if err := g.token.mayForOwn(Admin); err != nil {
		return nil, err
	}
	if action == store.UrgeJob && g.token.isTenant() { // Its client may not list the workers to check them.
		if err := g.RequireOrder(ctx); err != nil {
			return nil, err
		}
	}
	ids, err := g.reachableIDs(ctx, ids)
	if err != nil {
		return nil, err
	}
	defer g.Wake()
	return g.inner.Apply(ctx, action, ids, states)
}

func (g *guard) Retryable(ctx context.Context, ids []int64) ([]int64, error) {
	if err := g.token.mayForOwn(Read); err != nil {
		return nil, err
	}
	ids, err := g.reachableIDs(ctx, ids)
	if err != nil {
		return nil, err
	}
	return g.inner.Retryable(ctx, ids)
}

// reachableIDs leaves out the ids of jobs that the token may not see.
func (g *guard) reachableIDs(ctx context.Context, ids []int64) ([]int64, error) {
	if g.token.isOwner() || len(ids) == 0 {
		return ids, nil
	}
	found, err := g.findReachable(ctx, ids...)
	if err != nil {
		return nil, err
	}
	return slices.DeleteFunc(slices.Clone(ids), func(id int64) bool { return found[id] == nil }), nil
}

func (g *guard) Holders(ctx context.Context, name store.Path) ([]int64, error) {
	if err := cmp.Or(g.token.mayForOwn(Read, name.Queue), g.token.mayNameKey(name.Key)); err != nil {
		return nil, err
	}
	name.Key = cmp.Or(name.Key, g.TenantKey())
	return g.inner.Holders(ctx, name)
}

// Records shows an owner every record. Other tokens see only the schedules and the activity
// histories of their queues, and never a record that is due, since the server fires those.
func (g *guard) Records(ctx context.Context, f store.RecordFilter) (store.RecordPage, error) {
	isNoHistory := func(name string) bool { return !activity.IsRecord(name) }
	isNoQuota := func(name string) bool { return !quota.IsRecord(name) }
	onlyHistories := f.Name != "" && !slices.ContainsFunc(f.Names(), isNoHistory)
	switch {
	case g.token.isOwner():
		return g.inner.Records(ctx, f)
	case g.token.isTenant():
		return store.RecordPage{}, errTenantToken
	case audit.IsRecord(f.Name):
		return store.RecordPage{}, g.token.mayEverywhere(Admin)
	case f.Due:
		return store.RecordPage{}, nil
	case onlyHistories && (g.token.has(Work) || g.token.has(Read)):
		page, err := g.inner.Records(ctx, f)
		page.Records = slices.DeleteFunc(page.Records, func(r store.Record) bool { return !g.token.reaches(r.Queue) })
		return page, err
	case f.Name != "" && !slices.ContainsFunc(f.Names(), isNoQuota):
		return g.quotaRecords(ctx, f)
	case f.Name == "" && quota.IsRecord(f.After):
		return g.listQuotaRecords(ctx, f)
	case len(f.MoreNames) > 0:
		return store.RecordPage{}, g.token.mayEverywhere(Admin)
	case f.Name == tenancy.RecordName && g.token.has(Work):
		return g.inner.Records(ctx, f)
	default:
		return g.reachableSchedules(ctx, f)
	}
}

// reachableSchedules returns the next page that has any schedules of the token's queues. It
// skips the pages that have none, because an empty page would end the listing.
func (g *guard) reachableSchedules(ctx context.Context, f store.RecordFilter) (store.RecordPage, error) {
	if err := g.token.may(Read); err != nil {
		return store.RecordPage{}, err
	}
	isHidden := func(r store.Record) bool { return store.IsInternal(r.Name) || !g.token.reaches(r.Queue) }
	f.After = max(f.After, store.AfterInternal)
	for {
		page, err := g.inner.Records(ctx, f)
		if err != nil || len(page.Records) == 0 {
			return page, err
		}
		f.After = page.Records[len(page.Records)-1].Name
		page.Records = slices.DeleteFunc(page.Records, isHidden)
		if len(page.Records) > 0 {
			return page, nil
		}
		if f.Name != "" { // The one record that was asked for exists, and only an owner may see it.
			return page, g.token.mayEverywhere(Admin)
		}
	}
}

// Swap checks only the new records. Replacing a record takes its version, which only a token
// that can read the record knows.
func (g *guard) Swap(ctx context.Context, swaps []store.Swap, jobs []store.Spec) ([]store.Receipt, error) {
	if err := g.protectAudit(ctx, swaps...); err != nil {
		return nil, err
	}
	swap := func() ([]store.Receipt, error) {
		if slices.ContainsFunc(swaps, isOfQuota) {
			defer g.quotas.Expire()
		}
		return g.inner.Swap(ctx, swaps, jobs)
	}
	if g.token.isOwner() {
		return g.quotas.Add(ctx, store.Tx{}, jobs, swap)
	}
	if err := g.MayAdd(jobs); err != nil {
		return nil, err
	}
	for i := range swaps {
		if err := g.maySwap(ctx, &swaps[i]); err != nil {
			return nil, err
		}
	}
	return g.quotas.Add(ctx, store.Tx{}, jobs, swap)
}

func (g *guard) maySwap(ctx context.Context, swap *store.Swap) error {
	switch {
	case swap.Name == activity.RecordName(swap.Queue):
		return cmp.Or(g.token.may(Work, swap.Queue), valid.Size("history", swap.Value, smallBody))
	case swap.Name == tenancy.RecordName && swap.Queue == "" && g.token.has(Work):
		return valid.Size("record of keys", swap.Value, smallBody)
	case swap.Name == quota.StampName && g.token.has(Work):
		return g.maySnoozeLimits(ctx, swap)
	case store.IsInternal(swap.Name):
		return g.token.mayEverywhere(Admin)
	default:
		return g.maySwapSchedule(ctx, swap)
	}
}

// maySwapSchedule also checks the job within the schedule, because the server will add that job with full rights.
func (g *guard) maySwapSchedule(ctx context.Context, swap *store.Swap) error {
	if err := g.token.may(Admin, swap.Queue); err != nil {
		return err
	}
	if swap.Value == nil { // The schedule is being deleted.
		return nil
	}
	// A schedule whose record cannot be read is paused by writing the same value back with no next time.
	if swap.NextAt.IsZero() {
		page, err := g.inner.Records(ctx, store.RecordFilter{Name: swap.Name, Limit: 1})
		if err != nil {
			return err
		}
		isUnchanged := func(old store.Record) bool {
			return old.Queue == swap.Queue && bytes.Equal(old.Value, swap.Value)
		}
		if slices.ContainsFunc(page.Records, isUnchanged) {
			return nil
		}
	}
	schedule, err := cron.Read(&swap.Record)
	if err != nil || schedule.Job.Queue != swap.Queue {
		return valid.Errorf("schedule", "its record is damaged, or is for another queue")
	}
	job := schedule.Job.Spec()
	if err := valid.Spec(&job, valid.MaxBatchBytes); err != nil {
		return err
	}
	return g.Admit(ctx, store.Tx{}, []store.Spec{job})
}

func (g *guard) Restore(ctx context.Context, swap store.Swap, jobs []store.ArchivedJob) (bool, error) {
	if err := g.token.mayEverywhere(Admin); err != nil {
		return false, err
	}
	if err := g.protectAudit(ctx, swap); err != nil {
		return false, err
	}
	return g.inner.Restore(ctx, swap, jobs)
}

func (g *guard) ConfigureQueue(ctx context.Context, queue string, change store.QueueChange) error {
	if err := g.token.may(Admin, queue); err != nil {
		return err
	}
	return g.inner.ConfigureQueue(ctx, queue, change)
}

func (g *guard) ConfigureKey(ctx context.Context, queue, key string, change store.KeyChange) error {
	if err := g.token.may(Admin, queue); err != nil {
		return err
	}
	return g.inner.ConfigureKey(ctx, queue, key, change)
}

func (g *guard) Stats(ctx context.Context) ([]store.QueueStats, error) {
	if err := g.token.may(Read); err != nil && !g.token.has(Work) {
		return nil, err
	}
	all, err := g.inner.Stats(ctx)
	return slices.DeleteFunc(all, func(q store.QueueStats) bool { return !g.token.reaches(q.Name) }), err
}

func (g *guard) Keys(ctx context.Context, queue string, only *string) (store.Keys, error) {
	if err := cmp.Or(g.token.mayForOwn(Read, queue), g.token.mayReadKeys(only)); err != nil {
		return store.Keys{}, err
	}
	return g.inner.Keys(ctx, queue, only)
}

func (g *guard) Place(ctx context.Context, id int64) (store.Place, error) {
	if err := g.token.may(Read); err != nil {
		return store.Place{}, err
	}
	if !g.token.isOwner() {
		if _, _, err := g.Get(ctx, id); err != nil {
			return store.Place{}, err
		}
	}
	return g.inner.Place(ctx, id)
}

// Workers shows lease ids only to an owner, because whoever knows a lease's id can act as its worker.
func (g *guard) Workers(ctx context.Context) ([]store.WorkerStats, error) {
	if err := g.token.may(Read); err != nil {
		return nil, err
	}
	all, err := g.inner.Workers(ctx)
	if g.token.isOwner() {
		return all, err
	}
	for i := range all {
		all[i].Lease = 0
		all[i].Queues = g.reachableQueues(all[i].Queues)
	}
	return slices.DeleteFunc(all, func(w store.WorkerStats) bool { return len(w.Queues) == 0 }), err
}

func (g *guard) PartitionOf(queue string) int { return store.PartitionOf(g.inner, queue) }
func (*guard) Close() error                   { return nil }
