package server_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weir/weir/internal/api/relay"
	"github.com/weir/weir/internal/testing/storetest/api"
	"github.com/weir/weir/internal/testing/storetest/live"
)

// scriptedWorker is a worker of the HTTP protocol whose every request a test spells out. It sends
// each to the next of its servers, and holds the answers to the OpenAPI document.
type scriptedWorker struct {
	servers []api.Client
	lease   string
	seq     int
	// losesAnswers makes it send every request twice, and ignore the first answer.
	losesAnswers bool
}

func newScriptedWorker(servers []api.Client, fields string) *scriptedWorker {
	lease := servers[0].Do(`POST /v1/leases {"lease_seconds":600,%s}`, fields).Is(201).Get("lease")
	return &scriptedWorker{servers: servers, lease: lease}
}

// send makes a request with some more fields, each of which ends with a comma.
func (w *scriptedWorker) send(fields string, updates ...string) (reply relay.Reply) {
	post := func() api.Answer {
		w.seq++
		const request = `POST /v1/exchange {%s"lease":%q,"seq":%d,"jobs":[%s]}`
		c := w.servers[w.seq%len(w.servers)]
		c.Inspect = func(r *http.Request, w *httptest.ResponseRecorder) { checkAnswer(c.T, r, w) }
		return c.Do(request, fields, w.lease, w.seq, strings.Join(updates, ",")).Is(200)
	}
	if w.losesAnswers {
		post()
	}
	reply = must(reply, json.Unmarshal(post().Body.Bytes(), &reply))
	w.lease = reply.Lease
	return reply
}

const wantsNone = `"want":0,`

func jobUpdate(job relay.Job, fields string) string {
	return fmt.Sprintf(`{"claim":%q,%s}`, job.Claim, fields)
}

func jobUpdates(jobs []relay.Job, fields string) (all []string) {
	for _, job := range jobs {
		all = append(all, jobUpdate(job, fields))
	}
	return all
}

func addJobs(c api.Client, n int, job string) {
	c.Do("POST /v1/jobs/batch %s", jobList(job, n)).Is(201)
}

func prefetched(jobs []relay.Job) []relay.Job {
	return slices.DeleteFunc(slices.Clone(jobs), func(job relay.Job) bool { return job.StartWithin == 0 })
}

const ranQuickly = succeeded + `,"ran_seconds":0`

func TestAWorkerStopsWithoutHarmingAJobThatItNeverStarted(t *testing.T) {
	onOneAndTwoServers(t, func(t *testing.T, servers []api.Client) {
		c := servers[0]
		addJobs(c, 5, `{"kind":"a","max_attempts":1,"max_stalls":0}`)
		w := newScriptedWorker(servers, `"queues":["a"],"concurrency":4,"reserve":0`)
		w.losesAnswers = true
		jobs := w.send(`"want":2,`).Jobs
		live.Equal(t, "jobs", len(jobs), 2)

		reply := w.send(wantsNone, jobUpdate(jobs[0], stillRunning), jobUpdate(jobs[1], `"status":"unstarted"`))
		live.Equal(t, "jobs for a worker that wants none", len(reply.Jobs), 0)
		w.losesAnswers = false
		w.send(`"close":true,`, jobUpdate(jobs[0], succeeded))
		c.Do("GET /v1/jobs/1").Is(200, `"state":"succeeded"`)

		next := newScriptedWorker(servers, `"queues":["a"]`).send("").Jobs[0]
		live.Equal(t, "the next job", fmt.Sprint(next.ID, next.Attempt, next.Stalls), "2 1 0")
	})
}

func TestQuickJobsArePrefetchedInOrder(t *testing.T) {
	for _, queues := range []string{`["a"]`, `["a","b"]`} {
		onOneAndTwoServers(t, func(t *testing.T, servers []api.Client) {
			const total = 1500
			addJobs(servers[0], total, `{"kind":"a"}`)
			w := newScriptedWorker(servers, `"concurrency":100,"prefetch":400,"queues":`+queues)
			var held []relay.Job
			for next := int64(1); next <= total; {
				// Half of its jobs have ended when the worker calls again.
				ended := (len(held) + 1) / 2
				if len(prefetched(held[ended:])) < len(held)-ended {
					ended = len(held)
				}
				reply := w.send("", append(jobUpdates(held[:ended], ranQuickly), jobUpdates(held[ended:], `"status":"waiting"`)...)...)
				for _, job := range reply.Jobs {
					live.Equal(t, "the next job", job.ID, next)
					next++
				}
				held = append(held[ended:], reply.Jobs...)
				live.Equal(t, "the slots for prefetched jobs", reply.PrefetchSlots, 80)
				if len(prefetched(held)) > 400 || w.seq > 20 {
					t.Fatalf("the worker holds %d jobs after %d requests", len(held), w.seq)
				}
			}
			w.send(`"close":true,`, jobUpdates(held, ranQuickly)...)
			servers[0].Do("GET /v1/queues/a").Is(200, fmt.Sprintf(`"succeeded":%d`, total))
		})
	}
}

