package sqlite_test

import (
	"path/filepath"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/weir/weir/internal/store"
)

// BenchmarkLife adds, runs and prunes jobs in batches, with and without tags and attachments. An operation is one job.
func BenchmarkLife(b *testing.B) {
	plain := specOf("q", "a")
	watched := plain
	watched.Tags = []store.Tag{{Topic: "f", Data: member().Tags[0].Data, Flags: store.OnOtherEnd}}
	for _, load := range []struct {
		name                 string
		spec                 store.Spec
		batch, steps, parked int
	}{
		{name: "plain", spec: plain, batch: 500},
		{name: "plain beside parked", spec: plain, batch: 500, parked: 100_000},
		{name: "trickle", spec: plain, batch: 1},
		{name: "trickle beside parked", spec: plain, batch: 1, parked: 100_000},
		{name: "group", spec: member(), batch: 500},
		{name: "on failure", spec: watched, batch: 500},
		{name: "steps", spec: plain, batch: 500, steps: 3},
	} {
		b.Run(load.name, func(b *testing.B) {
			s, _ := open(b, filepath.Join(b.TempDir(), "weir.db"))
			c := &caller{Store: store.Of(s), t: b}
			c.park(load.parked)
			specs := slices.Repeat([]store.Spec{load.spec}, load.batch)
			for done := 0; b.Loop(); done++ {
				if done%load.batch == 0 {
					c.add(specs...)
					c.run(load.batch, load.steps)
				}
				if done%store.MaxFinished == store.MaxFinished-1 {
					c.takeMessages()
					c.pruneSucceeded()
				}
			}
		})
	}
}

// park adds jobs that are parked for a day, each with a tag and an attachment.
func (c *caller) park(count int) {
	now := time.Now().UTC().Truncate(time.Microsecond)
	parked := store.ArchivedJob{
		Job:         store.Job{Body: member().Body, State: store.Scheduled, Parked: true, CreatedAt: now, UpdatedAt: now},
		Tags:        []store.Tag{{Topic: "t", Data: []byte("1"), Flags: store.OnSuccess}},
		Attachments: []store.Attachment{{Name: "a", Value: []byte("1"), At: now}},
	}
	parked.RunAt = now.Add(24 * time.Hour)
	for jobs := range slices.Chunk(slices.Repeat([]store.ArchivedJob{parked}, count), store.MaxPage) {
		must(c.Restore(c.t.Context(), store.Swap{}, jobs))
	}
}

// run claims jobs, reports a number of steps for each, and lets them succeed.
func (c *caller) run(count, steps int) {
	refs := c.claim("q", count)
	for step := range steps {
		attachments := []store.Attachment{{Name: strconv.Itoa(step), Value: []byte("null")}}
		reports := make([]store.Report, len(refs))
		for i, ref := range refs {
			reports[i] = store.Report{ClaimRef: ref, Attachments: attachments}
		}
		c.exchange(store.Request{Reports: reports})
	}
	c.exchange(store.Request{Outcomes: successesOf(refs)})
}

func (c *caller) pruneSucceeded() {
	set := store.FinishedSet{Queue: "q", State: store.Succeeded}
	page := must(c.Finished(c.t.Context(), store.FinishedFilter{FinishedSet: set, Through: time.Now()}))
	must(c.Prune(c.t.Context(), set, page.Ranges))
}
