package memory

import (
	"bytes"
	"context"
	"fmt"
	"slices"

	"github.com/weir/weir/internal/store"
)

// This file has the tags of jobs, and writes their messages. internal/store/outbox.go has the rules.

func (e *engine) Subscribe(ctx context.Context, subscriptions []store.Subscription) ([]bool, error) {
	found := make([]bool, len(subscriptions))
	err := e.atomically(ctx, func() error {
		for i, s := range subscriptions {
			j := e.jobs[s.ID]
			found[i] = j != nil
			switch {
			case j == nil:
			case j.State.Final():
				e.reportTo(j, &s.Tag, store.Change(j.State), "")
			default:
				j.addTags(s.Tag)
			}
		}
		return nil
	})
	return found, err
}

// addTags gives a job those of the tags that it does not have yet.
func (j *job) addTags(tags ...store.Tag) {
	for _, tag := range tags {
		if !slices.ContainsFunc(j.tags, func(other store.Tag) bool { return other.Equal(&tag) }) {
			tag.Data = bytes.Clone(tag.Data)
			j.tags = append(j.tags, tag)
		}
	}
}

func (j *job) hasTag(flag store.TagFlags) bool {
	return slices.ContainsFunc(j.tags, func(tag store.Tag) bool { return tag.Flags&flag != 0 })
}

// report writes the messages for a change of a job, whose earlier state is was.
func (e *engine) report(j *job, change store.Change, was store.State) {
	for i := range j.tags {
		e.reportTo(j, &j.tags[i], change, was)
	}
}

func (e *engine) reportTo(j *job, tag *store.Tag, change store.Change, was store.State) {
	if tag.Flags.Wants(change) {
		e.writeMessage(j.Queue, store.MessageOf(&j.Job, tag, change, was, e.now))
	}
}

// post writes a post that has come with an update of a job, unless it is nil.
func (e *engine) post(j *job, post *store.Post) {
	if post != nil {
		e.writeMessage(j.Queue, post.Message(j.ID, e.now))
	}
}

func (e *engine) writeMessage(queue string, m store.Message) {
	e.lastMessage++
	e.records.ReplaceOrInsert(&store.Record{
		Name:    fmt.Sprintf("%s%016x", store.OutboxOf(m.Topic), e.lastMessage),
		Queue:   queue,
		Version: store.MessageVersion,
		Value:   m.Encode(),
	})
}