func TestWhatIsNotPrefetched(t *testing.T) {
	cases := map[string]struct{ job, lease, outcome string }{
		"for a worker that has not asked": {`{"kind":"a"}`, ``, ranQuickly},
		"slow jobs":                       {`{"kind":"a"}`, `,"prefetch":99`, succeeded + `,"ran_seconds":1`},
		"jobs that must not run twice":    {`{"kind":"a","max_stalls":0}`, `,"prefetch":99`, ranQuickly},
	}
	for name, test := range cases {
		t.Run(name, func(t *testing.T) {
			onOneAndTwoServers(t, func(t *testing.T, servers []api.Client) {
				addJobs(servers[0], 50, test.job)
				w := newScriptedWorker(servers, `"queues":["a"],"concurrency":2,"reserve":0`+test.lease)
				var jobs []relay.Job
				for range 4 {
					jobs = w.send("", jobUpdates(jobs, test.outcome)...).Jobs
					live.Equal(t, "jobs, and prefetched jobs", fmt.Sprint(len(jobs), len(prefetched(jobs))), "2 0")
				}
			})
		})
	}
}

func TestPrefetchingDoesNotStarveOtherJobs(t *testing.T) {
	for _, other := range []string{`{"kind":"b"}`, `{"kind":"a","key":"other"}`} {
		onOneAndTwoServers(t, func(t *testing.T, servers []api.Client) {
			addJobs(servers[0], 1000, `{"kind":"a"}`)
			w := newScriptedWorker(servers, `"queues":["a","b"],"prefetch":8`)
			var held []relay.Job
			for round := 0; !slices.ContainsFunc(held, func(job relay.Job) bool { return job.ID > 1000 }); round++ {
				switch round {
				case 10:
					live.Equal(t, "it prefetches", len(prefetched(held)) > 1, true)
					addJobs(servers[0], 1, other)
				case 20:
					t.Fatal("the other job is still waiting")
				}
				ended := min(len(held), 2)
				reply := w.send("", append(jobUpdates(held[:ended], ranQuickly), jobUpdates(held[ended:], `"status":"waiting"`)...)...)
				held = append(held[ended:], reply.Jobs...)
			}
		})
	}
}

func TestOnlyAPrefetchedJobThatHasStartedTimesOutOrStalls(t *testing.T) {
	onOneAndTwoServers(t, func(t *testing.T, servers []api.Client) {
		addJobs(servers[0], 10, `{"kind":"a","timeout_seconds":1}`)
		w := newScriptedWorker(servers, `"queues":["a"],"concurrency":2,"reserve":0,"prefetch":2`)
		jobs := w.send("", jobUpdates(w.send("").Jobs, ranQuickly)...).Jobs
		waiting := prefetched(jobs)
		live.Equal(t, "prefetched jobs", len(waiting), 2)
		time.Sleep(2 * time.Second)

		state := func(ran float64) []string {
			running := jobUpdate(waiting[0], fmt.Sprintf(`%s,"ran_seconds":%v`, stillRunning, ran))
			return append(jobUpdates(jobs[:2], ranQuickly), running, jobUpdate(waiting[1], `"status":"waiting"`))
		}
		live.Equal(t, "stops", len(w.send(wantsNone, state(0.5)...).Stop), 0)
		live.Equal(t, "stops", fmt.Sprint(w.send(wantsNone, state(1.5)...).Stop), "[{"+waiting[0].Claim+" timeout}]")
		w.send(`"close":true,`, state(1.5)...)
		servers[0].Do("GET /v1/jobs/%d", waiting[0].ID).Is(200, `"stalls":1`)
		servers[0].Do("GET /v1/jobs/%d", waiting[1].ID).Is(200, `"stalls":0`, `"state":"ready"`)
	})
}

