package redis_test

import (
	"crypto/rand"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/redis/go-redis/v9/logging"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/testing/storetest/live"
	"github.com/weir/weir/internal/testing/testserver"
	"github.com/weir/weir/store/redis"
)

// Tests share one server, where each has a namespace of its own.
var shared struct {
	sync.Once
	*testserver.Redis
	err error
}

func TestMain(m *testing.M) {
	logging.Disable()
	m.Run()
	if shared.Redis != nil {
		check(shared.Close())
	}
}

// server must not be first called inside a synctest bubble.
func server(t *testing.T) *testserver.Redis {
	t.Helper()
	shared.Once.Do(func() { shared.Redis, shared.err = testserver.StartRedis("") })
	testserver.Require(t, shared.err)
	return shared.Redis
}

// ownServer is for a test that would disturb others.
func ownServer(t *testing.T, settings ...string) *testserver.Redis {
	t.Helper()
	r, err := testserver.StartRedis("", settings...)
	testserver.Require(t, err)
	t.Cleanup(func() { check(r.Close()) })
	return r
}

func ownCluster(t *testing.T, withReplicas bool) testserver.Cluster {
	t.Helper()
	c, err := testserver.StartCluster(withReplicas)
	testserver.Require(t, err)
	t.Cleanup(func() { check(c.Close()) })
	return c
}

func newURL(r *testserver.Redis) string { return r.URL() + "&namespace=" + rand.Text() }

func open(t *testing.T, url string) *redis.Store {
	t.Helper()
	s, err := redis.Open(t.Context(), url)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { check(s.Close()) })
	return s
}

func client(t *testing.T, url string) (*weir.Client, *live.Log) {
	t.Helper()
	return live.Client(open(t, url))
}

type counts struct{ Scheduled, Ready, Running, Succeeded, Failed, Cancelled int }

// totals adds up the counts of all queues.
func totals(t *testing.T, q *weir.Client) (sum counts) {
	all, _ := q.Stats(t.Context())
	for _, s := range all {
		sum.Scheduled += s.Scheduled
		sum.Ready += s.Ready
		sum.Running += s.Running
		sum.Succeeded += s.Succeeded
		sum.Failed += s.Failed
		sum.Cancelled += s.Cancelled
	}
	return sum
}

// info returns a line of a server's INFO.
func info(t *testing.T, r *testserver.Redis, name string) string {
	_, rest, _ := strings.Cut(r.Client.Info(t.Context(), "everything").Val(), "\n"+name+":")
	value, _, _ := strings.Cut(rest, "\r")
	return value
}

// callsOf returns how often a server has run a command, in scripts too.
func callsOf(t *testing.T, r *testserver.Redis, command string) int {
	field, _, _ := strings.Cut(info(t, r, "cmdstat_"+command), ",")
	calls, _ := strconv.Atoi(strings.TrimPrefix(field, "calls=")) // A command that has not run has no line.
	return calls
}

// check and must are for steps that only set a test up.
func check(err error) {
	if err != nil {
		panic(err)
	}
}

func must[T any](v T, err error) T {
	check(err)
	return v
}
