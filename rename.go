package weir

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/weir/weir/internal/store"
	"github.com/weir/weir/internal/store/valid"
)

// Formerly returns the kind with names that it used to have, so that a rename strands no job. Its handlers also run
// the jobs that have those names, and their workers also serve the queues that are named after them.
//
// New jobs get the new name. The exception is a job whose [Unique] name is taken by a job with a former
// name. That one is enqueued with the other's kind and queue, so that it counts as a duplicate.
func (k Kind[T]) Formerly(names ...string) Kind[T] {
	for _, name := range names {
		if k.defaults.err == nil {
			k.defaults.err = valid.Name("former name", name)
		}
		if !slices.Contains(k.Names(), name) {
			k.defaults.former = slices.Concat(k.defaults.former, []string{name})
		}
	}
	return k
}

// Names returns the kind's name and then its former names, as for [Filter.Kinds].
func (k Kind[T]) Names() []string { return append([]string{k.Name()}, k.defaults.former...) }

// kinds returns the names of the kinds that a handler runs.
func (h *Handler) kinds() []string { return append([]string{h.kind}, h.former...) }

// queues returns a handler's own queues, with repeats.
func (h *Handler) queues() []string { return append(h.kinds(), h.queue) }

// maxNameLookups is how many unique names of one kind are looked up one by one. For more, one listing is quicker.
const maxNameLookups = 32

// followFormerNames gives a job the kind and the queue of a job from before a rename that has its unique name.
func (c *Client) followFormerNames(ctx context.Context, specs []Spec, jobs []store.Spec) error {
	byKind := map[string][]*store.Spec{}
	formerNames := map[string][]string{}
	for i := range specs {
		if job := &jobs[i]; len(specs[i].former) > 0 && job.Unique.Name != "" {
			byKind[job.Kind] = append(byKind[job.Kind], job)
			formerNames[job.Kind] = specs[i].former
		}
	}
	for kind, renamed := range byKind {
		taken, err := c.takenNames(store.Apart(ctx), formerNames[kind], renamed)
		if err != nil && !errors.Is(err, ErrDenied) { // A server's token may allow adding, but not reading.
			return fmt.Errorf("look for duplicates under the former names of %q: %w", kind, err)
		}
		for _, job := range renamed {
			for _, former := range formerNames[kind] {
				followIfTaken(job, former, taken)
			}
		}
	}
	return nil
}

func followIfTaken(job *store.Spec, former string, taken map[store.Identity]bool) {
	before := job.Body
	before.Kind = former
	if !taken[job.Unique.Identity(&before)] && job.Queue == job.Kind {
		before.Queue = former
	}
	if taken[job.Unique.Identity(&before)] {
		job.Body = before
	}
}

// takenNames returns unique names that jobs of some former kinds have taken. It leaves out none that matters to jobs.
func (c *Client) takenNames(ctx context.Context, kinds []string, jobs []*store.Spec) (map[store.Identity]bool, error) {
	queues := slices.Clone(kinds)
	names := []string{""} // A filter with no name lists them all.
	for _, job := range jobs {
		if !slices.Contains(queues, job.Queue) {
			queues = append(queues, job.Queue)
		}
	}
	if len(jobs) <= maxNameLookups {
		names = nil
		for _, job := range jobs {
			names = append(names, job.Unique.Name)
		}
	}

	taken := map[store.Identity]bool{}
	for _, name := range names {
		filter := store.Filter{Queues: queues, Kinds: kinds, Name: name, Brief: true}
		for page, err := range store.Pages(ctx, c.store, filter) {
			if err != nil {
				return nil, err
			}
			for i := range page {
				if old := &page[i]; !old.State.Final() || old.KeepsName() > time.Now().UnixMicro() {
					taken[old.Unique.Identity(&old.Body)] = true
				}
			}
		}
	}
	return taken, nil
}
