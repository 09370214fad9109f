//go:build unix

package release

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weir/weir/internal/store"
	"github.com/weir/weir/internal/testing/storetest/live"
)

func (s *site) journal(name string) []string {
	text, err := os.ReadFile(filepath.Join(s.dir, name))
	if !errors.Is(err, fs.ErrNotExist) {
		check(err)
	}
	return slices.Collect(strings.Lines(string(text)))
}

func (s *site) startWorker(b build, name string) *process {
	s.Helper()
	p := s.start(b, "work", "starts", name)
	s.awaitWork(name)
	return p
}

// awaitWork waits until each of some workers has started another job.
func (s *site) awaitWork(names ...string) {
	s.Helper()
	before := len(s.journal("starts"))
	for _, name := range names {
		live.Await(s.T, name+" starts a job", func() bool {
			return slices.ContainsFunc(s.journal("starts")[before:], func(line string) bool { return strings.HasSuffix(line, " "+name+"\n") })
		})
	}
}

// addLongJob returns the id of a job of an hour, once a worker has started it.
func (s *site) addLongJob(b build) string {
	s.Helper()
	id := s.weir(b, "add", "task", fmt.Sprint(int64(time.Hour)))
	live.Await(s.T, "the long job starts", func() bool { return s.starts()[id] > 0 })
	return id
}

func (s *site) starts() map[string]int {
	starts := map[string]int{}
	for _, line := range s.journal("starts") {
		starts[strings.Fields(line)[0]]++
	}
	return starts
}

// migrateManyAtOnce runs weir migrate in several processes.
func (s *site) migrateManyAtOnce(b build, flags ...string) {
	s.Helper()
	processes := 10
	if testing.Short() {
		processes = 4
	}
	var all []*process
	for range processes {
		all = append(all, s.startWeir(b, append([]string{"migrate"}, flags...)...))
	}
	for _, p := range all {
		s.succeeds(p)
	}
}

// checkEachRanOnce waits for the jobs that were acknowledged, and checks their runs.
func (s *site) checkEachRanOnce(b build) {
	s.Helper()
	live.Await(s.T, "all jobs have ended", func() bool {
		return !slices.ContainsFunc(s.queues(b), func(q queue) bool { return q.Scheduled+q.Ready+q.Running > 0 })
	})
	jobs := map[string]job{}
	for line := range strings.Lines(s.weir(b, "ls", "--limit", "0", "--json")) {
		j := decode[job](line)
		jobs[j.ID] = j
	}
	starts, added := s.starts(), s.journal("added")
	for _, line := range added {
		id := strings.TrimSpace(line)
		live.Equal(s.T, "a job, and its starts", []any{jobs[id], starts[id]}, []any{job{ID: id, State: "succeeded", Spent: 1}, 1})
	}
	s.Logf("%d jobs ran once each", len(added))
}

func TestReleasedWorkersRunThroughAnUpgrade(t *testing.T) {
	t.Parallel()
	old := released(t)
	onEachStoreAndACluster(t, func(s *site) {
		producer := s.start(old, "produce", "added")
		a := s.startWorker(old, "a")
		b := s.startWorker(old, "b")
		c := s.startWorker(old, "c")
		s.migrateManyAtOnce(today())
		s.awaitWork("a", "b", "c")

		// The deploy replaces the producer and one worker. The other two are left for the migration to stop.
		s.stop(producer)
		producer = s.start(today(), "produce", "added")
		s.stop(a)
		d := s.startWorker(today(), "d")
		s.awaitWork("b", "c")
		for _, p := range []*process{a, b, c} {
			live.Equal(s.T, "a released worker's log", p.stderr.String(), "")
		}

		s.migrateManyAtOnce(today(), "--finalize")
		s.fails(b, "upgrade weir")
		s.fails(c, "upgrade weir")
		s.fails(s.startWeir(old, "add", "task"), "upgrade weir")
		s.awaitWork("d")
		current := store.CurrentFormat
		live.Equal(s.T, "the status", s.status(today()), status{"ready", current, current, []worker{{"d", current}}})

		s.stop(producer)
		s.checkEachRanOnce(today())
		s.stop(d)
	})
}

func TestABreakingMigrationLetsWorkersFinishFirst(t *testing.T) {
	t.Parallel()
	old := released(t)
	onEachStore(t, func(s *site) {
		s.weir(old, "pause", "reports")
		producer := s.start(today(), "produce", "added")
		b, c := s.startWorker(today(), "b"), s.startWorker(today(), "c")
		long := s.addLongJob(today())
		a := s.startWorker(old, "a")

		s.fails(s.startWeir(next(), "stats"), `"a" (format 1`, `"b"`, `"c"`, "weir migrate")
		live.Equal(s.T, "the state", s.status(next()).State, "breaking")
		s.awaitWork("a", "b", "c")

		s.stop(producer)
		s.migrateManyAtOnce(next())
		for _, p := range []*process{a, b, c} {
			s.fails(p, "upgrade weir")
		}
		live.Equal(s.T, "the long job, after its grace", s.job(next(), long), job{ID: long, State: "ready"})
		live.Equal(s.T, "the queues that are paused", s.pausedQueues(next()), []string{"reports"})
		live.Equal(s.T, "the state for today's program", s.status(today()).State, "too_new")
		s.checkScriptsRan()

		s.weir(next(), "resume", "reports")
		d := s.startWorker(next(), "d")
		s.checkEachRanOnce(next())
		live.Equal(s.T, "the long job, from its checkpoint", s.job(next(), long), job{ID: long, State: "succeeded", Spent: 1})
		s.stop(d)
	})
}

func TestWithNoWorkerOpeningMakesABreakingMigration(t *testing.T) {
	t.Parallel()
	old := released(t)
	onEachStore(t, func(s *site) {
		id := s.weir(old, "add", "task")
		live.Equal(s.T, "the job", s.job(next(), id), job{ID: id, State: "ready"})
		s.checkScriptsRan()
		s.fails(s.startWeir(old, "ls"), "upgrade weir")
		s.fails(s.startWeir(today(), "ls"), "upgrade weir")
	})
}

// A released worker does not notice when a migration asks it to stop.
func TestAMigrationThatCannotFinishLeavesTheFleetWorking(t *testing.T) {
	t.Parallel()
	old := released(t)
	onEachStore(t, func(s *site) {
		producer := s.start(old, "produce", "added")
		a := s.startWorker(old, "a")
		long := s.addLongJob(old)
		paused := func() bool { return len(s.pausedQueues(old)) == 3 }

		s.fails(s.startWeir(today(), "migrate", "--finalize", "--wait", "1s"), `"a" (format 1, holding`, "wait longer")
		live.Equal(s.T, "the queues that are paused after it gave up", s.pausedQueues(old), []string(nil))

		migration := s.startWeir(today(), "migrate", "--finalize")
		live.Await(s.T, "the queues are paused", paused)
		check(migration.cmd.Process.Signal(os.Interrupt))
		live.Await(s.T, "the migration exits", func() bool { return !migration.running() })
		live.Equal(s.T, "the queues that are paused after an interrupt", s.pausedQueues(old), []string(nil))

		migration = s.startWeir(today(), "migrate", "--finalize")
		live.Await(s.T, "the queues are paused", paused)
		migration.kill()
		b := s.startWorker(today(), "b")
		s.awaitWork("a")
		live.Equal(s.T, "the long job", s.job(old, long), job{ID: long, State: "running"})

		s.stop(producer)
		s.stop(a)
		s.checkEachRanOnce(today())
		s.stop(b)
	})
}
