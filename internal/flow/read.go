package flow

import (
	"context"
	"fmt"
	"iter"
	"strings"

	"github.com/weir/weir/internal/enqueue"
	"github.com/weir/weir/internal/store"
	"github.com/weir/weir/internal/store/envelope"
)

// GroupFilter selects groups.
type GroupFilter struct {
	Key   *string   // nil selects the groups of every key
	After *GroupRef // the last group of the previous page, or nil
}

const (
	groupsPerPage = 200
	// maxReadings bounds how often a group is read again because a worker has counted some members meanwhile.
	maxReadings = 4
)

// withPrefix yields the records whose names begin with a prefix and sort after a name.
func (e *Engine) withPrefix(ctx context.Context, prefix, after string) iter.Seq2[store.Record, error] {
	return func(yield func(store.Record, error) bool) {
		filter := store.RecordFilter{Prefix: prefix, After: after, Limit: store.MaxPage}
		for {
			page, err := e.store.Records(ctx, filter)
			if err != nil {
				yield(store.Record{}, err)
				return
			}
			if len(page.Records) == 0 {
				return
			}
			for _, record := range page.Records {
				if !yield(record, nil) {
					return
				}
				filter.After = record.Name
			}
		}
	}
}

// readGroup reads a group's tallies and closing. A group that does not exist has neither.
func (e *Engine) readGroup(ctx context.Context, group GroupRef) (*groupState, error) {
	g := &groupState{ref: group}
	for record, err := range e.withPrefix(ctx, groupPrefix+group.topic()+" ", "") {
		if err != nil {
			return nil, err
		}
		if err := g.include(record); err != nil {
			return nil, err
		}
	}
	return g, nil
}

// messagesOf yields the messages that are waiting in a group's topic.
func (e *Engine) messagesOf(ctx context.Context, group GroupRef) iter.Seq2[*message, error] {
	return e.messagesWith(ctx, store.OutboxOf(group.topic()))
}

// currentGroup is like readGroup, but includes the members that no worker has counted yet. It writes nothing.
// If workers keep counting meanwhile, it may miss the changes of the last few milliseconds.
func (e *Engine) currentGroup(ctx context.Context, group GroupRef) (*groupState, error) {
	g, err := e.readGroup(ctx, group)
	for range maxReadings {
		if err != nil || g.isDone() {
			break
		}
		for m, err := range e.messagesOf(ctx, group) {
			if err != nil {
				return nil, err
			}
			if m.Member != nil {
				g.tallyNamed(e.tallyNameFor(m)).count(m)
			}
		}
		withMessages := g
		g, err = e.readGroup(ctx, group)
		if err == nil && withMessages.hasSameVersions(g) {
			return withMessages, nil
		}
	}
	return g, err
}

// existingGroup is like currentGroup, but returns [ErrNoGroup] if there is none.
func (e *Engine) existingGroup(ctx context.Context, group GroupRef) (*groupState, error) {
	g, err := e.currentGroup(ctx, group)
	if err == nil && !g.exists() {
		return nil, ErrNoGroup
	}
	return g, err
}

// Group implements [Service].
func (e *Engine) Group(ctx context.Context, group GroupRef, byState bool) (Group, error) {
	g, err := e.existingGroup(ctx, group)
	if err == nil && g.awaitsFinish() {
		// If the last member was cancelled or deleted, no worker need be up. A store that is read-only stays as it is.
		_ = e.settle(ctx, store.OutboxOf(group.topic()))
		g, err = e.existingGroup(ctx, group)
	}
	if err != nil {
		return Group{}, err
	}
	described := g.describe()
	if byState && g.closing != nil {
		described.SealedFinal = sealedPayloads(g.closing.Final)
	}
	unfinished := described.Unfinished()
	if !byState || unfinished == 0 {
		return described, nil
	}

	// Ready members can be millions, so they are what is left. The jobs move while they are counted.
	count := func(state store.State, most int) (n int, err error) {
		for members, err := range e.members(ctx, g.ref, g.members(state)) {
			if err != nil {
				return 0, err
			}
			n += len(members)
		}
		return min(n, most), nil
	}
	described.Running, err = count(store.Running, unfinished)
	if err != nil {
		return Group{}, err
	}
	described.Scheduled, err = count(store.Scheduled, unfinished-described.Running)
	described.Ready = unfinished - described.Running - described.Scheduled
	return described, err
}

