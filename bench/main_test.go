package main

import (
	"context"
	"errors"
	"io"
	"math"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/weir/weir/internal/cli/bench"
	"github.com/weir/weir/internal/testing/testserver"
)

func TestMain(m *testing.M) {
	if len(os.Args) == 2 && os.Args[1] == workerCommand {
		main()
	}
	m.Run()
}

// Most workloads mainly sleep at this scale, so they run at the same time. The heavy
// ones would starve them of CPU, and run one after another.
func TestEveryWorkloadFillsItsRows(t *testing.T) {
	var light sync.WaitGroup
	run := func(w workload) {
		t.Run(w.name, func(t *testing.T) { checkWorkloads(t, onSQLite, t.TempDir(), w) })
	}
	for _, w := range onSQLite.workloads {
		if !heavy(w) {
			light.Go(func() { run(w) })
		}
	}
	light.Wait()
	if testing.Short() {
		return // the rest is for scripts/test --long
	}
	for _, w := range onSQLite.workloads {
		if heavy(w) {
			run(w)
		}
	}
}

func heavy(w workload) bool {
	return w.long || slices.Contains([]string{"pages", "watched", "fleet", "kinds", "steps"}, w.name)
}

// Each trial starts a server, so this takes only what calls on the peers in a new way.
func TestWorkloadsOnServers(t *testing.T) {
	if testing.Short() {
		t.Skip("it is for scripts/test --long")
	}
	for names, l := range map[string]lineup{"floor,single,steady,lateness,wal,snapshot,steps": onPostgres, "drain,floor,bulk,steady,lateness,crash,memory,scripts": onRedis} {
		t.Run(l.name, func(t *testing.T) {
			t.Parallel()
			dir, err := os.MkdirTemp("", "weir-bench-") // a server's user must be able to reach it
			if err = errors.Join(err, os.Chmod(dir, 0o755)); err != nil {
				t.Fatal(err)
			}
			defer func() { _ = os.RemoveAll(dir) }()
			if err := nodePeers(); err != nil {
				t.Log("leaving out the peers that run in Node:", err)
				l.peers = slices.DeleteFunc(slices.Clone(l.peers), func(s *system) bool { return s == graphile || s == bullMQ })
			}
			_, err = l.prepare(options{dir: dir})
			testserver.Require(t, err)
			selected, _ := selectLineups(l.name, names)
			checkWorkloads(t, l, dir, selected[0].workloads...)
		})
	}
}

var nodePeers = sync.OnceValue(installNodePeers)

func TestEveryTargetHasARow(t *testing.T) {
	for _, l := range lineups {
		for title := range l.targets {
			if !slices.ContainsFunc(l.rows(l.workloads...), func(r row) bool { return r.title == title }) {
				t.Errorf("%s has no row %q", l.name, title)
			}
		}
	}
}

func checkWorkloads(t *testing.T, l lineup, dir string, workloads ...workload) {
	o := options{rounds: 1, scale: 0.005, dir: dir}
	rows := l.rows(workloads...)
	testserver.Require(t, runTrials(t.Context(), trialsOf(rows), o, t.Output())) // the bridge needs a Redis on any store
	var report strings.Builder
	writeReport(&report, l, "", 0, rows, o)
	for _, r := range rows {
		for _, s := range append(r.theirs, r.ours) {
			v := s.values()
			if len(v) != 1 || !(v[0] > 0 || v[0] == 0 && r.unit == percent || v[0] < 0 && s.trial.system == asynqRedis) || math.IsInf(v[0], 0) {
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
	cheating := &system{newStore: newDirectory, open: func(ctx context.Context, dir string) (queue, error) {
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

func TestPeersNamesOnlyWorkloads(t *testing.T) {
	for _, name := range compared {
		if _, err := selectLineups("all", name); err != nil {
			t.Error(err)
		}
	}
}

func TestSelectWorkloads(t *testing.T) {
	workloads := onSQLite.workloads
	for list, want := range map[string]int{"all": len(workloads), "default": len(workloads) - 6, "drain,backlog": 2, "peers,idle": 12, "drain,drian": 0, "": 0} {
		selected, err := selectLineups("sqlite", list)
		var got []workload
		if len(selected) > 0 {
			got = selected[0].workloads
		}
		if len(got) != want || (err != nil) != (want == 0) {
			t.Errorf("%q selected %d workloads (%v), want %d", list, len(got), err, want)
		}
	}
}
