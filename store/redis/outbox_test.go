package redis_test

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weir/weir/internal/store"
	"github.com/weir/weir/internal/testing/storetest/live"
)

const onAll = store.OnOpen | store.OnSuccess | store.OnOtherEnd

var (
	groupTag  = store.Tag{Topic: "t", Data: []byte("secret group"), Flags: onAll | store.Mergeable}
	waiterTag = store.Tag{Topic: "t", Data: []byte("secret waiter"), Flags: onAll}
)

// addTagged adds jobs that all have the same tags, and returns their ids.
func addTagged(t *testing.T, s store.Store, queue string, count int, tags ...store.Tag) (ids []int64) {
	spec := specOf(queue, "", "0")
	spec.Tags = tags
	for _, receipt := range must(s.Enqueue(t.Context(), store.Tx{}, slices.Repeat([]store.Spec{spec}, count))) {
		ids = append(ids, receipt.ID)
	}
	return ids
}

// readOutbox returns all messages, and the swaps that acknowledge them.
func readOutbox(t *testing.T, s store.Store) (messages []store.Message, acknowledgements []store.Swap) {
	for record, err := range store.RecordsWithPrefix(t.Context(), s, store.OutboxPrefix) {
		check(err)
		messages = append(messages, must(store.ReadMessage(&record)))
		record.Value = nil
		acknowledgements = append(acknowledgements, record.Next())
	}
	return messages, acknowledgements
}

// takeOutbox empties the outbox, and describes each message by its change, its job and its count.
func takeOutbox(t *testing.T, s store.Store) (described []string) {
	messages, acknowledgements := readOutbox(t, s)
	must(s.Swap(t.Context(), acknowledgements, nil))
	for _, m := range messages {
		described = append(described, describe(m.Change, m.ID, m.Count))
	}
	return described
}

func describe(change store.Change, id int64, count int) string {
	return fmt.Sprint(change, " ", id, count)
}

func TestTheOutboxOnACluster(t *testing.T) {
	t.Parallel()
	s := store.Of(open(t, ownCluster(t, false)[0].URL()))
	var ids []int64
	var subscriptions []store.Subscription
	var deliveries []store.Delivery
	for _, queue := range queues {
		spec := specOf(queue, "", "0")
		spec.At = store.Never
		spec.Tags = []store.Tag{groupTag}
		id := must(s.Enqueue(t.Context(), store.Tx{}, []store.Spec{spec}))[0].ID
		ids = append(ids, id)
		subscriptions = append(subscriptions, store.Subscription{ID: id, Tag: waiterTag})
		deliveries = append(deliveries, store.Delivery{ID: id, Name: "a", Value: []byte(queue), Effect: store.Reject})
	}
	live.Equal(t, "existing", must(s.Existing(t.Context(), store.Tx{}, append([]int64{1 << 40}, ids...))), ids)
	live.Equal(t, "found", must(s.Subscribe(t.Context(), subscriptions)), slices.Repeat([]bool{true}, len(ids)))
	must(s.Deliver(t.Context(), deliveries))
	for i, answer := range must(s.Deliver(t.Context(), deliveries)) {
		live.Equal(t, "a repeat", answer, store.Delivered{State: store.Cancelled, Existing: []byte(queues[i]), Count: 1})
	}

	messages, acknowledgements := readOutbox(t, s)
	changes := map[int64][]store.Change{}
	for i, m := range messages {
		changes[m.ID] = append(changes[m.ID], m.Change)
		live.Equal(t, "queue", acknowledgements[i].Queue, queues[slices.Index(ids, m.ID)])
	}
	for _, id := range ids {
		live.Equal(t, "changes", changes[id], []store.Change{"added", "cancelled", "cancelled"})
	}
	must(s.Swap(t.Context(), acknowledgements, nil))
	live.Equal(t, "messages left", takeOutbox(t, s), []string(nil))
}

