package flow

import (
	"context"
	"fmt"
	"time"

	"github.com/weir/weir/internal/enqueue"
	"github.com/weir/weir/internal/store"
	"github.com/weir/weir/internal/store/valid"
)

// A message's jobs are added in the swap that deletes it. A job of another partition cannot be, so it goes first,
// together with a marker: a record that keeps it from being added again.
const (
	// markerLife is how long a marker lasts while its message may still be there.
	markerLife = 366 * 24 * time.Hour
	// spentMarkerLife is how long it lasts afterwards. That outlasts any round which has read the message.
	spentMarkerLife = 10 * roundTimeout
)

const (
	// maxFailureError bounds the error that a failure hook is told. It is escaped twice, into at most 7 bytes each.
	maxFailureError = 1 << 10
	maxFailureBytes = 7*maxFailureError + 200
)

// batch is the swaps and the jobs for one partition.
type batch struct {
	swaps []store.Swap
	jobs  []store.Spec
}

type batches map[int]*batch

func (b batches) of(partition int) *batch {
	if b[partition] == nil {
		b[partition] = &batch{}
	}
	return b[partition]
}

// transfer is those of a message's jobs that belong in one other partition.
type transfer struct {
	marker store.Record
	jobs   []store.Spec
}

// addJobs adds the jobs of messages exactly once.
func (r *round) addJobs(ctx context.Context, messages []*message) error {
	local := batches{}
	var transfers []transfer
	for _, m := range messages {
		jobs, err := r.jobsToAdd(m)
		if err != nil {
			return fmt.Errorf("the jobs that follow from job %d: %w", m.ID, err)
		}
		home := store.PartitionOf(r.store, m.record.Queue)
		b := local.of(home)
		b.swaps = append(b.swaps, m.acknowledgement())

		elsewhere := map[int][]store.Spec{}
		for _, job := range jobs {
			if partition := store.PartitionOf(r.store, job.Queue); partition == home {
				b.jobs = append(b.jobs, job)
			} else {
				elsewhere[partition] = append(elsewhere[partition], job)
			}
		}
		for partition, jobs := range elsewhere {
			marker := store.Record{Name: m.markerName(partition), Queue: jobs[0].Queue}
			transfers = append(transfers, transfer{marker: marker, jobs: jobs})
		}
	}

	if err := r.transfer(ctx, transfers); err != nil {
		return err
	}
	if err := r.commitAll(ctx, local); err != nil {
		return err
	}
	var spent []store.Swap
	for _, t := range transfers {
		t.marker.NextAt = r.now.Add(spentMarkerLife)
		spent = append(spent, t.marker.Next())
	}
	return r.commit(ctx, spent, nil)
}

// markerName names the marker of those of a message's jobs that belong in a partition.
func (m *message) markerName(partition int) string {
	return fmt.Sprintf("%sadded %s %d", recordPrefix, hash(m.record.Name+string(m.record.Value)), partition)
}

// transfer adds the jobs whose markers do not exist yet. It leaves each marker as it is stored.
func (r *round) transfer(ctx context.Context, transfers []transfer) error {
	names := make([]string, len(transfers))
	for i := range transfers {
		names[i] = transfers[i].marker.Name
	}
	existing, _, err := store.ReadRecords(ctx, r.store, names)
	if err != nil {
		return err
	}
	foreign := batches{}
	for i := range transfers {
		t := &transfers[i]
		if marker, exists := existing[t.marker.Name]; exists {
			t.marker = marker
			continue
		}
		t.marker.NextAt = r.now.Add(markerLife)
		t.marker.Value = []byte("added")
		swap := t.marker.Next()
		t.marker = swap.Record

		b := foreign.of(store.PartitionOf(r.store, t.marker.Queue))
		b.swaps = append(b.swaps, swap)
		b.jobs = append(b.jobs, t.jobs...)
	}
	return r.commitAll(ctx, foreign)
}

func (r *round) commitAll(ctx context.Context, all batches) error {
	for _, b := range all {
		if err := r.commit(ctx, b.swaps, enqueue.Distinct(b.jobs)); err != nil {
			return err
		}
	}
	return nil
}

// jobsToAdd returns a message's jobs, ready for the store. Neither a cap nor a closed group refuses them.
func (r *round) jobsToAdd(m *message) ([]store.Spec, error) {
	jobs, err := m.jobs()
	if err != nil {
		return nil, err
	}
	return jobs, Prepare(r.store, jobs)
}

// jobs returns the jobs that a message adds, before [Prepare].
func (m *message) jobs() ([]store.Spec, error) {
	isFailure := m.Change == store.Change(store.Failed) || m.Change == store.Change(store.Expired)
	if m.Change != store.Posted && !isFailure {
		return nil, nil
	}
	jobs := make([]store.Spec, len(m.Add))
	for i := range m.Add {
		jobs[i] = m.Add[i].Spec()
		jobs[i].Uncapped = true
		jobs[i].ByMember = true
		if !isFailure {
			continue
		}
		failure := endingOf(&m.Message)
		failure.Error = valid.Text(failure.Error, maxFailureError)
		if err := amendLinks(&jobs[i].Body, func(l *Links) { l.Failure = &failure }); err != nil {
			return nil, err
		}
	}
	return jobs, nil
}

func amendLinks(job *store.Body, amend func(*Links)) error {
	links, err := LinksOf(job)
	if err != nil {
		return err
	}
	amend(&links)
	return links.Write(job)
}
