package wire

import (
	"cmp"
	"context"

	"github.com/weir/weir/internal/store"
	"github.com/weir/weir/internal/store/valid"
)

// The arguments and results of the calls that have several.
type (
	// Facts is what a client must know about a store. It is read once, because it does not change.
	Facts struct {
		Warnings    []string
		Partitioned bool
		// NeedsTickets says that the client can read only the jobs that it adds: see [Ticketer].
		NeedsTickets bool
		// TenantKey is the key that the client is confined to, if any: see [store.Confined].
		TenantKey string `cbor:",omitempty"`
		// DefaultRetention is zero from a server of the first release.
		DefaultRetention store.Retention
	}
	// History is a job with its events.
	History struct {
		Job    store.Job
		Events []store.Event
	}
	// Application is the arguments of [Apply].
	Application struct {
		Action store.Action
		IDs    []int64
		States []store.State
	}
	// Swaps is the arguments of [Swap].
	Swaps struct {
		Swaps []store.Swap
		Jobs  []store.Spec
	}
	// Restoration is the arguments of [Restore].
	Restoration struct {
		Swap store.Swap
		Jobs []store.ArchivedJob
	}
	// QueueChange is the arguments of [ConfigureQueue].
	QueueChange struct {
		Queue  string
		Change store.QueueChange
	}
	// KeyChange is the arguments of [ConfigureKey].
	KeyChange struct {
		Queue, Key string
		Change     store.KeyChange
	}
	// KeyFilter selects the keys of a queue, or one.
	KeyFilter struct {
		Queue string
		Only  *string
	}
	// Pruning is the arguments of [Prune].
	Pruning struct {
		Set    store.FinishedSet
		Ranges []store.FinishedRange
	}
	// None stands for no arguments, or for no result.
	None struct{}
)

// Calls lists every call but [Watch].
var Calls = []Answerer{
	Hello, LastIDs, Enqueue, Exchange, Sweep, Get, List, Apply, Retryable, Holders, Holder, Records, Swap, Restore,
	ConfigureQueue, ConfigureKey, Stats, Keys, Place, Workers, Finished, Prune, SetPin, Format,
	EnqueueWithTickets, GetWithTicket, Permits, KeyBacklogs, ForgetKey, EraseFromAudit,
	EnqueueOrdered, EnqueueOrderedWithTickets, SwapOrdered, RestoreOrdered,
	EnqueueLinked, EnqueueLinkedWithTickets, SwapLinked, Attachments, Deliver, Subscribe, Existing, Signal,
	RequireFlows, CloseGroup, CancelGroup, DeleteGroup, Group, Groups, Endings, Settle, SettleKey, Link,
}

// Watch names the one call that is a stream. It is a GET with a topic and any number of
// queues in its query. Each line of its reply is a queue that has changed, or is empty.
const Watch = "watch"

