package store

import "context"

// Store is what a backend implements. Package storetest checks this contract.
//
// All methods are safe for concurrent use. Besides the errors that it lists, a
// method that reaches storage can return the context's error, a failure of I/O,
// [ErrClosed], [ErrNewerFormat], [ErrDenied], or one of the errors that [Cause]
// recognizes. Stores wrap errors, so test for them with [errors.Is].
type Store interface {
	// Enqueue adds all of the jobs or none, and returns a receipt for each, in
	// order. With a non-zero tx the jobs become part of that transaction.
	// Otherwise they are durable when the call returns.
	//
	// The jobs of one call must not share a non-zero [Identity]. Ids rise within
	// a queue and are never reused. A job that is skipped uses up an id too.
	//
	// It returns a [FullError] if the jobs would take a backlog past its cap. Only
	// jobs whose admission is [Added] count against a cap. Before that, it returns
	// [ErrBarred] if a job's [Spec.Unless] exists. Neither refusal spoils tx.
	//
	// An error that wraps [ErrUncertain] means that the jobs may have been added.
	// After any other error they have not been added.
	Enqueue(ctx context.Context, tx Tx, jobs []Spec) ([]Receipt, error)

	// Exchange renews a worker's lease, records its updates and claims jobs for it.
	// [Request] gives the order of these steps.
	//
	// It returns [ErrStale], and changes nothing, if a later request of the same
	// lease has overtaken this one. After any other error the call may have taken
	// effect, or may still do so. A lost lease is not an error: see [Reply.LeaseLost].
	Exchange(ctx context.Context, req *Request) (*Reply, error)

	// Permits changes what a lease holds of semaphores, and takes from buckets. The change is as durable
	// as a claim. It returns [ErrStale], and changes nothing, if the lease has made a request with
	// this number or a later one. After any other error the call may have taken effect, or may still do so.
	Permits(ctx context.Context, req *PermitRequest) (*PermitReply, error)

	// Complete makes a job's success part of tx. The job succeeds if and when tx
	// commits, whatever outcome its worker sends afterwards.
	//
	// It returns [ErrNotHeld] if the lease does not hold the claim, or the job has
	// been deleted. If either happens between this call and the commit, the commit fails.
	//
	// The success's Post is part of tx too. Once tx has committed, that of a later outcome is ignored.
	Complete(ctx context.Context, tx Tx, lease int64, success *Outcome) error

	// Attach adds an attachment, which has no Post, to a running job as part of tx. It is fenced as
	// Complete is. It returns [ErrConflict] if the job has an attachment with that name.
	Attach(ctx context.Context, tx Tx, lease int64, claim ClaimRef, attachment *Attachment) error

	// Attachments returns the next page of a job's attachments, whose names sort after the given one.
	// A job that does not exist has none.
	Attachments(ctx context.Context, id int64, after string) (AttachmentPage, error)

	// Deliver makes up to [MaxPage] deliveries, in the order given, and answers each. Several may
	// be for one job. The keys are then recomputed, and sequences move on, as at the end of Apply.
	Deliver(ctx context.Context, deliveries []Delivery) ([]Delivered, error)

	// Subscribe gives tags to up to [MaxPage] jobs, and returns for each subscription whether its job exists.
	// A job keeps only one of several equal tags.
	//
	// A finished job does not get the tag. Instead the message for its ending is written now, if the tag asks for it.
	Subscribe(ctx context.Context, subscriptions []Subscription) (found []bool, err error)

	// Existing returns those of up to [MaxPage] distinct ids that jobs have, in the order given.
	// With a non-zero tx it also sees the jobs that were added in that transaction.
	Existing(ctx context.Context, tx Tx, ids []int64) ([]int64, error)

	// Sweep does one bounded round of upkeep. [Swept] lists the steps.
	Sweep(ctx context.Context, req SweepRequest) (Swept, error)

	// Finished returns the next page of a set of finished jobs.
	Finished(ctx context.Context, filter FinishedFilter) (FinishedPage, error)

	// Prune deletes finished jobs, and returns how many it deleted. The ranges must
	// not overlap, and may cover at most [MaxFinished] jobs. Their keys are ignored.
	//
	// It skips a job that is not in the set, or that finished at another time than
	// its range says. A pruned job's unique name stays taken until [Job.KeepsName].
	Prune(ctx context.Context, set FinishedSet, ranges []FinishedRange) (int, error)

	// Watch calls notify when one of the queues changes, until stop returns. The
	// calls are hints: they can be late, repeated or lost. notify must not block,
	// call the store, or call stop.
	Watch(topic Topic, queues []string, notify func(queue string)) (stop func())

	// Get returns a job and its history, oldest event first. It returns
	// [ErrNotFound] if no job has the id.
	Get(ctx context.Context, id int64) (Job, []Event, error)

	// List returns the next page of the jobs that match the filter. Most callers
	// should use [Pages], which follows the pages to their end.
	//
	// If the filter has a Name, or Keys of which none is "", it reads only the jobs that
	// have that name or those keys. Redis also reads two bytes for each other job.
	List(ctx context.Context, filter Filter) (Page, error)

	// Apply applies an action to jobs, in the order given, and returns the ids of
	// the jobs that it acted on. It takes at most [MaxPage] distinct ids.
	//
	// It skips a job that is missing, or whose state fails [Action.Accepts]. It
	// retries a finished job that has a unique name only if [Names.AllowRetry].
	// A job that is urgent already counts as urged, and does not change. A held
	// job is not retried.
	Apply(ctx context.Context, action Action, ids []int64, states []State) ([]int64, error)

	// Retryable returns the ids of the jobs that Apply would retry, judging each
	// job by itself. It takes at most [MaxPage] distinct ids, and changes nothing.
	Retryable(ctx context.Context, ids []int64) ([]int64, error)

	// Holders returns the ids of the unfinished jobs that hold a unique name, one
	// for each kind that uses the name. See [Names.Holders].
	Holders(ctx context.Context, name Path) ([]int64, error)

	// Records returns the next page of the records that match the filter.
	Records(ctx context.Context, filter RecordFilter) (RecordPage, error)

	// Swap replaces records and adds jobs. Within each partition it does all of
	// this or nothing. The records must have distinct names, and each job must
	// be in the partition of one of them.
	//
	// It returns [ErrConflict] if a record's version is not its [Swap.Old]. The
	// jobs are added, and can be refused, as they are by Enqueue.
	Swap(ctx context.Context, swaps []Swap, jobs []Spec) ([]Receipt, error)

	// CreateRecords creates all of the records or none, as part of tx, which must not be zero. If one of
	// them exists, it returns [ErrConflict], which does not spoil tx.
	CreateRecords(ctx context.Context, tx Tx, records []Record) error

	// Restore replaces one record as Swap does, and in the same atomic step adds
	// archived jobs to the record's partition. It reports whether the jobs kept
	// their ids. [ArchivedJob] gives the rules, and [IDsFollow] tells the ids.
	Restore(ctx context.Context, swap Swap, jobs []ArchivedJob) (keptIDs bool, err error)

	// ConfigureQueue changes a queue's settings. The queue need not exist. The
	// change applies to waiting jobs too, and claimed jobs that come under a limit
	// are given permits.
	//
	// A stricter default for keys takes effect at once. Any other change to those
	// defaults reaches the keys in batches, before the call returns.
	ConfigureQueue(ctx context.Context, queue string, change QueueChange) error

	// ConfigureKey changes a key's settings, as ConfigureQueue does for a queue.
	// Neither the queue nor the key need exist.
	ConfigureKey(ctx context.Context, queue, key string, change KeyChange) error

	// KeyBacklogs returns for each key how many jobs it has scheduled or ready, in all queues together.
	// That leaves out parked jobs. It takes at most [MaxPage] distinct keys.
	KeyBacklogs(ctx context.Context, keys []string) ([]int, error)

	// ForgetKey deletes all that the store keeps about a key apart from its jobs: its settings, its lanes
	// and its unique names, in every queue. It leaves out a queue in which the key has an unfinished job,
	// a permit or a sequence, and reports whether there was no such queue.
	//
	// If the key has no job at all and the call reports true, nothing in the store but a record has its name.
	ForgetKey(ctx context.Context, key string) (forgotten bool, err error)

	// Stats describes each queue, in order of name, without scanning its jobs.
	Stats(ctx context.Context) ([]QueueStats, error)

	// Keys describes the keys of a queue that have unfinished jobs or settings. If
	// only is not nil, it describes just that key. It reads every lane and claim
	// of the queue, but does not block other calls.
	Keys(ctx context.Context, queue string, only *string) (Keys, error)

	// Place returns where a ready job stands in its queue. It returns the zero
	// Place for a job that is not ready.
	Place(ctx context.Context, id int64) (Place, error)

	// Workers lists the leases that no sweep has ended, oldest first.
	Workers(ctx context.Context) ([]WorkerStats, error)

	// Warnings returns the problems that the store found when it was opened, as
	// sentences for the log. It does no I/O.
	Warnings() []string

	// Close releases the store. Later calls return [ErrClosed].
	Close() error
}
