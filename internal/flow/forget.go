package flow

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/weir/weir/internal/store"
)

const (
	// groupLife is how long a group is kept once it is done, and then again for as long as a final job is unfinished.
	groupLife = 7 * 24 * time.Hour
	// expireInterval is how often a worker looks for groups to forget.
	expireInterval = 10 * time.Minute

	// A timer is a record whose name has a time and a group's topic. So timers are listed in order of time.
	// A random number follows, since a group can be deleted and done again while a test's clock stands still.
	timerPrefix = recordPrefix + "timer "
)

func timerName(at time.Time) string { return fmt.Sprintf("%s%019d ", timerPrefix, at.UnixMicro()) }

// newTimer returns a timer with a name of its own, since a deleted group may have left one for the same time.
func newTimer(group GroupRef, at time.Time) store.Record {
	name := fmt.Sprintf("%s%s %x", timerName(at), group.topic(), store.RandomID())
	return store.Record{Name: name, Value: []byte("forget")}
}

// expireGroups forgets the groups whose timers have run out.
func (e *Engine) expireGroups(ctx context.Context) error {
	const timersPerPage = 20
	for {
		page, err := e.store.Records(ctx, store.RecordFilter{Prefix: timerPrefix, Limit: timersPerPage})
		if err != nil || len(page.Records) == 0 {
			return err
		}
		for _, timer := range page.Records {
			if !strings.HasPrefix(timer.Name, timerPrefix) || timer.Name > timerName(page.Now) {
				return nil
			}
			if err := e.expire(ctx, timer, page.Now); err != nil {
				return fmt.Errorf("forget a group: %w", err)
			}
		}
	}
}

// expire acts on one timer, and deletes it. The group may have been deleted, and its name used again.
func (e *Engine) expire(ctx context.Context, timer store.Record, now time.Time) error {
	swaps := []store.Swap{deletion(timer)}
	topic, _, _ := strings.Cut(timer.Name[len(timerName(now)):], " ")
	for g, err := range e.groupsAfter(ctx, groupPrefix+topic+" ", "") {
		if err != nil {
			return err
		}
		if !g.isDone() || now.Sub(g.closing.Done.DoneAt) < groupLife {
			continue
		}
		isNeeded, err := e.hasUnfinishedFinal(ctx, g)
		if err != nil {
			return err
		}
		if isNeeded {
			swaps = append(swaps, newTimer(g.ref, now.Add(groupLife)).Next())
		} else if err := e.forget(ctx, g); err != nil {
			return err
		}
	}
	_, err := e.store.Swap(ctx, swaps, nil)
	return err
}

func (e *Engine) hasUnfinishedFinal(ctx context.Context, g *groupState) (bool, error) {
	filter := store.Filter{
		Keys:   []string{g.ref.Key},
		Kinds:  []string{},
		States: []store.State{store.Scheduled, store.Ready, store.Running},
	}
	for _, job := range g.closing.Final {
		filter.Kinds = append(filter.Kinds, job.Kind)
	}
	isFinal := func(job store.Job) bool {
		links, _ := LinksOf(&job.Body) // A job with damaged links is no final job.
		return links.FinalOf != nil && links.FinalOf.GroupRef == g.ref
	}
	for jobs, err := range store.Pages(ctx, e.store, filter) {
		if err != nil || slices.ContainsFunc(jobs, isFinal) {
			return true, err
		}
	}
	return false, nil
}

// DeleteGroup implements [Service].
func (e *Engine) DeleteGroup(ctx context.Context, group GroupRef) error {
	return retryConflicts(func() error {
		if err := e.catchUp(ctx, store.OutboxOf(group.topic())); err != nil {
			return err
		}
		g, err := e.existingGroup(ctx, group)
		if err != nil {
			return err
		}
		counts := g.describe().Counts
		if counts.Unfinished() > 0 || (g.closing != nil && !g.isDone()) {
			return fmt.Errorf("%w: %d of its members have yet to end; cancel it first", ErrGroupBusy, counts.Unfinished())
		}
		if err := e.checkNoFinal(ctx, g); err != nil {
			return err
		}
		return e.forget(ctx, g)
	})
}

// checkNoFinal returns [ErrGroupBusy] if a final job may still read the group.
func (e *Engine) checkNoFinal(ctx context.Context, g *groupState) error {
	if !g.isDone() {
		return nil
	}
	if err := e.catchUp(ctx, store.OutboxOf(topicOf(g.ref.Key, ""))); err != nil {
		return err
	}
	isNeeded, err := e.hasUnfinishedFinal(ctx, g)
	if err == nil && isNeeded {
		return fmt.Errorf("%w: a final job has yet to end", ErrGroupBusy)
	}
	return err
}

// ForgetGroups forgets all the groups of a key, done or not. It adds no final job.
func ForgetGroups(ctx context.Context, s store.Store, key string) error {
	e := &Engine{store: s}
	return retryConflicts(func() error {
		for g, err := range e.groupsAfter(ctx, groupPrefix+groupTopics+hash(key), "") {
			if err != nil {
				return err
			}
			if err := e.forget(ctx, g); err != nil {
				return err
			}
		}
		return nil
	})
}

// forget deletes a group's records. Its closing goes last, so that nobody joins what is left after a crash.
func (e *Engine) forget(ctx context.Context, g *groupState) error {
	endings := store.RecordFilter{Prefix: g.ref.endingsPrefix(), Limit: store.MaxPage}
	for {
		page, err := e.store.Records(ctx, endings)
		if err != nil {
			return err
		}
		if len(page.Records) == 0 {
			break
		}
		if err := e.deleteRecords(ctx, page.Records); err != nil {
			return err
		}
	}
	others := slices.DeleteFunc(slices.Clone(g.records), func(r store.Record) bool { return r.Name == g.closedBy.Name })
	if err := e.deleteRecords(ctx, others); err != nil || g.closing == nil {
		return err
	}
	return e.deleteRecords(ctx, []store.Record{g.closedBy})
}

func (e *Engine) deleteRecords(ctx context.Context, records []store.Record) error {
	if len(records) == 0 {
		return nil
	}
	swaps := make([]store.Swap, len(records))
	for i, record := range records {
		swaps[i] = deletion(record)
	}
	_, err := e.store.Swap(ctx, swaps, nil)
	return err
}
