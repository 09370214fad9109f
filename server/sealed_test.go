package server_test

import (
	"strings"
	"testing"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/store/envelope"
	"github.com/weir/weir/internal/testing/storetest/api"
	"github.com/weir/weir/internal/testing/storetest/live"
	"github.com/weir/weir/server"
	"github.com/weir/weir/store/memory"
)

var sealedValue = string(envelope.Wrap([]byte("secret")))

func TestAWorkerOverHTTPGetsNoSealedValue(t *testing.T) {
	withLossyWorker(t, func(t *testing.T, c api.Client, w *scriptedWorker) {
		addJobs(c, 1, `{"kind":"a"}`)
		c.Do(`POST /v1/jobs {"kind":"a","after":["1"]}`).Is(201)
		c.Do(`POST /v1/jobs/2/signal {"name":"go","value":%s}`, sealedValue).Is(204)
		w.start(t).end(succeeded + `,"result":` + sealedValue)
		run := w.start(t)
		for _, step := range []string{`"type":"dependencies"`, `"type":"receive","name":"go"`, `"type":"history"`} {
			answer := run.ask(step, "failed")
			isSealed := strings.Contains(answer.Error, "is sealed")
			live.Equal(t, step, []bool{isSealed, answer.Permanent}, []bool{true, false})
		}
	})
}

func TestAWorkerOverHTTPCannotStoreWhatOnlyLooksSealed(t *testing.T) {
	const result = `,"result":{"weir:sealed":"AAAAAAAA"}`
	withLossyWorker(t, func(t *testing.T, c api.Client, w *scriptedWorker) {
		addJobs(c, 1, `{"kind":"a"}`)
		run := w.start(t)
		live.Equal(t, "the step fails for good", run.ask(`"type":"step","name":"s"`+result, "failed").Permanent, true)
		run.end(succeeded + result)
		c.Do("GET /v1/jobs/1").Is(200, `"state":"failed"`, "reserved for sealed values")
	})
}

func TestTheLimitOnASealedPayloadCountsPlainText(t *testing.T) {
	c, _ := serve(t, server.Config{})
	const submit = `POST /v1/jobs {"kind":"a","payload":%s}`
	c.Do(submit, envelope.Wrap(make([]byte, weir.DefaultMaxPayload+1<<10))).Is(201)
	c.Do(submit, envelope.Wrap(make([]byte, weir.DefaultMaxPayload+2<<10))).Is(422, "payload")
}

func TestAServerRefusesACodec(t *testing.T) {
	_, err := server.New(memory.New(), &server.Config{Client: weir.Config{Codec: must(weir.AESGCM(make([]byte, 32)))}})
	live.WantError(t, err, "give the codec to its clients")
}

func TestASealedScheduleKeepsItsKey(t *testing.T) {
	c, db := serve(t, server.Config{})
	const put = `PUT /v1/schedules/s {"cron":%q,"job":{"kind":"a","key":%q,"payload":%s}}`
	c.Do(put, "@yearly", "acme", sealedValue).Is(200)
	c.Do(put, "@monthly", "acme", sealedValue).Is(200)
	c.Do(put, "@monthly", "globex", sealedValue).Is(422, "sealed for the key")

	s := must(quietClient(db).Schedule(t.Context(), "s")).Schedule
	s.Job = s.Job.With(weir.Key("globex"))
	_, err := quietClient(db).SetSchedule(t.Context(), s)
	live.WantError(t, err, "sealed for the key")
	c.Do(put, "@monthly", "globex", "{}").Is(200)
}
