package runs

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/store"
	"github.com/weir/weir/store/memory"
)

func inBubble(t *testing.T, f func(*testing.T, Config)) {
	synctest.Test(t, func(t *testing.T) {
		s := memory.New()
		defer func() { _ = s.Close() }()
		f(t, Config{Store: store.Of(s), Client: weir.New(s, nil), Name: "n", Kind: Kind([]string{"x"}), Say: t.Logf})
	})
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// begin begins a run, and adds the records.
func begin(t *testing.T, config Config, out io.Writer, payloads ...string) (*Run, *Tracker) {
	t.Helper()
	r, err := Begin(t.Context(), config)
	must(t, err)
	tracker := NewTracker(r, Output{Stdout: out, Stderr: out, InOrder: true})
	kind := weir.Define[json.RawMessage](config.Kind, weir.Queue(r.Name))
	for i, payload := range payloads {
		must(t, tracker.Add(t.Context(), []Record{{Line: i + 1, Spec: kind.Spec([]byte(payload))}}))
	}
	return r, tracker
}

// work runs the jobs as a process that has joined does. Each prints its payload a number of times.
func work(t *testing.T, config Config, times int) {
	t.Helper()
	handler := weir.HandleAny(func(ctx context.Context, job *weir.Run) error {
		capture := NewCapture(ctx, config.Client, job.Queue, func(err error) { t.Error(err) })
		_, _ = io.WriteString(capture.Stdout(), strings.Repeat(string(job.Payload), times))
		result, err := capture.Finish(false)
		return errors.Join(err, job.SetResult(result))
	})
	w := weir.Worker{Client: config.Client, Queues: []string{config.Name}, Handlers: []weir.Handler{handler}}
	must(t, w.Drain(t.Context()))
}

func collect(t *testing.T, tracker *Tracker) {
	t.Helper()
	time.Sleep(time.Second)
	must(t, tracker.Collect(t.Context()))
}

func TestAnOwnerThatWasTakenForDeadHarmsNothing(t *testing.T) {
	inBubble(t, func(t *testing.T, config Config) {
		silent, _ := begin(t, config, io.Discard, "1")
		var out strings.Builder
		_, tracker := begin(t, config, &out, "2")
		for _, err := range []error{silent.Release(t.Context()), silent.Remove(t.Context())} {
			if !errors.Is(err, ErrTakenOver) {
				t.Errorf("got %v, want ErrTakenOver", err)
			}
		}
		work(t, config, 1)
		collect(t, tracker)
		if out.String() != "2" {
			t.Errorf("the output is %q, want 2", &out)
		}
	})
}

func TestARunIsKeptForThirtyDays(t *testing.T) {
	for age, wantJobs := range map[time.Duration]int{keepFor - time.Hour: 1, keepFor + time.Hour: 0} {
		inBubble(t, func(t *testing.T, config Config) {
			r, _ := begin(t, config, io.Discard, "1")
			work(t, config, 1)
			must(t, r.Release(t.Context()))
			time.Sleep(age)
			work(t, config, 1) // A worker prunes.
			if _, tracker := begin(t, config, io.Discard, "1"); tracker.Reused != wantJobs {
				t.Errorf("after %v, %d jobs were reused, want %d", age, tracker.Reused, wantJobs)
			}
		})
	}
}

func TestALaterRunRemovesAnAbandonedOne(t *testing.T) {
	inBubble(t, func(t *testing.T, config Config) {
		abandoned, _ := begin(t, config, io.Discard, "1")
		time.Sleep(keepFor + time.Hour)
		config.Name = "other"
		begin(t, config, io.Discard)
		jobs, err := abandoned.list(t.Context(), store.Filter{})
		if err != nil || len(jobs) > 0 {
			t.Errorf("%d jobs are left (%v)", len(jobs), err)
		}
	})
}

func TestWhatOthersDoToAJobIsAFailure(t *testing.T) {
	inBubble(t, func(t *testing.T, config Config) {
		ctx := t.Context()
		r, tracker := begin(t, config, io.Discard, "1", "2", "3")
		must(t, errors.Join(config.Client.Cancel(ctx, 1), config.Client.Delete(ctx, 2)))
		work(t, config, partSize)
		must(t, r.deleteJobs(ctx, r.Name+outputSuffix))
		collect(t, tracker)

		var got []string
		for _, f := range tracker.Failures() {
			got = append(got, f.Reason)
		}
		want := "its job is cancelled; its job was deleted; the command succeeded, but " + errOutputLost.Error()
		if strings.Join(got, "; ") != want || tracker.Succeeded != 0 || !tracker.IsIdle() {
			t.Errorf("the failures are %q, and the counts %+v", got, tracker.Counts)
		}
		must(t, r.Release(ctx))
		if _, tracker := begin(t, config, io.Discard, "3"); tracker.Reused != 0 {
			t.Error("a job whose output is lost does not run again")
		}
	})
}

func TestARateLastsOnlyWhileItIsGiven(t *testing.T) {
	inBubble(t, func(t *testing.T, config Config) {
		for _, count := range []int{5, weir.NoLimit} {
			config.Rate.Count = max(0, count)
			r, _ := begin(t, config, io.Discard, "1")
			queues, err := config.Client.Stats(t.Context())
			must(t, errors.Join(err, r.Release(t.Context())))
			if got := queues[0].Settings.Rate.Count; got != count {
				t.Errorf("the rate is %d, want %d", got, count)
			}
		}
	})
}
