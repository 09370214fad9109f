package steps

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"strconv"
	"strings"

	"github.com/weir/weir/internal/bulk"
	"github.com/weir/weir/internal/flow"
	"github.com/weir/weir/internal/store"
	"github.com/weir/weir/internal/store/valid"
)

// Signaller is a store that sends signals on behalf of a user who may not make deliveries.
type Signaller interface {
	Signal(ctx context.Context, id int64, name string, value []byte) error
}

// Signal gives a job a signal, and wakes it. Sending the same signal again does nothing.
func Signal(ctx context.Context, s store.Store, id int64, name string, value []byte) error {
	if err := cmp.Or(valid.Name("signal name", name), valid.Value("signal", value, MaxSignal)); err != nil {
		return err
	}
	if signaller, ok := s.(Signaller); ok {
		return signaller.Signal(ctx, id, name, value)
	}
	signal := flow.Pack(signalHeader{}, value)
	for wait := (step{name: name, round: 1}); ; {
		delivery := store.Delivery{ID: id, Name: wait.signalName(), Value: signal, Limit: maxAttachments, Effect: store.Wake}
		answers, err := s.Deliver(ctx, []store.Delivery{delivery})
		if err != nil {
			return err
		}
		if answer := answers[0]; answer.State.Final() || !isTimeout(answer.Existing) {
			return refusal(&answer, signal)
		}

		attachments, _, err := flow.ReadAttachments(ctx, s, id)
		if err != nil {
			return err
		}
		current := currentRound(attachments, name) // After a manual retry, the job waits anew.
		if current == wait {
			return fmt.Errorf("%w: its wait for this signal has timed out", bulk.ErrWrongState)
		}
		wait = current
	}
}

// ReadSignal returns the value of the signal that a job has under a name, or nil.
func ReadSignal(ctx context.Context, s store.Store, id int64, name string) ([]byte, error) {
	attachments, _, err := flow.ReadAttachments(ctx, s, id)
	signal := attachments[currentRound(attachments, name).signalName()].Value
	if err != nil || signal == nil {
		return nil, err
	}
	return flow.Unpack(signal, &signalHeader{})
}

func isTimeout(signal []byte) bool {
	var h signalHeader
	_, err := flow.Unpack(signal, &h)
	return err == nil && h.TimedOut
}

// refusal says why a signal was not taken, or returns nil if it was.
func refusal(answer *store.Delivered, signal []byte) error {
	switch {
	case answer.State == "":
		return store.ErrNotFound
	case answer.State.Final():
		return fmt.Errorf("%w: it has ended, and is %s", bulk.ErrWrongState, answer.State)
	case answer.Added, bytes.Equal(answer.Existing, signal):
		return nil
	case answer.Existing != nil:
		return fmt.Errorf("%w: it has had a signal of this name already, with another value", bulk.ErrWrongState)
	default:
		return fmt.Errorf("%w: it has too many signals", bulk.ErrWrongState)
	}
}

// parseStep is the inverse of the methods that name a step's attachments.
func parseStep(attachmentName, prefix string) (s step, isOne bool) {
	rest, hasPrefix := strings.CutPrefix(attachmentName, prefix)
	number, name, _ := strings.Cut(rest, " ")
	round, err := strconv.Atoi(number)
	return step{name: name, round: round}, hasPrefix && err == nil
}
