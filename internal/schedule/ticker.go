package schedule

import (
	"cmp"
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/weir/weir/internal/event"
	"github.com/weir/weir/internal/quota"
	"github.com/weir/weir/internal/store"
)

const (
	// pageSize is how many schedules are read, and fired, in one call of the store.
	pageSize    = 250
	callTimeout = 4 * time.Second
	// pollInterval is how often a ticker looks for schedules that other processes have set.
	pollInterval = time.Second
	// maxConflictBackoff is the longest that a ticker waits after losing a race, so that not all do the same work.
	maxConflictBackoff = 200 * time.Millisecond
	// rereadInterval is how often a ticker reads the schedules that it has passed over, in case one has changed.
	rereadInterval = 15 * time.Second
	// reminderInterval is how often a ticker logs that it cannot read some schedules.
	reminderInterval = 5 * time.Minute
)

// Ticker fires the schedules that are due, earliest first. It also deletes the internal
// records that are due. It is not safe for concurrent use.
//
// A schedule that it cannot fire stays due, and so would come first for good.
// The ticker therefore remembers the last such schedule, and reads on from there.
type Ticker struct {
	store  store.Store
	quotas *quota.Cache
	events *event.Reporter
	zones  zones

	passedOver store.Position // it can fire none of the schedules up to here
	rereadAt   time.Time      // when it forgets passedOver
	remindAt   time.Time      // when it may next log a schedule that it cannot read

	busy        bool           // its last round had schedules to fire
	lookedAhead store.Position // how far lookAhead has come since the ticker got busy

	failures failures
	clock    clockWatch
	pace     pace
}

// NewTicker returns a ticker for the schedules of s.
func NewTicker(s store.Store, events *event.Reporter) *Ticker {
	return &Ticker{
		store:    s,
		quotas:   quota.NewCache(s),
		events:   events,
		zones:    zones{},
		failures: failures{versions: map[string]int64{}},
		pace:     pace{limit: pageSize, timeout: callTimeout},
	}
}

// Tick fires a page of the schedules that are due, and returns how long to wait before calling it again.
func (t *Ticker) Tick(ctx context.Context) (wait time.Duration, err error) {
	wait, _, err = t.round(ctx)
	return wait, err
}

// CatchUp fires the ticks that are due by now, as far as it can.
func (t *Ticker) CatchUp(ctx context.Context) {
	var began time.Time
	for ctx.Err() == nil {
		wait, page, _ := t.round(ctx) // The worker's exchanges will report an outage.
		began = cmp.Or(began, page.Now)
		caughtUp := page.NextAt.After(began) && !t.clock.checking()
		if wait > 0 || caughtUp {
			return
		}
	}
}

// round is [Ticker.Tick], and also returns the page that it read.
func (t *Ticker) round(ctx context.Context) (wait time.Duration, page store.RecordPage, err error) {
	t.retryFailures(ctx)
	if time.Now().After(t.rereadAt) {
		t.passedOver = store.Position{}
		t.rereadAt = time.Now().Add(rereadInterval)
	}
	page, err = t.readDue(ctx, t.passedOver)
	if err != nil {
		return pollInterval, page, err
	}
	if page.Now.IsZero() { // A server gives most tokens an empty page, and fires the schedules itself.
		return pollInterval, page, nil
	}
	if t.clock.observe(page.Now) {
		t.passedOver = store.Position{}
		t.lookedAhead = store.Position{}
	}

	wait, err = t.firePage(ctx, page)
	if err == nil && t.clock.checking() {
		wait = 0
		err = t.rewindPage(ctx)
	}
	switch {
	case errors.Is(err, store.ErrConflict):
		return maxConflictBackoff/2 + rand.N(maxConflictBackoff/2), page, nil
	case err != nil:
		return pollInterval, page, err
	default:
		return wait, page, nil
	}
}

// readDue returns a page of the schedules that are due, and come after a position.
func (t *Ticker) readDue(ctx context.Context, after store.Position) (store.RecordPage, error) {
	page, err := t.read(ctx, store.RecordFilter{Due: true, AfterAt: after.At, After: after.Name, Limit: pageSize})
	// A server of format 1 starts from the first schedule, whatever it is asked.
	page.Records = slices.DeleteFunc(page.Records, func(r store.Record) bool {
		return r.Position().Compare(after) <= 0
	})
	return page, err
}

