package steps

import (
	"cmp"
	"slices"
	"strconv"
	"time"

	"github.com/weir/weir/internal/flow"
	"github.com/weir/weir/internal/store"
)

// Step describes a step for people. A zero time means "not yet" or "never".
type Step struct {
	Name       string
	Type       Type
	StartedAt  time.Time
	FinishedAt time.Time
	Until      time.Time // when a sleep ends, or a wait for a signal times out
	Child      int64
	Result     []byte
	Key        *string // as in a [flow.Ending]
	Error      string

	order int
}

// Describe returns a job's steps in the order in which they were recorded, and the names of
// the signals that it has yet to ask for.
func Describe(attachments flow.Attachments, now time.Time) (steps []Step, signals []string) {
	for name, attachment := range attachments {
		if s, isSignal := parseStep(name, signalPrefix); isSignal && attachments[s.recordName()].Value == nil {
			signals = append(signals, s.name)
		}
		s, isStep := parseStep(name, stepPrefix)
		if !isStep {
			continue
		}
		next := step{name: s.name, round: s.round + 1}
		if attachments[next.recordName()].Value == nil {
			steps = append(steps, describe(attachments, s, &attachment, now))
		}
	}
	slices.SortFunc(steps, func(a, b Step) int { return cmp.Or(a.order-b.order, cmp.Compare(a.Name, b.Name)) })
	slices.Sort(signals)
	return steps, signals
}

func describe(attachments flow.Attachments, s step, recorded *store.Attachment, now time.Time) Step {
	var h header
	result, err := flow.Unpack(recorded.Value, &h)
	d := Step{Name: s.name, Type: h.Type, StartedAt: recorded.At.Add(-h.Took), Key: h.Key, order: h.Order}
	if h.Type == Sleep || h.For != 0 {
		d.Until = recorded.At.Add(h.For)
	}
	switch {
	case err != nil:
		d.Error = err.Error()
	case h.Type == Run:
		d.FinishedAt = recorded.At
		d.Result = result
	case h.Type == Sleep && !d.Until.After(now):
		d.FinishedAt = d.Until
	case h.Type == Receive:
		d.addSignal(attachments[s.signalName()])
	case h.Type == Call:
		d.Child, _ = strconv.ParseInt(string(attachments[flow.ChildName(h.Token)].Value), 10, 64) // 0 if there is none yet
		d.addReturn(attachments[flow.ReturnName(h.Token)])
	}
	return d
}

func (d *Step) addSignal(signal store.Attachment) {
	var h signalHeader
	value, err := flow.Unpack(signal.Value, &h)
	if err != nil {
		return
	}
	d.FinishedAt = signal.At
	if signal.At.Before(d.StartedAt) {
		d.FinishedAt = d.StartedAt
	}
	d.Result = value
	if h.TimedOut {
		d.Error = ErrNoSignal.Error()
	}
}

func (d *Step) addReturn(returned store.Attachment) {
	ending, err := flow.UnpackEnding(returned.Value)
	if err != nil {
		return
	}
	d.FinishedAt = returned.At
	d.Child = cmp.Or(ending.ID, d.Child)
	d.Result = ending.Result
	if ending.State != store.Succeeded {
		d.Error = ending.String()
	}
}
