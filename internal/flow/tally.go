package flow

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/weir/weir/internal/store"
)

// tally counts the members that a group has in one partition.
type tally struct {
	GroupRef
	Counts
	FirstID   int64     `json:"first_id"`
	Queues    []string  `json:"queues"`
	CreatedAt time.Time `json:"created_at"`
	// Import is set if the group has been imported: see [Restorer].
	Import importProgress `json:"import,omitzero"`
}

// count applies a member's message, and reports whether it was one.
//
// A job that is retried after its group has been forgotten joins whichever group now has that name. It cannot
// be left out, since its success may be merged with those of the members.
func (t *tally) count(m *message) (isMember bool) {
	wasCounted := m.Change == store.JobRetried && m.ID >= t.FirstID && *t.of(m.Was) > 0
	switch {
	case wasCounted:
		*t.of(m.Was)--
	case m.Change == store.JobAdded, m.Change == store.JobRetried:
		if t.Total == 0 {
			t.FirstID = m.ID
			t.CreatedAt = m.At
		}
		t.FirstID = min(t.FirstID, m.ID)
		t.Total += m.Count
		if !slices.Contains(t.Queues, m.record.Queue) {
			t.Queues = append(t.Queues, m.record.Queue)
		}
	case t.Unfinished() == 0: // Its tenant is being erased.
		return false
	default:
		*t.of(endingOf(&m.Message).State) += min(m.Count, t.Unfinished())
	}
	return true
}

// counting is the work of counting a page of members' messages.
type counting struct {
	*round
	stored   map[string]store.Record // the tallies, closings and endings that the messages bear on
	changed  map[string]store.Record // the new values of some of those; nil deletes one
	groups   map[GroupRef]*groupState
	toCancel map[GroupRef]int64 // the lowest id among the members that have joined a cancelled group
}

// advanceGroups counts members, and then finishes the groups that may be done.
func (r *round) advanceGroups(ctx context.Context, messages []*message) error {
	members := slices.DeleteFunc(slices.Clone(messages), func(m *message) bool { return m.Member == nil })
	requests, err := r.countMembers(ctx, members)
	if err != nil {
		return err
	}
	for _, m := range messages {
		if m.Finish != nil {
			requests = append(requests, m)
		}
	}
	return r.finishGroups(ctx, requests)
}

// countMembers applies members' messages to their groups. Where it leaves a tally of a closed group with no
// unfinished member, it also writes a message that asks to finish the group. It returns those messages.
func (r *round) countMembers(ctx context.Context, messages []*message) (requests []*message, err error) {
	c := counting{
		round:    r,
		changed:  map[string]store.Record{},
		groups:   map[GroupRef]*groupState{},
		toCancel: map[GroupRef]int64{},
	}
	if err := c.read(ctx, messages); err != nil {
		return nil, err
	}
	var swaps []store.Swap
	for _, m := range messages {
		c.count(m)
		swaps = append(swaps, m.acknowledgement())
	}
	for group, firstID := range c.toCancel {
		if err := r.cancelMembers(ctx, c.groups[group], firstID); err != nil {
			return nil, err
		}
	}

	for _, g := range c.groups {
		for name, t := range g.tallies {
			if _, isChanged := c.changed[name]; !isChanged {
				continue
			}
			c.put(name, t.Queues[0], encode(t))
			if g.closing == nil || t.Unfinished() > 0 {
				continue
			}
			record := newMessage(g.ref.topic(), t.Queues[0], instruction{Finish: &g.ref}, r.now)
			swaps = append(swaps, store.Swap{Record: record})
			requests = append(requests, &message{instruction: instruction{Finish: &g.ref}, record: &record})
		}
	}
	for _, record := range c.changed {
		if record.Value != nil || record.Version != 0 {
			swaps = append(swaps, record.Next())
		}
	}
	return requests, r.commit(ctx, swaps, nil)
}

// read reads the records that messages bear on.
func (c *counting) read(ctx context.Context, messages []*message) (err error) {
	groupOf := map[string]*groupState{} // by the name of a tally or a closing
	var names []string
	for _, m := range messages {
		group := *m.Member
		if c.groups[group] == nil {
			c.groups[group] = &groupState{ref: group}
			groupOf[group.closeName(store.PartitionOf(c.store, ""))] = c.groups[group]
		}
		groupOf[c.tallyNameFor(m)] = c.groups[group]
		if m.Change == store.JobRetried || keepsEnding(m) {
			names = append(names, group.endingName(m.ID))
		}
	}
	for name := range groupOf {
		names = append(names, name)
	}
	c.stored, _, err = store.ReadRecords(ctx, c.store, names)
	if err != nil {
		return fmt.Errorf("read groups: %w", err)
	}
	for name, g := range groupOf {
		if record, exists := c.stored[name]; exists {
			if err := g.include(record); err != nil {
				return fmt.Errorf("%v: %w", g.ref, err)
			}
		}
	}
	return nil
}

func (e *Engine) tallyNameFor(m *message) string {
	return m.Member.tallyName(store.PartitionOf(e.store, m.record.Queue))
}

// keepsEnding reports whether a member's message is an ending that its group keeps.
func keepsEnding(m *message) bool {
	isOpening := m.Change == store.JobAdded || m.Change == store.JobRetried
	return !isOpening && (m.Change != store.Change(store.Succeeded) || m.Output != nil)
}

func (c *counting) count(m *message) {
	g := c.groups[*m.Member]
	name := c.tallyNameFor(m)
	if g.isDone() || !g.tallyNamed(name).count(m) {
		return
	}
	c.put(name, m.record.Queue, nil) // Its value is encoded once, at the end.
	switch {
	case m.Change == store.JobRetried:
		c.put(g.ref.endingName(m.ID), m.record.Queue, nil)
	case keepsEnding(m):
		c.put(g.ref.endingName(m.ID), m.record.Queue, endingOf(&m.Message).Pack())
	case m.Change == store.JobAdded && g.closing != nil && !g.closing.CancelledAt.IsZero():
		c.toCancel[g.ref] = min(m.ID, cmp.Or(c.toCancel[g.ref], m.ID))
	}
}

// put changes a record. If it is new, it goes into the partition of a queue.
func (c *counting) put(name, queue string, value []byte) {
	record, exists := c.stored[name]
	if !exists {
		record = store.Record{Name: name, Queue: queue}
	}
	record.Value = value
	c.changed[name] = record
}