// The calls are the methods of [store.Store].
var (
	Hello = &Call[None, Facts]{
		name: "hello",
		do: func(ctx context.Context, s store.Store, _ *None) (Facts, error) {
			last, err := store.LastIDs(ctx, s)
			return Facts{
				Warnings:         s.Warnings(),
				Partitioned:      len(last) > 1,
				NeedsTickets:     needsTickets(s),
				TenantKey:        store.TenantKeyOf(s),
				DefaultRetention: store.DefaultRetentionOf(s),
			}, err
		},
	}
	LastIDs = &Call[None, []int64]{
		name: "last-ids",
		do: func(ctx context.Context, s store.Store, _ *None) ([]int64, error) {
			return store.LastIDs(ctx, s)
		},
	}
	Enqueue = &Call[[]store.Spec, []store.Receipt]{
		name: "enqueue",
		check: func(in *[]store.Spec, maxPayload int) error {
			return cmp.Or(
				valid.Specs(*in, maxPayload),
				valid.Range("jobs", len(*in), 1, valid.MaxBatch),
				valid.Each(*in, func(job *store.Spec) error { return valid.Depth("payload", job.Payload) }),
			)
		},
		do: func(ctx context.Context, s store.Store, in *[]store.Spec) ([]store.Receipt, error) {
			if err := admit(ctx, s, *in); err != nil {
				return nil, err
			}
			return s.Enqueue(ctx, store.Tx{}, *in)
		},
	}
	Exchange = &Call[Request, *Reply]{
		name:  "exchange",
		check: func(in *Request, _ int) error { return valid.Request(in.Unpack()) },
		do: func(ctx context.Context, s store.Store, in *Request) (*Reply, error) {
			reply, err := s.Exchange(ctx, in.Unpack())
			return PackReply(reply), err
		},
	}
	Permits = &Call[store.PermitRequest, *store.PermitReply]{
		name:  "permits",
		check: func(in *store.PermitRequest, _ int) error { return valid.Permits(in) },
		do: func(ctx context.Context, s store.Store, in *store.PermitRequest) (*store.PermitReply, error) {
			return s.Permits(ctx, in)
		},
	}
	KeyBacklogs = &Call[[]string, []int]{
		name: "key-backlogs",
		check: func(in *[]string, _ int) error {
			return cmp.Or(
				valid.Range("keys", len(*in), 0, store.MaxPage),
				valid.Filter(&store.Filter{Keys: *in}),
				valid.Distinct("keys", *in, func(key *string) string { return *key }),
			)
		},
		do: func(ctx context.Context, s store.Store, in *[]string) ([]int, error) {
			return s.KeyBacklogs(ctx, *in)
		},
	}
	ForgetKey = &Call[string, bool]{
		name:  "forget-key",
		check: func(in *string, _ int) error { return valid.Key("key", *in) },
		do: func(ctx context.Context, s store.Store, in *string) (bool, error) {
			return s.ForgetKey(ctx, *in)
		},
	}
	Sweep = &Call[store.SweepRequest, store.Swept]{
		name:  "sweep",
		check: func(in *store.SweepRequest, _ int) error { return valid.Duration("interval", in.Interval) },
		do: func(ctx context.Context, s store.Store, in *store.SweepRequest) (store.Swept, error) {
			return s.Sweep(ctx, *in)
		},
	}
	Finished = &Call[store.FinishedFilter, store.FinishedPage]{
		name: "finished",
		check: func(in *store.FinishedFilter, _ int) error {
			return cmp.Or(valid.FinishedSet(in.FinishedSet), valid.Range("id", in.After.ID, 0, store.MaxExact))
		},
		do: func(ctx context.Context, s store.Store, in *store.FinishedFilter) (store.FinishedPage, error) {
			return s.Finished(ctx, *in)
		},
	}
	Prune = &Call[Pruning, int]{
		name: "prune",
		check: func(in *Pruning, _ int) error {
			return cmp.Or(valid.FinishedSet(in.Set), valid.FinishedRanges(in.Ranges))
		},
		do: func(ctx context.Context, s store.Store, in *Pruning) (int, error) {
			return s.Prune(ctx, in.Set, in.Ranges)
		},
	}
	SetPin = &Call[store.Pin, None]{
		name: "set-pin",
		check: func(in *store.Pin, _ int) error {
			return cmp.Or(valid.Name("queue", in.Queue), valid.Range("ids", len(in.IDs), 0, store.MaxPage))
		},
		do: func(ctx context.Context, s store.Store, in *store.Pin) (None, error) {
			return None{}, store.SetPin(ctx, s, *in)
		},
	}
	Get = &Call[int64, History]{
		name: "get",
		do: func(ctx context.Context, s store.Store, id *int64) (History, error) {
			job, events, err := s.Get(ctx, *id)
			return History{Job: job, Events: events}, err
		},
	}
	List = &Call[store.Filter, store.Page]{
		name: "list",
		check: func(in *store.Filter, _ int) error {
			return cmp.Or(valid.Filter(in), valid.Range("limit", in.Limit, 1, store.MaxPage))
		},
		do: func(ctx context.Context, s store.Store, in *store.Filter) (store.Page, error) {
			return s.List(ctx, *in)
		},
	}
	Apply = &Call[Application, []int64]{
		name: "apply",
		check: func(in *Application, _ int) error {
			return cmp.Or(
				valid.Range("action", in.Action, store.RetryJob, store.RestartJob),
				valid.Range("ids", len(in.IDs), 0, store.MaxPage),
				valid.Filter(&store.Filter{States: in.States}),
				valid.Distinct("ids", in.IDs, func(id *int64) int64 { return *id }),
			)
		},
		do: func(ctx context.Context, s store.Store, in *Application) ([]int64, error) {
			return s.Apply(ctx, in.Action, in.IDs, in.States)
		},
	}
	Retryable = &Call[[]int64, []int64]{
		name:  "retryable",
		check: func(in *[]int64, _ int) error { return valid.Range("ids", len(*in), 0, store.MaxPage) },
		do: func(ctx context.Context, s store.Store, in *[]int64) ([]int64, error) {
			return s.Retryable(ctx, *in)
		},
	}
	Holders = &Call[store.Path, []int64]{
		name:  "holders",
		check: checkPath,
		do: func(ctx context.Context, s store.Store, in *store.Path) ([]int64, error) {
			return s.Holders(ctx, *in)
		},
	}
	// Holder is for clients of format 1, which expect one job for a name, or 0.
	Holder = &Call[store.Path, int64]{
		name:  "holder",
		check: checkPath,
		do: func(ctx context.Context, s store.Store, in *store.Path) (int64, error) {
			ids, err := s.Holders(ctx, *in)
			if len(ids) == 0 {
				return 0, err
			}
			return ids[len(ids)-1], nil
		},
	}
	Records = &Call[store.RecordFilter, store.RecordPage]{
		name: "schedules",
		check: func(in *store.RecordFilter, _ int) error {
			return cmp.Or(
				valid.Range("limit", in.Limit, 1, store.MaxPage),
				valid.Range("names", len(in.MoreNames), 0, store.MaxPage),
			)
		},
		do: func(ctx context.Context, s store.Store, in *store.RecordFilter) (store.RecordPage, error) {
			return s.Records(ctx, *in)
		},
	}
	Swap = &Call[Swaps, []store.Receipt]{
		name: "swap",
		check: func(in *Swaps, maxPayload int) error {
			return cmp.Or(valid.Specs(in.Jobs, maxPayload), checkSwaps(in.Swaps, in.Jobs))
		},
		do: func(ctx context.Context, s store.Store, in *Swaps) ([]store.Receipt, error) {
			if err := admit(ctx, s, in.Jobs); err != nil {
				return nil, err
			}
			return s.Swap(ctx, in.Swaps, in.Jobs)
		},
	}
	Restore = &Call[Restoration, bool]{
		name: "restore",
		check: func(in *Restoration, _ int) error {
			return cmp.Or(valid.Records(in.Jobs), checkSwaps([]store.Swap{in.Swap}, nil))
		},
		do: func(ctx context.Context, s store.Store, in *Restoration) (bool, error) {
			return s.Restore(ctx, in.Swap, in.Jobs)
		},
	}
	ConfigureQueue = &Call[QueueChange, None]{
		name:  "configure-queue",
		check: func(in *QueueChange, _ int) error { return valid.QueueChange(in.Queue, &in.Change) },
		do: func(ctx context.Context, s store.Store, in *QueueChange) (None, error) {
			return None{}, s.ConfigureQueue(ctx, in.Queue, in.Change)
		},
	}
	ConfigureKey = &Call[KeyChange, None]{
		name:  "configure-key",
		check: func(in *KeyChange, _ int) error { return valid.KeyChange(in.Queue, in.Key, &in.Change) },
		do: func(ctx context.Context, s store.Store, in *KeyChange) (None, error) {
			return None{}, s.ConfigureKey(ctx, in.Queue, in.Key, in.Change)
		},
	}
	Stats = &Call[None, []store.QueueStats]{
		name: "stats",
		do: func(ctx context.Context, s store.Store, _ *None) ([]store.QueueStats, error) {
			return s.Stats(ctx)
		},
	}
	Keys = &Call[KeyFilter, store.Keys]{
		name: "keys",
		check: func(in *KeyFilter, _ int) error {
			return cmp.Or(valid.Name("queue", in.Queue), valid.Key("key", *cmp.Or(in.Only, new(""))))
		},
		do: func(ctx context.Context, s store.Store, in *KeyFilter) (store.Keys, error) {
			return s.Keys(ctx, in.Queue, in.Only)
		},
	}
	Place = &Call[int64, store.Place]{
		name: "place",
		do: func(ctx context.Context, s store.Store, id *int64) (store.Place, error) {
			return s.Place(ctx, *id)
		},
	}
	Workers = &Call[None, []store.WorkerStats]{
		name: "workers",
		do: func(ctx context.Context, s store.Store, _ *None) ([]store.WorkerStats, error) {
			return s.Workers(ctx)
		},
	}
	Format = &Call[None, store.Format]{
		name: "format",
		do: func(ctx context.Context, s store.Store, _ *None) (store.Format, error) {
			return store.FormatOf(ctx, s)
		},
	}
)