// members yields pages of a group's members that match a filter. A page can be empty.
func (e *Engine) members(ctx context.Context, group GroupRef, filter store.Filter) iter.Seq2[[]store.Job, error] {
	wanted := map[string]string{enqueue.GroupEntry: group.Name}
	return func(yield func([]store.Job, error) bool) {
		for jobs, err := range store.Pages(ctx, e.store, filter) {
			var members []store.Job
			for i := range jobs {
				if enqueue.HasMeta(jobs[i].Meta, wanted) {
					members = append(members, jobs[i])
				}
			}
			if !yield(members, err) {
				return
			}
		}
	}
}

// Groups implements [Service].
func (e *Engine) Groups(ctx context.Context, filter GroupFilter) ([]Group, error) {
	topics := groupTopics
	if filter.Key != nil {
		topics += hash(*filter.Key)
	}
	after := ""
	if filter.After != nil {
		after = groupPrefix + filter.After.topic() + " \x7f"
	} else {
		// With no worker up, a new group is still only messages. A store that is read-only is listed without those.
		_ = e.catchUp(ctx, store.OutboxPrefix+topics)
	}

	var groups []Group
	for g, err := range e.groupsAfter(ctx, groupPrefix+topics, after) {
		if err != nil {
			return nil, fmt.Errorf("list groups: %w", err)
		}
		if g.exists() {
			groups = append(groups, g.describe())
		}
		if len(groups) == groupsPerPage {
			break
		}
	}
	return groups, nil
}

// groupsAfter yields the groups whose records' names begin with a prefix and sort after a name.
func (e *Engine) groupsAfter(ctx context.Context, prefix, after string) iter.Seq2[*groupState, error] {
	return func(yield func(*groupState, error) bool) {
		g := &groupState{}
		for record, err := range e.withPrefix(ctx, prefix, after) {
			if err == nil && len(g.records) > 0 && topicIn(record.Name) != topicIn(g.records[0].Name) {
				if !yield(g, nil) {
					return
				}
				g = &groupState{}
			}
			if err == nil {
				err = g.include(record)
			}
			if err != nil {
				yield(nil, err)
				return
			}
		}
		if len(g.records) > 0 {
			yield(g, nil)
		}
	}
}

// topicIn returns the topic in the name of a tally or a closing.
func topicIn(name string) string {
	topic, _, _ := strings.Cut(strings.TrimPrefix(name, groupPrefix), " ")
	return topic
}

// Endings implements [Service].
func (e *Engine) Endings(ctx context.Context, group GroupRef, after int64) ([]Ending, error) {
	if after == 0 {
		_ = e.catchUp(ctx, store.OutboxOf(group.topic())) // As for Groups.
		if _, err := e.existingGroup(ctx, group); err != nil {
			return nil, err
		}
	}
	filter := store.RecordFilter{Prefix: group.endingsPrefix(), After: group.endingName(after), Limit: store.MaxPage}
	page, err := e.store.Records(ctx, filter)
	if err != nil {
		return nil, err
	}
	endings := make([]Ending, len(page.Records))
	for i, record := range page.Records {
		endings[i], err = UnpackEnding(record.Value)
		if err != nil {
			return nil, err
		}
	}
	return endings, nil
}

// sealedPayloads leaves out the payloads that are plain, since a token may see a group but not its jobs.
func sealedPayloads(jobs []Job) []string {
	payloads := make([]string, len(jobs))
	for i := range jobs {
		if envelope.Is([]byte(jobs[i].Payload)) {
			payloads[i] = jobs[i].Payload
		}
	}
	return payloads
}
