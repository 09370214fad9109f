package main

import (
	"context"
	"io"
	"math"
	"os"
	"strings"
	"sync"
	"testing"

	"github.com/weir/weir/internal/bench"
)

func TestMain(m *testing.M) {
	if len(os.Args) == 2 && os.Args[1] == workerCommand {
		main()
	}
	m.Run()
}

// The workloads mostly sleep at this scale, so they all run at once.
func TestEveryWorkloadFillsItsRows(t *testing.T) {
	var all sync.WaitGroup
	for _, w := range workloads {
		all.Go(func() { t.Run(w.name, func(t *testing.T) { checkWorkload(t, w) }) })
	}
	all.Wait()
}

func checkWorkload(t *testing.T, w workload) {
	o := options{rounds: 1, scale: 0.005, dir: t.TempDir()}
	rows := w.rows(onSQLite)
	if err := runTrials(t.Context(), trialsOf(rows), o, t.Output()); err != nil {
		t.Fatal(err)
	}
	var report strings.Builder
	writeReport(&report, onSQLite, rows, o)
	for _, r := range rows {
		for _, s := range append(r.theirs, r.ours) {
			v := s.values()
			if len(v) != 1 || !(v[0] > 0 || v[0] == 0 && r.unit == percent) || math.IsInf(v[0], 0) {
				t.Errorf("%s: %s has the figures %v", r.title, s.trial.system.name, v)
			}
		}
		if _, known := r.met(); known != (r.target != target{}) {
			t.Errorf("%s: the target %+v was not judged", r.title, r.target)
		}
		if !strings.Contains(report.String(), "| "+r.title+" |") {
			t.Errorf("the report lacks %q:\n%s", r.title, &report)
		}
	}
	if left, _ := os.ReadDir(o.dir); len(left) > 0 {
		t.Errorf("left behind: %v", left)
	}
}

// cheat drops a job from each batch, and runs each of the others twice.
type cheat struct{ queue }

func (c cheat) Add(ctx context.Context, jobs ...bench.Job) error {
	return c.queue.Add(ctx, jobs[1:]...)
}

func (c cheat) Work(ctx context.Context, w bench.Work) error {
	run := w.Run
	w.Run = func(job bench.Job) { run(job); run(job) }
	return c.queue.Work(ctx, w)
}

func TestAWrongCountFailsTheTrial(t *testing.T) {
	cheating := &system{open: func(ctx context.Context, dir string) (queue, error) {
		q, err := weirSQLite.open(ctx, dir)
		return cheat{q}, err
	}}
	for want, m := range map[string]measure{
		"10 jobs were added, but the store has 9": bulkEnqueue(1),
		"10 jobs had 18 runs":                     drain(1, false),
	} {
		trial := trial{system: cheating, measure: m, size: 10, slots: 1}
		if _, err := trial.run(t.Context(), t.TempDir(), io.Discard, ""); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestSelectWorkloads(t *testing.T) {
	for list, want := range map[string]int{"all": len(workloads), "default": len(workloads) - 1, "drain,backlog": 2, "drain,drian": 0, "": 0} {
		if got, err := selectWorkloads(list); len(got) != want || (err != nil) != (want == 0) {
			t.Errorf("%q selected %d workloads (%v), want %d", list, len(got), err, want)
		}
	}
}
