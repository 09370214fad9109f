package store

import (
	"cmp"
	"slices"
	"time"
)

// Step is one of a worker's updates (a start, a report or an outcome), in the flat form
// that stores written in SQL or Lua take.
type Step struct {
	// Verb is "start", "report", a verdict in lower case, or "step aside" for a snooze
	// with [Outcome.LosePlace].
	Verb string
	ClaimRef
	// LastID equals ID, unless the step is the success of all the jobs from ID to LastID.
	LastID      int64
	Took, Delay time.Duration
	Data        []byte // the result, the error or the progress
	Checkpoint  []byte

	Attachments []Attachment // of a report
	Post        *Post        // of a success
}

var verdictVerbs = map[Verdict]string{
	Succeed:   "succeed",
	Fail:      "fail",
	Retry:     "retry",
	Snooze:    "snooze",
	SnoozeKey: "snooze key",
	Interrupt: "interrupt",
	Release:   "release",
	Expire:    "expire",
	Park:      "park",
}

// Steps returns the request's starts, reports, successes and other outcomes, in that order.
// Successes of consecutive jobs share a step where they can. stride is the difference
// between consecutive ids.
func (r *Request) Steps(stride int64) (steps []Step) {
	for _, start := range r.Starts {
		steps = append(steps, Step{Verb: "start", ClaimRef: start, LastID: start.ID})
	}
	for _, report := range r.Reports {
		steps = append(steps, Step{
			Verb:       "report",
			ClaimRef:   report.ClaimRef,
			LastID:     report.ID,
			Data:       report.Progress,
			Checkpoint: report.Checkpoint,

			Attachments: report.Attachments,
		})
	}

	successes := make([]*Outcome, 0, len(r.Outcomes))
	var others []Step
	for i := range r.Outcomes {
		o := &r.Outcomes[i]
		if o.Verdict == Succeed {
			successes = append(successes, o)
		} else {
			others = append(others, o.step([]byte(o.Error)))
		}
	}
	steps = appendSuccesses(steps, successes, stride)
	return append(steps, others...)
}

// appendSuccesses sorts the successes and appends their steps. Consecutive jobs share a
// step if one exchange claimed them, they took equally long, and they have no result or post.
func appendSuccesses(steps []Step, successes []*Outcome, stride int64) []Step {
	slices.SortFunc(successes, func(a, b *Outcome) int {
		if a.Queue != b.Queue {
			return cmp.Compare(a.Queue, b.Queue)
		}
		return cmp.Compare(a.ID, b.ID)
	})
	var last *Outcome
	for _, o := range successes {
		consecutive := last != nil && o.ID == last.ID+stride && o.Token == last.Token && o.Queue == last.Queue
		if consecutive && o.Took() == last.Took() && o.isBare() && last.isBare() {
			steps[len(steps)-1].LastID = o.ID
		} else {
			steps = append(steps, o.step(o.Result))
		}
		last = o
	}
	return steps
}

func (o *Outcome) isBare() bool { return o.Result == nil && o.Post == nil }

func (o *Outcome) step(data []byte) Step {
	verb := verdictVerbs[o.Verdict]
	if o.Verdict == Snooze && o.LosePlace {
		verb = "step aside"
	}
	return Step{Verb: verb, ClaimRef: o.ClaimRef, LastID: o.ID, Took: o.Took(), Delay: o.Delay, Data: data, Post: o.Post}
}