func checkPath(in *store.Path, _ int) error {
	return cmp.Or(valid.Name("queue", in.Queue), valid.Key("key", in.Key), valid.Name("unique name", in.Name))
}

func checkSwaps(swaps []store.Swap, jobs []store.Spec) error {
	queues := map[string]bool{}
	for i := range swaps {
		queues[swaps[i].Queue] = true
	}
	return cmp.Or(
		valid.Each(swaps, func(swap *store.Swap) error { return checkSwap(swap, jobs) }),
		valid.Range("swaps", len(swaps), 1, valid.MaxBatch),
		valid.Distinct("schedules", swaps, func(swap *store.Swap) string { return swap.Name }),
		valid.Each(jobs, func(job *store.Spec) error {
			if !queues[job.Queue] {
				return valid.Errorf("job", "it is of no schedule's queue")
			}
			return nil
		}),
	)
}

func checkSwap(swap *store.Swap, jobs []store.Spec) error {
	hasJob := swap.Job > 0 && swap.Job <= len(jobs)
	if hasJob && jobs[swap.Job-1].Queue != swap.Queue {
		return valid.Errorf("job", "it is not of its schedule's queue")
	}
	return cmp.Or(
		valid.RecordName(swap.Name),
		valid.Key("queue", swap.Queue),
		valid.Range("version", swap.Version, 1, store.MaxExact),
		valid.Range("version", swap.Old, 0, store.MaxExact),
		valid.Range("job", swap.Job, 0, len(jobs)),
	)
}
