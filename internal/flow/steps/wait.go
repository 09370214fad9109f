package steps

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/weir/weir/internal/flow"
	"github.com/weir/weir/internal/store"
	"github.com/weir/weir/internal/store/valid"
)

var (
	// ErrParked means that a wait is not over.
	ErrParked = errors.New("the job must wait; return this error from the handler, as it is or wrapped with %w")
	// ErrNoSignal means that a wait for a signal has timed out.
	ErrNoSignal = errors.New("no signal came in time")
)

// Sleep returns nil once d has passed since the first run that came to this step, and ErrParked until then.
func (j *Journal) Sleep(ctx context.Context, name string, d time.Duration) error {
	s, recorded, err := j.begin(ctx, store.Tx{}, name, Sleep)
	var until time.Time
	if err == nil {
		until, _, err = j.startTimer(ctx, s, recorded, header{Type: Sleep, For: max(0, d)})
	}
	if err == nil && time.Now().Before(until) {
		err = j.wait(until)
	}
	if err != nil {
		return fmt.Errorf("sleep %q: %w", name, err)
	}
	return nil
}

// startTimer records a wait, unless an earlier run has. It returns when the wait runs out, by this machine's
// clock and never too early, and how long the wait is in all.
func (j *Journal) startTimer(
	ctx context.Context, s step, recorded *record, h header,
) (until time.Time, length time.Duration, err error) {
	if recorded != nil {
		j.mu.Lock()
		defer j.mu.Unlock()
		// If the store's clock has gone back, the wait is still no longer than it was meant to be.
		left := min(recorded.For, recorded.at.Add(recorded.For).Sub(j.storeTime))
		return j.localTime.Add(left), recorded.For, nil
	}
	h.For = min(h.For, valid.MaxDuration)
	attachment, err := j.attachmentFor(s, h, nil)
	if err == nil {
		err = j.save(ctx, attachment)
	}
	return time.Now().Add(h.For), h.For, err
}

// wait notes that the job is to be parked until a time, or with no limit if that is zero. It returns ErrParked.
func (j *Journal) wait(until time.Time) error {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.isWaiting = true
	if j.wakeAt.IsZero() || (!until.IsZero() && until.Before(j.wakeAt)) {
		j.wakeAt = until
	}
	return ErrParked
}

func (j *Journal) failWait(s step) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.failedWaits = append(j.failedWaits, s)
}

// Receive returns the value of the signal with a name. Until that comes it returns ErrParked, and
// after the timeout ErrNoSignal. A timeout of 0 is none, and one below 0 has passed already.
func (j *Journal) Receive(ctx context.Context, name string, timeout time.Duration) ([]byte, error) {
	value, err := j.receive(ctx, name, timeout)
	if err != nil {
		return nil, fmt.Errorf("receive %q: %w", name, err)
	}
	return value, nil
}

func (j *Journal) receive(ctx context.Context, name string, timeout time.Duration) ([]byte, error) {
	s, recorded, err := j.begin(ctx, store.Tx{}, name, Receive)
	if err != nil {
		return nil, err
	}
	until, timeout, err := j.startTimer(ctx, s, recorded, header{Type: Receive, For: timeout})
	if err != nil {
		return nil, err
	}
	signal := j.lookUp(s.signalName())
	switch {
	case signal != nil:
	case timeout == 0:
		return nil, j.wait(time.Time{})
	case time.Now().Before(until):
		return nil, j.wait(until)
	default:
		signal, err = j.timeOut(ctx, s)
		if err != nil {
			return nil, err
		}
	}

	var h signalHeader
	value, err := flow.Unpack(signal, &h)
	if err == nil && h.TimedOut {
		j.failWait(s)
		return nil, ErrNoSignal
	}
	return value, err
}

// timeOut takes the place of a signal, so that one which comes later is refused rather than lost.
// It returns what is then in that place.
func (j *Journal) timeOut(ctx context.Context, s step) ([]byte, error) {
	mark := flow.Pack(signalHeader{TimedOut: true}, nil)
	answers, err := j.store.Deliver(store.Apart(ctx), []store.Delivery{{ID: j.job.ID, Name: s.signalName(), Value: mark}})
	switch {
	case err != nil:
		return nil, err
	case answers[0].Existing != nil:
		return answers[0].Existing, nil
	default:
		return mark, nil
	}
}

// Call adds a child job, once, and returns ErrParked until that has ended. Then it returns how.
func (j *Journal) Call(ctx context.Context, name string, child *store.Spec) (flow.Ending, error) {
	ending, err := j.call(ctx, name, child)
	if err != nil {
		return ending, fmt.Errorf("call %q: %w", name, err)
	}
	return ending, nil
}

func (j *Journal) call(ctx context.Context, name string, child *store.Spec) (flow.Ending, error) {
	s, recorded, err := j.begin(ctx, store.Tx{}, name, Call)
	switch {
	case err != nil:
		return flow.Ending{}, err
	case recorded == nil:
		return flow.Ending{}, j.addChild(ctx, s, child)
	}
	returned := j.lookUp(flow.ReturnName(recorded.Token))
	if returned == nil {
		return flow.Ending{}, j.wait(time.Time{})
	}

	ending, err := flow.UnpackEnding(returned)
	ending.Key = recorded.Key
	if ending.Abandoned { // This job was cancelled, and has been retried.
		j.recorder.Attach(voidOf(s))
		s.round++
		return flow.Ending{}, j.addChild(ctx, s, child)
	}
	if ending.ID == 0 { // An import restores an ending before it knows the child's new id.
		ending.ID, _ = strconv.ParseInt(string(j.lookUp(flow.ChildName(recorded.Token))), 10, 64)
	}
	if ending.State != store.Succeeded {
		j.failWait(s)
	}
	return ending, err
}

// addChild records a call and, in the same atomic step, the post that adds its child. It then returns ErrParked.
func (j *Journal) addChild(ctx context.Context, s step, child *store.Spec) error {
	if child.Unique.Name != "" {
		return misuse("a child cannot have a unique name, since it must not be skipped; it is added only once anyway")
	}
	token := rand.Text()
	post, err := flow.Call(&j.job.Body, flow.Parent{ID: j.job.ID, Token: token}, child)
	if err != nil {
		return MisuseError{err}
	}
	h := header{Type: Call, Token: token}
	if child.Key != j.job.Key {
		h.Key = &child.Key
	}
	attachment, err := j.attachmentFor(s, h, nil)
	if err != nil {
		return err
	}
	attachment.Post = post
	if err := j.save(ctx, attachment); err != nil {
		return err
	}
	return j.wait(time.Time{})
}
