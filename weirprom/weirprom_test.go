package weirprom_test

import (
	"context"
	"errors"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/weir/weir"
	"github.com/weir/weir/store/memory"
	"github.com/weir/weir/weirprom"
	"github.com/weir/weir/weirtest"
)

func TestScrape(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		db, registry := memory.New(), prometheus.NewPedanticRegistry()
		collector := weirprom.New(db, &weirprom.Config{KeysOf: []string{"sms"}})
		registry.MustRegister(collector)
		q := weir.New(db, &weir.Config{OnEvent: collector.Observe, Logger: slog.New(slog.DiscardHandler)})
		mail, sms := weir.Define[bool]("mail", weir.Key("secret"), weir.Attempts(2)), weir.Define[bool]("sms", weir.Key("acme"))
		if _, err := q.Enqueue(t.Context(), mail.Spec(true), mail.Spec(false), sms.Spec(true)); err != nil {
			t.Fatal(err)
		}
		weirtest.Drain(t, q, mail.Handle(func(_ context.Context, j *weir.Job[bool]) error {
			time.Sleep(time.Second)
			return map[bool]error{false: weir.RetryAfter(0, errors.New("no luck"))}[j.Args]
		}))

		expect := func(lines ...string) {
			w := httptest.NewRecorder()
			promhttp.HandlerFor(registry, promhttp.HandlerOpts{}).ServeHTTP(w, httptest.NewRequest(http.MethodGet, "/", nil))
			for _, line := range lines {
				if text := w.Body.String(); !strings.Contains(text, "\n"+line+"\n") || strings.Contains(text, "secret") {
					t.Fatalf("want %s, and no key of mail's, in:\n%s", line, text)
				}
			}
		}
		expect(`weir_store_up 1`, `weir_jobs{queue="sms",state="ready"} 1`, `weir_oldest_ready_seconds{queue="sms"} 3`, `weir_workers{queue="sms"} 0`,
			`weir_key_jobs{key="acme",queue="sms",state="ready"} 1`, `weir_job_events_total{event="retrying",queue="mail"} 1`,
			`weir_job_run_seconds_sum{queue="mail"} 3`, `weir_job_wait_seconds_sum{queue="mail"} 1`)
		_ = db.Close()
		expect(`weir_store_up 0`, `weir_job_events_total{event="failed",queue="mail"} 1`)
	})
}
