package sqlite_test

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/weir/weir/internal/store"
	"github.com/weir/weir/internal/testing/storetest/live"
	"github.com/weir/weir/store/sqlite"
)

// member returns a job such as a group has.
func member() store.Spec {
	const flags = store.OnOpen | store.OnSuccess | store.OnOtherEnd | store.Mergeable
	spec := specOf("q", "a")
	spec.Tags = []store.Tag{{Topic: "g", Data: bytes.Repeat([]byte("g"), 100), Flags: flags}}
	spec.Unless = store.InternalPrefix + "closed"
	return spec
}

// takeMessages empties the outbox, and describes each message by its change, its lowest id and its count.
func (c *caller) takeMessages() (all []string) {
	var acknowledgements []store.Swap
	for record, err := range store.RecordsWithPrefix(c.t.Context(), c, store.OutboxPrefix) {
		check(err)
		m := must(store.ReadMessage(&record))
		all = append(all, fmt.Sprint(m.Change, " ", m.ID, " ", m.Count))
		record.Value = nil
		acknowledgements = append(acknowledgements, record.Next())
	}
	must(c.Swap(c.t.Context(), acknowledgements, nil))
	return all
}

func successesOf(refs []store.ClaimRef) (outcomes []store.Outcome) {
	for _, ref := range refs {
		outcomes = append(outcomes, store.Outcome{ClaimRef: ref, Verdict: store.Succeed})
	}
	return outcomes
}

func TestMembersShareTheirTagAndTheirMessages(t *testing.T) {
	s, _ := open(t, newPath(t))
	db, _ := s.Conns()
	c := &caller{Store: store.Of(s), t: t}
	runs := func() int { return scalar[int](db, "SELECT count(*) FROM weir_tag") }
	members := slices.Repeat([]store.Spec{member()}, 100)
	ids := c.add(slices.Concat(members, []store.Spec{specOf("q", "a")}, members)...)
	live.Equal(t, "runs", runs(), 2)
	live.Equal(t, "after the enqueue", c.takeMessages(), []string{"added 1 200"})

	// The first exchange has scattered ids, and a range that spans both runs and the job between them.
	var first, second []store.Outcome
	for i, o := range successesOf(c.claim("q", len(ids))) {
		o.Ran = time.Duration(i%3) * time.Millisecond
		if (o.ID > 90 && o.ID <= 110) || o.ID%10 == 0 {
			first = append(first, o)
		} else {
			second = append(second, o)
		}
	}
	c.exchange(store.Request{Outcomes: first})
	live.Equal(t, "after some successes", c.takeMessages(), []string{"succeeded 10 37"})
	c.exchange(store.Request{Outcomes: slices.Concat(first, second)})
	live.Equal(t, "after a repeat of those, and the rest", c.takeMessages(), []string{"succeeded 1 163"})

	must(c.Apply(t.Context(), store.DeleteJob, slices.Concat(ids[:50], ids[51:]), nil))
	live.Equal(t, "runs while one member is left", runs(), 1)
	must(c.Apply(t.Context(), store.RetryJob, ids[50:51], nil))
	must(c.Apply(t.Context(), store.DeleteJob, ids[50:51], nil))
	live.Equal(t, "its messages", c.takeMessages(), []string{"retried 51 1", "deleted 51 1"})
	live.Equal(t, "runs at the end", runs(), 0)
}

func TestCallsInATransactionNeedNoOtherConnection(t *testing.T) {
	db := connect(t, newPath(t))
	db.SetMaxOpenConns(2) // One is for the store's writer, and the transaction takes the other.
	s := must(sqlite.Wrap(t.Context(), db))
	defer func() { check(s.Close()) }()
	c := &caller{Store: store.Of(s), t: t}
	c.add(member())
	success := successesOf(c.claim("q", 1))[0]

	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	tx := must(db.Begin())
	in := sqlite.Tx(tx)
	live.Equal(t, "existing", must(c.Existing(ctx, in, []int64{2, 1})), []int64{1})
	must(c.Enqueue(ctx, in, []store.Spec{member()}))
	check(c.CreateRecords(ctx, in, []store.Record{{Name: "r", Queue: "q", Version: 1, Value: []byte("1")}}))
	check(c.Attach(ctx, in, 1, success.ClaimRef, &store.Attachment{Name: "a", Value: []byte("1")}))
	check(c.Complete(ctx, in, 1, &success))
	check(tx.Commit())

	reply := c.exchange(store.Request{Outcomes: []store.Outcome{success}})
	live.Equal(t, "the worker hears of the completion's message", reply.Posted, true)
	live.Equal(t, "messages", c.takeMessages(), []string{"added 1 1", "added 2 1", "succeeded 1 1"})
}
