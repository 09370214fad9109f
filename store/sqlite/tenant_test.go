package sqlite_test

import (
	"database/sql"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/weir/weir/internal/store"
	"github.com/weir/weir/internal/testing/storetest"
	"github.com/weir/weir/internal/testing/storetest/live"
)

// caller makes calls of the store's contract, as one worker and its producers would.
type caller struct {
	store.Store
	t         testing.TB
	exchanges int64
}

func specOf(queue, key string) store.Spec {
	body := store.Body{Kind: "note", Queue: queue, Key: key, Policy: store.DefaultPolicy, Payload: []byte("0")}
	return store.Spec{Body: body}
}

func (c *caller) add(specs ...store.Spec) (ids []int64) {
	for _, receipt := range must(c.Enqueue(c.t.Context(), store.Tx{}, specs)) {
		ids = append(ids, receipt.ID)
	}
	return ids
}

func (c *caller) exchange(req store.Request) *store.Reply {
	req.Lease = 1
	req.LastReply = c.exchanges
	c.exchanges++
	req.Number = c.exchanges
	req.TTL = time.Minute
	req.Worker = &store.Worker{Format: store.CurrentFormat}
	return must(c.Exchange(c.t.Context(), &req))
}

func (c *caller) claim(queue string, count int) []store.ClaimRef {
	reply := c.exchange(store.Request{Wants: []store.Want{{Queue: queue, Count: count, Slots: count}}})
	var refs []store.ClaimRef
	for _, claim := range reply.Queues[0].Claims {
		refs = append(refs, store.ClaimRef{ID: claim.ID, Queue: queue, Token: c.exchanges})
	}
	return refs
}

func (c *caller) find(f store.Filter) (ids []int64) {
	for jobs, err := range store.Pages(c.t.Context(), c, f) {
		check(err)
		for i := range jobs {
			ids = append(ids, jobs[i].ID)
		}
	}
	return ids
}

// tablesWith returns the tables in which some row has a text.
func tablesWith(db *sql.DB, text string) (found []string) {
	tables := scalar[string](db, "SELECT group_concat(name, ' ') FROM sqlite_master WHERE type = 'table'")
	for table := range strings.FieldsSeq(tables) {
		columns := scalar[string](db, fmt.Sprintf(`SELECT group_concat('"' || name || '"') FROM pragma_table_info('%s')`, table))
		query := fmt.Sprintf("SELECT coalesce(group_concat(concat_ws('|', %s), char(10)), '') FROM %s", columns, table)
		if strings.Contains(scalar[string](db, query), text) {
			found = append(found, table)
		}
	}
	return found
}

// secret is part of the key that TestForgottenKeyLeavesNoTrace erases, and of everything that its jobs have.
const secret = "s3cret"

// leaveTraces gives a key settings, and jobs in every state. It returns the claim on the job that is running.
func leaveTraces(c *caller, key string) store.ClaimRef {
	ctx := c.t.Context()
	text := []byte(`"` + secret + `"`)
	add := func(queue, name string, edit func(*store.Spec)) int64 {
		spec := specOf(queue, key)
		spec.Payload = []byte(`"` + strings.Repeat(secret, 3000) + `"`) // It takes several pages.
		spec.Meta = []byte(`{"a":"` + secret + `"}`)
		spec.Unique = store.Unique{Name: secret + name, Period: time.Hour}
		spec.Tags = []store.Tag{{Topic: secret, Data: text, Flags: store.HoldOnRetry}}
		edit(&spec)
		return c.add(spec)[0]
	}
	settle := func(queue string, outcome store.Outcome) {
		outcome.ClaimRef = c.claim(queue, 1)[0]
		later := store.Tag{Topic: secret + "2", Data: text, Flags: store.HoldOnRetry}
		must(c.Subscribe(ctx, []store.Subscription{{ID: outcome.ID, Tag: later}}))
		report := store.Report{ClaimRef: outcome.ClaimRef, Progress: text, Checkpoint: text}
		report.Attachments = []store.Attachment{{Name: secret, Value: text}}
		c.exchange(store.Request{Reports: []store.Report{report}, Outcomes: []store.Outcome{outcome}})
	}
	plain := func(*store.Spec) {}
	inSequence := func(s *store.Spec) { s.Sequence = secret }

	// The name of a pruned job outlasts its queue.
	pruned := add("gone", "pruned", plain)
	settle("gone", store.Outcome{Verdict: store.Succeed})
	job, _, err := c.Get(ctx, pruned)
	check(err)
	set := store.FinishedSet{Queue: "gone", State: store.Succeeded}
	must(c.Prune(ctx, set, []store.FinishedRange{{First: pruned, Count: 1, At: job.FinishedAt}}))
	must(c.Sweep(ctx, store.SweepRequest{}))

	check(c.ConfigureKey(ctx, "q", key, store.KeyChange{Limits: store.LimitsChange{Concurrency: new(5)}}))
	check(c.ConfigureKey(ctx, "idle", key, store.KeyChange{Paused: new(true)}))
	for i, outcome := range []store.Outcome{
		{Verdict: store.Succeed, Result: text},
		{Verdict: store.Fail, Error: secret},
		{Verdict: store.Expire},
		{Verdict: store.Retry, Error: secret, Delay: time.Hour},
		{Verdict: store.Park, Delay: time.Hour},
	} {
		add("q", fmt.Sprint(i), plain)
		settle("q", outcome)
	}
	add("q", "running", inSequence)
	running := c.claim("q", 1)[0]
	add("q", "behind", inSequence)
	add("q", "urgent", func(s *store.Spec) { s.Urgent = true })
	must(c.Apply(ctx, store.CancelJob, []int64{add("q", "cancelled", plain)}, nil))
	add("snoozed", "ready", plain)
	settle("snoozed", store.Outcome{Verdict: store.SnoozeKey, Delay: time.Hour})
	return running
}

func TestForgottenKeyLeavesNoTrace(t *testing.T) {
	const key = "key-" + secret
	s, _ := open(t, newPath(t))
	c := &caller{Store: store.Of(s), t: t}
	running := leaveTraces(c, key)
	others := c.add(specOf("q", "other"), specOf("q", ""))
	db, _ := s.Conns()
	live.Equal(t, "some table has the secret at first", len(tablesWith(db, secret)) > 0, true)

	must(c.Apply(t.Context(), store.DeleteJob, c.find(store.Filter{Keys: []string{key}}), nil))
	live.Equal(t, "forgotten while a deleted job runs", must(c.ForgetKey(t.Context(), key)), false)
	c.exchange(store.Request{Outcomes: []store.Outcome{{ClaimRef: running, Verdict: store.Succeed}}})
	live.Equal(t, "forgotten afterwards", must(c.ForgetKey(t.Context(), key)), true)

	live.Equal(t, "tables with the secret", tablesWith(db, secret), []string(nil))
	live.Equal(t, "the jobs that are left", c.find(store.Filter{}), others)
}

func TestACodecLeavesNoPlainText(t *testing.T) {
	s, _ := open(t, newPath(t))
	db, _ := s.Conns()
	storetest.SealsEverything(t, s, func(text string) bool { return len(tablesWith(db, text)) > 0 })
}