// firePage fires one tick of each schedule of a page, and returns how long it is until there may be more.
func (t *Ticker) firePage(ctx context.Context, page store.RecordPage) (wait time.Duration, err error) {
	wasBusy := t.busy
	t.busy = len(page.Records) > 0
	if !t.busy {
		t.lookedAhead = store.Position{}
		if page.NextAt.After(page.Now) {
			return min(page.NextAt.Sub(page.Now), pollInterval), nil
		}
		return pollInterval, nil
	}

	edits := t.advanceAll(page.Records, page.Now, admitAll)
	for _, record := range page.Records { // Pass over all that come before the first that can be fired.
		if len(edits) > 0 && record.Name == edits[0].Name {
			break
		}
		t.passedOver = record.Position()
	}
	if len(edits) == 0 {
		return 0, nil
	}
	if err := t.commit(ctx, edits); err != nil {
		return 0, err
	}
	if wasBusy { // Two busy rounds in a row are a backlog.
		return 0, t.lookAhead(ctx, lastPosition(page), page.Now)
	}
	return 0, nil
}

func lastPosition(page store.RecordPage) store.Position {
	return page.Records[len(page.Records)-1].Position()
}

// tenant is whom a tick is for. Internal records have the zero tenant.
type tenant struct{ queue, key string }

func (e *edit) tenant() tenant {
	if e.deleted {
		return tenant{}
	}
	return tenant{queue: e.record.Job.Queue, key: e.record.Job.Key}
}

func admitAll(tenant) bool { return true }

// lookAhead keeps one tenant's backlog of ticks from holding up the others'. It reads on through
// all that is due by until, and fires up to a page of ticks for each tenant. The rest are left to later
// rounds. The next call goes on where this one ends, so looking ahead reads a backlog only once.
func (t *Ticker) lookAhead(ctx context.Context, from store.Position, until time.Time) error {
	if from.Compare(t.lookedAhead) > 0 {
		t.lookedAhead = from
	}
	fired := map[tenant]int{}
	admit := func(whose tenant) bool {
		fired[whose]++
		return fired[whose] <= pageSize
	}
	for {
		page, err := t.readDue(ctx, t.lookedAhead)
		if err != nil || len(page.Records) == 0 || page.Records[0].NextAt.After(until) {
			return err
		}
		err = t.fireWhileDue(ctx, page.Records, page.Now, admit)
		if errors.Is(err, store.ErrConflict) {
			continue // This cannot go on for ever, since each try uses up some tenant's allowance.
		}
		if err != nil {
			return err
		}
		t.lookedAhead = lastPosition(page)
	}
}

// fireWhileDue fires all the due ticks of some schedules, as far as admit allows.
func (t *Ticker) fireWhileDue(ctx context.Context, due []store.Record, now time.Time, admit func(tenant) bool) error {
	for {
		edits := t.advanceAll(due, now, admit)
		if len(edits) == 0 {
			return nil
		}
		if err := t.commit(ctx, edits); err != nil {
			return err
		}
		due = nil
		for _, e := range edits {
			if isDue(e.written.NextAt, now) {
				due = append(due, e.written)
			}
		}
	}
}

// advanceAll returns the edits that fire due schedules, in the same order. It passes over
// the schedules that it cannot read, those whose swaps are failing, and those that admit refuses.
func (t *Ticker) advanceAll(due []store.Record, now time.Time, admit func(tenant) bool) []*edit {
	var edits []*edit
	var problems []error
	uniqueNames := map[store.Identity]bool{}
	for _, record := range due {
		if t.failures.has(&record) {
			continue
		}
		e := t.beginDueEdit(record, now)
		if e.problem != nil {
			problems = append(problems, e.problem)
			continue
		}
		if !admit(e.tenant()) {
			continue
		}
		e.advance()
		if e.job != nil && e.job.Unique.Name != "" {
			name := e.job.Unique.Identity(&e.job.Body)
			if uniqueNames[name] {
				continue // A call of the store takes each name once, so this tick waits for the next.
			}
			uniqueNames[name] = true
		}
		edits = append(edits, e)
	}
	t.logUnreadable(problems)
	return edits
}

func (t *Ticker) logUnreadable(problems []error) {
	if len(problems) > 0 && time.Now().After(t.remindAt) {
		t.remindAt = time.Now().Add(reminderInterval)
		t.events.Log.Warn("passing over schedules that this program cannot read; 'weir cron ls' shows them all",
			"at_least", len(problems), "error", problems[0])
	}
}

// beginDueEdit begins the edit of a record that is due. An internal record is due when it is to be deleted.
func (t *Ticker) beginDueEdit(record store.Record, now time.Time) *edit {
	if store.IsInternal(record.Name) {
		return &edit{Record: record, deleted: true}
	}
	return beginEdit(record, now, t.zones)
}
