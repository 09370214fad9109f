package audit

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/weir/weir/internal/quota"
	"github.com/weir/weir/internal/store"
)

// Watched is a store that records one actor's changes. It is for a store that is opened directly: a
// server records the changes of its clients.
//
// An entry is written after its change. If that fails, the call still succeeds, because a store that is
// full must let its jobs be deleted. The log's warnings then have the entry.
type Watched struct {
	store.Store
	log   *Log
	actor Actor
}

var (
	_ store.Partitioned = (*Watched)(nil)
	_ store.Versioned   = (*Watched)(nil)
	_ Eraser            = (*Watched)(nil)
)

// Watch returns the log's store as an actor is to use it.
func (l *Log) Watch(actor Actor) *Watched { return &Watched{Store: l.store, log: l, actor: actor} }

// sign fills in who has made some changes.
func (w *Watched) sign(ctx context.Context, entries []Entry) []Entry {
	actor := w.actor
	if address, ok := ctx.Value(addressKey{}).(string); ok {
		actor.From = address
	}
	for i := range entries {
		entries[i].Actor = actor
	}
	return entries
}

func (w *Watched) record(ctx context.Context, entries ...Entry) {
	if len(entries) == 0 {
		return
	}
	err := w.log.add(ctx, w.sign(ctx, entries))
	if err == nil {
		return
	}
	for _, e := range entries {
		w.log.warnings.Warn("a change was made, but may be missing from the audit log",
			"by", e.By, "action", e.Action, "of", e.Target(), "details", e.Details(), "error", err)
	}
}

var actionNames = map[store.Action]string{
	store.RetryJob:   "retry",
	store.RestartJob: "restart",
	store.CancelJob:  actionCancel,
	store.DeleteJob:  actionDelete,
	store.UrgeJob:    "urge",
}

// Apply implements [store.Store]. It reads the jobs first, since they may be gone afterwards.
func (w *Watched) Apply(ctx context.Context, action store.Action, ids []int64, states []store.State) ([]int64, error) {
	jobs := map[int64]*store.Job{}
	for page, err := range store.Pages(ctx, w.Store, store.Filter{IDs: append([]int64{}, ids...), Brief: true}) {
		if err != nil {
			return nil, err
		}
		for i := range page {
			jobs[page[i].ID] = &page[i]
		}
	}
	ctx, cancel := outlastCaller(ctx)
	defer cancel()
	done, err := w.Store.Apply(ctx, action, ids, states)
	if len(done) > 0 {
		w.record(ctx, jobsEntry(action, done, jobs))
	}
	return done, err
}

// answerGrace is how long a change that is under way may go on after its caller has given up.
const answerGrace = 5 * time.Second

// outlastCaller returns a context that ends a little after ctx. Otherwise a caller that hangs up could
// cut off the store's answer, and so leave its change unrecorded.
func outlastCaller(ctx context.Context) (context.Context, context.CancelFunc) {
	if ctx.Err() != nil {
		return ctx, func() {}
	}
	later, cancel := context.WithCancel(context.WithoutCancel(ctx))
	stop := context.AfterFunc(ctx, func() { time.AfterFunc(answerGrace, cancel) })
	return later, func() {
		stop()
		cancel()
	}
}

func jobsEntry(action store.Action, ids []int64, jobs map[int64]*store.Job) Entry {
	var queues, keys []string
	for _, id := range ids {
		if job := jobs[id]; job != nil {
			queues = append(queues, job.Queue)
			keys = append(keys, job.Key)
		}
	}
	return Entry{
		Action:  cmp.Or(actionNames[action], action.Verb()),
		Subject: subjectJobs,
		Queue:   commonTo(queues),
		Key:     commonTo(keys),
		Jobs:    formatIDs(ids),
		Count:   len(ids),
	}
}

