//go:build unix

package release

import (
	"crypto/rand"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/weir/weir/internal/testing/storetest/live"
	"github.com/weir/weir/internal/testing/testserver"
)

// The tests share these servers, and each has a schema or a namespace of its own.
var (
	postgresServer = shared(func() (*testserver.Postgres, error) { return testserver.StartPostgres("", "max_connections=300") })
	redisServer    = shared(func() (*testserver.Redis, error) { return testserver.StartRedis("", "appendonly yes") })
	redisCluster   = shared(func() (testserver.Cluster, error) { return testserver.StartCluster(false) })

	started sync.Map // each server's Close
)

func shared[S interface{ Close() error }](start func() (S, error)) func(*testing.T) S {
	once := sync.OnceValues(func() (S, error) {
		server, err := start()
		if err == nil {
			started.Store(new(server.Close), nil)
		}
		return server, err
	})
	return func(t *testing.T) S {
		server, err := once()
		testserver.Require(t, err)
		return server
	}
}

func stopServers() {
	for stop := range started.Range {
		check((*stop.(*func() error))())
	}
}

// site is a new store, and the programs that a test runs on it.
type site struct {
	*testing.T
	url string
	dir string
}

func newSite(t *testing.T, kind string) *site {
	s := &site{T: t, dir: t.TempDir()}
	switch kind {
	case "sqlite":
		s.url = filepath.Join(s.dir, "jobs.db")
	case "postgres":
		role := must(postgresServer(t).NewRole())
		s.url = postgresServer(t).URL(role) + "&schema=" + role
	case "redis":
		s.url = redisServer(t).URL() + "&namespace=" + rand.Text()
	case "cluster":
		s.url = redisCluster(t)[0].URL() + "&namespace=" + rand.Text()
	}
	return s
}

// onEachStore leaves a Redis Cluster to scripts/test --long.
func onEachStore(t *testing.T, test func(*site)) {
	if testing.Short() {
		onStores(t, test, "sqlite", "postgres", "redis")
	} else {
		onEachStoreAndACluster(t, test)
	}
}

func onEachStoreAndACluster(t *testing.T, test func(*site)) {
	onStores(t, test, "sqlite", "postgres", "redis", "cluster")
}

func onStores(t *testing.T, test func(*site), kinds ...string) {
	for _, kind := range kinds {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			test(newSite(t, kind))
		})
	}
}

// process is a program that has been started. It is killed at the end of the test.
type process struct {
	cmd            *exec.Cmd
	stdout, stderr live.Log
	exited         chan struct{}
}

func (s *site) start(b build, args ...string) *process {
	p := &process{cmd: exec.Command(string(b), args...), exited: make(chan struct{})}
	p.cmd.Dir, p.cmd.Env = s.dir, append(os.Environ(), "WEIR_STORE="+s.url)
	p.cmd.Stdout, p.cmd.Stderr = &p.stdout, &p.stderr
	check(p.cmd.Start())
	go func() {
		_ = p.cmd.Wait() // the tests read the exit code
		close(p.exited)
	}()
	s.Cleanup(p.kill)
	return p
}

func (p *process) kill() {
	_ = p.cmd.Process.Kill() // it may have exited
	<-p.exited
}

func (p *process) running() bool {
	select {
	case <-p.exited:
		return false
	default:
		return true
	}
}

// succeeds waits for a process to exit with 0, and returns its standard output.
func (s *site) succeeds(p *process) string {
	s.Helper()
	live.Await(s.T, p.cmd.String()+" exits", func() bool { return !p.running() })
	if !p.cmd.ProcessState.Success() {
		s.Fatalf("%v: %v\n%s", p.cmd, p.cmd.ProcessState, &p.stderr)
	}
	return p.stdout.String()
}

// fails waits for a process to exit with 1, having said each of some things.
func (s *site) fails(p *process, says ...string) {
	s.Helper()
	live.Await(s.T, p.cmd.String()+" exits", func() bool { return !p.running() })
	for _, part := range says {
		if p.cmd.ProcessState.ExitCode() != 1 || !strings.Contains(p.stderr.String(), part) {
			s.Fatalf("%v: want exit status 1 and %q, got %v and\n%s", p.cmd, part, p.cmd.ProcessState, &p.stderr)
		}
	}
}

// stop stops a process as a supervisor does.
func (s *site) stop(p *process) {
	s.Helper()
	if p.running() {
		check(p.cmd.Process.Signal(syscall.SIGTERM))
	}
	s.succeeds(p)
}

func (s *site) startWeir(b build, args ...string) *process {
	return s.start(b, append([]string{"weir"}, args...)...)
}

func (s *site) weir(b build, args ...string) string {
	s.Helper()
	return strings.TrimSpace(s.succeeds(s.startWeir(b, args...)))
}

func decode[T any](text string) (v T) {
	check(json.Unmarshal([]byte(text), &v))
	return v
}

type worker struct {
	Name   string
	Format int
}

type status struct {
	State   string
	Format  int `json:"store_format"`
	Oldest  int `json:"oldest_format"`
	Workers []worker
}

func (s *site) status(b build) status {
	s.Helper()
	return decode[status](s.weir(b, "migrate", "--status", "--json"))
}

type job struct {
	ID     string
	State  string
	Spent  int `json:"attempts_spent"`
	Stalls int
}

func (s *site) job(b build, id string) job {
	s.Helper()
	return decode[job](s.weir(b, "show", id, "--json"))
}

type queue struct {
	Name                      string
	Paused                    bool
	Scheduled, Ready, Running int
}

func (s *site) queues(b build) []queue {
	s.Helper()
	return decode[struct{ Queues []queue }](s.weir(b, "stats", "--json")).Queues
}

func (s *site) pausedQueues(b build) (names []string) {
	s.Helper()
	for _, q := range s.queues(b) {
		if q.Paused {
			names = append(names, q.Name)
		}
	}
	return names
}
