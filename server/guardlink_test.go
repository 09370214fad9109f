package server_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/flow"
	"github.com/weir/weir/internal/store"
	"github.com/weir/weir/internal/testing/storetest/api"
	"github.com/weir/weir/internal/testing/storetest/live"
	"github.com/weir/weir/server"
	"github.com/weir/weir/store/remote"
)

const linkTokens = `
	the-secret-of-admin    admin
	the-secret-of-mailer   admin   mail
	the-secret-of-producer enqueue
	the-secret-of-reader   read
	the-secret-of-worker   work    mail`

var mail = weir.Define[string]("mail")

// withLinkTokens runs a test in a bubble, with a server that the tokens of linkTokens can reach.
func withLinkTokens(t *testing.T, test func(t *testing.T, w world, open func(name string) weir.Store)) {
	synctest.Test(t, func(t *testing.T) {
		c, db := serve(t, server.Config{Tokens: must(server.ParseTokens(linkTokens))})
		network := api.NewNetwork()
		srv := &http.Server{Handler: c.Handler}
		go func() { _ = srv.Serve(network) }()
		t.Cleanup(func() { _ = srv.Close() })
		test(t, world{Client: c, db: db}, func(name string) weir.Store {
			client := remote.HTTPClient(&http.Client{Transport: &http.Transport{DialContext: network.Dial}})
			s := must(remote.Open(t.Context(), "http://weir", remote.Token(secretOf(name)), client))
			t.Cleanup(func() { _ = s.Close() })
			return s
		})
	})
}

func quietClient(s weir.Store) *weir.Client {
	return weir.New(s, &weir.Config{Logger: slog.New(slog.DiscardHandler)})
}

func workFor(d time.Duration) func(context.Context, *live.Job) error {
	return func(context.Context, *live.Job) error {
		time.Sleep(d)
		return nil
	}
}

// linked returns a job with links that no client has checked.
func linked(key string, links flow.Links) store.Spec {
	body := store.Body{Kind: "mail", Queue: "mail", Key: key, Policy: store.DefaultPolicy, Payload: []byte(`""`)}
	job := store.Spec{Body: body}
	return must(job, links.Write(&job.Body))
}

func runMail(ctx context.Context, j *weir.Job[string]) error {
	switch j.Args {
	case "steps":
		first, err := weir.Step(ctx, "first", func(context.Context) (string, error) { return "a", nil })
		if err != nil {
			return err
		}
		if _, err := weir.Receive[string](ctx, "never", time.Second); !errors.Is(err, weir.ErrNoSignal) {
			return err
		}
		signal, signalErr := weir.Receive[string](ctx, "go", 0)
		child, childErr := weir.Call[string](ctx, "child", mail.Spec("c"))
		next := mail.Spec("d", weir.Group("g"))
		return errors.Join(signalErr, childErr, j.SetResult(first+signal+child), j.Then(next))
	case "final":
		var results []byte
		for ending, err := range j.Members(ctx) {
			if err != nil {
				return err
			}
			results = append(results, ending.Result...)
		}
		return j.SetResult(strings.ReplaceAll(string(results), `"`, ""))
	case "then elsewhere":
		return j.Then(mail.Spec("", weir.Queue("sms")))
	case "call elsewhere":
		_, err := weir.Call[string](ctx, "child", mail.Spec("", weir.OnFailure(mail.Spec("", weir.Queue("sms")))))
		return err
	default:
		return j.SetResult(j.Args)
	}
}

func TestTheWorkRoleIsEnoughForStepsAndFollowUps(t *testing.T) {
	withLinkTokens(t, func(t *testing.T, w world, open func(string) weir.Store) {
		ctx := t.Context()
		producer := quietClient(open("producer"))
		worker := weir.Worker{Client: quietClient(open("worker")), Handlers: []weir.Handler{mail.Handle(runMail)}}
		id := must(mail.Enqueue(ctx, producer, "steps", weir.Group("g"))).ID
		live.Equal(t, "the close", producer.CloseGroup(ctx, "g", mail.Spec("final")), nil)
		live.Equal(t, "the signal", producer.Signal(ctx, id, "go", "b"), nil)
		live.Equal(t, "the first drain", worker.Drain(ctx), nil)
		time.Sleep(2 * time.Second)
		live.Equal(t, "the second drain", worker.Drain(ctx), nil)

		live.Equal(t, "the steps that the producer sees", len(must(producer.Wait(ctx, id)).Steps), 4)
		live.Equal(t, "the members", must(producer.WaitGroup(ctx, "g")).Succeeded, 2)
		w.as("admin").Do("GET /v1/jobs?newest&limit=1").Is(200, `"final_of":`, `"result":"abcd"`)
		w.as("admin").Do("GET /v1/jobs/%d", id).Is(200, `"child":"2"`)
		w.as("admin").Do("GET /v1/jobs/2").Is(200, `"parent":"1"`)
	})
}