func TestPagesOfMessagesAreFullAndHaveNoGaps(t *testing.T) {
	t.Parallel()
	s := store.Of(open(t, newURL(server(t))+"&partitions=16"))
	byPartition := slices.SortedFunc(slices.Values(queues), func(a, b string) int {
		return store.PartitionOf(s, a) - store.PartitionOf(s, b)
	})
	early := byPartition[0]
	late := byPartition[len(byPartition)-1]
	read := func(after string) (ids []int64, last string) {
		filter := store.RecordFilter{Prefix: store.OutboxOf("t"), After: after, Limit: store.MaxPage}
		for _, record := range must(s.Records(t.Context(), filter)).Records {
			ids = append(ids, must(store.ReadMessage(&record)).ID)
			last = record.Name
		}
		return ids, last
	}

	lateIDs := addTagged(t, s, late, 1500, waiterTag)
	page, cursor := read("")
	live.Equal(t, "the first page", page, lateIDs[:1000])

	earlyIDs := addTagged(t, s, early, 300, waiterTag)
	page, _ = read(cursor)
	live.Equal(t, "the next page", page, lateIDs[1000:])
	page, _ = read("")
	live.Equal(t, "a new first page", page, slices.Concat(earlyIDs, lateIDs[:700]))
}

func TestAGroupKeepsItsTagOnceAndGetsMergedMessages(t *testing.T) {
	t.Parallel()
	r := ownServer(t)
	opened := open(t, r.URL())
	s := store.Of(opened)
	ids := addTagged(t, s, "q", 299, groupTag)
	ids = append(ids, addTagged(t, s, "q", 1, groupTag)...)
	live.Equal(t, "runs of tags", r.Client.ZCard(t.Context(), "weir:{0}:success_tags").Val(), int64(1))
	live.Equal(t, "messages", takeOutbox(t, s), []string{describe("added", ids[0], 299), describe("added", ids[299], 1)})

	l := live.NewLease(t, opened)
	outcomes := l.Start(300)
	var scattered, rest []store.Outcome
	for i, outcome := range outcomes {
		outcome.Ran = time.Duration(i) * time.Millisecond
		if i%4 == 0 {
			scattered = append(scattered, outcome)
		} else {
			rest = append(rest, outcome)
		}
	}
	scattered[1].Post = &store.Post{Topic: "t", Data: []byte("post")}
	scattered[2].Result = []byte("1")
	l.Settle(scattered...)
	live.Equal(t, "messages", takeOutbox(t, s), []string{
		describe("posted", ids[4], 1),
		describe("succeeded", ids[8], 1),
		describe("succeeded", ids[0], 74),
	})

	l.Settle(rest...)
	messages, _ := readOutbox(t, s)
	succeeded := 0
	for _, m := range messages {
		succeeded += m.Count
	}
	live.Equal(t, "the other successes", succeeded, len(rest))
}

func TestAnExchangeOfSeveralScriptsHintsAtMessagesOfTheFirst(t *testing.T) {
	t.Parallel()
	s := store.Of(open(t, newURL(server(t))))
	addTagged(t, s, "q", 1, waiterTag)
	addTagged(t, s, "q", 249)
	req := &store.Request{Lease: 1, Number: 1, TTL: time.Minute, Worker: &store.Worker{Queues: []string{"q"}}}
	req.Wants = []store.Want{{Queue: "q", Count: 250, Slots: 250}}
	reply := must(s.Exchange(t.Context(), req))
	live.Equal(t, "a claim has posted", reply.Posted, false)

	req = &store.Request{Lease: 1, Number: 2, LastReply: 1, TTL: time.Minute}
	for _, claim := range reply.Queues[0].Claims {
		ref := store.ClaimRef{ID: claim.ID, Queue: "q", Token: 1}
		req.Outcomes = append(req.Outcomes, store.Outcome{ClaimRef: ref, Verdict: store.Fail})
	}
	live.Equal(t, "the outcomes have posted", must(s.Exchange(t.Context(), req)).Posted, true)
}

