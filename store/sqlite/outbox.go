package sqlite

import (
	"fmt"
	"slices"

	"github.com/weir/weir/internal/store"
)

// This file writes messages. internal/store/outbox.go has the rules. A call only notes what happens to
// its jobs. At its end, a few statements look up the tags of all of them and write all the messages.

// outbox is what a call has yet to write.
type outbox struct {
	changes  []change         // of the jobs whose tags have not been looked up
	messages []message        // in order
	merged   map[mergeKey]int // the index of each message that can take more jobs
}

// change is something that has happened to a job. Its fields are those of a [store.Message].
type change struct {
	id     int64
	queue  string
	what   store.Change
	was    store.State
	output []byte
}

// message is a message, and the queue of its job.
type message struct {
	store.Message
	queue string
}

// mergeKey is what the jobs of a merged message have in common.
type mergeKey struct {
	queue string
	what  store.Change
	topic string
	data  string
	flags store.TagFlags
}

// report notes a change of a job, for the tags that ask for it.
func (t *txn) report(c change) {
	if t.mayHaveTags(c.id) {
		t.outbox.changes = append(t.outbox.changes, c)
	}
}

// reportMove reports a job that has just left the state was, if it has ended or been retried by that.
// It is not for successes.
func (t *txn) reportMove(j *store.Job, was store.State) {
	switch {
	case j.State.Final() && !was.Final():
		t.report(change{id: j.ID, queue: j.Queue, what: store.Change(j.State), output: []byte(j.Error)})
	case was.Final() && !j.State.Final():
		t.report(change{id: j.ID, queue: j.Queue, what: store.JobRetried, was: was})
	}
}

// notify adds the messages for a change of a job that has these tags.
func (t *txn) notify(c *change, tags []store.Tag) {
	isBare := c.what == store.JobAdded || (c.what == store.Change(store.Succeeded) && c.output == nil)
	for i := range tags {
		tag := &tags[i]
		if !tag.Flags.Wants(c.what) {
			continue
		}
		m := store.Message{
			Topic:  tag.Topic,
			Change: c.what,
			Was:    c.was,
			ID:     c.id,
			Count:  1,
			At:     t.now,
			Data:   tag.Data,
			Output: c.output,
		}
		if isBare && tag.Flags&store.Mergeable != 0 {
			t.outbox.merge(c.queue, &m, tag.Flags)
		} else {
			t.outbox.add(c.queue, &m)
		}
	}
}

// repeatEnding adds the message that a finished job would have caused, had it had the tag.
func (t *txn) repeatEnding(j *store.Job, tag *store.Tag) {
	what := store.Change(j.State)
	if !tag.Flags.Wants(what) {
		return
	}
	if j.State == store.Succeeded && j.Result == nil { // load leaves out results
		t.row("get_result", args{"id": j.ID}, &j.Result)
	}
	t.outbox.add(j.Queue, new(store.MessageOf(j, tag, what, "", t.now)))
}

// post adds a post that has come with an update of a claim, unless it is nil.
func (t *txn) post(ref store.ClaimRef, post *store.Post) {
	if post != nil {
		t.outbox.add(ref.Queue, new(post.Message(ref.ID, t.now)))
	}
}

func (o *outbox) add(queue string, m *store.Message) {
	o.messages = append(o.messages, message{Message: *m, queue: queue})
}

// merge counts the job of a message in an earlier one that is like it. If there is none, it adds the message.
func (o *outbox) merge(queue string, m *store.Message, flags store.TagFlags) {
	// Written out in the brackets, the key does not copy the data.
	if i, found := o.merged[mergeKey{queue, m.Change, m.Topic, string(m.Data), flags}]; found {
		earlier := &o.messages[i]
		earlier.ID = min(earlier.ID, m.ID)
		earlier.Count++
		return
	}
	if o.merged == nil {
		o.merged = map[mergeKey]int{}
	}
	o.merged[mergeKey{queue, m.Change, m.Topic, string(m.Data), flags}] = len(o.messages)
	o.add(queue, m)
}

// writeMessages writes the messages for all that the call has done so far.
func (t *txn) writeMessages() {
	t.saveTagRuns()
	t.notifyAll(t.outbox.changes)
	if len(t.outbox.messages) > 0 {
		rows := make([][]any, len(t.outbox.messages))
		for i := range t.outbox.messages {
			m := &t.outbox.messages[i]
			t.meta.lastMessage++
			name := fmt.Sprintf("%s%016x", store.OutboxOf(m.Topic), t.meta.lastMessage)
			rows[i] = []any{name, m.queue, m.Encode()}
		}
		t.insertRows("insert_messages", args{"version": store.MessageVersion}, rows)
	}
	t.outbox = outbox{}
}

// notifyAll looks up the tags of the jobs that have changed, and adds their messages.
// It asks by flag, so that a success does not read the tags that are only for failures.
func (t *txn) notifyAll(changes []change) {
	if len(changes) == 0 {
		return
	}
	ids := map[store.TagFlags][]int64{}
	for i := range changes {
		flag := flagFor(changes[i].what)
		ids[flag] = append(ids[flag], changes[i].id)
	}
	tags := map[store.TagFlags]map[int64][]store.Tag{}
	for flag := range ids {
		tags[flag] = t.tagsOf(ids[flag], flag)
	}
	for i := range changes {
		c := &changes[i]
		t.notify(c, tags[flagFor(c.what)][c.id])
	}
}

// flagFor returns the flag with which a tag asks for a change.
func flagFor(what store.Change) store.TagFlags {
	flags := []store.TagFlags{store.OnOpen, store.OnSuccess, store.OnOtherEnd}
	return flags[slices.IndexFunc(flags, func(flag store.TagFlags) bool { return flag.Wants(what) })]
}