// commonTo returns the value that all elements have, or "" if they differ.
func commonTo(values []string) string {
	values = slices.Compact(values)
	if len(values) != 1 {
		return ""
	}
	return values[0]
}

// ConfigureQueue implements [store.Store].
func (w *Watched) ConfigureQueue(ctx context.Context, queue string, change store.QueueChange) error {
	entry := Entry{Action: actionSet, Subject: subjectQueue, Queue: queue, Changes: queueChanges(change)}
	return w.change(ctx, ifChanged(entry), func(ctx context.Context) error {
		return w.Store.ConfigureQueue(ctx, queue, change)
	})
}

// ConfigureKey implements [store.Store].
func (w *Watched) ConfigureKey(ctx context.Context, queue, key string, change store.KeyChange) error {
	entry := Entry{Action: actionSet, Subject: subjectKey, Queue: queue, Key: key, Changes: keyChanges(change)}
	return w.change(ctx, ifChanged(entry), func(ctx context.Context) error {
		return w.Store.ConfigureKey(ctx, queue, key, change)
	})
}

// Swap implements [store.Store].
func (w *Watched) Swap(ctx context.Context, swaps []store.Swap, jobs []store.Spec) (added []store.Receipt, err error) {
	entries, err := w.entriesFor(ctx, swaps)
	if err != nil {
		return nil, err
	}
	err = w.change(ctx, entries, func(ctx context.Context) (err error) {
		added, err = w.Store.Swap(ctx, swaps, jobs)
		return err
	})
	return added, err
}

// Restore implements [store.Store].
func (w *Watched) Restore(ctx context.Context, swap store.Swap, jobs []store.ArchivedJob) (keptIDs bool, err error) {
	entries, err := w.entriesFor(ctx, []store.Swap{swap})
	if err != nil {
		return false, err
	}
	err = w.change(ctx, entries, func(ctx context.Context) (err error) {
		keptIDs, err = w.Store.Restore(ctx, swap, jobs)
		return err
	})
	return keptIDs, err
}

// change makes a call of the store, and records some entries if it succeeds.
func (w *Watched) change(ctx context.Context, entries []Entry, call func(context.Context) error) error {
	if len(entries) == 0 {
		return call(ctx)
	}
	ctx, cancel := outlastCaller(ctx)
	defer cancel()
	if err := call(ctx); err != nil {
		return err
	}
	w.record(ctx, entries...)
	return nil
}

// entriesFor returns the entries for what some swaps would do to schedules, tenants, plans and named limits.
func (w *Watched) entriesFor(ctx context.Context, swaps []store.Swap) ([]Entry, error) {
	after := map[string]store.Record{}
	var names []string
	for _, swap := range swaps {
		if !store.IsInternal(swap.Name) || quota.IsRecord(swap.Name) {
			after[swap.Name] = swap.Record
			names = append(names, swap.Name)
		}
	}
	// If a record changes after this, the swap fails.
	before, now, err := store.ReadRecords(ctx, w.Store, names)
	if err != nil {
		return nil, err
	}
	var entries []Entry
	for _, name := range names {
		if quota.IsRecord(name) {
			entries = append(entries, quotaEntries(before[name], after[name], now)...)
		} else {
			entries = append(entries, scheduleEntries(before[name], after[name])...)
		}
	}
	return entries, nil
}

// Format implements [store.Versioned].
func (w *Watched) Format(ctx context.Context) (store.Format, error) {
	return store.FormatOf(ctx, w.Store)
}

// DefaultRetention implements [store.OwnRetention].
func (w *Watched) DefaultRetention() store.Retention { return store.DefaultRetentionOf(w.Store) }

// LastIDs implements [store.Partitioned].
func (w *Watched) LastIDs(ctx context.Context) ([]int64, error) { return store.LastIDs(ctx, w.Store) }

// PartitionOf implements [store.Partitioned].
func (w *Watched) PartitionOf(queue string) int { return store.PartitionOf(w.Store, queue) }
