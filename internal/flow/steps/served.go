package steps

import (
	"bytes"

	"github.com/weir/weir/internal/flow"
	"github.com/weir/weir/internal/store"
	"github.com/weir/weir/internal/store/valid"
)

// This file has what a server needs to tell the writes of a [Journal] from any others.

// IsRecord reports whether an attachment has a name that a worker writes. Signals and
// the endings of other jobs do not: those come from outside.
func IsRecord(attachment *store.Attachment) bool {
	s, isStep := parseStep(attachment.Name, stepPrefix)
	if isStep {
		return attachment.Name == s.recordName()
	}
	s, isVoid := parseStep(attachment.Name, voidPrefix)
	return isVoid && attachment.Name == s.voidName() && attachment.Post == nil
}

// IsTimeout reports whether a delivery times out a wait for a signal, and does nothing else.
func IsTimeout(d *store.Delivery) bool {
	s, isSignal := parseStep(d.Name, signalPrefix)
	isMark := bytes.Equal(d.Value, flow.Pack(signalHeader{TimedOut: true}, nil))
	return isSignal && d.Name == s.signalName() && isMark && d.Effect == store.NoEffect
}

// CallToken returns the token of the call that an attachment records, if it records one.
func CallToken(attachment *store.Attachment) (token string, isCall bool) {
	var h header
	_, err := flow.Unpack(attachment.Value, &h)
	return h.Token, err == nil && h.Type == Call && valid.Name("token", h.Token) == nil
}

// FailedReturn returns the attachment which tells a job that the child of its call could not be added.
func FailedReturn(token string, reason error) store.Attachment {
	ending := flow.Ending{State: store.Failed, Error: valid.ErrorText("it was not added: " + reason.Error())}
	return store.Attachment{Name: flow.ReturnName(token), Value: ending.Pack()}
}
