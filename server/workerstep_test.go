package server_test

import (
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weir/weir/internal/api/relay"
	"github.com/weir/weir/internal/testing/storetest/api"
	"github.com/weir/weir/internal/testing/storetest/live"
	"github.com/weir/weir/server"
)

// withLossyWorker runs a test with a worker of the queue "a" that loses every other answer.
func withLossyWorker(t *testing.T, test func(t *testing.T, c api.Client, w *scriptedWorker)) {
	onOneAndTwoServers(t, func(t *testing.T, servers []api.Client) {
		w := newScriptedWorker(servers, `"queues":["a"]`)
		w.losesAnswers = true
		test(t, servers[0], w)
	})
}

// scriptedRun is a run of the only job that its worker holds.
type scriptedRun struct {
	relay.Job
	t       *testing.T
	worker  *scriptedWorker
	journal string
}

// start lets what follows from earlier jobs happen, and then takes a job.
func (w *scriptedWorker) start(t *testing.T) *scriptedRun {
	t.Helper()
	time.Sleep(3 * time.Second)
	jobs := w.send("").Jobs
	if len(jobs) != 1 {
		t.Fatalf("got %d jobs, want 1", len(jobs))
	}
	return &scriptedRun{Job: jobs[0], t: t, worker: w}
}

func (w *scriptedWorker) findsNoJob(t *testing.T) {
	t.Helper()
	time.Sleep(3 * time.Second)
	live.Equal(t, "jobs", len(w.send("").Jobs), 0)
}

// ask takes a step, and checks its status.
func (r *scriptedRun) ask(step, status string) relay.StepAnswer {
	r.t.Helper()
	fields := fmt.Sprintf(`%s,"journal":%q,"steps":[{%s}]`, stillRunning, r.journal, step)
	answers := r.worker.send(wantsNone, jobUpdate(r.Job, fields)).Steps[0]
	r.journal = answers.Journal
	answer := answers.Answers[0]
	if answer.Status != status {
		r.t.Fatalf("%.100s is %s (%s), want %s", step, answer.Status, answer.Error, status)
	}
	return answer
}

func (r *scriptedRun) history() string {
	var all []string
	for _, step := range r.ask(`"type":"history"`, "done").History {
		all = append(all, fmt.Sprintf("%s %s=%s", step.Type, step.Name, step.Result))
	}
	return strings.Join(all, ", ")
}

func (r *scriptedRun) end(fields string) {
	r.worker.send(wantsNone, jobUpdate(r.Job, fmt.Sprintf(`%s,"journal":%q`, fields, r.journal)))
}

const (
	parked        = `"status":"parked"`
	failedForGood = `"status":"failed","permanent":true`
)

func TestStepsOverHTTP(t *testing.T) {
	const (
		sleep   = `"type":"sleep","name":"nap","seconds":60`
		receive = `"type":"receive","name":"go"`
		call    = `"type":"call","name":"ship","job":{"kind":"a","payload":9007199254740993}`
	)
	withLossyWorker(t, func(t *testing.T, c api.Client, w *scriptedWorker) {
		addJobs(c, 1, `{"kind":"a","key":"acme"}`)
		run := w.start(t)
		live.Equal(t, "has a history", run.HasHistory, false)
		run.ask(`"type":"step","name":"z","result":9007199254740993`, "done")
		run.ask(`"type":"step","name":"y"`, "done")
		run.ask(sleep, "waiting")
		run.end(succeeded) // The handler has dropped the error.
		w.findsNoJob(t)

		time.Sleep(time.Minute)
		run = w.start(t)
		live.Equal(t, "has a history", run.HasHistory, true)
		live.Equal(t, "the history", run.history(), "step z=9007199254740993, step y=, sleep nap=")
		run.ask(receive, "waiting")
		run.end(parked)
		w.findsNoJob(t)

		c.Do(`POST /v1/jobs/1/signal {"name":"go","value":[1]}`).Is(204)
		run = w.start(t)
		live.Equal(t, "the signal", string(run.ask(receive, "done").Result), "[1]")
		run.ask(call, "waiting")
		run.end(parked)

		child := w.start(t)
		live.Equal(t, "the child", child.Key+" "+string(child.Payload), "acme 9007199254740993")
		child.end(succeeded + `,"result":"sent"`)
		run = w.start(t)
		live.Equal(t, "the attempt", run.Attempt, 1)
		live.Equal(t, "the child's result", string(run.ask(call, "done").Result), `"sent"`)
		run.end(succeeded)
		c.Do("GET /v1/jobs/1").Is(200, `"state":"succeeded"`)
		c.Do("GET /v1/jobs/3").Is(404)
	})
}

