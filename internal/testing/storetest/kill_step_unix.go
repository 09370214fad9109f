//go:build unix

package storetest

import (
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/weir/weir"
)

// This file has the case in which many jobs take steps, sleep and get a signal, while their workers are killed.

var stepNames = []string{"a", "b", "c", "d", "e"}

// stepPlayer is the handler of a worker process. All processes append
// to one file of evidence, which so has the order in which things happened.
type stepPlayer struct{ evidence io.Writer }

// handle gives the job a result, which is what its steps and its signal have returned.
func (p stepPlayer) handle(ctx context.Context, j *job) error {
	var values []int32
	var signal int64
	for _, name := range stepNames {
		value, err := weir.Step(ctx, name, func(ctx context.Context) (int32, error) {
			fmt.Fprintln(p.evidence, "ran", j.ID, name, 0)
			return rand.Int32(), work(ctx, rand.N(10*time.Millisecond))
		})
		if err != nil {
			return err
		}
		fmt.Fprintln(p.evidence, "returned", j.ID, name, value)
		values = append(values, value)

		switch name {
		case "b":
			err = weir.Sleep(ctx, "sleep", 100*time.Millisecond)
		case "c":
			signal, err = weir.Receive[int64](ctx, "signal", 0)
			if err != nil {
				fmt.Fprintln(p.evidence, "waited", j.ID, "signal", 0)
			}
		}
		if err != nil {
			return err
		}
	}
	return j.SetResult(fmt.Sprint(values, signal))
}

func stepsThroughKills(h *processHarness) {
	const rounds, perRound = 100, 100
	path := filepath.Join(h.TempDir(), "evidence")
	h.ok(os.WriteFile(path, nil, 0o600))
	f := h.startFleet(role{Evidence: path})

	// The signals' delays vary, so that they come before the wait, while the job runs, and while it is parked.
	f.play(rounds, func() {
		specs := make([]weir.Spec, perRound)
		for i := range specs {
			specs[i] = anywhere("", weir.Key(fmt.Sprint("tenant ", i%7)))
		}
		receipts, err := h.client.Enqueue(h.ctx, specs...)
		h.ok(err)
		for _, r := range receipts {
			f.soon(func() error { return h.client.Signal(h.ctx, r.ID, "signal", -r.ID) })
		}
	})

	e := h.readEvidence(path)
	jobs, stalls := 0, 0
	for job, err := range h.client.List(h.ctx, weir.Filter{}) {
		h.ok(err)
		var values []int32
		for _, name := range stepNames {
			values = append(values, e.returned[jobStep{job.ID, name}])
		}
		h.equal(fmt.Sprint("the result of job ", job.ID), string(job.Result), fmt.Sprintf(`"%v %d"`, values, -job.ID))
		jobs++
		stalls += job.Stalls
	}
	h.equal("jobs", jobs, rounds*perRound)
	h.between("jobs that had to wait for their signal", len(e.waited), 1, jobs-1)
	h.Logf("%d jobs, with %d stalls; %d waited for their signal; %d runs of steps were cut short before Step returned",
		jobs, stalls, len(e.waited), e.runs-len(e.returned))
}

type jobStep struct {
	id   int64
	name string
}

// stepEvidence is what the workers have written down.
type stepEvidence struct {
	runs     int
	returned map[jobStep]int32
	waited   map[int64]bool
}

// readEvidence checks that no step has run, or returned another value, once it had returned.
func (h *harness) readEvidence(path string) stepEvidence {
	data, err := os.ReadFile(path)
	h.ok(err)
	e := stepEvidence{returned: map[jobStep]int32{}, waited: map[int64]bool{}}
	for line := range strings.Lines(string(data)) {
		var what string
		var step jobStep
		var value int32
		_, err := fmt.Sscanln(line, &what, &step.id, &step.name, &value)
		h.ok(err)
		first, hasReturned := e.returned[step]
		switch {
		case hasReturned && (what == "ran" || value != first):
			h.Fatalf("after step %s of job %d had returned %d: %s", step.name, step.id, first, line)
		case what == "ran":
			e.runs++
		case what == "returned":
			e.returned[step] = value
		default:
			e.waited[step.id] = true
		}
	}
	return e
}
