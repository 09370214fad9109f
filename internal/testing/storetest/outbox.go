package storetest

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/store"
)

// This file has the cases for the calls that groups, dependencies and steps are built on.

// needTags skips a case on the remote store, which sends no tags. Its server derives them from the jobs' metadata.
func (h *harness) needTags() {
	if h.Distrustful {
		h.Skip("a server takes no tags from its clients")
	}
}

var everyChange = store.Tag{Topic: "t", Data: []byte("data"), Flags: onAll}

func tagged(s *store.Spec) { s.Tags = []store.Tag{everyChange} }

func unchanged(*store.Spec) {}

// messages empties the outbox, and describes each message by its change, what the job was, and its output.
func (h *harness) messages() map[int64]string {
	h.Helper()
	messages, err := takeMessages(h.ctx, h.direct)
	h.ok(err)
	byJob := map[int64]string{}
	for _, m := range messages {
		words := strings.Fields(fmt.Sprintf("%s %s %s %s", byJob[m.ID], m.Change, m.Was, m.Output))
		byJob[m.ID] = strings.Join(words, " ")
	}
	return byJob
}

func (h *harness) deliver(d store.Delivery) store.Delivered {
	h.Helper()
	answers, err := h.direct.Deliver(h.ctx, []store.Delivery{d})
	h.ok(err)
	return answers[0]
}

// attachments describes a job's attachments as name=value.
func (h *harness) attachments(id int64) (all []string) {
	h.Helper()
	page, err := h.direct.Attachments(h.ctx, id, "")
	h.ok(err)
	for _, a := range page.Attachments {
		all = append(all, a.Name+"="+string(a.Value))
	}
	return all
}

func (h *harness) stored(id int64) store.Job {
	h.Helper()
	job, _, err := h.direct.Get(h.ctx, id)
	h.ok(err)
	return job
}

func everyEndingWritesAMessage(h *harness) {
	h.needTags()
	l := h.lease()
	want := map[int64]string{}
	run := func(message string, outcome store.Outcome) {
		want[h.addSpec("a", "", tagged)] = message
		h.messages()
		reply := l.exchange(store.Request{Outcomes: l.start(1).outcomes(outcome)})
		h.equal("the reply hints at the message", reply.Posted, true)
		h.equal("messages", h.messages(), want)
		clear(want)
	}
	run("succeeded 7", store.Outcome{Verdict: store.Succeed, Result: []byte("7")})
	run("failed boom", store.Outcome{Verdict: store.Fail, Error: "boom"})
	run("expired", store.Outcome{Verdict: store.Expire})

	running := h.addSpec("deleted as it runs", "", tagged)
	stalling := h.addSpec("stalls", "", func(s *store.Spec) { tagged(s); s.Policy.MaxStalls = 0 })
	l.start(2)
	cancelled := h.addSpec("cancelled", "", tagged)
	deleted := h.addSpec("deleted", "", tagged)
	expiring := h.addSpec("expires", "", func(s *store.Spec) { tagged(s); s.Expire = time.Second })
	named := func(s *store.Spec) { tagged(s); s.Unique.Name = "n" }
	replaced := h.addSpec("replaced", "", named)
	h.addSpec("skipped", "", named)
	h.addSpec("successor", "", func(s *store.Spec) { s.Unique.Name = "n"; s.OnDuplicate = store.Replace })
	h.apply(store.CancelJob, cancelled)
	h.apply(store.DeleteJob, running, deleted, cancelled)
	h.elapse(ttl + 2*time.Second)
	h.equal("messages", h.messages(), map[int64]string{
		running:   "added deleted",
		stalling:  "added failed " + h.stored(stalling).Error,
		cancelled: "added cancelled",
		deleted:   "added deleted",
		expiring:  "added expired",
		replaced:  "added cancelled " + h.stored(replaced).Error,
	})
}