func TestValuesTravelExactlyAsText(t *testing.T) {
	onOneAndTwoServers(t, func(t *testing.T, servers []api.Client) {
		const value = "{ \"n\":\t18446744073709551617, \"f\":1.10,\n\"s\":\"<é\u2028\\ud800\\\"\" }"
		c := servers[0]
		addJobs(c, 1, `{"kind":"a","payload":`+value+`}`)
		w := newScriptedWorker(servers, `"queues":["a"],"text":true`)
		textOf := func(sent json.RawMessage) (text string) { return *must(&text, json.Unmarshal(sent, &text)) }

		job := w.send("").Jobs[0]
		live.Equal(t, "the payload", textOf(job.Payload), value)
		job = w.send("", jobUpdate(job, `"status":"interrupted","checkpoint":`+quote(value))).Jobs[0]
		live.Equal(t, "the checkpoint", textOf(job.Checkpoint), value)
		w.send("", jobUpdate(job, succeeded+`,"result":`+quote(value)+`,"then":`+quote(`[{"kind":"b","payload":`+value+`}]`)))
		c.Do("GET /v1/jobs/1/result").Is(200, value)
		time.Sleep(2 * time.Second)
		c.Do("GET /v1/jobs/2/payload").Is(200, value)
	})
}

func TestABadValueFailsOnlyItsOwnJob(t *testing.T) {
	deep := strings.Repeat("[", 600) + strings.Repeat("]", 600)
	faults := map[string]string{
		succeeded + `,"result":"NaN"`:                                  "not JSON",
		succeeded + `,"result":"\"\ud800\""`:                           "valid Unicode",
		succeeded + ",\"result\":\"\\\"\xff\\\"\"":                     "valid Unicode",
		succeeded + `,"result":6`:                                      "must be a string",
		succeeded + `,"then":"[{\"knid\":1}]"`:                         "no such field",
		succeeded + `,"then":"[]}, {"`:                                 "not JSON",
		succeeded + `,"then":` + quote(`[{"payload":`+deep+`}]`):       "nested",
		succeeded + `,"costs":{"llm":0.5}`:                             "whole number",
		stillRunning + `,"progress":{"done":0.5}`:                      "whole number",
		stillRunning + `,"checkpoint":"{"`:                             "not JSON",
		stillRunning + `,"steps":[{"type":"sleep","seconds":"a day"}]`: "steps",
		`"status":"snoozed","limit":"\u0000"`:                          "limit",
		`"status":"parked"`:                                            "no step that waits",
	}
	onOneAndTwoServers(t, func(t *testing.T, servers []api.Client) {
		c := servers[0]
		w := newScriptedWorker(servers, `"queues":["a"],"concurrency":2,"reserve":0,"text":true`)
		for fields, reason := range faults {
			addJobs(c, 2, `{"kind":"a","max_attempts":1}`)
			jobs := w.send("").Jobs
			reply := w.send("", jobUpdate(jobs[0], fields), jobUpdate(jobs[1], succeeded))
			c.Do("GET /v1/jobs/%d", jobs[0].ID).Is(200, `"state":"failed"`, reason)
			c.Do("GET /v1/jobs/%d", jobs[1].ID).Is(200, `"state":"succeeded"`)
			live.Equal(t, "the run is stopped", len(reply.Stop) == 1, strings.HasPrefix(fields, stillRunning))
		}
	})
}

func TestQuickJobsOfManyKeysArePrefetched(t *testing.T) {
	onOneAndTwoServers(t, func(t *testing.T, servers []api.Client) {
		const total, keys = 3000, 1000
		var all []string
		for i := range total {
			all = append(all, fmt.Sprintf(`{"kind":"a","key":"%d"}`, i%keys))
		}
		servers[0].Do(`POST /v1/jobs/batch {"jobs":[%s]}`, strings.Join(all, ",")).Is(201)
		w := newScriptedWorker(servers, `"queues":["a"],"concurrency":20,"prefetch":500`)
		var jobs []relay.Job
		var sizes []int
		for given := 0; given < total; given += len(jobs) {
			jobs = w.send("", jobUpdates(jobs, ranQuickly)...).Jobs
			sizes = append(sizes, len(jobs))
			if len(sizes) > 12 {
				t.Fatalf("the answers have had only %v jobs", sizes)
			}
		}
	})
}
