package storetest

import (
	"slices"
	"strconv"
	"time"

	"pgregory.net/rapid"

	"github.com/weir/weir/internal/store"
)

// This file has the calls of [Compare] that add jobs or write records.

var someName = rapid.SampledFrom([]string{"n", "n", "m"})

func (p *storePair) enqueue(t *rapid.T) {
	var specs []store.Spec
	most := rapid.SampledFrom([]int{5, 1}).Draw(t, "most") // Stores have shortcuts for a call with a single job.
	for range rapid.IntRange(1, min(3, most)).Draw(t, "distinct specs") {
		s := p.someSpec(t, specs)
		for range rapid.IntRange(1, most).Draw(t, "copies") {
			s.Payload = strconv.AppendInt(nil, p.lastID+int64(len(specs)), 10)
			specs = append(specs, s)
			if s.Unique.Name != "" {
				break
			}
		}
	}
	p.add(t, func(s store.Store) ([]store.Receipt, error) { return s.Enqueue(p.ctx, store.Tx{}, specs) })
}

// someSpec returns a random job. A call may have a unique name only once, so it takes no name that others have.
func (p *storePair) someSpec(t *rapid.T, others []store.Spec) store.Spec {
	s := store.Spec{Delay: someDuration.Draw(t, "delay"), Expire: someDuration.Draw(t, "expire")}
	s.Body = store.Body{
		Kind:     rapid.SampledFrom([]string{"k", "l"}).Draw(t, "kind"),
		Queue:    someQueue.Draw(t, "queue"),
		Key:      someKey.Draw(t, "key"),
		Priority: rapid.SampledFrom([]int16{0, 0, 0, -1, 1}).Draw(t, "priority"),
		Meta:     someBytes.Draw(t, "meta"),
		Policy:   store.DefaultPolicy,
		Payload:  []byte("0"),
	}
	s.Policy.MaxStalls = rapid.SampledFrom([]int{3, 1, 0}).Draw(t, "max stalls")
	if p.withSequences {
		s.Sequence = rapid.SampledFrom([]string{"", "s", "s", "", "t"}).Draw(t, "sequence")
		s.Urgent = rapid.IntRange(0, 3).Draw(t, "urgent") == 3
	}
	if p.withOutbox {
		someFlow(t, &s)
	}
	if !p.withNames || rapid.IntRange(0, 3).Draw(t, "has a name") == 0 {
		return s
	}

	s.Key = rapid.SampledFrom([]string{"", "", "x"}).Draw(t, "key") // With few keys, names collide often.
	s.Kind = rapid.SampledFrom([]string{"k", "k", "l", s.Queue}).Draw(t, "kind")
	name := someName.Draw(t, "name")
	identity := store.Unique{Name: name}.Identity(&s.Body)
	if slices.ContainsFunc(others, func(o store.Spec) bool { return o.Unique.Identity(&o.Body) == identity }) {
		return s
	}
	s.Unique = store.Unique{Name: name, Period: someDuration.Draw(t, "period")}
	if s.Sequence != "" || s.At.Equal(store.Never) {
		return s
	}
	modes := []store.OnDuplicate{store.Replace, store.Throttle, store.Skip}
	s.OnDuplicate = rapid.SampledFrom(modes).Draw(t, "on duplicate")
	if s.OnDuplicate == store.Replace {
		s.MaxWait = someDuration.Draw(t, "max wait")
	}
	return s
}

// add is like [both], for a call that adds jobs. A store may leave a gap between the ids of two calls,
// so the subject is called first, and the model is then told which id to give out next.
func (p *storePair) add(t *rapid.T, call func(store.Store) ([]store.Receipt, error)) {
	receipts, err := call(p.subject)
	for i, r := range receipts {
		if r.Admission != store.Skipped {
			p.model.(interface{ SkipTo(id int64) }).SkipTo(r.ID - int64(i))
			p.lastID = r.ID
		}
	}
	_, _ = both(t, p, func(s store.Store) ([]store.Receipt, error) {
		if s == p.subject {
			return receipts, err
		}
		return call(s)
	})
}

func (p *storePair) holder(t *rapid.T) {
	path := store.Path{Queue: someQueue.Draw(t, "queue"), Key: someKey.Draw(t, "key"), Name: someName.Draw(t, "name")}
	agree(t, p, func(s store.Store) ([]int64, error) { return s.Holders(p.ctx, path) })
}

// swap writes a few records, some of them together with a job, and then reads records back in each order.
func (p *storePair) swap(t *rapid.T) {
	var swaps []store.Swap
	var jobs []store.Spec
	someRecordNames := rapid.SliceOfNDistinct(rapid.SampledFrom([]string{"r", "s", "t"}), 1, 3, rapid.ID)
	for _, name := range someRecordNames.Draw(t, "schedules") {
		s := p.someSwap(t, name)
		job := p.someSpec(t, jobs)
		if job.Queue == s.Queue && s.Value != nil {
			jobs = append(jobs, job)
			s.Job = len(jobs)
		}
		swaps = append(swaps, s)
	}
	p.add(t, func(s store.Store) ([]store.Receipt, error) { return s.Swap(p.ctx, swaps, jobs) })
	if p.withOutbox { // The names of messages differ, so they must be gone before records are listed.
		p.check(t)
	}

	for _, due := range p.records(t, store.RecordFilter{Due: true}) {
		after := rapid.SampledFrom([]string{due.Name, "r", "sa"}).Draw(t, "after")
		p.records(t, store.RecordFilter{Due: true, AfterAt: due.NextAt, After: after})
	}
	p.records(t, store.RecordFilter{Name: "a", MoreNames: []string{"r", "s", "t"}})
	p.records(t, store.RecordFilter{After: rapid.SampledFrom([]string{"", "r"}).Draw(t, "after")})
	p.records(t, store.RecordFilter{Prefix: "s", After: rapid.SampledFrom([]string{"", "r", "s"}).Draw(t, "after")})
}

// someSwap returns a swap that creates, changes or deletes a record. Now and then it expects the wrong version.
func (p *storePair) someSwap(t *rapid.T, name string) store.Swap {
	p.lastVersion++
	s := store.Swap{
		Record: store.Record{
			Name:    name,
			Queue:   someQueue.Draw(t, "queue"),
			Version: p.lastVersion,
			Value:   someBytes.Draw(t, "record"),
		},
	}
	for _, old := range p.records(t, store.RecordFilter{Name: name}) {
		s.Queue = old.Queue
		if !rarely(t, "out of date") {
			s.Old = old.Version
		}
	}
	if !rarely(t, "never") {
		s.NextAt = time.UnixMicro(p.now.Load()).Add(someDuration.Draw(t, "next")).UTC()
	}
	if s.Old == 0 && s.Value == nil {
		s.Value = []byte("new")
	}
	return s
}

// records reads a short page of records from both stores.
func (p *storePair) records(t *rapid.T, f store.RecordFilter) []store.Record {
	f.Limit = rapid.IntRange(1, 3).Draw(t, "limit")
	return agree(t, p, func(s store.Store) (store.RecordPage, error) { return s.Records(p.ctx, f) }).Records
}
