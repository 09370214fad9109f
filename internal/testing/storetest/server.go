package storetest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/store"
	"github.com/weir/weir/internal/testing/storetest/api"
	"github.com/weir/weir/server"
)

// This file has the cases for the HTTP server, and for workers that use it.

// serve runs an HTTP server until the case ends. It returns a client of the server, and the server's link to the store.
func (h *harness) serve() (api.Client, *faultyLink) {
	w := &faultyLink{Store: h.direct}
	s, err := server.New(store.NewHandle(w), &server.Config{Client: weir.Config{Logger: quiet}})
	h.ok(err)
	var running sync.WaitGroup
	running.Go(func() { s.Run(h.ctx) })
	h.Cleanup(func() {
		running.Wait()
		sleep(2 * time.Second) // for its watchers to end
	})
	return api.Client{T: h.T, Handler: s}, w
}

func submitAndPoll(h *harness) {
	a, _ := h.serve()
	b, _ := h.serve()
	h.worker(2, func(ctx context.Context, j *job) error {
		j.Report(weir.Progress{Done: 1, Total: 2})
		d, err := time.ParseDuration(j.Args)
		if err != nil {
			return weir.Permanent(err)
		}
		return errors.Join(work(ctx, d), j.SetResult("done"))
	}).start()
	began := time.Now()
	a.Do(`POST /v1/jobs?wait=3s {"kind":"q","payload":"1s"}`).Is(201, `"state":"succeeded"`, `"result":"done"`)
	a.Do(`POST /v1/jobs?wait=3s {"kind":"q","payload":"soon"}`).Is(201, `"state":"failed"`, "invalid duration")
	id := a.Do(`POST /v1/jobs?wait=3s {"kind":"q","payload":"5s"}`).
		Is(201, `"state":"running"`, `"progress":{"done":1,"total":2}`).
		ID("id")
	b.Do("GET /v1/jobs/%d?wait=1m", id).Is(200, `"state":"succeeded"`)
	h.equal("seconds taken", int(time.Since(began).Seconds()), 6)
}

func keysMakeRequestsRepeatable(h *harness) {
	empty := h.CountStored()
	a, _ := h.serve()
	b, _ := h.serve()
	a = a.With("Idempotency-Key", "k")
	b = b.With("Idempotency-Key", "k")
	var callers sync.WaitGroup
	var statuses recorder
	servers := []api.Client{a, b}
	for i := range 8 {
		callers.Go(func() { statuses.record(fmt.Sprint(servers[i%2].Do(`POST /v1/jobs {"kind":"q"}`).Code)) })
	}
	callers.Wait()
	ids := h.list(weir.Filter{})
	h.equal("added, skipped, and jobs", []int{statuses.count("201"), statuses.count("200"), len(ids)}, []int{1, 7, 1})
	h.ok(h.client.Delete(h.ctx, ids[0]))
	h.equal("the id of a job that is gone", b.Do(`POST /v1/jobs {"kind":"q"}`).Is(200, "skipped").ID("id"), ids[0])
	b.Do(`POST /v1/jobs {"kind":"q","payload":2}`).Is(422, `"field":"Idempotency-Key"`)

	const batch = `POST /v1/jobs/batch {"jobs":[` +
		`{"kind":"q"},{"kind":"other"},{"kind":"q","unique":"n"},{"kind":"q","unique":"n"}]}`
	first := a.With("Idempotency-Key", "many").Do(batch).Is(201)
	again := b.With("Idempotency-Key", "many").Do(batch).Is(201)
	h.equal("the second answer", again.Body.String(), strings.ReplaceAll(first.Body.String(), "added", "skipped"))
	n, err := h.client.Apply(h.ctx, weir.Bulk{Action: weir.ActionDelete, All: true})
	h.equal("jobs", []any{n, err}, []any{3, nil})

	h.jump(24 * time.Hour)
	sleep(2 * time.Second)
	h.equal("records after a day", h.CountStored(), empty)
}

// remoteWorker is a scripted worker that speaks HTTP, as a worker in another language would.
type remoteWorker struct {
	*harness
	api   api.Client
	lease string
	seq   int
}

func (h *harness) remoteWorker(to api.Client, description string) *remoteWorker {
	return &remoteWorker{harness: h, api: to, lease: to.Do("POST /v1/leases %s", description).Is(201).Get("lease")}
}

// send makes an exchange and ignores the reply, as if it were lost. Each update is a claim, a status and,
// optionally, more JSON fields, separated by spaces.
func (w *remoteWorker) send(wait string, updates ...string) api.Answer {
	var jobs []string
	for _, update := range updates {
		claim, rest, _ := strings.Cut(update, " ")
		status, fields, _ := strings.Cut(rest, " ")
		fields = cmp.Or(fields, `"error":""`)
		jobs = append(jobs, fmt.Sprintf(`{"claim":%q,"status":%q,%s}`, claim, status, fields))
	}
	w.seq++
	return w.api.Do(`POST /v1/exchange?wait=%s {"lease":%q,"seq":%d,"jobs":[%s]}`,
		wait, w.lease, w.seq, strings.Join(jobs, ","))
}

