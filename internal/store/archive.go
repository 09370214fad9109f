package store

import (
	"bytes"
	"fmt"
	"slices"
)

// IDsFollow asks [Store.Restore] for the ids that it gives to its jobs. If the value of its record ends with this
// text, the store appends a space and an id in decimal for each job. So the ids are as durable as the jobs.
const IDsFollow = "\nids:"

// WantsIDs reports whether the record's value ends with [IDsFollow].
func (r *Record) WantsIDs() bool { return bytes.HasSuffix(r.Value, []byte(IDsFollow)) }

// ListIDs appends ids to the record's value, if that asks for them.
func (r *Record) ListIDs(ids []int64) {
	if !r.WantsIDs() {
		return
	}
	r.Value = slices.Clone(r.Value)
	for _, id := range ids {
		r.Value = fmt.Appendf(r.Value, " %d", id)
	}
}

// ArchivedJob is a job for [Store.Restore] to add, with its state and history. The job must
// be waiting or finished, and have no Predecessor and no Seq. A ready job goes to the back
// of its lane. A waiting job that has a sequence joins it: see [Job.JoinSequence].
//
// The jobs of one call must have rising ids. They keep these ids if the store has one
// partition and has not reached the first id yet. Otherwise they get new ids. Caps on
// backlogs do not apply to them.
type ArchivedJob struct {
	Job
	History []Event
	// Named makes this the latest job of its unique name, unless an unfinished job holds the
	// name. One call may set it on at most one job for each name.
	Named bool

	// Attachments have distinct names. The job's Attached is ignored.
	Attachments []Attachment `cbor:",omitempty"`
	// Tags are as in a [Spec].
	Tags []Tag `cbor:"-"`
}

// Usual reports whether the job is on the usual path from ready to succeeded, with nothing
// else to record about it. Stores keep such jobs more compactly.
func (a *ArchivedJob) Usual() bool {
	onPath := a.State == Ready || a.State == Succeeded
	untroubled := a.Failures() == 0 && a.Stalls == 0 && !a.Suspect && a.Error == ""
	untimed := a.RunAt.Equal(a.CreatedAt) && a.ExpiresAt.IsZero()
	unreported := len(a.History) == 0 && len(a.Progress) == 0 && len(a.Checkpoint) == 0
	plain := a.Sequence == "" && !a.Urgent && len(a.Attachments) == 0 && len(a.Tags) == 0
	return onPath && untroubled && untimed && unreported && plain
}

// Failures returns how many of the job's attempts failed. Stores keep this rather than Spent.
func (a *ArchivedJob) Failures() int {
	if a.State == Succeeded {
		return a.Spent - 1
	}
	return a.Spent
}
