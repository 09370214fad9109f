// Package steps lets a handler record what it has done, and wait without a slot.
//
// All of a job's steps are attachments, which are written once. A handler that runs again finds them by name:
//
//	step ROUND NAME     a [header], and the result of a step that has run
//	signal ROUND NAME   the signal for a wait, or the mark that the wait has timed out, whichever came first
//	void ROUND NAME     says that the step is to be tried afresh, in the next round
//	child TOKEN         the id of the job that a call has added; package flow writes it
//	return TOKEN        how that job has ended; package flow writes it
//
// A step begins in round 1. A wait that fails stays failed, so that a handler which deals with that takes the same
// path in every run. Only if the job then fails for good is the wait made void, for the sake of a manual retry.
package steps

import (
	"fmt"
	"time"

	"github.com/weir/weir/internal/flow"
)

// The limits of one job.
const (
	MaxSteps  = 1000     // of all types together
	MaxBytes  = 16 << 20 // the results of its steps together
	MaxSignal = 64 << 10 // the value of one signal

	// A signal is refused once its job has this many attachments. That leaves room for 1,000 signals
	// beside the most that steps and dependencies can take.
	maxAttachments = 5000
)

// Type says what a step does.
type Type string

// The types of step.
const (
	Run     Type = "step"
	Sleep   Type = "sleep"
	Receive Type = "receive"
	Call    Type = "call"
)

// header describes a step. It is part of the stored formats.
type header struct {
	Type  Type          `json:"type"`
	Order int           `json:"order"`          // how many attachments the job had before, as far as its worker knew
	Took  time.Duration `json:"took,omitzero"`  // for Run
	For   time.Duration `json:"for,omitzero"`   // for Sleep and Receive; 0 is no limit on a Receive
	Token string        `json:"token,omitzero"` // for Call
}

// signalHeader describes what has ended a wait for a signal.
type signalHeader struct {
	TimedOut bool `json:"timed_out,omitzero"`
}

// step names one round of a step.
type step struct {
	name  string
	round int
}

const (
	stepPrefix   = "step "
	signalPrefix = "signal "
	voidPrefix   = "void "
)

func (s step) recordName() string { return fmt.Sprintf("%s%d %s", stepPrefix, s.round, s.name) }
func (s step) signalName() string { return fmt.Sprintf("%s%d %s", signalPrefix, s.round, s.name) }
func (s step) voidName() string   { return fmt.Sprintf("%s%d %s", voidPrefix, s.round, s.name) }

// currentRound returns the first round of a step that is not void.
func currentRound(attachments flow.Attachments, name string) step {
	s := step{name: name, round: 1}
	for attachments[s.voidName()].Value != nil {
		s.round++
	}
	return s
}
