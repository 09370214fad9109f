package redis

import (
	"context"
	"slices"
	"strings"

	"github.com/weir/weir/internal/store"
)

// This file sends tags and posts to the scripts. lua/lib/tag.lua stores tags, and lua/lib/outbox.lua writes messages.

func (e *engine) Subscribe(ctx context.Context, subscriptions []store.Subscription) ([]bool, error) {
	requests := make([]jobRequest, len(subscriptions))
	for i := range subscriptions {
		s := &subscriptions[i]
		requests[i] = jobRequest{id: s.ID, packed: appendTag(nil, &s.Tag)}
	}
	return answerEach(ctx, e, "subscribe", requests, (*reply).bool)
}

func appendTag(b []byte, tag *store.Tag) []byte {
	b = append(b, byte(tag.Flags))
	b = appendName(b, tag.Topic)
	return appendSized(b, tag.Data)
}

// packTags packs the tags that ask about successes apart from the others.
func packTags(tags []store.Tag) (successTags, otherTags []byte) {
	for i := range tags {
		if tags[i].Flags&store.OnSuccess != 0 {
			successTags = appendTag(successTags, &tags[i])
		} else {
			otherTags = appendTag(otherTags, &tags[i])
		}
	}
	return successTags, otherTags
}

// tagRun is a range of the jobs of a call that have the same queue and the same tags.
type tagRun struct {
	first, last int // indexes among the jobs of the call
	queue       string
	tags        []store.Tag
}

// tagRuns has the tags of a call's jobs, in order.
type tagRuns []tagRun

// add records the tags of the job at an index.
func (r *tagRuns) add(index int, spec *store.Spec) {
	if len(*r) > 0 {
		run := &(*r)[len(*r)-1]
		if run.last == index-1 && run.queue == spec.Queue && equalTags(run.tags, spec.Tags) {
			run.last = index
			return
		}
	}
	*r = append(*r, tagRun{first: index, last: index, queue: spec.Queue, tags: spec.Tags})
}

func equalTags(a, b []store.Tag) bool {
	return slices.EqualFunc(a, b, func(x, y store.Tag) bool { return x.Equal(&y) })
}

// addTo adds the arguments that store_tags in lua/lib/add.lua reads.
func (r *tagRuns) addTo(c *call) {
	c.add(len(*r))
	for _, run := range *r {
		successTags, otherTags := packTags(run.tags)
		c.add(run.queue, run.first, run.last, successTags, otherTags)
	}
}

// packPost returns what Outbox.post in lua/lib/outbox.lua reads, or nil if there is no post.
func packPost(post *store.Post) []byte {
	if post == nil {
		return nil
	}
	return append(appendName(nil, post.Topic), post.Data...)
}

// postSize returns the size of a post's data, or 0 if there is no post.
func postSize(post *store.Post) int {
	if post == nil {
		return 0
	}
	return len(post.Data)
}

func acknowledgesMessage(s store.Swap) bool {
	return s.Value == nil && s.Old != 0 && strings.HasPrefix(s.Name, store.OutboxPrefix)
}