func messagesOfAJobAreInOrder(h *harness) {
	h.needTags()
	id := h.addSpec("a", "", tagged)
	want := []store.Change{store.JobAdded}
	for range 10 {
		h.apply(store.CancelJob, id)
		h.apply(store.RetryJob, id)
		want = append(want, store.Change(store.Cancelled), store.JobRetried)
	}
	var got []store.Change
	for record, err := range store.RecordsWithPrefix(h.ctx, h.direct, store.OutboxOf("t")) {
		h.ok(err)
		message, err := store.ReadMessage(&record)
		h.ok(err)
		h.equal("the message's record", []any{record.Queue, record.NextAt, message.ID}, []any{queue, time.Time{}, id})
		got = append(got, message.Change)
	}
	h.equal("changes", got, want)
}

func postsAreWrittenOnce(h *harness) {
	h.needTags()
	id := h.addSpec("a", "", unchanged)
	post := &store.Post{Topic: "p", Data: []byte("jobs")}
	l := h.lease()
	stale := l.start(1)
	h.equal("a new job has attachments", stale[0].Attached, false)
	report := func(held claims, name, value string) {
		attachments := []store.Attachment{{Name: name, Value: []byte(value), Post: post}}
		l.exchange(store.Request{Reports: []store.Report{{ClaimRef: held[0].ref, Attachments: attachments}}})
	}
	report(stale, "a", "1")
	report(stale, "a", "2")
	h.equal("after a report and its repeat", h.messages(), map[int64]string{id: "posted"})

	l.settle(stale, release)
	current := l.start(1)
	h.equal("the next claim has attachments", current[0].Attached, true)
	report(stale, "b", "3")
	l.settle(stale, store.Outcome{Verdict: store.Succeed, Post: post})
	h.equal("after the updates of a stale claim", h.messages(), map[int64]string{})
	h.equal("attachments", h.attachments(id), []string{"a=1"})

	for range 2 {
		l.settle(current, store.Outcome{Verdict: store.Succeed, Post: post})
	}
	h.equal("after a success and its repeat", h.messages(), map[int64]string{id: "posted"})
}

var parkForAnHour = store.Outcome{Verdict: store.Park, Delay: time.Hour}

func wakeIsNotLost(h *harness) {
	id := h.add("a")
	wake := store.Delivery{ID: id, Effect: store.Wake}
	l := h.lease()
	held := l.start(1)
	h.equal("a wake of a running job", h.deliver(wake).State, store.Running)
	l.settle(held, parkForAnHour)
	h.expect(id, jobStatus{State: weir.Ready})

	l.settle(l.start(1), parkForAnHour)
	h.equal("parked, since the wake was used up", h.stored(id).Parked, true)
	h.deliver(wake)
	h.expect(id, jobStatus{State: weir.Ready})

	l.settle(l.start(1), store.Outcome{Verdict: store.Snooze, Delay: time.Hour})
	h.deliver(wake)
	h.expect(id, jobStatus{State: weir.Scheduled})
}

func parkedJobIsInNoBacklog(h *harness) {
	h.setQueue(weir.QueueSettings{MaxBacklog: 2, KeyMaxBacklog: 1})
	l := h.lease()
	var parked int64
	for range 3 {
		parked = h.add("parked", weir.Key("a"))
		l.settle(l.start(1), parkForAnHour)
	}
	backlogs, err := h.direct.KeyBacklogs(h.ctx, []string{"a"})
	h.ok(err)
	h.equal("the key's backlog", backlogs, []int{0})

	h.deliver(store.Delivery{ID: parked, Effect: store.Wake})
	_, err = kind.Enqueue(h.ctx, h.client, "refused", weir.Key("a"))
	h.equal("once a job has been woken, the cap refuses another", errors.Is(err, store.ErrFull), true)
	if !h.Distrustful {
		h.addSpec("exempt", "a", func(s *store.Spec) { s.Uncapped = true })
	}
}

