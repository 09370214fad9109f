package compat

import (
	"bytes"
	"compress/gzip"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/event/activity"
	"github.com/weir/weir/internal/store"
	"github.com/weir/weir/internal/testing/storetest/live"
)

// A medium is where one kind of store keeps its data.
type medium struct {
	open func() weir.Store
	dump func(weir.Store) []byte // closes the store
	load func([]byte)
}

// A sample is a store as some release left it, and all that it then showed.
type sample struct {
	Data  []byte
	Shown any
}

// TestEveryFormatOpensWhole opens a sample of each released format.
// When a format is released, raise its version here and record a sample.
func TestEveryFormatOpensWhole(t *testing.T) {
	for latest, newMedium := range map[string]func(*testing.T) medium{"sqlite-1": onSQLite, "postgres-1": onPostgres, "redis-1": onRedis, "export-1": inExport} {
		path := filepath.Join("testdata", latest+".json.gz")
		if _, err := os.Stat(path); err != nil && Recording() {
			record(t, path, newMedium(t))
		} else {
			check(t, err)
		}
		kind, _, _ := strings.Cut(latest, "-")
		for _, path := range must(filepath.Glob("testdata/" + kind + "-*")) {
			t.Run(filepath.Base(path), func(t *testing.T) {
				t.Parallel()
				reopen(t, path, newMedium(t))
			})
		}
	}
}

func record(t *testing.T, path string, m medium) {
	db := m.open()
	populate(t, db)
	s := sample{Data: m.dump(db)}
	if strings.Contains(path, "export") { // it is what an import gives that must stay the same
		m.load(s.Data)
	}
	db = m.open()
	s.Shown = show(t, db)
	var file bytes.Buffer
	packer := gzip.NewWriter(&file)
	check(t, errors.Join(db.Close(), json.NewEncoder(packer).Encode(s), packer.Close(), os.WriteFile(path, file.Bytes(), 0o644)))
}

func reopen(t *testing.T, path string, m medium) {
	var s sample
	check(t, json.Unmarshal(must(io.ReadAll(must(gzip.NewReader(bytes.NewReader(must(os.ReadFile(path))))))), &s))
	m.load(s.Data)
	db := m.open()
	defer func() { check(t, db.Close()) }()
	Contains(t, show(t, db), SharingTime(s.Shown))

	ctx, q := t.Context(), client(db)
	live.Equal(t, "a duplicate", must(live.Kind.Enqueue(ctx, q, "again", weir.Unique("name"))).Outcome, weir.Skipped)
	check(t, q.ResumeKey(ctx, "q", "acme"))
	live.Add(t, q, "new")
	var ran []string
	work(t, q, func(_ context.Context, job *live.Job) error {
		ran = append(ran, job.Args[:min(len(job.Args), 6)])
		return nil
	})
	slices.Sort(ran)
	live.Equal(t, "the jobs that ran", ran, []string{"held", "large ", "named", "new", "one", "two"})
}

func client(db weir.Store) *weir.Client {
	return weir.New(db, &weir.Config{Logger: slog.New(slog.DiscardHandler)})
}

func work(t *testing.T, q *weir.Client, handle func(context.Context, *live.Job) error) {
	w := weir.Worker{Client: q, Name: "w", Concurrency: 1, Lease: time.Second, Handlers: []weir.Handler{live.Kind.Handle(handle)}}
	check(t, w.Drain(t.Context()))
}

// populate leaves a job in each state, and every type of record.
func populate(t *testing.T, db weir.Store) {
	const ages = 50 * 365 * 24 * time.Hour
	ctx, q := t.Context(), client(db)
	check(t, errors.Join(
		q.SetQueue(ctx, "q", weir.QueueSettings{KeyConcurrency: 4, MaxBacklog: 1000, Keep: weir.NoLimit, KeepFailed: weir.NoLimit}),
		q.SetKey(ctx, "q", "acme", weir.KeySettings{Weight: 2.5, Rate: weir.Rate{Count: 500, Per: time.Minute, Burst: 9}}),
		q.PauseKey(ctx, "q", "acme")))
	must(q.SetSchedule(ctx, weir.Schedule{Name: "leap", Cron: "0 3 29 2 *", Zone: "Asia/Tokyo", Job: live.Kind.Spec("tick", weir.Queue("other"))}))

	live.Add(t, q, "succeeds", weir.Meta("by", "ann"))
	live.Add(t, q, "fails", weir.Attempts(2), weir.Backoff(0), weir.Timeout(time.Hour))
	live.Add(t, q, "retries", weir.Key("globex"))
	live.Add(t, q, "expires", weir.Expire(time.Microsecond))
	live.Add(t, q, "delayed", weir.Delay(ages), weir.Expire(time.Hour))
	check(t, q.Cancel(ctx, live.Add(t, q, "cancelled")))
	work(t, q, func(ctx context.Context, job *live.Job) error {
		switch job.Args {
		case "succeeds":
			return job.SetResult(json.RawMessage(`{ "a" : 1 }`))
		case "retries":
			job.Report(weir.Progress{Done: 1, Total: 2, Note: "rows"})
			return weir.RetryAfter(ages, errors.Join(job.Checkpoint(ctx, 7), errors.New("later")))
		}
		return errors.New("no luck")
	})

	live.Add(t, q, "held", weir.Key("initech"))
	must(store.Of(db).Exchange(ctx, &store.Request{
		Lease: 1, Number: 1, TTL: store.MinTTL, Worker: &store.Worker{Name: "lost", Queues: []string{"q"}, Concurrency: 1},
		Wants: []store.Want{{Queue: "q", Count: 1, Slots: 1}},
	}))
	must(q.Enqueue(ctx, live.Kind.Spec("one"), live.Kind.Spec("two"), live.Kind.Spec("named", weir.Unique("name")),
		live.Kind.Spec(strings.Repeat("large é", 1000), weir.Key("acme"), weir.Priority(-3))))
}

// show returns, as decoded JSON, everything that can be seen of a store and does not depend on the time.
func show(t *testing.T, db weir.Store) (shown any) {
	ctx := t.Context()
	q := client(db)
	all := map[string]any{}
	for listed, err := range q.List(ctx, weir.Filter{}) {
		check(t, err)
		job := must(q.Get(ctx, listed.ID))
		all[fmt.Sprint("job ", job.ID)] = map[string]any{"info": job, "payload": string(job.Payload), "result": string(job.Result)}
	}
	stats, keys := must(q.Stats(ctx)), must(q.Keys(ctx, "q"))
	for i := range stats {
		stats[i].OldestReady = 0
	}
	for i := range keys {
		keys[i].OldestReady = 0
		keys[i].SlotTime = 0
		keys[i].SlotShare = 0
		keys[i].Wait = 0
	}
	schedule := must(q.Schedule(ctx, "leap"))
	schedule.Next = schedule.Next[:1]
	note := must(store.Of(db).Records(ctx, store.RecordFilter{Name: activity.RecordName("q"), Limit: 1}))
	for _, n := range note.Records {
		var history activity.History
		check(t, json.Unmarshal(n.Value, &history))
		all["history"] = history
	}
	all["queues"] = stats
	all["keys"] = keys
	all["schedule"] = schedule
	check(t, json.Unmarshal(must(json.Marshal(all)), &shown))
	return shown
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
