package steps

import (
	"cmp"
	"slices"

	"github.com/weir/weir/internal/flow"
	"github.com/weir/weir/internal/store"
	"github.com/weir/weir/internal/store/valid"
)

// Check refuses an attachment from an export that no handler or signal could have written.
// If the attachment records a call, it returns the call's token.
func Check(name string, value []byte) (token string, err error) {
	if s, isStep := parseStep(name, stepPrefix); isStep && s.recordName() == name {
		var h header
		_, err := flow.Unpack(value, &h)
		isKnown := slices.Contains([]Type{Run, Sleep, Receive, Call}, h.Type)
		if err != nil || !isKnown || (h.Type == Call) != (h.Token != "") {
			return "", valid.Errorf("step", "the record of %.40q is damaged", s.name)
		}
		return h.Token, cmp.Or(s.check(), valid.Key("token", h.Token))
	}
	if s, isSignal := parseStep(name, signalPrefix); isSignal && s.signalName() == name {
		if _, err := flow.Unpack(value, &signalHeader{}); err != nil {
			return "", valid.Errorf("signal", "the record of %.40q is damaged", s.name)
		}
		return "", s.check()
	}
	if s, isVoid := parseStep(name, "void "); isVoid && s.voidName() == name {
		return "", s.check()
	}
	return "", valid.Errorf("step", "%.40q names no record of a step or a signal", name)
}

func (s step) check() error {
	return cmp.Or(valid.Name("step name", s.name), valid.Range("step's round", s.round, 1, valid.MaxLimit))
}

// IsSignal reports whether an attachment's name is that of a signal.
func IsSignal(name string) bool {
	_, isSignal := parseStep(name, signalPrefix)
	return isSignal
}

// IsRun reports whether an attachment is the record of a step of type [Run].
func IsRun(a store.Attachment) bool {
	var h header
	_, isStep := parseStep(a.Name, stepPrefix)
	_, err := flow.Unpack(a.Value, &h)
	return isStep && err == nil && h.Type == Run
}