func heldJobWaitsToBeLetGo(h *harness) {
	h.needTags()
	id := h.addSpec("a", "", func(s *store.Spec) {
		s.At = store.Never
		s.Expire = time.Minute
		s.Tags = []store.Tag{{Topic: "t", Data: []byte("data"), Flags: store.HoldOnRetry}}
	})
	done, err := h.direct.Apply(h.ctx, store.RetryJob, []int64{id}, nil)
	h.ok(err)
	h.equal("held jobs that were retried", done, []int64(nil))

	at := h.now().Add(time.Hour).UTC().Truncate(time.Microsecond)
	h.deliver(store.Delivery{ID: id, Effect: store.Unhold, At: at})
	h.deliver(store.Delivery{ID: id, Effect: store.Reject, Error: "too late"})
	job := h.stored(id)
	h.equal("its times", []time.Time{job.RunAt, job.ExpiresAt}, []time.Time{at, at.Add(time.Minute)})

	h.apply(store.CancelJob, id)
	h.apply(store.RetryJob, id)
	h.deliver(store.Delivery{ID: id, Effect: store.Reject, Error: "no"})
	h.expect(id, jobStatus{State: weir.Cancelled})
	h.expectError(id, "no")
}

// barredBy returns a tagged job that a record bars.
func barredBy(record string) []store.Spec {
	body := store.Body{Kind: queue, Queue: queue, Policy: store.DefaultPolicy, Payload: []byte("1")}
	return []store.Spec{{Body: body, Unless: record, Tags: []store.Tag{everyChange}}}
}

var barrier = store.Record{Name: store.InternalPrefix + "barrier", Queue: queue, Version: 1, Value: []byte("closed")}

func recordBarsAJob(h *harness) {
	h.needTags()
	receipts, err := h.direct.Enqueue(h.ctx, store.Tx{}, barredBy(barrier.Name))
	h.ok(err)
	_, err = h.direct.Swap(h.ctx, []store.Swap{{Record: barrier}}, nil)
	h.ok(err)

	_, err = h.direct.Enqueue(h.ctx, store.Tx{}, append(barredBy(""), barredBy(barrier.Name)...))
	h.equal("an enqueue", err, store.ErrBarred)
	other := store.Record{Name: store.InternalPrefix + "other", Queue: queue, Version: 1, Value: []byte("1")}
	_, err = h.direct.Swap(h.ctx, []store.Swap{{Record: other}}, barredBy(barrier.Name))
	h.equal("a swap", err, store.ErrBarred)
	h.equal("messages", h.messages(), map[int64]string{receipts[0].ID: "added"})
}

func tagsAndAttachmentsGoWithTheirJob(h *harness) {
	h.needTags()
	round := func() int {
		pruned := h.addSpec("pruned", "", tagged)
		deleted := h.addSpec("deleted", "", tagged)
		for _, id := range []int64{pruned, deleted} {
			h.deliver(store.Delivery{ID: id, Name: "a", Value: []byte("1")})
		}
		l := h.lease()
		held := l.start(2)
		l.exchange(store.Request{
			Outcomes: append(held[:1].outcomes(succeed), held[1:].outcomes(parkForAnHour)...),
			Close:    true,
		})
		h.apply(store.DeleteJob, deleted)
		h.jump(48 * time.Hour)
		h.sweep()
		h.messages()
		h.equal("attachments", append(h.attachments(pruned), h.attachments(deleted)...), []string(nil))
		return h.CountStored()
	}
	first := round()
	round()
	h.equal("what is stored", round(), first)
}

