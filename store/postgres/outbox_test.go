package postgres_test

import (
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/weir/weir/internal/store"
	"github.com/weir/weir/internal/testing/storetest/live"
	"github.com/weir/weir/store/postgres"
)

const onEveryChange = store.OnOpen | store.OnSuccess | store.OnOtherEnd

var (
	groupTag        = store.Tag{Topic: "g", Data: []byte("a, {group}\x00"), Flags: onEveryChange | store.Mergeable}
	waiterTag       = store.Tag{Topic: "w", Data: []byte("waiter"), Flags: store.OnSuccess | store.OnOtherEnd}
	isolationLevels = []pgx.TxIsoLevel{pgx.ReadCommitted, pgx.RepeatableRead, pgx.Serializable}
)

// freshStore is like [fresh], but returns the store itself.
func freshStore(t *testing.T) (store.Store, place, *pgx.Conn) {
	t.Helper()
	t.Parallel()
	at := newPlace(server(t))
	return store.Of(open(t, at.url())), at, at.connect(t)
}

func skipRaceIfShort(t *testing.T) {
	if testing.Short() {
		t.Skip("it repeats a race many times")
	}
}

func newLease(t *testing.T, s store.Store) *live.Lease { return live.NewLease(t, store.NewHandle(s)) }

// tagged returns a job of the queue on which a [live.Lease] works.
func tagged(tags ...store.Tag) store.Spec {
	queue := live.Kind.Name()
	body := store.Body{Kind: queue, Queue: queue, Policy: store.DefaultPolicy, Payload: []byte(`""`)}
	return store.Spec{Body: body, Tags: tags}
}

func add(t *testing.T, s store.Store, tx store.Tx, spec store.Spec) int64 {
	return must(s.Enqueue(t.Context(), tx, []store.Spec{spec}))[0].ID
}

// takeMessages empties the outbox, and returns a description of each message, in alphabetical order.
func takeMessages(t *testing.T, s store.Store) (described []string) {
	var acknowledgements []store.Swap
	for record, err := range store.RecordsWithPrefix(t.Context(), s, store.OutboxPrefix) {
		check(err)
		m := must(store.ReadMessage(&record))
		described = append(described, strings.TrimSpace(fmt.Sprintf("%s %d from %d %s", m.Change, m.Count, m.ID, m.Output)))
		record.Value = nil
		acknowledgements = append(acknowledgements, record.Next())
	}
	if acknowledgements != nil {
		must(s.Swap(t.Context(), acknowledgements, nil))
	}
	slices.Sort(described)
	return described
}

func TestAGroupSharesItsTagsAndMessages(t *testing.T) {
	s, _, conn := freshStore(t)
	countTags := func() int { return scalar[int](conn, "SELECT count(*) FROM tag") }
	receipts := must(s.Enqueue(t.Context(), store.Tx{}, slices.Repeat([]store.Spec{tagged(groupTag)}, 300)))
	live.Equal(t, "tags", countTags(), 3)
	live.Equal(t, "messages", takeMessages(t, s), []string{"added 300 from 1"})

	l := newLease(t, s)
	outcomes := l.Start(300)
	for i := range outcomes {
		outcomes[i].Ran = time.Duration(i) * time.Second
	}
	outcomes[0].Result = []byte("7")
	outcomes[199].Verdict = store.Fail
	l.Settle(outcomes...)
	want := []string{"failed 1 from 200", "succeeded 1 from 1 7", "succeeded 298 from 2"}
	live.Equal(t, "messages", takeMessages(t, s), want)

	// The jobs on either side of a deleted job keep their tag.
	must(s.Apply(t.Context(), store.DeleteJob, []int64{200}, nil))
	must(s.Apply(t.Context(), store.RetryJob, []int64{199, 201}, nil))
	live.Equal(t, "messages", takeMessages(t, s), []string{"retried 1 from 199", "retried 1 from 201"})

	var ids []int64
	for _, receipt := range receipts {
		ids = append(ids, receipt.ID)
	}
	must(s.Apply(t.Context(), store.DeleteJob, ids, nil))
	live.Equal(t, "tags that are left", countTags(), 0)
}

func TestDeliveriesAndSubscriptionsReachJobsThatHaveOnlyJustArrived(t *testing.T) {
	s, at, _ := freshStore(t)
	held := tagged()
	held.At = store.Never
	tx := begin(t, at, "")
	ids := []int64{add(t, s, postgres.Tx(tx), held), add(t, s, postgres.Tx(tx), held)}
	subscriptions := []store.Subscription{{ID: ids[0], Tag: waiterTag}, {ID: ids[1], Tag: waiterTag}}
	deliveries := []store.Delivery{{ID: ids[0], Effect: store.Unhold}, {ID: ids[1], Effect: store.Reject, Error: "no"}}
	live.Equal(t, "found before the commit", must(s.Subscribe(t.Context(), subscriptions)), []bool{false, false})
	live.Equal(t, "answers before the commit", must(s.Deliver(t.Context(), deliveries)), []store.Delivered{{}, {}})

	check(tx.Commit(t.Context()))
	live.Equal(t, "found", must(s.Subscribe(t.Context(), subscriptions)), []bool{true, true})
	scheduled := store.Delivered{State: store.Scheduled}
	live.Equal(t, "answers", must(s.Deliver(t.Context(), deliveries)), []store.Delivered{scheduled, scheduled})
	live.Equal(t, "jobs that have run", newLease(t, s).Finish(2), 1)
	live.Equal(t, "messages", takeMessages(t, s), []string{"cancelled 1 from 2 no", "succeeded 1 from 1"})
	live.Equal(t, "counts", must(s.Stats(t.Context()))[0].Counts, store.Counts{Succeeded: 1, Cancelled: 1})
}

