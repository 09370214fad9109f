package postgres

import (
	"context"

	"github.com/weir/weir/internal/store"
)

func (e *engine) Subscribe(ctx context.Context, subscriptions []store.Subscription) (found []bool, err error) {
	var ids []int64
	var topics []string
	var flags []int32
	var data [][]byte
	for _, s := range subscriptions {
		ids = append(ids, s.ID)
		topics = append(topics, s.Topic)
		flags = append(flags, int32(s.Flags))
		data = append(data, s.Data)
	}
	subscribe := call("subscribe", version(), e.now(), ids, topics, flags, data)
	if err := e.change(ctx, e.poolFor(ctx, false), subscribe, &found); err != nil {
		return nil, err
	}
	return found, nil
}

// tagging is a weir.tagging. It has a tag once for each run of consecutive jobs that have the tag and are of one queue.
type tagging struct {
	topics              []string
	flags               []int32
	data                [][]byte
	firstJobs, lastJobs []int32

	jobs  int32          // how many have been added
	queue string         // that of the latest job
	runs  map[tagKey]int // the latest run of each tag since the queue last changed
}

// tagKey is a [store.Tag] that can be compared.
type tagKey struct {
	topic, data string
	flags       store.TagFlags
}

// addJob adds the tags of a call's next job. It must be called for every job.
func (t *tagging) addJob(queue string, tags []store.Tag) {
	t.jobs++
	if queue != t.queue {
		t.queue = queue
		t.runs = nil
	}
	for _, tag := range tags {
		run, found := t.runs[tagKey{topic: tag.Topic, data: string(tag.Data), flags: tag.Flags}]
		if found && t.lastJobs[run] >= t.jobs-1 {
			t.lastJobs[run] = t.jobs
		} else {
			t.startRun(tag)
		}
	}
}

func (t *tagging) startRun(tag store.Tag) {
	if t.runs == nil {
		t.runs = map[tagKey]int{}
	}
	t.runs[tagKey{topic: tag.Topic, data: string(tag.Data), flags: tag.Flags}] = len(t.topics)
	t.topics = append(t.topics, tag.Topic)
	t.flags = append(t.flags, int32(tag.Flags))
	t.data = append(t.data, tag.Data)
	t.firstJobs = append(t.firstJobs, t.jobs)
	t.lastJobs = append(t.lastJobs, t.jobs)
}

// args returns the arguments of weir.new_tagging.
func (t *tagging) args() []any { return []any{t.topics, t.flags, t.data, t.firstJobs, t.lastJobs} }

// postColumns returns the fields of a post. The topic is empty if there is no post.
func postColumns(post *store.Post) (topic string, data []byte) {
	if post == nil {
		return "", nil
	}
	return post.Topic, post.Data
}
