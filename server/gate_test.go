package server_test

import (
	"encoding/json"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weir/weir/internal/api/relay"
	"github.com/weir/weir/internal/testing/storetest/api"
	"github.com/weir/weir/internal/testing/storetest/live"
	"github.com/weir/weir/server"
	"github.com/weir/weir/store/memory"
)

// These tests are of workers of the HTTP protocol, under the limits that span queues.

// onOneAndTwoServers runs a test in a bubble with one server, and then with two that share a store.
func onOneAndTwoServers(t *testing.T, test func(t *testing.T, servers []api.Client)) {
	for _, count := range []int{1, 2} {
		t.Run(fmt.Sprint(count, " servers"), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				db := memory.New()
				var running sync.WaitGroup
				t.Cleanup(running.Wait)
				var servers []api.Client
				for range count {
					var config server.Config
					config.Client.Logger = slog.New(slog.DiscardHandler)
					s := must(server.New(db, &config))
					running.Go(func() { s.Run(t.Context()) })
					servers = append(servers, api.Client{T: t, Handler: s})
				}
				test(t, servers)
			})
		})
	}
}

// httpWorker sends each of its requests to the next of its servers.
type httpWorker struct {
	servers []api.Client
	lease   string
	seq     int
	jobs    []relay.Job // those that it is running
}

func newHTTPWorker(servers []api.Client, slots int) *httpWorker {
	const request = `POST /v1/leases {"queues":["a","b"],"concurrency":%d,"reserve":0,"lease_seconds":600}`
	return &httpWorker{servers: servers, lease: servers[0].Do(request, slots).Is(201).Get("lease")}
}

// send makes a request in which all the worker's jobs have the same fields, and returns the reply.
func (w *httpWorker) send(fields string, wait time.Duration) (reply relay.Reply) {
	var updates []string
	for _, job := range w.jobs {
		updates = append(updates, fmt.Sprintf(`{"claim":%q,%s}`, job.Claim, fields))
	}
	c := w.servers[w.seq%len(w.servers)]
	w.seq++
	const request = `POST /v1/exchange?wait=%v {"lease":%q,"seq":%d,"jobs":[%s]}`
	answer := c.Do(request, wait, w.lease, w.seq, strings.Join(updates, ",")).Is(200)
	return must(reply, json.Unmarshal(answer.Body.Bytes(), &reply))
}

// exchange is send for a worker that acts on the reply.
func (w *httpWorker) exchange(fields string, wait time.Duration) {
	reply := w.send(fields, wait)
	if fields != stillRunning {
		w.jobs = nil
	}
	w.lease = reply.Lease
	w.jobs = append(w.jobs, reply.Jobs...)
}

const (
	stillRunning = `"status":"running"`
	succeeded    = `"status":"succeeded"`
)

// addToBoth adds some equal jobs to each of the queues "a" and "b".
func addToBoth(c api.Client, jobs int, fields string) {
	for _, queue := range []string{"a", "b"} {
		c.Do("POST /v1/jobs/batch %s", jobList(fmt.Sprintf(`{"kind":%q,%s}`, queue, fields), jobs)).Is(201)
	}
}

// useLimit puts the queues "a" and "b" under the limit "llm".
func useLimit(c api.Client, settings string) {
	c.Do("PATCH /v1/limits/llm %s", settings).Is(200)
	c.Do(`PATCH /v1/queues/a {"uses":["llm"]}`).Is(200)
	c.Do(`PATCH /v1/queues/b {"uses":["llm"]}`).Is(200)
}

// load is what some workers have done, by key. The entry "all" is for all keys together.
type load struct {
	mu      sync.Mutex
	running map[string]int
	peak    map[string]int
	busy    map[string]time.Duration
}

func (l *load) add(jobs []relay.Job, change int, busy time.Duration) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, job := range jobs {
		for _, key := range []string{job.Key, "all"} {
			l.running[key] += change
			l.peak[key] = max(l.peak[key], l.running[key])
			l.busy[key] += busy
		}
	}
}

const (
	loadTime = 20 * time.Second
	jobTime  = 500 * time.Millisecond
)

// runLoad runs three workers for loadTime. Each job takes jobTime.
func runLoad(servers []api.Client) *load {
	l := &load{running: map[string]int{}, peak: map[string]int{}, busy: map[string]time.Duration{}}
	end := time.Now().Add(loadTime)
	var workers sync.WaitGroup
	for range 3 {
		w := newHTTPWorker(servers, 8)
		workers.Go(func() {
			for w.exchange(succeeded, 0); time.Now().Before(end); w.exchange(succeeded, time.Second) {
				if len(w.jobs) > 0 {
					l.add(w.jobs, +1, 0)
					time.Sleep(jobTime)
					l.add(w.jobs, -1, jobTime)
				}
			}
		})
	}
	workers.Wait()
	return l
}

// reaches checks that a key has kept to a concurrency, and has used nine tenths of it.
func (l *load) reaches(t *testing.T, key string, concurrency int) {
	t.Helper()
	live.Equal(t, "the peak of "+key, l.peak[key], concurrency)
	if mean := float64(l.busy[key]) / float64(loadTime); mean < 0.9*float64(concurrency) {
		t.Errorf("%s has run %.2f jobs on average, with a concurrency of %d", key, mean, concurrency)
	}
}