func tagsAndAttachmentsAreRestored(h *harness) {
	h.needTags()
	now := h.now().UTC().Truncate(time.Microsecond)
	attachment := store.Attachment{Name: "a", Value: []byte("1"), At: now.Add(-time.Hour)}
	archived := func(id int64, edit func(*store.Job)) store.ArchivedJob {
		job := store.Job{ID: id, Body: barredBy("")[0].Body, State: store.Scheduled, CreatedAt: now, UpdatedAt: now}
		job.RunAt = now.Add(time.Hour)
		edit(&job)
		return store.ArchivedJob{Job: job, Tags: []store.Tag{everyChange}, Attachments: []store.Attachment{attachment}}
	}
	_, err := h.direct.Restore(h.ctx, store.Swap{Record: barrier}, []store.ArchivedJob{
		archived(1, func(j *store.Job) { j.Parked = true }),
		archived(2, func(j *store.Job) { j.RunAt = store.Never }),
		archived(3, func(j *store.Job) { j.State = store.Failed; j.FinishedAt = now }),
	})
	h.ok(err)
	ids := h.list(weir.Filter{})
	h.equal("messages", h.messages(), map[int64]string{ids[0]: "added", ids[1]: "added"})
	page, err := h.direct.Attachments(h.ctx, ids[2], "")
	h.ok(err)
	h.equal("attachments", page.Attachments, []store.Attachment{attachment})

	h.deliver(store.Delivery{ID: ids[0], Effect: store.Wake})
	h.deliver(store.Delivery{ID: ids[1], Effect: store.Unhold})
	h.apply(store.RetryJob, ids[2])
	h.equal("after a retry", h.messages(), map[int64]string{ids[2]: "retried failed"})
	held := h.lease().start(3)
	h.equal("claims", len(held), 3)
	for _, c := range held {
		h.equal("the claim has attachments", c.Attached, true)
	}
}

func transactionWritesMessagesAndAttachments(h *harness) {
	if h.refusesTx() {
		return
	}
	tx := h.Begin()
	receipts, err := h.direct.Enqueue(h.ctx, tx.Tx, barredBy(barrier.Name))
	h.ok(err)
	id := receipts[0].ID
	existing, err := h.direct.Existing(h.ctx, tx.Tx, []int64{id + 1, id})
	h.ok(err)
	h.equal("jobs that the transaction sees", existing, []int64{id})
	h.ok(h.direct.CreateRecords(h.ctx, tx.Tx, []store.Record{barrier}))
	h.equal("creating a record twice", h.direct.CreateRecords(h.ctx, tx.Tx, []store.Record{barrier}), store.ErrConflict)
	_, err = h.direct.Enqueue(h.ctx, tx.Tx, barredBy(barrier.Name))
	h.equal("adding a job that it bars", err, store.ErrBarred)
	h.ok(tx.Commit())
	h.equal("messages", h.messages(), map[int64]string{id: "added"})

	l := h.lease()
	stale := l.start(1)
	attach := func(held claims, name string, end func(Tx) error) error {
		tx := h.Begin()
		err := h.direct.Attach(h.ctx, tx.Tx, l.id, held[0].ref, &store.Attachment{Name: name, Value: []byte("1")})
		return errors.Join(err, end(tx))
	}
	commit := func(tx Tx) error { return tx.Commit() }
	rollBack := func(tx Tx) error { return tx.Rollback() }
	h.ok(attach(stale, "a", commit))
	h.ok(attach(stale, "b", rollBack))
	h.equal("attaching a name twice", attach(stale, "a", rollBack), store.ErrConflict)
	l.settle(stale, release)
	current := l.start(1)
	h.equal("the next claim has attachments", current[0].Attached, true)
	h.equal("attaching under a stale claim", attach(stale, "c", rollBack), store.ErrNotHeld)
	h.equal("attachments", h.attachments(id), []string{"a=1"})

	post := &store.Post{Topic: "p", Data: []byte("jobs")}
	success := current.outcomes(store.Outcome{Verdict: store.Succeed, Result: []byte("7"), Post: post})[0]
	tx = h.Begin()
	h.ok(h.direct.Complete(h.ctx, tx.Tx, l.id, &success))
	h.ok(tx.Commit())
	l.settle(current, store.Outcome{Verdict: store.Succeed, Result: []byte("8"), Post: post})
	h.equal("after a completion", h.messages(), map[int64]string{id: "posted succeeded 7"})
}