func TestASignalThatComesBeforeTheJobIsParkedWakesIt(t *testing.T) {
	withLossyWorker(t, func(t *testing.T, c api.Client, w *scriptedWorker) {
		addJobs(c, 1, `{"kind":"a"}`)
		run := w.start(t)
		run.ask(`"type":"receive","name":"go"`, "waiting")
		c.Do(`POST /v1/jobs/1/signal {"name":"go","value":1}`).Is(204)
		run.end(parked)
		live.Equal(t, "the history", w.start(t).history(), "receive go=1")
	})
}

func TestARetryWaitsAnewOnlyIfTheJobHasFailedOnTheWait(t *testing.T) {
	const receive = `"type":"receive","name":"go","seconds":2`
	withLossyWorker(t, func(t *testing.T, c api.Client, w *scriptedWorker) {
		addJobs(c, 1, `{"kind":"a"}`)
		run := w.start(t)
		run.ask(receive, "waiting")
		run.end(parked)

		run = w.start(t)
		run.ask(receive, "timed_out")
		run.end(failedForGood + `,"steps":[{"type":"step","name":"fall back","local":true}]`)
		c.Do("POST /v1/jobs/1/retry").Is(204)

		run = w.start(t)
		run.ask(receive, "timed_out")
		run.end(failedForGood)
		c.Do("POST /v1/jobs/1/retry").Is(204)
		w.start(t).ask(receive, "waiting")
	})
}

func TestAFailedChildOverHTTP(t *testing.T) {
	const call = `"type":"call","name":"ship","job":{"kind":"a"}`
	withLossyWorker(t, func(t *testing.T, c api.Client, w *scriptedWorker) {
		addJobs(c, 1, `{"kind":"a"}`)
		run := w.start(t)
		run.ask(call, "waiting")
		run.end(parked)
		w.start(t).end(failedForGood + `,"error":"no stock"`)
		answer := w.start(t).ask(call, "failed")
		live.Equal(t, "the answer", fmt.Sprintln(answer.Permanent, answer.Child.ID, answer.Child.Error), "true 2 no stock\n")
	})
}

func TestMisusedStepsFailForGood(t *testing.T) {
	withLossyWorker(t, func(t *testing.T, c api.Client, w *scriptedWorker) {
		addJobs(c, 1, `{"kind":"a"}`)
		run := w.start(t)
		run.ask(`"type":"step","name":"taken"`, "done")
		misuse := func(step, reason string) {
			t.Helper()
			if answer := run.ask(step, "failed"); !answer.Permanent || !strings.Contains(answer.Error, reason) {
				t.Errorf("%s: got %+v, want a permanent error with %q", step, answer, reason)
			}
		}
		misuse(`"type":"sleep","name":"taken"`, "has recorded a step")
		misuse(`"type":"step","name":""`, "step name")
		misuse(`"type":"nap","name":"n"`, "is not step")
		misuse(`"type":"call","name":"c"`, "one job")
		misuse(`"type":"call","name":"c","job":{"kind":"a","unique":"u"}`, "unique name")

		var many []string
		for i := range 998 {
			many = append(many, fmt.Sprintf(`"type":"step","name":"%d","local":true`, i))
		}
		run.ask(strings.Join(many, "},{"), "done")
		misuse(`"type":"step","name":"last"`, "at most 1000 steps")
	})
}

