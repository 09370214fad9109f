package weir

import (
	"cmp"
	"context"
	"fmt"

	"github.com/weir/weir/internal/event"
	"github.com/weir/weir/internal/store"
	"github.com/weir/weir/internal/store/valid"
)

// Enqueuer adds jobs. A [*Client] is one, and so is what [Client.In] returns.
type Enqueuer interface {
	Enqueue(ctx context.Context, specs ...Spec) ([]Receipt, error)
}

// Receipt says what became of a job that was enqueued.
type Receipt struct {
	ID      int64
	Outcome Outcome
}

// Outcome says what an enqueue did with a job.
type Outcome string

// The outcomes. A job with no [Unique] name is always added.
const (
	Added    Outcome = "added"
	Skipped  Outcome = "skipped"  // the receipt has the id of the job that has the name
	Replaced Outcome = "replaced" // it was added in place of a waiting job
)

func receiptOf(r store.Receipt) Receipt {
	return Receipt{ID: r.ID, Outcome: Outcome(r.Admission.String())}
}

// Tx is a transaction of the caller's, as a store's package wraps it.
type Tx = store.Tx

// Enqueue adds all of the jobs or none, and returns their receipts in order.
// When it succeeds they are durable. After an error they have not been added,
// unless it is [ErrUncertain]. One call takes up to 100,000 jobs and 256 MiB.
//
// Single jobs that goroutines add at the same time share one commit. Jobs of one call
// that share a kind and a [Unique] name become one job, whose id is in each of their receipts.
func (c *Client) Enqueue(ctx context.Context, specs ...Spec) ([]Receipt, error) {
	return c.enqueue(ctx, Tx{}, specs)
}

// In returns an Enqueuer whose jobs are part of tx: they exist if, and when, it
// commits. No [EventEnqueued] is sent for them.
func (c *Client) In(tx Tx) Enqueuer { return txEnqueuer{client: c, tx: tx} }

type txEnqueuer struct {
	client *Client
	tx     Tx
}

func (e txEnqueuer) Enqueue(ctx context.Context, specs ...Spec) ([]Receipt, error) {
	if err := checkTx(e.tx); err != nil {
		return nil, err
	}
	return e.client.enqueue(ctx, e.tx, specs)
}

func checkTx(tx Tx) error {
	if tx == (Tx{}) {
		return valid.Errorf("transaction",
			"it is empty; make one by passing an open transaction to the store's Tx function")
	}
	return nil
}

// enqueue passes the specs through the middleware, and then adds them.
func (c *Client) enqueue(ctx context.Context, tx Tx, specs []Spec) ([]Receipt, error) {
	add := func(ctx context.Context, specs []Spec) ([]Receipt, error) { return c.add(ctx, tx, specs) }
	return c.wrapEnqueue(add)(ctx, specs)
}

func (c *Client) add(ctx context.Context, tx Tx, specs []Spec) ([]Receipt, error) {
	jobs, err := c.check(specs)
	if err != nil || len(jobs) == 0 {
		return nil, err
	}
	if err := c.requireSealing(ctx, tx); err != nil {
		return nil, fmt.Errorf("enqueue: %w", err)
	}
	if err := c.sealJobs(ctx, specs, jobs); err != nil {
		return nil, err
	}
	if err := c.followFormerNames(ctx, specs, jobs); err != nil {
		return nil, fmt.Errorf("enqueue: %w", err)
	}
	if err := c.quotas.CheckCosts(ctx, tx, jobs); err != nil {
		return nil, err
	}
	if err := c.order.RequireFor(ctx, tx, jobs); err != nil {
		return nil, fmt.Errorf("enqueue: %w", err)
	}
	admitOwnGroup(ctx, specs, jobs)
	if err := c.flows.Admit(ctx, tx, jobs); err != nil {
		return nil, fmt.Errorf("enqueue: %w", err)
	}
	added, err := c.enqueuer.Enqueue(ctx, tx, jobs)
	if err != nil {
		return nil, fmt.Errorf("enqueue: %w", explainRefusal(err))
	}
	if tx == (Tx{}) {
		c.emitEnqueued(jobs, added)
		if anyWaits(specs) {
			c.flows.Nudge(ctx)
		}
	}
	receipts := make([]Receipt, len(added))
	for i, r := range added {
		receipts[i] = receiptOf(r)
	}
	return receipts, nil
}

// emitEnqueued emits an event for each job that is new to the store.
func (c *Client) emitEnqueued(jobs []store.Spec, receipts []store.Receipt) {
	var lastID int64
	for i, r := range receipts {
		// A job that repeats a unique name within the call has an id that has been emitted already.
		isNew := r.Admission == store.Added || r.Admission == store.Replaced && r.ID > lastID
		if isNew {
			lastID = r.ID
			c.events.Emit(event.New(event.Enqueued, r.ID, &jobs[i].Body))
		}
	}
}

// check returns the jobs that the specs describe, if all are valid.
func (c *Client) check(specs []Spec) ([]store.Spec, error) {
	if err := valid.Batch(len(specs), 0); err != nil {
		return nil, err
	}
	jobs := make([]store.Spec, len(specs))
	bytes := 0
	for i := range specs {
		spec := &specs[i]
		err := cmp.Or(spec.Err(), valid.Value("payload", spec.job.Payload, c.maxPayload))
		if err != nil {
			return nil, numberJob(err, i, len(specs))
		}
		bytes += len(spec.job.Payload) + len(spec.job.Meta)
		jobs[i] = spec.inStore()
	}
	return jobs, cmp.Or(valid.Batch(len(jobs), bytes), writeLinks(specs, jobs))
}

// numberJob says which job of a call an error is about, if there are several.
func numberJob(err error, index, jobs int) error {
	if jobs == 1 {
		return err
	}
	return fmt.Errorf("job %d of %d: %w", index+1, jobs, err)
}

// inStore returns the job as a store takes it, but without its links.
func (s *Spec) inStore() store.Spec {
	job := s.job
	if job.Unique.Name == "" { // A kind's options for unique names apply only to jobs that have one.
		job.Unique.Period = 0
		job.OnDuplicate = store.Skip
		job.MaxWait = 0
	}
	return job
}