func TestLargeValuesAreDeliveredAndReadInParts(t *testing.T) {
	t.Parallel()
	s := store.Of(open(t, newURL(server(t))))
	id := addTagged(t, s, "q", 1)[0]
	var deliveries []store.Delivery
	for _, name := range []string{"a", "b", "c", "d", "e"} {
		deliveries = append(deliveries, store.Delivery{ID: id, Name: name, Value: bytes.Repeat([]byte(name), 600_000)})
	}
	must(s.Deliver(t.Context(), deliveries))

	repeats := slices.Clone(deliveries)
	for i := range repeats {
		repeats[i].Value = []byte("small")
	}
	for i, answer := range must(s.Deliver(t.Context(), repeats)) {
		live.Equal(t, "the first value stays", bytes.Equal(answer.Existing, deliveries[i].Value), true)
	}

	var pages []string
	for after, more := "", true; more; {
		page := must(s.Attachments(t.Context(), id, after))
		var names []string
		for _, attachment := range page.Attachments {
			names = append(names, attachment.Name)
			after = attachment.Name
		}
		pages = append(pages, strings.Join(names, ""))
		more = page.More
	}
	live.Equal(t, "pages", pages, []string{"ab", "cd", "e"})
}

func TestNothingIsLeftOfTagsAttachmentsAndParkedJobs(t *testing.T) {
	t.Parallel()
	r := ownServer(t)
	opened := open(t, r.URL())
	s := store.Of(opened)
	onFailure := store.Tag{Topic: "f", Data: []byte("secret failure"), Flags: store.OnOtherEnd}
	ids := addTagged(t, s, "q", 200, groupTag, onFailure)
	var subscriptions []store.Subscription
	var deliveries []store.Delivery
	for _, id := range ids {
		subscriptions = append(subscriptions, store.Subscription{ID: id, Tag: waiterTag})
		deliveries = append(deliveries, store.Delivery{ID: id, Name: "a", Value: []byte("secret step")})
	}
	must(s.Subscribe(t.Context(), subscriptions))
	must(s.Deliver(t.Context(), deliveries))

	l := live.NewLease(t, opened)
	outcomes := l.Start(200)
	outcomes[10] = store.Outcome{ClaimRef: outcomes[10].ClaimRef, Verdict: store.Park, Delay: time.Hour}
	l.Settle(outcomes...)
	must(s.Apply(t.Context(), store.DeleteJob, ids[10:11], nil))
	set := store.FinishedSet{Queue: "q", State: store.Succeeded}
	finished := must(s.Finished(t.Context(), store.FinishedFilter{FinishedSet: set, Through: time.Now().Add(time.Hour)}))
	live.Equal(t, "pruned", must(s.Prune(t.Context(), set, finished.Ranges)), 199)
	takeOutbox(t, s)

	live.Equal(t, "keys with data", keysWith(t, r, "secret"), []string(nil))
	live.Equal(t, "counts of parked jobs", keysWith(t, r, "parked"), []string(nil))
}

func TestTheOutboxWorksOnAFullServer(t *testing.T) {
	t.Parallel()
	r := ownServer(t)
	opened := open(t, r.URL())
	s := store.Of(opened)
	id := addTagged(t, s, "q", 1, groupTag)[0]
	fill(r)

	must(s.Subscribe(t.Context(), []store.Subscription{{ID: id, Tag: waiterTag}}))
	delivered := must(s.Deliver(t.Context(), []store.Delivery{{ID: id, Name: "a", Value: []byte("1")}}))
	live.Equal(t, "delivered", delivered[0].Added, true)
	l := live.NewLease(t, opened)
	outcomes := l.Start(1)
	outcomes[0].Post = &store.Post{Topic: "t", Data: []byte(strings.Repeat("x", 1000))}
	l.Settle(outcomes...)

	messages, acknowledgements := readOutbox(t, s)
	live.Equal(t, "messages", len(messages), 4)
	follower := []store.Spec{specOf("q", "", "0")}
	other := store.Record{Name: store.InternalPrefix + "other", Queue: "q", Value: []byte("1")}
	_, err := s.Swap(t.Context(), []store.Swap{other.Next()}, follower)
	live.WantError(t, err, "Redis server is full")
	must(s.Swap(t.Context(), acknowledgements[:1], follower))
	must(s.Swap(t.Context(), acknowledgements[1:], nil))
	live.Equal(t, "messages left", takeOutbox(t, s), []string(nil))
	live.Equal(t, "jobs that have followed", len(l.Start(1)), 1)
}
