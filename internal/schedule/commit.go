package schedule

import (
	"context"
	"errors"
	"time"

	"github.com/weir/weir/internal/enqueue"
	"github.com/weir/weir/internal/store"
)

// A page of ticks shares one call of the store, so a single schedule can fail them all. On PostgreSQL,
// for example, it does while an open transaction has its job's unique name. A ticker finds such
// a schedule by halving the page, sets it aside, and tries it alone from time to time.

const (
	// suspectTimeout is for a call that is expected to fail. It is short, since other ticks are waiting.
	suspectTimeout = time.Second
	// searchTimeout is for the whole search for the schedules that have failed a page.
	searchTimeout = 15 * time.Second
	// After retrying the failing schedules, a ticker leaves them for restFactor times as long as that took.
	restFactor = 4
)

// failures has the schedules that could not be written even alone.
type failures struct {
	versions map[string]int64 // by name
	retryAt  time.Time
	// othersSucceed says that some other write has gone through since these were last tried.
	othersSucceed bool
}

// has reports whether a schedule is failing. One that has been changed since gets a new chance.
func (f *failures) has(record *store.Record) bool { return f.versions[record.Name] == record.Version }

// commit writes edits, except for any that fails by itself.
func (t *Ticker) commit(ctx context.Context, edits []*edit) error {
	err := t.write(ctx, edits, callTimeout)
	if err == nil || !t.mayBeDueToContent(ctx, err) {
		return err
	}
	return t.writeInHalves(ctx, failedWrite{edits: edits, err: err})
}

type failedWrite struct {
	edits []*edit
	err   error
}

// writeInHalves halves a write that has failed, and the halves that fail, until single schedules are left.
func (t *Ticker) writeInHalves(ctx context.Context, whole failedWrite) error {
	ctx, cancel := context.WithTimeout(ctx, searchTimeout)
	defer cancel()
	pending := []failedWrite{whole}
	for len(pending) > 0 {
		failed := pending[0]
		pending = pending[1:]
		if len(failed.edits) == 1 {
			t.setAside(failed.edits[0], failed.err)
			continue
		}
		middle := len(failed.edits) / 2
		for _, half := range [][]*edit{failed.edits[:middle], failed.edits[middle:]} {
			err := t.write(ctx, half, suspectTimeout)
			if err == nil {
				continue
			}
			if !t.mayBeDueToContent(ctx, err) {
				return err
			}
			pending = append(pending, failedWrite{edits: half, err: err})
		}
	}
	return nil
}

// mayBeDueToContent reports whether a write's error is neither a lost race nor an outage.
func (t *Ticker) mayBeDueToContent(ctx context.Context, writeErr error) bool {
	if errors.Is(writeErr, store.ErrConflict) {
		return false
	}
	_, err := t.read(ctx, store.RecordFilter{Due: true, Limit: 1})
	return err == nil
}

func (t *Ticker) setAside(e *edit, err error) {
	if len(t.failures.versions) == 0 {
		t.failures.retryAt = time.Now().Add(pollInterval)
		t.events.Log.Warn("cannot fire a schedule; the others go on, and it will be tried again",
			"schedule", e.Name, "error", err)
	}
	t.failures.versions[e.Name] = e.Version
}

// retryFailures tries some of the failing schedules again, in random order, if it is time to.
func (t *Ticker) retryFailures(ctx context.Context) {
	f := &t.failures
	began := time.Now()
	if len(f.versions) == 0 || began.Before(f.retryAt) {
		return
	}
	timeout := callTimeout // The store may only be slow.
	if f.othersSucceed {
		timeout = suspectTimeout
	}
	for name := range f.versions {
		if t.retry(ctx, name, timeout) {
			// The other failures may have had the same cause, so they all go back among the rest.
			clear(f.versions)
			t.passedOver = store.Position{}
		}
		if time.Since(began) >= suspectTimeout {
			break
		}
	}
	f.retryAt = time.Now().Add(max(pollInterval, restFactor*time.Since(began)))
	f.othersSucceed = false
}

// retry fires a failing schedule alone, and reports whether that has worked.
func (t *Ticker) retry(ctx context.Context, name string, timeout time.Duration) bool {
	page, err := t.read(ctx, store.RecordFilter{Name: name, Limit: 1})
	if err != nil {
		return false
	}
	if len(page.Records) == 0 || !t.failures.has(&page.Records[0]) { // Someone else has changed it.
		delete(t.failures.versions, name)
		t.passedOver = store.Position{}
		return false
	}
	e := t.beginDueEdit(page.Records[0], page.Now)
	e.rewind()
	if !e.NextAt.After(page.Now) {
		e.advance()
	}
	return t.write(ctx, []*edit{e}, timeout) == nil
}

// write makes all the edits or none. A tick whose backlog is full goes by without its job.
func (t *Ticker) write(ctx context.Context, edits []*edit, timeout time.Duration) error {
	ctx, cancel := context.WithTimeout(ctx, timeout+extraTimeForSize(edits))
	defer cancel()
	for {
		err := writeEdits(ctx, t.store, t.quotas, edits, t.events.Offer)
		if err == nil {
			t.failures.othersSucceed = true
			return nil
		}
		full, isFull := errors.AsType[store.FullError](err)
		if !isFull {
			return err
		}
		for _, e := range edits {
			if e.job != nil && enqueue.Admit(full, &e.job.Body) != nil {
				e.dropJob()
			}
		}
	}
}