func TestACompletionIsReportedOnceHoweverItsClaimEnds(t *testing.T) {
	s, at, _ := freshStore(t)
	for ending, end := range map[string]func(*live.Lease, store.Outcome){
		"success": func(l *live.Lease, o store.Outcome) { l.Settle(o) },
		"failure": func(l *live.Lease, o store.Outcome) {
			l.Settle(store.Outcome{ClaimRef: o.ClaimRef, Verdict: store.Fail})
		},
		"lost lease": func(l *live.Lease, _ store.Outcome) { l.Close() },
		"deletion":   func(_ *live.Lease, o store.Outcome) { must(s.Apply(t.Context(), store.DeleteJob, []int64{o.ID}, nil)) },
	} {
		id := add(t, s, store.Tx{}, tagged())
		l := newLease(t, s)
		reported := l.Start(1)[0]
		completed := reported
		completed.Result = []byte("7")
		want := []string{fmt.Sprintf("succeeded 1 from %d 7", id)}
		signal := func(name string) store.Delivered {
			delivery := store.Delivery{ID: id, Name: name, Value: []byte("1"), Limit: 10, Effect: store.Wake}
			return must(s.Deliver(t.Context(), []store.Delivery{delivery}))[0]
		}

		tx := begin(t, at, pgx.RepeatableRead)
		check(s.Complete(t.Context(), postgres.Tx(tx), l.ID, &completed))
		must(s.Subscribe(t.Context(), []store.Subscription{{ID: id, Tag: groupTag}}))
		live.Equal(t, ending+": before the commit", signal("a"), store.Delivered{State: store.Running, Added: true, Count: 1})
		check(tx.Commit(t.Context()))

		live.Equal(t, ending+": after the commit", signal("b"), store.Delivered{State: store.Succeeded, Count: 1})
		must(s.Subscribe(t.Context(), []store.Subscription{{ID: id, Tag: waiterTag}}))
		live.Equal(t, ending+": for the late subscriber", takeMessages(t, s), want)
		end(l, reported)
		live.Equal(t, ending+": for the early subscriber", takeMessages(t, s), want)
	}
}

func TestASubscriptionThatRacesASuccessGetsOneMessage(t *testing.T) {
	skipRaceIfShort(t)
	s, at, _ := freshStore(t)
	conn := at.connect(t)
	l := newLease(t, s)
	for round := range 40 {
		id := add(t, s, store.Tx{}, tagged())
		success := l.Start(1)[0]
		subscribed := make(chan error)
		go func() {
			_, err := s.Subscribe(t.Context(), []store.Subscription{{ID: id, Tag: waiterTag}})
			subscribed <- err
		}()
		if round%2 == 0 {
			check(pgx.BeginFunc(t.Context(), conn, func(tx pgx.Tx) error {
				return s.Complete(t.Context(), postgres.Tx(tx), l.ID, &success)
			}))
		}
		l.Settle(success)
		check(<-subscribed)
		live.Equal(t, "messages", takeMessages(t, s), []string{fmt.Sprint("succeeded 1 from ", id)})
	}
}

func TestTagsAndAttachmentsNeedNoFurtherGrants(t *testing.T) {
	s, at, _ := freshStore(t)
	inTx := func(grants, driver string, do func(store.Tx) error) error {
		url, _, _ := strings.Cut(grantee(t, at, "GRANT USAGE ON SCHEMA weir TO app;"+grants), "&schema=")
		db := must(sql.Open(driver, url))
		defer func() { check(db.Close()) }()
		tx := must(db.Begin())
		return errors.Join(do(postgres.SQLTx(tx)), tx.Commit())
	}
	const producer = `GRANT INSERT ON weir.job, weir.status, weir.arrival TO app;
		GRANT SELECT ON weir.capped TO app;
		GRANT USAGE ON weir.number TO app;`
	const completer = `GRANT SELECT ON weir.held, weir.stop, weir.worker TO app;
		GRANT INSERT ON weir.completion TO app;`

	for _, driver := range []string{"pgx", "postgres"} {
		var id int64
		check(inTx(producer, driver, func(tx store.Tx) error {
			id = add(t, s, tx, memberOf(barrier("open")))
			live.Equal(t, "existing jobs", must(s.Existing(t.Context(), tx, []int64{id + 1, id})), []int64{id})
			return nil
		}))

		l := newLease(t, s)
		success := l.Start(1)[0]
		success.Post = &store.Post{Topic: "p", Data: []byte("jobs")}
		attach := func(tx store.Tx) error { return s.Attach(t.Context(), tx, l.ID, success.ClaimRef, &step) }
		live.WantError(t, inTx(producer, driver, attach), "permission denied")
		check(inTx(completer, driver, attach))
		check(inTx(completer, driver, func(tx store.Tx) error { return s.Complete(t.Context(), tx, l.ID, &success) }))
		live.Equal(t, "attachments", attachmentsOf(t, s, id), []string{"step=1"})
		live.Equal(t, "messages", takeMessages(t, s), []string{fmt.Sprint("added 1 from ", id), fmt.Sprint("posted 1 from ", id)})
		check(inTx("GRANT INSERT ON weir.schedule TO app", driver, func(tx store.Tx) error {
			return s.CreateRecords(t.Context(), tx, []store.Record{barrier(driver)})
		}))
	}

	reader := newPlace(server(t))
	run(at.connect(t), fmt.Sprintf("GRANT USAGE ON SCHEMA %s TO %s", at.role, reader.role))
	_, err := reader.connect(t).Exec(t.Context(), at.routines("SELECT weir.tag_new_jobs(NULL, '{}', '{}', now())"))
	live.WantError(t, err, "permission denied for table")
}
