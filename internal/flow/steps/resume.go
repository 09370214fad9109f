package steps

import (
	"context"
	"slices"
	"time"

	"github.com/weir/weir/internal/store"
)

// This file lets one run use a series of journals, as it must on a server that keeps nothing between requests.

// State is what a journal knows of its run and cannot read from the store. It leaves out the names that the run
// has used, so whoever carries it must refuse a name that comes twice. It is encoded by the names of its fields.
type State struct {
	Steps       int // how many the run has begun
	Attachments int // how many the job has, as far as the run knows
	ResultBytes int
	IsWaiting   bool
	WakeAt      int64 // in Unix microseconds, or 0
	FailedWaits []FailedWait
}

// FailedWait names one round of a wait that has failed.
type FailedWait struct {
	Name  string
	Round int
}

// Resume makes a new journal go on from the state of an earlier one.
func (j *Journal) Resume(state *State) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.earlierSteps = state.Steps
	j.unread = state.Attachments
	j.resultBytes = state.ResultBytes
	j.isWaiting = state.IsWaiting
	if state.WakeAt != 0 {
		j.wakeAt = time.UnixMicro(state.WakeAt)
	}
	for _, wait := range state.FailedWaits {
		j.failedWaits = append(j.failedWaits, step{name: wait.Name, round: wait.Round})
	}
}

// State returns what [Journal.Resume] needs.
func (j *Journal) State() *State {
	j.mu.Lock()
	defer j.mu.Unlock()
	state := &State{
		Steps:       j.earlierSteps + len(j.used),
		Attachments: j.unread + len(j.attachments),
		ResultBytes: j.resultBytes,
		IsWaiting:   j.isWaiting,
	}
	if !j.wakeAt.IsZero() {
		state.WakeAt = j.wakeAt.UnixMicro() + 1 // It must not be early.
	}
	for _, s := range j.failedWaits {
		state.FailedWaits = append(state.FailedWaits, FailedWait{Name: s.name, Round: s.round})
	}
	return state
}

// Pass counts a step that has needed nothing of the journal: its result is in the history, or its function has failed.
func (j *Journal) Pass(name string, t Type) error {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.use(name, t)
}

// Record is [Journal.Step] for a function that has run elsewhere, and has returned result and err.
func (j *Journal) Record(
	ctx context.Context, name string, took time.Duration, result []byte, err error,
) ([]byte, error) {
	return j.timedStep(ctx, store.Tx{}, name, func() ([]byte, time.Duration, error) { return result, took, err })
}

// History returns the job's steps that are over and have succeeded. Such a step gives the same in every run.
func (j *Journal) History(ctx context.Context) ([]Step, error) {
	if err := j.load(ctx, store.Tx{}); err != nil {
		return nil, err
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	all, _ := Describe(j.attachments, j.storeTime)
	return slices.DeleteFunc(all, func(s Step) bool { return s.FinishedAt.IsZero() || s.Error != "" }), nil
}