func TestTheServerActsOnAnEndAtOnce(t *testing.T) {
	withLinkTokens(t, func(t *testing.T, w world, open func(string) weir.Store) {
		producer := quietClient(open("producer"))
		first := must(mail.Enqueue(t.Context(), producer, "")).ID
		must(mail.Enqueue(t.Context(), producer, "", weir.After(first)))
		time.Sleep(100 * time.Millisecond)
		must(store.Of(open("admin")).Apply(t.Context(), store.CancelJob, []int64{first}, nil))
		time.Sleep(100 * time.Millisecond)
		w.as("admin").Do("GET /v1/jobs/2").Is(200, `"state":"cancelled"`)
	})
}

func TestAJobThatAWorkerMayNotAddFailsOnlyItsHandler(t *testing.T) {
	withLinkTokens(t, func(t *testing.T, w world, open func(string) weir.Store) {
		jobs := []weir.Spec{mail.Spec("then elsewhere"), mail.Spec("call elsewhere"), mail.Spec("")}
		must(quietClient(w.db).Enqueue(t.Context(), jobs...))
		worker := weir.Worker{Client: quietClient(open("worker")), Handlers: []weir.Handler{mail.Handle(runMail)}}
		live.Equal(t, "the drain", worker.Drain(t.Context()), nil)
		for id := 1; id <= 2; id++ {
			w.as("admin").Do("GET /v1/jobs/%d", id).
				Is(200, `"state":"failed"`, `the token is not for the queue \"sms\"`)
		}
		w.as("admin").Do("GET /v1/jobs/3").Is(200, `"state":"succeeded"`)
		w.as("admin").Do("GET /v1/jobs/4").Is(404)
	})
}

func TestATokensQueuesBoundWhatItImplies(t *testing.T) {
	withLinkTokens(t, func(t *testing.T, w world, open func(string) weir.Store) {
		admin, mailer := w.as("admin"), w.as("mailer")
		admin.Do(`POST /v1/jobs/batch {"jobs":[{"kind":"sms","group":"theirs"},{"kind":"mail","group":"ours"}]}`).
			Is(201)
		for _, format := range []string{
			`POST /v1/jobs {"kind":"mail","on_failure":%s}`,
			`POST /v1/jobs {"kind":"mail","on_failure":{"kind":"mail","on_failure":%s}}`,
			`POST /v1/groups/ours/close {"jobs":[%s]}`,
			`PUT /v1/schedules/s {"cron":"@yearly","job":{"kind":"mail","on_failure":%s}}`,
		} {
			mailer.Do(format, `{"kind":"sms"}`).Is(403, "not for the queue")
			mailer.Do(format, `{"kind":"mail","after":["1"]}`).Is(422, "there is no job 1;")
		}
		mailer.Do(`POST /v1/jobs {"kind":"mail","on_failure":{"kind":"mail","group":"theirs"}}`).Is(422, "only that one's")
		mailer.Do(`POST /v1/groups/ours/close {"jobs":[{"kind":"mail","group":"theirs"}]}`).Is(403, "has jobs in queues")
		mailer.Do(`POST /v1/jobs {"kind":"mail","group":"theirs"}`).Is(403, "has jobs in queues")
		mailer.Do(`POST /v1/jobs {"kind":"mail","after":["2"],"group":"ours"}`).Is(201)
		mailer.Do(`POST /v1/jobs/1/signal {"name":"go"}`).Is(404)
		mailer.Do(`POST /v1/groups/theirs/close {}`).Is(403)
		for _, format := range []string{
			"GET /v1/groups/%s", "GET /v1/groups/%s/endings", "GET /v1/groups/%s/endings?cursor=1",
			"POST /v1/groups/%s/cancel", "DELETE /v1/groups/%s",
		} {
			mailer.Do(format, "theirs").Is(404, "no_group")
			mailer.Do(format, "missing").Is(404, "no_group")
		}
		listed := mailer.Do("GET /v1/groups").Is(200)
		live.Equal(t, "the groups", []string{listed.Get("groups.0.name"), listed.Get("groups.1")}, []string{"ours", ""})

		w.as("worker").Do("GET /v1/groups/ours/endings").Is(403)
		w.as("reader").Do(`POST /v1/jobs/2/signal {"name":"go"}`).Is(403)
		err := quietClient(open("reader")).SetLimit(t.Context(), "llm", weir.LimitSettings{Concurrency: 1})
		live.WantError(t, err, `lacks the role "admin"`)
	})
}

