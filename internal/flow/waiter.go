package flow

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/weir/weir/internal/store"
	"github.com/weir/weir/internal/store/valid"
)

// A job that waits for others keeps what it learns of them in attachments, which last when it starts afresh.
const (
	// awaitedName has the ids, if it named any of them by a label.
	awaitedName = store.LastingPrefix + "after"
	// endedPrefix is followed by an id and a time, and has an [Ending]. A job that is retried ends more than once.
	endedPrefix = store.LastingPrefix + "ended "
)

// maxNews is about how many waiters a round tells for one key, so that a large fan-out holds up no other.
const maxNews = 1000

// waiter is a held job, as the jobs that it waits for know it.
type waiter struct {
	ID         int64     `json:"id"`
	Awaits     int       `json:"awaits"` // how many jobs it waits for
	Anyway     bool      `json:"anyway,omitzero"`
	At         time.Time `json:"at,omitzero"`           // it is not due before this
	AwaitedKey *string   `json:"awaited_key,omitempty"` // see [Ending.Key]
}

// news is an ending that a waiter is to be told of.
type news struct {
	waiter waiter
	told   Told
	packed []byte
}

// Told is an ending that a job has been told of.
type Told struct {
	Ending
	At time.Time // when the ending was reported, which is no sooner than it happened
}

func (t *Told) name() string { return fmt.Sprintf("%s%d %d", endedPrefix, t.ID, t.At.UnixMicro()) }

// Attachment returns the attachment of a job that has been told so.
func (t *Told) Attachment() store.Attachment {
	return store.Attachment{Name: t.name(), Value: t.Pack(), At: t.At}
}

// Awaited returns the ids of the jobs that a job with these attachments and links waits for, in the order given.
// It leaves out those that it names by a label, until it has been linked.
func (a Attachments) Awaited(links *Links) []int64 {
	if ids := a.awaitedByLabel(); ids != nil {
		return ids
	}
	return links.After
}

func (a Attachments) awaitedByLabel() (ids []int64) {
	if _, err := Unpack(a[awaitedName].Value, &ids); err != nil {
		return nil
	}
	return ids
}

// Told returns the latest ending that the job has been told of, for each job that it waits for, by id.
func (a Attachments) Told() map[int64]Told {
	latest := map[int64]Told{}
	for name, attachment := range a {
		var id, micros int64
		if _, err := fmt.Sscanf(name, endedPrefix+"%d %d", &id, &micros); err != nil {
			continue
		}
		ending, err := UnpackEnding(attachment.Value)
		if at := time.UnixMicro(micros).UTC(); err == nil && at.After(latest[id].At) {
			latest[id] = Told{Ending: ending, At: at}
		}
	}
	return latest
}

// tellWaiters passes the endings of jobs on to the jobs that wait for them. It may leave some messages for later.
func (r *round) tellWaiters(ctx context.Context, messages []*message) error {
	var all []news
	var taken []*message
	byTopic := map[string]int{}
	for _, m := range messages {
		if byTopic[m.Topic] >= maxNews {
			continue
		}
		byTopic[m.Topic] += len(m.Waiters)
		taken = append(taken, m)
		all = append(all, newsIn(m)...)
	}
	if err := r.tell(ctx, all); err != nil {
		return err
	}
	return r.acknowledge(ctx, taken)
}

// newsIn returns the news for a message's waiters, who share the copies of its result.
func newsIn(m *message) (all []news) {
	shared := map[bool]news{} // by whether the waiter has another key
	for _, w := range m.Waiters {
		n, isPacked := shared[w.AwaitedKey != nil]
		if !isPacked {
			n.told = Told{Ending: endingOf(&m.Message), At: m.At}
			n.told.Key = w.AwaitedKey
			n.packed = n.told.Pack()
			shared[w.AwaitedKey != nil] = n
		}
		n.waiter = w
		all = append(all, n)
	}
	return all
}

// tell delivers news, and lets go of each waiter that has now had all of its news. It is safe to repeat.
func (r *round) tell(ctx context.Context, all []news) error {
	deliveries := make([]store.Delivery, len(all))
	for i := range all {
		deliveries[i] = all[i].delivery()
	}
	answers, err := r.deliver(ctx, deliveries)
	if err != nil {
		return err
	}
	candidates := map[int64]waiter{}
	for i, answer := range answers {
		w := all[i].waiter
		if deliveries[i].Effect == store.NoEffect && answer.State == store.Scheduled && answer.Count >= w.Awaits {
			candidates[w.ID] = w
		}
	}
	return r.release(ctx, candidates)
}

// release lets go of those waiters that know how each of their jobs has ended.
func (r *round) release(ctx context.Context, candidates map[int64]waiter) error {
	toldOf := map[int64][]Told{} // by the id of the waiter
	var awaited []int64
	for id := range candidates {
		attachments, _, err := ReadAttachments(ctx, r.store, id)
		if err != nil {
			return err
		}
		for _, told := range attachments.Told() {
			told.Result = nil
			toldOf[id] = append(toldOf[id], told)
			awaited = append(awaited, told.ID)
		}
	}
	slices.Sort(awaited)
	jobs, err := r.briefs(ctx, slices.Compact(awaited))
	if err != nil {
		return err
	}

	var releases []store.Delivery
	var reminders []store.Subscription
	for _, id := range slices.Sorted(maps.Keys(candidates)) {
		w := candidates[id]
		known := 0
		for _, told := range toldOf[id] {
			job, exists := jobs[told.ID]
			switch {
			case !exists || r.isLatest(&told, &job):
				known++
			case job.State.Final(): // That news is on its way, unless the clock has gone back. So ask again.
				w.AwaitedKey = told.Key
				reminders = append(reminders, subscriptionOf([]waiter{w}, &job))
			}
		}
		if known >= w.Awaits {
			releases = append(releases, store.Delivery{ID: id, Effect: store.Unhold, At: w.At})
		}
	}
	if _, err := r.subscribe(ctx, reminders); err != nil {
		return err
	}
	_, err = r.deliver(ctx, releases)
	return err
}

// isLatest reports whether a job is still as a waiter was told. It is not if it has been retried since.
func (r *round) isLatest(told *Told, job *store.Job) bool {
	isOfFastClock := job.FinishedAt.After(r.now.Add(store.ClockTolerance))
	return job.State.Final() && (!job.FinishedAt.After(told.At) || isOfFastClock)
}

// subscriptionOf returns the subscription of waiters to the end of a job.
func subscriptionOf(waiters []waiter, job *store.Job) store.Subscription {
	i := instruction{Waiters: waiters}
	return store.Subscription{ID: job.ID, Tag: i.tag(topicOf(job.Key, ""), onEnd)}
}

func (n *news) delivery() store.Delivery {
	if n.told.State != store.Succeeded && !n.waiter.Anyway {
		// In a chain, each reason would quote the one before. The first cause is the one that matters.
		reason := rejectedPrefix + n.told.String()
		if strings.HasPrefix(n.told.Error, rejectedPrefix) {
			reason = n.told.Error
		}
		return store.Delivery{ID: n.waiter.ID, Effect: store.Reject, Error: valid.ErrorText(reason)}
	}
	delivery := store.Delivery{ID: n.waiter.ID, Name: n.told.name(), Value: n.packed}
	if n.waiter.Awaits == 1 {
		delivery.Effect = store.Unhold
		delivery.At = n.waiter.At
	}
	return delivery
}

const rejectedPrefix = "a job that it depends on did not succeed: "
