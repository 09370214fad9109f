package store

import (
	"strings"
	"time"
)

// Attachment is a named value that belongs to a job, such as the result of a step. It is written once: adding
// a name that the job already has changes nothing. It is deleted with its job.
type Attachment struct {
	Name  string    // UTF-8 with no control characters
	Value []byte    // opaque, never empty
	At    time.Time // when it was added; the store sets it, except in a restore

	// Post, unless it is nil, is written if and when the attachment is added by a report. The attachment does not keep it.
	Post *Post `cbor:",omitempty"`
}

// LastingPrefix begins the names of the attachments that a job keeps when it starts afresh. A job starts afresh when
// it is retried after it has succeeded, and by [RestartJob].
const LastingPrefix = "!"

// Lasts reports whether the attachment stays when its job starts afresh.
func (a *Attachment) Lasts() bool { return strings.HasPrefix(a.Name, LastingPrefix) }

// AttachmentPage is some of a job's attachments, in the order of their names' bytes. It has at most [MaxPage].
// A store may end it sooner to bound its size, and does so at the latest with the one that passes [MaxPageBytes].
type AttachmentPage struct {
	Now         time.Time // the store's time
	Attachments []Attachment
	More        bool // there may be more after the last
}

// Delivery adds an attachment to a job from outside, and can then move the job.
type Delivery struct {
	ID int64

	// Name and Value are those of the attachment. If Name is empty, there is none.
	Name  string
	Value []byte
	// Limit, unless it is 0, adds the attachment only if the job is unfinished and has fewer than this many.
	Limit int

	// Effect takes place whether or not the attachment is added.
	Effect Effect
	At     time.Time // for Unhold
	Error  string    // for Reject; valid UTF-8 with no NUL
}

// Effect is what a [Delivery] does to its job. It does nothing to a job for which it is not meant.
type Effect int

// The effects.
const (
	NoEffect Effect = iota
	// Wake applies [Job.Wake] to a parked job. On a running job it is remembered until the claim ends: if
	// that is by the verdict Park, the outcome's Delay counts as 0.
	Wake
	// Unhold applies [Job.Unhold] to a held job.
	Unhold
	// Reject applies [Job.Reject] to a held job.
	Reject
)

// Delivered answers a [Delivery].
type Delivered struct {
	State    State  // the job's state before the effect, or "" if there is no such job
	Added    bool   // the attachment was added
	Existing []byte // the value of the attachment that had the name already, or nil
	Count    int    // how many attachments the job has now
}