func TestGroupsAndFollowUpsOverHTTP(t *testing.T) {
	withLossyWorker(t, func(t *testing.T, c api.Client, w *scriptedWorker) {
		addJobs(c, 1, `{"kind":"a","key":"acme","group":"g"}`)
		c.Do(`POST /v1/groups/g/close?key=acme {"jobs":[{"kind":"a"}]}`)
		run := w.start(t)
		live.Equal(t, "the group", run.Group, "g")
		run.end(succeeded + `,"then":[{"kind":"a","group":"g","on_failure":{"kind":"a"}}]`)

		run = w.start(t)
		live.Equal(t, "the follow-up", run.Key+" "+run.Group, "acme g")
		run.end(failedForGood + `,"error":"boom","then":[{"kind":"a"}]`)

		seen := map[string]bool{}
		for range 2 {
			run = w.start(t)
			if run.Failure != nil {
				seen[fmt.Sprint("hook ", run.Failure.ID, " ", run.Failure.Error)] = true
			}
			if run.FinalOf != nil {
				seen[fmt.Sprint("final ", run.FinalOf.Succeeded, run.FinalOf.Total)] = true
			}
			run.end(succeeded)
		}
		live.Equal(t, "the last jobs", fmt.Sprint(seen), "map[final 1 2:true hook 2 boom:true]")
		w.findsNoJob(t)
	})
}

func TestDependenciesOverHTTP(t *testing.T) {
	withLossyWorker(t, func(t *testing.T, c api.Client, w *scriptedWorker) {
		c.Do(`POST /v1/jobs/batch {"jobs":[{"kind":"a","label":"x"},{"kind":"a","after_label":["x"]}]}`).Is(201)
		run := w.start(t)
		live.Equal(t, "dependencies", len(run.ask(`"type":"dependencies"`, "done").Dependencies), 0)
		run.end(succeeded + `,"result":7`)
		ending := w.start(t).ask(`"type":"dependencies"`, "done").Dependencies[0]
		live.Equal(t, "the dependency", fmt.Sprintf("%d %s %s", ending.ID, ending.State, ending.Result), "1 succeeded 7")
	})
}

func TestStepsAndFollowUpsStayWithinTheToken(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, _ := serve(t, server.Config{Tokens: must(server.ParseTokens(linkTokens))})
		admin := c.With("Authorization", "Bearer "+secretOf("admin"))
		worker := c.With("Authorization", "Bearer "+secretOf("worker"))
		addJobs(admin, 1, `{"kind":"mail"}`)
		w := newScriptedWorker([]api.Client{worker}, `"queues":["mail"]`)
		w.losesAnswers = true

		const call = `"type":"call","name":"pay","job":{"kind":"payments"}`
		run := w.start(t)
		fields := fmt.Sprintf(`%s,"steps":[{%s}]`, parked, call)
		run.end(fields)
		run = w.start(t)
		live.Equal(t, "the call is refused", strings.Contains(run.ask(call, "failed").Error, "it was not added"), true)
		run.end(succeeded + `,"then":[{"kind":"payments"}]`)
		admin.Do("GET /v1/jobs/1").Is(200, `"state":"failed"`, "add follow-up jobs")
		w.findsNoJob(t)
		admin.Do("GET /v1/jobs/2").Is(404)
	})
}

func TestALostLeaseRecordsNoStep(t *testing.T) {
	withLossyWorker(t, func(t *testing.T, c api.Client, w *scriptedWorker) {
		addJobs(c, 1, `{"kind":"a"}`)
		run := w.start(t)
		time.Sleep(11 * time.Minute)
		late := jobUpdate(run.Job, stillRunning+`,"steps":[{"type":"step","name":"late"}]`)
		c.Do(`POST /v1/exchange {"lease":%q,"seq":%d,"jobs":[%s]}`, w.lease, w.seq+1, late).Is(410)
		live.Equal(t, "the history", newScriptedWorker(w.servers, `"queues":["a"]`).start(t).history(), "")
	})
}
