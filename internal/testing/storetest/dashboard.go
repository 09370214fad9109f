package storetest

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/event/activity"
	"github.com/weir/weir/internal/store"
	"github.com/weir/weir/internal/testing/storetest/api"
)

// This file has the cases for the data behind the dashboard's pages.

// charted returns the totals of a chart: its runs, successes, retries, failures and stalls.
func (h *harness) charted(server api.Client, span int) (sum [5]int) {
	var page struct {
		Chart struct{ Points []activity.Point }
	}
	h.ok(json.Unmarshal(server.Do("GET /ui/queue?queue=q&span=%d", span).Is(200).Body.Bytes(), &page))
	for _, p := range page.Chart.Points {
		for i, n := range []int{p.Runs, p.Succeeded, p.Retrying, p.Failed, p.Stalled} {
			sum[i] += n
		}
	}
	return sum
}

func chartsCountEachRun(h *harness) {
	h.add("lost", weir.Backoff(0))
	h.lease().start(1)
	server, _ := h.serve()

	h.add("remote")
	reply := server.Do(`POST /v1/leases {"queues":["q"],"concurrency":1}`).Is(201)
	reply = server.Do(`POST /v1/exchange {"lease":%q,"seq":1}`, reply.Get("lease")).Is(200)
	server.Do(`POST /v1/exchange {"lease":%q,"seq":2,"close":true,"jobs":[{"claim":%q,"status":"succeeded"}]}`,
		reply.Get("lease"), reply.Get("jobs.0.claim")).Is(200)

	h.addBacklog("a", 40)
	h.add("bad", weir.Attempts(3), weir.Backoff(time.Second))
	var workers []*worker
	for range 4 {
		workers = append(workers, h.worker(1, func(ctx context.Context, j *job) error {
			if j.Args == "bad" {
				return errors.New("no")
			}
			return work(ctx, time.Second)
		}).start())
	}
	sleep(30 * time.Second)
	h.add("just before the stop")
	sleep(1100 * time.Millisecond)
	for _, w := range workers {
		h.ok(w.stop())
	}
	for span := range activity.Spans {
		h.equal("runs, successes, retries, failures and stalls", h.charted(server, span), [5]int{46, 43, 2, 1, 1})
	}
}

func chartsAreBounded(h *harness) {
	empty := h.CountStored()
	runs := activity.NewRecorder()
	stopped, stop := context.WithCancel(h.ctx)
	stop()
	for round := range 110 {
		for i := range 120 {
			runs.Add(store.Retrying, "q", fmt.Sprint(round, " ", i), time.Second, time.Second)
		}
		runs.Run(stopped, h.direct)
		h.jump(15 * time.Minute)
	}
	page, err := h.direct.Records(h.ctx, store.RecordFilter{Name: activity.RecordName("q"), Limit: 1})
	h.ok(err)
	h.between("bytes", len(page.Records[0].Value), 5000, 20_000)
	history, err := activity.Read(h.ctx, h.direct, "q")
	h.ok(err)
	h.between("points of a day", len(history.Series[2]), 96, 97)
	h.equal("keys with recent work", len(history.Keys), 0)

	h.jump(24 * time.Hour)
	h.upkeep()
	h.equal("records", h.CountStored(), empty)
}

func sharesAreShown(h *harness) {
	server, _ := h.serve()
	h.setWeight("Heavy", 3)
	h.addBacklog("Heavy", 500)
	h.addBacklog("light", 300)
	h.addBacklog("held", 20)
	h.ok(h.client.PauseKey(h.ctx, "q", "held"))
	h.worker(13, func(ctx context.Context, _ *job) error { return work(ctx, time.Second) }).start()
	sleep(20 * time.Second)

	page := server.Do("GET /ui/queue?queue=q").Is(200)
	for i, want := range []struct {
		key, due string
		share    int
	}{{"Heavy", "0.75", 75}, {"light", "0.25", 25}, {"held", "0", 0}} {
		row := fmt.Sprintf("keys.rows.%d.", i)
		h.equal("the key, and its due", page.Get(row+"stats.key")+" "+page.Get(row+"due"), want.key+" "+want.due)
		share, err := strconv.ParseFloat(page.Get(row+"share"), 64)
		h.ok(err)
		h.between("its percentage", int(100*share), want.share-2, want.share+2)
	}
	h.equal("what blocks the last", page.Get("keys.rows.2.stats.blocked.0.cause"), "key_paused")
	h.equal("keys that match", server.Do("GET /ui/queue?queue=q&search=hE").Get("keys.matches"), "2")
	server.Do("GET /ui/overview").Is(200, `"shown":["q"]`, `"workers":1`, `"key":"Heavy"`)
}

func hangingJobsHaveAShare(h *harness) {
	server, _ := h.serve()
	h.addBacklog("a", 3)
	h.addBacklog("b", 1)
	h.lease().start(4)
	h.jump(5 * time.Second)
	page := server.Do("GET /ui/queue?queue=q").Is(200)
	h.equal("the first key, and its share", page.Get("keys.rows.0.stats.key")+" "+page.Get("keys.rows.0.share"), "a 0.75")
}

func failuresAreGrouped(h *harness) {
	h.addBacklog("a", 3)
	h.addBacklog("b", 3)
	h.add("not due", weir.Delay(time.Hour))
	l := h.lease()
	claims := l.start(6)
	for i := range 3 {
		message := fmt.Sprintf("user %d: status 503 from afar\nat line %[1]d", i)
		l.settle(claims[i:i+1], store.Outcome{Verdict: store.Retry, Error: message})
	}
	l.settle(claims[3:4], store.Outcome{Verdict: store.Fail, Error: "no disk"})

	server, _ := h.serve()
	server.Do("GET /ui/failures?within=60").Is(200, `"jobs":4,"partial":false`,
		`{"text":"user …: status 503 from afar","match":": status 503 from afar",`+
			`"jobs":3,"failed":0,"queues":{"q":3},"keys":2,"top_key":"a","top_jobs":2`,
		`{"text":"no disk","match":"no disk","jobs":1,"failed":1`)
	server.Do("GET /ui/failures?state=failed").Is(200, `"jobs":1,"partial":false`)
	h.equal("the newest that runs", server.Do("GET /ui/jobs?state=running").ID("jobs.0.id"), claims[5].ID)
	server.Do("GET /ui/jobs?state=running&worker=another").Is(200, `{"jobs":[]}`)
}
