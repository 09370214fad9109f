package bench_test

import (
	"context"
	"errors"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/cli/bench"
	"github.com/weir/weir/store/memory"
)

// play plays a scene in simulated time, so that its figures do not depend on the machine.
func play(t *testing.T, st bench.Stage, scene bench.Scene) (figures bench.Figures) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		var err error
		figures, err = st.Play(t.Context(), memory.New(), scene)
		if err != nil {
			t.Fatal(err)
		}
	})
	return figures
}

func expectBetween(t *testing.T, what string, got, low, high float64) {
	t.Helper()
	if got < low || got > high {
		t.Errorf("%s is %.3f, want from %v to %v", what, got, low, high)
	}
}

func TestScenesInAFIFOQueue(t *testing.T) {
	shares := map[string]float64{"slow": 0.01, "kinds": 0.1, "weight": 0.01}
	for _, scene := range bench.Scenes() {
		t.Run(scene.Name, func(t *testing.T) {
			f := play(t, bench.Stage{Workers: 2, Concurrency: 5, Duration: 10 * time.Second, FIFO: true}, scene)
			expectBetween(t, "the busy share", f.Busy, 0.99, 1)
			if want := shares[scene.Name]; want > 0 {
				expectBetween(t, "B's share", *f.Share, 0.8*want, 1.2*want)
			}
			if strings.HasPrefix(scene.Name, "hang") && (f.Waits.Sent == 0 || f.Waits.Started > 0 || f.Waits.P90Seconds != nil) {
				t.Errorf("got %+v, want jobs of which none has started", f.Waits)
			}
		})
	}
}

func TestScenesWithWeir(t *testing.T) {
	shares := map[string]float64{"slow": 0.5, "kinds": 0.5, "weight": 0.75}
	leastBusy := map[string]float64{"slow": 0.8, "kinds": 0.8, "one-key": 0.99, "lone": 0.75}
	for _, scene := range bench.Scenes() {
		t.Run(scene.Name, func(t *testing.T) {
			f := play(t, bench.Stage{Workers: 1, Concurrency: 20, Duration: 10 * time.Second}, scene)
			expectBetween(t, "the busy share", f.Busy, leastBusy[scene.Name], 1)
			if want := shares[scene.Name]; want > 0 {
				expectBetween(t, "B's share", *f.Share, want-0.05, want+0.05)
			}
			if strings.HasPrefix(scene.Name, "hang") && (f.Waits.Started != f.Waits.Sent || *f.Waits.P90Seconds > 0.1) {
				t.Errorf("got %+v, want every job to start soon", f.Waits)
			}
		})
	}
}

func TestScenesLeaveNoJobsOrSettings(t *testing.T) {
	for _, scene := range bench.Scenes() {
		for timeout, want := range map[time.Duration]error{time.Hour: nil, time.Second / 2: context.DeadlineExceeded} {
			synctest.Test(t, func(t *testing.T) {
				s := memory.New()
				ctx, cancel := context.WithTimeout(t.Context(), timeout)
				defer cancel()
				st := bench.Stage{Workers: 1, Concurrency: 2, Duration: time.Second, Remove: true}
				if _, err := st.Play(ctx, s, scene); !errors.Is(err, want) {
					t.Errorf("%s: got %v, want %v", scene.Name, err, want)
				}
				if jobs := jobsOf(t, s); len(jobs) > 0 {
					t.Errorf("%s: %d jobs are left", scene.Name, len(jobs))
				}
				q := weir.New(s, nil)
				queues, _ := q.Stats(t.Context())
				for _, queue := range queues {
					if key, err := q.Key(t.Context(), queue.Name, "B"); err != nil || key.InForce.Weight != 1 {
						t.Errorf("%s: got %+v, %v, want a weight of 1", scene.Name, key, err)
					}
				}
			})
		}
	}
}
