package store

import (
	"bytes"
	"fmt"
	"strings"
	"time"
)

// The outbox lets code in Go act exactly once on what happens to a job. A job can have tags. When it changes in
// a way that one of its tags asks for, the store writes a message in the same atomic step.
//
// A message is an internal record in the partition of its job. So it is read with [Store.Records], and it is
// acknowledged by a swap that deletes it, together with whatever follows from it.
//
//   - Its name is [OutboxOf] its topic, followed by printable ASCII of the store's choosing. No name is used
//     twice. The names of one job's messages under one topic sort in the order in which they were written.
//   - Its Queue is that of its job, its Version is [MessageVersion], and it is never due.
//   - Its value is what [Message.Encode] returns.
//
// Programs of format 1 write no messages. So callers use the outbox only in a store that locks those out.

// OutboxPrefix begins the name of every message.
const OutboxPrefix = InternalPrefix + "outbox "

// OutboxOf returns what the names of a topic's messages begin with.
func OutboxOf(topic string) string { return OutboxPrefix + topic + " " }

// MessageVersion is the version of every message's record.
const MessageVersion = 1

// Tag asks for messages about a job. It lasts as long as the job.
type Tag struct {
	Topic string // from 1 to 64 ASCII letters and digits
	Data  []byte // opaque, never empty; it is copied into each message
	Flags TagFlags
}

// Equal reports whether two tags are the same in every field.
func (t *Tag) Equal(other *Tag) bool {
	return t.Topic == other.Topic && t.Flags == other.Flags && bytes.Equal(t.Data, other.Data)
}

// TagFlags says which changes a tag asks for, and how. The values are part of the stored formats.
type TagFlags uint8

// The flags of a tag.
const (
	// OnOpen asks for [JobAdded] and [JobRetried].
	OnOpen TagFlags = 1 << iota
	// OnSuccess asks for a message when the job succeeds. After [Store.Complete] that may wait until the claim ends.
	OnSuccess
	// OnOtherEnd asks for a message when the job ends in any other final state, and for [JobDeleted].
	OnOtherEnd
	// Mergeable lets the store write one message for several jobs of a queue that have this same tag, if all of
	// them were added, or all of them succeeded with no result.
	Mergeable
	// HoldOnRetry makes the job held when it is retried after it has finished: see [Never].
	HoldOnRetry
)

// Change is what a message reports. Besides the constants below, the name of each final [State] is the change
// of a job that ends in that state.
type Change string

// The changes that are not named after a state.
const (
	JobAdded   Change = "added"   // the job was added, or was restored unfinished; a job that is skipped is not
	JobRetried Change = "retried" // the job was retried after it had finished
	JobDeleted Change = "deleted" // the job was deleted before it had finished
	Posted     Change = "posted"  // see [Post]
)

// Wants reports whether a tag with these flags asks for a change.
func (f TagFlags) Wants(change Change) bool {
	switch change {
	case JobAdded, JobRetried:
		return f&OnOpen != 0
	case Change(Succeeded):
		return f&OnSuccess != 0
	default:
		return f&OnOtherEnd != 0
	}
}

// Post is a message that a worker has the store write along with one of its updates.
type Post struct {
	Topic string // as for a [Tag]
	Data  []byte // opaque, never empty
}

// Subscription gives a tag to a job that exists already.
type Subscription struct {
	ID int64
	Tag
}

// Message says that something has happened to a job.
type Message struct {
	Topic  string
	Change Change
	Was    State // for [JobRetried], the state in which the job had finished
	ID     int64 // the job's id; in a merged message, the lowest
	Count  int   // how many jobs the message is about
	At     time.Time
	Data   []byte // that of the tag or the post
	// Output is the result of a job that has succeeded, and the error of one that has ended in another state.
	Output []byte
}

// MessageOf returns the message for a tag of a job that has just changed. was is the job's earlier state.
func MessageOf(j *Job, tag *Tag, change Change, was State, now time.Time) Message {
	m := Message{Topic: tag.Topic, Change: change, ID: j.ID, Count: 1, At: now, Data: tag.Data}
	switch change {
	case JobAdded, JobDeleted:
	case JobRetried:
		m.Was = was
	case Change(Succeeded):
		m.Output = j.Result
	default:
		m.Output = []byte(j.Error)
	}
	return m
}

// Message returns the message for a post that comes with an update of a job.
func (p *Post) Message(id int64, now time.Time) Message {
	return Message{Topic: p.Topic, Change: Posted, ID: id, Count: 1, At: now, Data: p.Data}
}

// noState stands for an empty [Message.Was] in a record.
const noState = "-"

// Encode returns the value of the message's record. That is one line of text, followed by Data and Output.
// The line has Change, Was or "-", ID, Count, At in Unix microseconds, and the length of Data, separated by spaces.
func (m *Message) Encode() []byte {
	was := string(m.Was)
	if was == "" {
		was = noState
	}
	line := fmt.Appendf(nil, "%s %s %d %d %d %d\n", m.Change, was, m.ID, m.Count, m.At.UnixMicro(), len(m.Data))
	return append(append(line, m.Data...), m.Output...)
}

// ReadMessage returns the message in a record. It shares memory with the record's value.
func ReadMessage(r *Record) (Message, error) {
	var m Message
	var at int64
	var size int
	line, rest, _ := bytes.Cut(r.Value, []byte("\n"))
	_, err := fmt.Sscan(string(line), &m.Change, &m.Was, &m.ID, &m.Count, &at, &size)
	if err != nil || size < 0 || size > len(rest) {
		return Message{}, fmt.Errorf("the message %q is damaged", r.Name)
	}
	if m.Was == noState {
		m.Was = ""
	}
	m.Topic, _, _ = strings.Cut(strings.TrimPrefix(r.Name, OutboxPrefix), " ")
	m.At = time.UnixMicro(at).UTC()
	m.Data = rest[:size]
	if size < len(rest) {
		m.Output = rest[size:]
	}
	return m, nil
}
