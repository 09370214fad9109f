package enqueue

import (
	"context"

	"github.com/weir/weir/internal/store"
)

// enqueueDeduplicated adds jobs that may repeat a unique name, although a store takes each name
// once in a call. Of the jobs that share a name it sends the one that adding them in turn would leave.
func enqueueDeduplicated(ctx context.Context, s adder, tx store.Tx, jobs []store.Spec) ([]store.Receipt, error) {
	firstOf := combineRepeats(jobs)
	if len(firstOf) == 0 {
		return s.Enqueue(ctx, tx, jobs)
	}

	added, err := s.Enqueue(ctx, tx, withoutRepeats(jobs, firstOf))
	if err != nil {
		return nil, err
	}

	receipts := make([]store.Receipt, len(jobs))
	for i := range jobs {
		if first, isRepeat := firstOf[i]; isRepeat {
			receipts[i] = receiptOfRepeat(&jobs[i], receipts[first])
		} else {
			receipts[i] = added[0]
			added = added[1:]
		}
	}
	return receipts, nil
}

// Distinct returns the jobs that adding them in turn would leave, so that no unique name repeats. It may change jobs.
func Distinct(jobs []store.Spec) []store.Spec { return withoutRepeats(jobs, combineRepeats(jobs)) }

func withoutRepeats(jobs []store.Spec, firstOf map[int]int) (distinct []store.Spec) {
	for i := range jobs {
		if _, isRepeat := firstOf[i]; !isRepeat {
			distinct = append(distinct, jobs[i])
		}
	}
	return distinct
}

// combineRepeats combines each job that repeats a name into the first job with that name.
// It returns a map from the index of each repeat to the index of that first job.
func combineRepeats(jobs []store.Spec) (firstOf map[int]int) {
	var seen map[store.Identity]int
	for i := range jobs {
		job := &jobs[i]
		if job.Unique.Name == "" {
			continue
		}
		if seen == nil { // Most calls have no names, and so allocate nothing.
			seen = make(map[store.Identity]int, len(jobs)-i)
			firstOf = map[int]int{}
		}
		identity := job.Unique.Identity(&job.Body)
		first, isRepeat := seen[identity]
		if !isRepeat {
			seen[identity] = i
			continue
		}
		firstOf[i] = first
		jobs[first] = combine(jobs[first], *job)
	}
	return firstOf
}

// combine returns the job that is left when later is added after earlier, under the same name.
func combine(earlier, later store.Spec) store.Spec {
	switch later.OnDuplicate {
	case store.Skip:
		return earlier
	case store.Throttle:
		if earlier.At.Equal(store.Never) { // It waits for other jobs, and has no time to pass on.
			break
		}
		later.Delay = earlier.Delay
		later.At = earlier.At
		if earlier.OnDuplicate == store.Replace {
			// The earlier job would have set the time, whatever job the store already has.
			later.OnDuplicate = store.Replace
			later.MaxWait = earlier.MaxWait
		}
	}
	return later
}

// receiptOfRepeat returns the receipt of a job that repeats a name, given that of the first job with the name.
func receiptOfRepeat(repeat *store.Spec, first store.Receipt) store.Receipt {
	if repeat.OnDuplicate == store.Skip || first.Admission == store.Skipped {
		return store.Receipt{ID: first.ID, Admission: store.Skipped}
	}
	return store.Receipt{ID: first.ID, Admission: store.Replaced}
}
