//go:build linux

package faults

import (
	"cmp"
	"encoding/json"
	"fmt"
	"hash/crc32"
	"math/rand/v2"
	"strings"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/testing/faults/check"
)

const ms = time.Millisecond

// queues has the rules of every queue in a run. Each queue has a kind of the same name.
var queues = map[string]check.Rules{
	"plain":   {Weights: map[string]float64{"key-0": 5, "key-1": 0.5}},
	"batch":   {},
	"brief":   {KeepCount: 50},
	"ledger":  {},
	"limited": {Concurrency: 5, KeyConcurrency: 2, ShareJobs: true},
	"ordered": {Ordered: true},
	"paced":   {KeyRate: 5, KeyBacklog: 12},
	"serial":  {Concurrency: 1, Weights: map[string]float64{"key-0": 3, "key-1": 1}},
	"ticks":   {},
	"unique":  {},
}

var everySecond = weir.Schedule{
	Name:   "tick",
	Cron:   "* * * * * *",
	Missed: weir.MissedAll,
	Job:    specOf(&check.Job{Queue: "ticks"}),
}

// stream is a call that each producer makes over and over.
type stream struct {
	queue string
	every time.Duration
	jobs  int                                      // in each call
	shape func(*rand.Rand, *check.Job)             // fills in a job's options
	send  func(*producer, *rand.Rand, []check.Job) // makes the call
}

// streams returns the streams of a producer that adds about rate jobs a second. Only the first stream
// grows with the rate, because a queue with limits must be able to catch up after a fault.
func streams(rate int) []stream {
	const others = 120 // the jobs per second of all streams but the first
	send := (*producer).send
	single := stream{queue: "plain", every: 200 * ms, jobs: 1, shape: anyJob, send: send}
	return []stream{
		{queue: "plain", every: 100 * ms, jobs: max(1, (rate-others)/10), shape: anyJob, send: send},
		{every: time.Second, send: (*producer).lookAtBacklogs},
		single, single, single, // The client merges concurrent calls like these into one batch.
		{queue: "plain", every: 300 * ms, jobs: 1, shape: slowJob, send: (*producer).sendAndCancel},
		{queue: "plain", every: 200 * ms, jobs: 1, shape: defaultJob, send: (*producer).sendUntilSure},
		{queue: "batch", every: 500 * ms, jobs: 20, shape: troubledJob, send: send},
		{queue: "brief", every: 500 * ms, jobs: 10, shape: defaultJob, send: send},
		{queue: "ledger", every: 200 * ms, jobs: 1, shape: ledgerJob, send: (*producer).sendInTransaction},
		{queue: "limited", every: time.Second, jobs: 10, shape: limitedJob, send: send},
		{queue: "ordered", every: 500 * ms, jobs: 4, shape: orderedJob, send: send},
		{queue: "paced", every: 8 * time.Second, jobs: 10, shape: pacedJob, send: send},
		{queue: "serial", every: 8 * time.Second, jobs: 24, shape: serialJob, send: send},
		{queue: "unique", every: 100 * ms, jobs: 1, shape: uniqueJob, send: send},
	}
}

func someKey(rng *rand.Rand, of int) string { return fmt.Sprint("key-", rng.IntN(of)) }

func defaultJob(*rand.Rand, *check.Job) {}

func pacedJob(_ *rand.Rand, j *check.Job) { j.Key = "key-0" }

// anyJob most often makes a job that succeeds at once. Long sequences of such jobs take the stores' fast paths.
func anyJob(rng *rand.Rand, j *check.Job) {
	j.Key = fmt.Sprint("key-", j.N/100%5)
	// Unusual jobs are most frequent at the start of a process's life, so that a short run has enough of them.
	odds := min(100+j.N%numbersPerLife/4, 600)
	switch rng.Int64N(odds) {
	case 0:
		j.Key = fmt.Sprint("passing-", j.N)
	case 1, 2:
		j.Priority = pick(rng, -1, 1)
	case 3, 4:
		j.Delay = upTo(rng, time.Second)
	case 5, 6:
		j.Fails = 1 + rng.IntN(3)
		j.Attempts = 3
		j.Wait = 50 * ms
		j.Result = true
	case 7:
		j.Fails = 1
		j.Permanent = true
	case 8:
		j.Snooze = "job"
		j.Wait = upTo(rng, 500*ms)
	case 9:
		j.Expire = 300 * ms
		j.Fails = 1
		j.Wait = pick(rng, 10*ms, 600*ms)
	case 10:
		j.Timeout = 30 * ms
		j.Work = time.Hour
		j.Wait = 10 * ms
	case 11:
		j.Once = true
		j.Work = upTo(rng, 100*ms)
	case 12:
		j.Result = true
		j.Work = upTo(rng, 500*ms)
	case 13:
		j.Padding = rng.IntN(4000)
	}
}

