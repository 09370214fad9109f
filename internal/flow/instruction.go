package flow

import (
	"crypto/sha256"
	"encoding/hex"
	"time"

	"github.com/weir/weir/internal/store"
)

// instruction is the data of a tag or a post, as JSON. It says what to do about a message, and has one field set.
type instruction struct {
	Member  *GroupRef `json:"member,omitempty"`
	Finish  *GroupRef `json:"finish,omitempty"`
	Add     []Job     `json:"add,omitempty"`
	Label   string    `json:"label,omitzero"` // the name of its record
	Link    *link     `json:"link,omitempty"`
	Waiters []waiter  `json:"waiters,omitempty"`
	Parent  *Parent   `json:"parent,omitempty"`
	Child   *child    `json:"child,omitempty"`
}

// link says what a held job waits for.
type link struct {
	Key    string        `json:"key,omitzero"`
	After  []int64       `json:"after,omitempty"`
	Labels []string      `json:"labels,omitempty"`
	Call   string        `json:"call,omitzero"`
	Anyway bool          `json:"anyway,omitzero"`
	Delay  time.Duration `json:"delay,omitzero"`
	At     time.Time     `json:"at,omitzero"`
}

const onEnd = store.OnSuccess | store.OnOtherEnd

func (i *instruction) tag(topic string, flags store.TagFlags) store.Tag {
	return store.Tag{Topic: topic, Data: encode(i), Flags: flags}
}

// The first letter of a topic says what its messages are for, and the hash of a key follows. So topics hold no
// key, and one tenant's flood of messages does not hold up another's.
const (
	groupTopics = "g" // all that bears on whether one group is done; the hash of its name comes last
	labelTopics = "k" // these sort before the links that need them
	linkTopics  = "l"
	otherTopics = "m"
)

const hashLength = 24

// ownerOf returns the part of a topic that all of one key's topics of that sort have in common.
func ownerOf(topic string) string { return topic[:min(len(topic), 1+hashLength)] }

func hash(text string) string {
	sum := sha256.Sum256([]byte(text))
	return hex.EncodeToString(sum[:hashLength/2])
}

// topicOf returns the topic for the jobs that follow from a job. While they have yet to be added,
// the job's group is not done.
func topicOf(key, group string) string {
	if group == "" {
		return otherTopics + hash(key)
	}
	return GroupRef{Key: key, Name: group}.topic()
}