func TestAWorkerWritesOnlyWhatAHandlerCould(t *testing.T) {
	withLinkTokens(t, func(t *testing.T, w world, open func(string) weir.Store) {
		ctx := t.Context()
		s := store.Of(open("worker"))
		post := func(key string, jobs ...store.Spec) *store.Post {
			var later []flow.Job
			for i := range jobs {
				later = append(later, flow.JobOf(&jobs[i]))
			}
			return must(flow.Then(key, "", later))
		}
		sound := linked("", flow.Links{})
		invalid := sound
		invalid.Payload = []byte("{")
		posts := []*store.Post{
			post(""),
			post("", invalid),
			post("another key", sound),
			post("", linked("", flow.Links{Parent: &flow.Parent{ID: 1, Token: "t"}})),
			post("", linked("", flow.Links{FinalOf: &flow.Group{}})),
			{Topic: post("").Topic, Data: []byte(`{"child":{"id":1,"token":"t"}}`)},
		}
		for range len(posts) + 1 {
			must(mail.Enqueue(ctx, quietClient(w.db), ""))
		}
		req := store.Request{Lease: 1, TTL: time.Minute}
		exchange := func(next store.Request) error {
			next.Lease = req.Lease
			next.TTL = req.TTL
			next.Number = req.Number + 1
			next.LastReply = req.Number
			_, err := s.Exchange(ctx, &next)
			if err == nil {
				req = next
			}
			return err
		}
		wants := []store.Want{{Queue: "mail", Count: 9, Slots: 9}}
		worker := &store.Worker{Format: store.CurrentFormat}
		live.Equal(t, "the claim", exchange(store.Request{Worker: worker, Wants: wants}), nil)
		claimOf := func(id int) store.ClaimRef { return store.ClaimRef{ID: int64(id), Queue: "mail", Token: 1} }

		for i, post := range posts {
			success := store.Outcome{ClaimRef: claimOf(i + 1), Verdict: store.Succeed, Post: post}
			live.Equal(t, "the exchange", exchange(store.Request{Outcomes: []store.Outcome{success}}), nil)
			w.as("admin").Do("GET /v1/jobs/%d", i+1).Is(200, `"state":"failed"`, "add follow-up jobs")
		}

		running := claimOf(len(posts) + 1)
		attach := func(a store.Attachment) error {
			report := store.Report{ClaimRef: running, Attachments: []store.Attachment{a}}
			return exchange(store.Request{Reports: []store.Report{report}})
		}
		for _, name := range []string{"signal 1 go", "return t", "!ended 1"} {
			live.WantError(t, attach(store.Attachment{Name: name, Value: []byte("{}")}), "can record only steps")
		}
		call := store.Attachment{Name: "step 1 c", Value: []byte(`{"type":"call","token":"t"}`), Post: posts[3]}
		live.Equal(t, "a call on behalf of another job", attach(call), nil)
		w.as("admin").Do("GET /v1/jobs/%d", running.ID).Is(200, "its parent is not the job that calls it")

		timeout := store.Delivery{ID: running.ID, Name: "signal 1 go", Value: []byte("{\"timed_out\":true}\n")}
		live.Equal(t, "a timeout is added", must(s.Deliver(ctx, []store.Delivery{timeout}))[0].Added, true)
		for _, change := range []func(*store.Delivery){
			func(d *store.Delivery) { d.ID = 1 },
			func(d *store.Delivery) { d.Name = "return t" },
			func(d *store.Delivery) { d.Value = []byte("{}\ntrue") },
			func(d *store.Delivery) { d.Effect = store.Unhold },
		} {
			d := timeout
			change(&d)
			_, err := s.Deliver(ctx, []store.Delivery{d})
			isRefused := errors.Is(err, weir.ErrDenied) || errors.Is(err, weir.ErrWrongState)
			live.Equal(t, fmt.Sprintf("%+v is refused", d), isRefused, true)
		}
		_, err := s.Subscribe(ctx, nil)
		live.WantError(t, err, `lacks the role "admin"`)

		time.Sleep(2 * time.Second)
		w.as("admin").Do("GET /v1/jobs/%d", running.ID+1).Is(404)
	})
}