func TestHTTPWorkersReachEachTenantsConcurrency(t *testing.T) {
	onOneAndTwoServers(t, func(t *testing.T, servers []api.Client) {
		c := servers[0]
		c.Do(`PATCH /v1/plans/default {"concurrency":2}`).Is(200)
		c.Do(`PATCH /v1/tenants/paying {"concurrency":10}`).Is(200)
		c.Do(`PATCH /v1/tenants/paused {"paused":true}`).Is(200)
		for _, key := range []string{"free", "paying", "paused"} {
			addToBoth(c, 300, `"key":`+quote(key))
		}
		l := runLoad(servers)
		l.reaches(t, "free", 2)
		l.reaches(t, "paying", 10)
		l.reaches(t, "paused", 0)
	})
}

func TestHTTPWorkersReachANamedConcurrency(t *testing.T) {
	onOneAndTwoServers(t, func(t *testing.T, servers []api.Client) {
		useLimit(servers[0], `{"concurrency":10}`)
		addToBoth(servers[0], 200, `"key":"x","costs":{"llm":2}`)
		addToBoth(servers[0], 200, `"key":"y","costs":{"llm":2}`)
		runLoad(servers).reaches(t, "all", 5)
	})
}

func TestHTTPWorkersReachANamedRate(t *testing.T) {
	onOneAndTwoServers(t, func(t *testing.T, servers []api.Client) {
		useLimit(servers[0], `{"rate":{"count":100}}`)
		addToBoth(servers[0], 200, `"key":"x","costs":{"llm":20}`)
		const allowed = int(100 / 20 * loadTime / time.Second)
		if starts := int(runLoad(servers).busy["all"] / jobTime); starts > allowed+1 || starts < allowed*9/10 {
			t.Errorf("%d jobs have started, and the rate allows %d", starts, allowed)
		}
	})
}

func TestHTTPWorkersShareAScarceLimitByWeight(t *testing.T) {
	onOneAndTwoServers(t, func(t *testing.T, servers []api.Client) {
		useLimit(servers[0], `{"concurrency":4}`)
		servers[0].Do(`PATCH /v1/tenants/heavy {"weight":3}`).Is(200)
		addToBoth(servers[0], 200, `"key":"heavy"`)
		addToBoth(servers[0], 200, `"key":"light"`)
		l := runLoad(servers)
		if share := float64(l.busy["heavy"]) / float64(l.busy["all"]); share < 0.65 || share > 0.85 {
			t.Errorf("the key with three quarters of the weight has had %.2f of the limit", share)
		}
	})
}

// startCostly returns a worker with one job, which has taken 20 s of a rate. More such jobs are waiting.
func startCostly(t *testing.T, servers []api.Client) *httpWorker {
	useLimit(servers[0], `{"rate":{"count":60,"per_seconds":60}}`)
	addToBoth(servers[0], 5, `"costs":{"llm":20}`)
	w := newHTTPWorker(servers, 1)
	w.exchange(stillRunning, 0)
	live.Equal(t, "the first jobs", len(w.jobs), 1)
	return w
}

// getsNextJobAfter ends the worker's job, and checks how long it is until the worker has another.
func (w *httpWorker) getsNextJobAfter(t *testing.T, outcome string, want time.Duration) {
	t.Helper()
	began := time.Now()
	w.exchange(outcome, 2*time.Minute)
	if took := time.Since(began); len(w.jobs) == 0 || took < want || took > want+2*time.Second {
		t.Errorf("the worker has %d jobs after %v, and should get one after %v", len(w.jobs), took, want)
	}
}

func TestAnHTTPWorkerCorrectsACost(t *testing.T) {
	for _, cost := range []time.Duration{5, 20, 60} {
		onOneAndTwoServers(t, func(t *testing.T, servers []api.Client) {
			outcome := fmt.Sprintf(`%s,"costs":{"llm":%d}`, succeeded, cost)
			startCostly(t, servers).getsNextJobAfter(t, outcome, cost*time.Second)
		})
	}
}

func TestACorrectionCountsOnceWhateverIsLost(t *testing.T) {
	for name, lose := range map[string]func(w *httpWorker, outcome string){
		"its reply":         func(w *httpWorker, outcome string) { w.send(outcome, 0) },
		"an earlier reply":  func(w *httpWorker, _ string) { w.send(stillRunning, 0) },
		"its first request": func(w *httpWorker, _ string) { w.seq++ },
		"two of its replies": func(w *httpWorker, outcome string) {
			w.send(outcome, 0)
			w.send(outcome, 0)
		},
	} {
		for _, cost := range []time.Duration{12, 30} {
			t.Run(fmt.Sprintf("%s, at a cost of %d", name, cost), func(t *testing.T) {
				onOneAndTwoServers(t, func(t *testing.T, servers []api.Client) {
					outcome := fmt.Sprintf(`%s,"costs":{"llm":%d}`, succeeded, cost)
					w := startCostly(t, servers)
					lose(w, outcome)
					w.getsNextJobAfter(t, outcome, cost*time.Second)
				})
			})
		}
	}
}

func TestAnHTTPWorkerSnoozesALimit(t *testing.T) {
	onOneAndTwoServers(t, func(t *testing.T, servers []api.Client) {
		useLimit(servers[0], `{"concurrency":5}`)
		addToBoth(servers[0], 5, `"key":"x"`)
		w := newHTTPWorker(servers, 1)
		w.exchange(stillRunning, 0)
		w.exchange(`"status":"snoozed","limit":"llm","delay_seconds":30`, 0)
		live.Equal(t, "the jobs of the worker that has snoozed", len(w.jobs), 0)
		newHTTPWorker(servers, 1).getsNextJobAfter(t, succeeded, 30*time.Second)
	})
}