// exchange is like send, but reads the reply. It returns the new claims, and the names of their jobs concatenated.
func (w *remoteWorker) exchange(wait string, updates ...string) (claims []string, names string, answer api.Answer) {
	w.Helper()
	answer = w.send(wait, updates...).Is(200)
	w.lease = answer.Get("lease")
	for i := 0; answer.Get(fmt.Sprint("jobs.", i)) != ""; i++ {
		claims = append(claims, answer.Get(fmt.Sprintf("jobs.%d.claim", i)))
		names += answer.Get(fmt.Sprintf("jobs.%d.payload", i))
	}
	return claims, names, answer
}

func remoteOutcomes(h *harness) {
	a, _ := h.serve()
	w := h.remoteWorker(a, `{"queues":["q"],"concurrency":7}`)
	ids := []int64{
		h.add("a"),
		h.add("b"),
		h.add("c", weir.Attempts(1)),
		h.add("d"),
		h.add("e"),
		h.add("f", weir.Timeout(time.Second)),
		h.add("g"),
	}
	w.send("0s").Is(200)
	c, names, _ := w.exchange("0s")
	h.equal("after a lost answer", names, "abcdefg")

	h.ok(h.client.Cancel(h.ctx, ids[6]))
	sleep(2 * time.Second)
	updates := []string{
		c[0] + ` succeeded "result":{"n":1}`,
		c[1] + ` failed "error":"no luck","delay_seconds":60`,
		c[2] + ` failed "error":"no luck"`,
		c[3] + ` succeeded "result":"` + strings.Repeat("x", weir.MaxResult) + `"`,
		c[4] + ` snoozed "delay_seconds":60,"checkpoint":7`,
		c[5] + ` running "progress":{"done":3}`,
		c[6] + " running",
	}
	w.send("0s", updates...).Is(200)
	_, _, answer := w.exchange("0s", updates...)
	answer.Is(200, c[5]+`","reason":"timeout"`, c[6]+`","reason":"cancelled"`)
	w.exchange("0s", c[5]+" running", c[6]+" interrupted")
	for i, want := range []jobStatus{
		{State: weir.Succeeded, Spent: 1},
		{State: weir.Scheduled, Spent: 1},
		{State: weir.Failed, Spent: 1},
		{State: weir.Failed, Spent: 1},
		{State: weir.Scheduled},
		{State: weir.Running},
		{State: weir.Cancelled},
	} {
		h.expect(ids[i], want)
	}
	h.equal("result", string(h.get(ids[0]).Result), `{"n":1}`)
	h.equal("checkpoint", string(h.get(ids[4]).Checkpoint), "7")
	h.equal("progress", h.get(ids[5]).Progress.Done, int64(3))

	sleep(ttl + 2*time.Second)
	h.expect(ids[5], jobStatus{State: weir.Ready, Stalls: 1})
	w.send("0s", c[5]+" succeeded").Is(410, "lease_lost")
	h.expect(ids[5], jobStatus{State: weir.Ready, Stalls: 1})
}

func remoteFairness(h *harness) {
	a, _ := h.serve()
	h.setKey("limited", weir.KeySettings{Concurrency: 1})
	for range 4 {
		h.add("a", weir.Key("a"))
		h.add("l", weir.Key("limited"))
		h.add("o", weir.Queue("other"))
	}
	h.add("u", weir.Queue("other"), weir.Priority(-1))
	_, names, _ := h.remoteWorker(a, `{"queues":["q","other"],"concurrency":7,"reserve":0}`).exchange("0s")
	h.equal("started", string(slices.Sorted(slices.Values([]byte(names)))), "aaaloou")
}

func idleRemoteWorkers(h *harness) {
	a, link := h.serve()
	var workers sync.WaitGroup
	var starts recorder
	for range 40 {
		w := h.remoteWorker(a, `{"queues":["q"]}`)
		workers.Go(func() {
			if claims, names, _ := w.exchange("50s"); claims != nil {
				starts.record(names + "@" + time.Now().Format("5"))
				time.Sleep(time.Millisecond)
				w.exchange("0s", claims[0]+" succeeded")
			}
		})
	}
	sleep(time.Second)
	before := link.exchanges.Load()
	sleep(30 * time.Second)
	h.between("exchanges in 30 s", int(link.exchanges.Load()-before), 1, 62)
	listed, err := h.client.Workers(h.ctx)
	h.equal("workers", []any{len(listed), err}, []any{40, nil})

	h.add("late", weir.Delay(2500*time.Millisecond))
	_, err = h.client.Enqueue(h.ctx, slices.Repeat([]weir.Spec{kind.Spec("now")}, 3)...)
	h.ok(err)
	workers.Wait()
	h.equal("starts", starts.String(), "now@31 now@31 now@31 late@33")
}

func remotePoisonRunsAlone(h *harness) {
	a, _ := h.serve()
	w := h.remoteWorker(a, `{"queues":["q"],"concurrency":3}`)
	h.add("a")
	first, _, _ := w.exchange("0s")
	poison := h.add("p", weir.MaxStalls(1))
	l := h.lease()
	l.start(1)
	l.exchange(store.Request{Close: true})

	_, names, _ := w.exchange("0s", first[0]+" running")
	h.add("b")
	h.equal("started beside another", names, "")
	c, names, _ := w.exchange("0s", first[0]+" succeeded")
	h.equal("started once that has ended", names, "p")
	_, names, _ = w.exchange("5s", c[0]+" running")
	h.equal("started beside it", names, "")
	sleep(ttl + 2*time.Second)
	h.expect(poison, jobStatus{State: weir.Failed, Stalls: 2})
}
