package flow

import (
	"cmp"
	"context"
	"strings"

	"github.com/weir/weir/internal/enqueue"
	"github.com/weir/weir/internal/store"
	"github.com/weir/weir/internal/store/valid"
)

// This file has what a server and its clients need to know to check a call before an [Engine] gets it.

// HasLinks reports whether any of the jobs has links. Unlike [IsLinked], it is exact.
func HasLinks(jobs []store.Spec) bool {
	for i := range jobs {
		if !IsLinked(&jobs[i].Body) {
			continue
		}
		entries := enqueue.Entries(jobs[i].Meta)
		if entries[enqueue.GroupEntry] != "" || entries[enqueue.FlowEntry] != "" {
			return true
		}
	}
	return false
}

// CheckLinks makes those checks of [Service.Admit] that need no store.
func CheckLinks(jobs []store.Spec) (isAnyLinked bool, err error) {
	_, isAnyLinked, err = awaitedBy(jobs)
	return isAnyLinked, err
}

// Check refuses a job that no client would have made. It does not look at the job's links.
func (j *Job) Check(maxPayload int) error {
	spec := j.Spec()
	return cmp.Or(valid.Specs([]store.Spec{spec}, maxPayload), valid.Depth("payload", spec.Payload))
}

// IsOfKey reports whether a post has a topic that [Then] could have given it for a job of a key.
func IsOfKey(post *store.Post, key string) bool {
	return post.Topic == topicOf(key, "") || strings.HasPrefix(post.Topic, groupTopics+hash(key))
}

// IsAwaitedEnding reports whether an attachment is a copy of how a job that was waited for has ended.
func IsAwaitedEnding(attachment *store.Attachment) bool {
	return strings.HasPrefix(attachment.Name, endedPrefix)
}

// GroupQueues is the queues of a group's jobs. It has none if there is no such group.
type GroupQueues struct {
	Members []string
	Final   []string
}

// QueuesOf returns the queues that a group has had members in, and those of its final jobs.
func QueuesOf(ctx context.Context, s store.Store, group GroupRef) (queues GroupQueues, err error) {
	g, err := (&Engine{store: s}).currentGroup(ctx, group)
	if err != nil {
		return queues, err
	}
	queues.Members = g.members().Queues
	if g.closing != nil {
		for _, job := range g.closing.Final {
			queues.Final = append(queues.Final, job.Queue)
		}
	}
	return queues, nil
}
