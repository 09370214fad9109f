package flow

import (
	"context"
	"crypto/rand"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/weir/weir/internal/store"
	"github.com/weir/weir/internal/store/valid"
)

// A job that waits for another of the same call cannot know its id, and names it by a label. Once the labelled
// job has been added, a record says which id the label stands for.

// labelLife is how long such a record is kept. The jobs that need it are normally linked within milliseconds.
const labelLife = 24 * time.Hour

func labelName(call, label string) string { return recordPrefix + "label " + hash(call+" "+label) }

// BindLabels checks the labels of one call's jobs, and gives them a [Links.Call] of their own.
func BindLabels(jobs []*Links) error {
	byLabel := map[string]*Links{}
	for _, job := range jobs {
		if byLabel[job.Label] != nil {
			return valid.Errorf("label", "two jobs of the call have %q", job.Label)
		}
		if job.Label != "" {
			byLabel[job.Label] = job
		}
	}
	walk := labelWalk{byLabel: byLabel, isSound: map[string]bool{}}
	call := rand.Text()
	for _, job := range jobs {
		for _, label := range job.AfterLabels {
			if err := walk.visit(label); err != nil {
				return err
			}
		}
		if job.Label != "" || len(job.AfterLabels) > 0 {
			job.Call = call
		}
	}
	return nil
}

// labelWalk is a depth-first search for labels that are unknown, or that form a cycle.
type labelWalk struct {
	byLabel map[string]*Links
	isSound map[string]bool // false while the label is on the path
	path    []string
}

func (w *labelWalk) visit(label string) error {
	isSound, isSeen := w.isSound[label]
	switch {
	case isSound:
		return nil
	case isSeen:
		cycle := slices.Concat(w.path[slices.Index(w.path, label):], []string{label})
		return valid.Errorf("after", "the jobs wait for each other in a cycle: %.500s", strings.Join(cycle, " → "))
	case w.byLabel[label] == nil:
		return valid.Errorf("after", "no job of the call has the label %q", label)
	}
	w.isSound[label] = false
	w.path = append(w.path, label)
	for _, earlier := range w.byLabel[label].AfterLabels {
		if err := w.visit(earlier); err != nil {
			return err
		}
	}
	w.path = w.path[:len(w.path)-1]
	w.isSound[label] = true
	return nil
}

// recordLabels writes the records for labelled jobs that have been added.
func (r *round) recordLabels(ctx context.Context, messages []*message) error {
	var names []string
	for _, m := range messages {
		names = append(names, m.Label)
	}
	existing, _, err := store.ReadRecords(ctx, r.store, names)
	if err != nil {
		return fmt.Errorf("read labels: %w", err)
	}
	var swaps []store.Swap
	for _, m := range messages {
		swaps = append(swaps, m.acknowledgement())
		if _, exists := existing[m.Label]; exists || m.Change != store.JobAdded {
			continue
		}
		record := store.Record{Name: m.Label, Queue: m.record.Queue, NextAt: r.now.Add(labelLife)}
		record.Value = strconv.AppendInt(nil, m.ID, 10)
		existing[m.Label] = record
		swaps = append(swaps, record.Next())
	}
	return r.commit(ctx, swaps, nil)
}

// readLabels returns the ids for the labels that links name, by the names of their records.
func (r *round) readLabels(ctx context.Context, messages []*message) (map[string]int64, error) {
	var names []string
	for _, m := range messages {
		for _, label := range m.Link.Labels {
			names = append(names, labelName(m.Link.Call, label))
		}
	}
	records, _, err := store.ReadRecords(ctx, r.store, names)
	if err != nil {
		return nil, fmt.Errorf("read labels: %w", err)
	}
	ids := map[string]int64{}
	for name, record := range records {
		if id, err := strconv.ParseInt(string(record.Value), 10, 64); err == nil {
			ids[name] = id
		}
	}
	return ids, nil
}