// slowJob makes a job that a cancel can find waiting, running, or about to be retried.
func slowJob(rng *rand.Rand, j *check.Job) {
	j.Delay = pick(rng, 0, 200*ms)
	j.Work = upTo(rng, 400*ms)
	j.Fails = 1
	j.Wait = 300 * ms
}

// troubledJob now and then makes a job that fails or snoozes.
func troubledJob(rng *rand.Rand, j *check.Job) {
	j.Key = someKey(rng, 4)
	j.Wait = 50 * ms
	switch rng.IntN(20) {
	case 0:
		j.Fails = 1 + rng.IntN(2)
		j.Attempts = 2
	case 1:
		j.Snooze = "job"
	}
}

func ledgerJob(_ *rand.Rand, j *check.Job) {
	j.Ledger = true
	j.Result = true
	j.Wait = 100 * ms
}

func limitedJob(rng *rand.Rand, j *check.Job) {
	troubledJob(rng, j)
	j.Work = upTo(rng, 40*ms)
	if rng.IntN(30) == 0 {
		j.Snooze = "key"
	}
}

func orderedJob(rng *rand.Rand, j *check.Job) {
	troubledJob(rng, j)
	j.Key = someKey(rng, 8)
	j.Work = upTo(rng, 10*ms)
}

func serialJob(rng *rand.Rand, j *check.Job) {
	j.Key = someKey(rng, 2)
	if rng.IntN(8) == 0 {
		j.Priority = -1
	}
}

func uniqueJob(rng *rand.Rand, j *check.Job) {
	j.OnDuplicate = string(pick(rng, weir.Skip, weir.Replace, weir.Throttle))
	j.Unique = fmt.Sprint(j.OnDuplicate, "-", rng.IntN(2))
	j.Delay = pick(rng, 0, 100*ms)
	j.Work = upTo(rng, 150*ms)
	j.Fails = rng.IntN(5) / 4
	j.Wait = 50 * ms
}

// payload tells a handler what to do.
type payload struct {
	check.Job
	Text string `json:",omitzero"`
}

// specOf returns the spec of a job, and sets the job's checksum.
func specOf(j *check.Job) weir.Spec {
	options := []weir.Option{
		weir.Key(j.Key),
		weir.Priority(j.Priority),
		weir.Delay(j.Delay),
		weir.Expire(j.Expire),
		weir.Timeout(j.Timeout),
	}
	if j.Wait > 0 {
		options = append(options, weir.Backoff(j.Wait), weir.Attempts(cmp.Or(j.Attempts, 1000)))
	}
	if j.Once {
		options = append(options, weir.Attempts(1), weir.MaxStalls(0))
	}
	if j.Unique != "" {
		options = append(options, weir.Unique(j.Unique), weir.OnDuplicate(weir.Duplicate(j.OnDuplicate)))
	}
	spec := weir.Define[payload](j.Queue).Spec(payload{*j, strings.Repeat("é", j.Padding/2)}, options...)
	j.Sum = checksum(j.Queue, j.Key, j.Priority, spec.Payload())
	return spec
}

func checksum(queue, key string, priority int, payload []byte) uint32 {
	return crc32.ChecksumIEEE(fmt.Appendf(nil, "%s %s %d %s", queue, key, priority, payload))
}

// numberOf returns a job's N.
func numberOf(payload []byte, meta map[string]string) int64 {
	if tick, err := time.Parse(time.RFC3339, meta["weir.tick"]); err == nil {
		return -tick.Unix()
	}
	var job struct{ N int64 }
	_ = json.Unmarshal(payload, &job) // The checksum reveals a damaged payload.
	return job.N
}
