package relay

import (
	"bytes"
	"encoding/json"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/flow/steps"
	"github.com/weir/weir/internal/store/valid"
)

// These types hold parts of a [JobUpdate] that are decoded later, so that a fault in one fails only its own job.
type (
	// StepList is an array of [StepRequest].
	StepList struct{ json.RawMessage }
	// NewJob is a value: a job to add, in the form that the server's other routes take.
	NewJob struct{ json.RawMessage }
	// NewJobs is a value: an array of jobs to add.
	NewJobs struct{ json.RawMessage }
)

// StepRequest is a step that a handler has come to, or a question about its job.
type StepRequest struct {
	Type    string          `json:"type" enum:"step,sleep,receive,call,history,dependencies"`
	Name    string          `json:"name,omitempty" doc:"For all but history and dependencies."`
	Local   bool            `json:"local,omitempty" doc:"The step is only to be counted: it is in the history, or its function has failed."`
	Result  json.RawMessage `json:"result,omitempty" doc:"For step: what its function has returned."`
	Ran     float64         `json:"ran_seconds,omitempty" doc:"For step: how long its function took."`
	Seconds float64         `json:"seconds,omitempty" doc:"For sleep, its length. For receive, its timeout, or 0 for none."`
	Job     NewJob          `json:"job,omitzero" doc:"For call: the child."`
}

// The values of [StepRequest.Type] that are not a [steps.Type].
const (
	askHistory      = "history"
	askDependencies = "dependencies"
)

// StepAnswers answers all the steps of one [JobUpdate].
type StepAnswers struct {
	Claim   string       `json:"claim"`
	Journal string       `json:"journal" doc:"For the job's later steps, and for its outcome."`
	Answers []StepAnswer `json:"answers" doc:"One for each step, in the same order."`
}

// StepAnswer says what has become of a [StepRequest].
type StepAnswer struct {
	Status       string          `json:"status" enum:"done,waiting,timed_out,failed"`
	Result       json.RawMessage `json:"result,omitempty" doc:"The signal's value, the child's result, or the result that an earlier try has recorded for the step."`
	Error        string          `json:"error,omitempty"`
	Permanent    bool            `json:"permanent,omitempty" doc:"If the handler fails with this error, that is not to be retried."`
	Child        *weir.Ending    `json:"child,omitempty" doc:"For a call whose child has not succeeded."`
	History      []PastStep      `json:"history,omitempty"`
	Dependencies []weir.Ending   `json:"dependencies,omitempty"`
}

// PastStep is a step that is over, and has succeeded.
type PastStep struct {
	Type   string          `json:"type" enum:"step,sleep,receive,call"`
	Name   string          `json:"name"`
	Result json.RawMessage `json:"result,omitempty"`
}

// maxStepRequests leaves room for questions beside the most steps that a job can have.
const maxStepRequests = 2 * steps.MaxSteps

// decode returns the requests. It stops at the first that is too many, so a long list takes little memory.
func (l StepList) decode() (requests []StepRequest, err error) {
	if l.RawMessage == nil || string(l.RawMessage) == "null" {
		return nil, nil
	}
	d := json.NewDecoder(bytes.NewReader(l.RawMessage))
	d.DisallowUnknownFields()
	if token, _ := d.Token(); token != json.Delim('[') { // The text is valid JSON.
		return nil, valid.Errorf("steps", "it must be an array")
	}
	for d.More() {
		if len(requests) == maxStepRequests {
			return nil, valid.Errorf("steps", "a job can have at most %d; split the work over several jobs", steps.MaxSteps)
		}
		var request StepRequest
		if err := d.Decode(&request); err != nil {
			return nil, valid.Errorf("steps", "%.200v", err)
		}
		requests = append(requests, request)
	}
	return requests, nil
}
