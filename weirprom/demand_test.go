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
	"github.com/weir/weir/internal/store"
	"github.com/weir/weir/store/memory"
	"github.com/weir/weir/weirprom"
)

// A site is a store with a client, whose metrics can be scraped.
type site struct {
	*weir.Client
	t        *testing.T
	registry *prometheus.Registry
}

func newSite(t *testing.T, db weir.Store, config *weirprom.Config) *site {
	collector := weirprom.New(db, config)
	registry := prometheus.NewPedanticRegistry()
	registry.MustRegister(collector)
	client := weir.New(db, &weir.Config{OnEvent: collector.Observe, Logger: slog.New(slog.DiscardHandler)})
	return &site{Client: client, t: t, registry: registry}
}

func (s *site) must(errs ...error) {
	s.t.Helper()
	if err := errors.Join(errs...); err != nil {
		s.t.Fatal(err)
	}
}

func (s *site) add(n int, queue, key string, options ...weir.Option) {
	for range n {
		_, err := weir.Define[int](queue, weir.Key(key)).Enqueue(s.t.Context(), s.Client, 0, options...)
		s.must(err)
	}
}

// work runs a queue's jobs, which each take some time, until stop is called.
func (s *site) work(queue string, slots int, each time.Duration) (stop func()) {
	ctx, cancel := context.WithCancel(s.t.Context())
	w := weir.Worker{Client: s.Client, Concurrency: slots, Grace: time.Hour, Handlers: []weir.Handler{
		weir.Define[int](queue).Handle(func(context.Context, *weir.Job[int]) error {
			time.Sleep(each)
			return nil
		}),
	}}
	done := make(chan error)
	go func() { done <- w.Run(ctx) }()
	synctest.Wait()
	return func() {
		cancel()
		s.must(<-done)
	}
}

func (s *site) scrape() string {
	w := httptest.NewRecorder()
	promhttp.HandlerFor(s.registry, promhttp.HandlerOpts{}).ServeHTTP(w, httptest.NewRequest(http.MethodGet, "/", nil))
	return w.Body.String()
}

func (s *site) expect(lines ...string) {
	s.t.Helper()
	text := s.scrape()
	for _, line := range append(lines, "weir_store_up 1") {
		if !strings.Contains(text, "\n"+line+"\n") {
			s.t.Fatalf("want %s in:\n%s", line, text)
		}
	}
}

func TestAPauseHidesOnlyItsOwnOldJobs(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, ctx := newSite(t, memory.New(), nil), t.Context()
		for _, key := range []string{"a", "b", "c"} {
			s.add(2, "mail", key)
			time.Sleep(time.Minute)
		}
		expect := func(seconds, slots string) {
			t.Helper()
			s.expect(`weir_oldest_unpaused_seconds{queue="mail"} `+seconds, `weir_slots_wanted{queue="mail"} `+slots,
				`weir_oldest_ready_seconds{queue="mail"} 180`)
		}
		expect("180", "6")
		s.must(s.PauseKey(ctx, "mail", "a"))
		expect("120", "4")
		s.must(s.PauseTenant(ctx, "b"))
		expect("60", "2")
		s.must(s.Pause(ctx, "mail"))
		expect("0", "0")
		s.must(s.Resume(ctx, "mail"), s.ResumeKey(ctx, "mail", "a"))
		expect("180", "4")
	})
}

func TestSlotsWantedKeepToLimits(t *testing.T) {
	type (
		queue  = weir.QueueSettings
		tenant = weir.TenantSettings
		limit  = weir.LimitSettings
	)
	ctx := t.Context()
	share := func(s *site, l limit) error {
		uses := queue{Uses: []string{"api"}}
		return errors.Join(s.SetLimit(ctx, "api", l), s.SetQueue(ctx, "mail", uses), s.SetQueue(ctx, "sms", uses))
	}
	// Key a has 30 jobs in each queue, and key b has 30 in mail.
	for _, test := range []struct {
		name, mail, sms string
		set             func(*site) error
	}{
		{"none", "60", "30", func(*site) error { return nil }},
		{"a queue's concurrency", "7", "30", func(s *site) error { return s.SetQueue(ctx, "mail", queue{Concurrency: 7}) }},
		{"each key's", "6", "30", func(s *site) error { return s.SetQueue(ctx, "mail", queue{KeyConcurrency: 3}) }},
		{"one key's", "32", "30", func(s *site) error { return s.SetKey(ctx, "mail", "a", weir.KeySettings{Concurrency: 2}) }},
		{"order", "2", "30", func(s *site) error { return s.SetQueue(ctx, "mail", queue{Ordered: new(true)}) }},
		{"a tenant's, once for all queues", "35", "5", func(s *site) error { return s.SetTenant(ctx, "a", tenant{Concurrency: 10}) }},
		{"a plan's", "6", "2", func(s *site) error { return s.SetPlan(ctx, weir.DefaultPlan, weir.PlanSettings{Concurrency: 4}) }},
		{"a named limit", "8", "4", func(s *site) error { return share(s, limit{Concurrency: 12}) }},
		{"a named limit for each key", "3", "1", func(s *site) error { return share(s, limit{KeyConcurrency: 2}) }},
		{"a snooze", "0", "0", func(s *site) error { return errors.Join(share(s, limit{}), s.SnoozeLimit(ctx, "api", time.Hour)) }},
		{"a slow rate", "1", "30", func(s *site) error { return s.SetQueue(ctx, "mail", queue{Rate: weir.Rate{Count: 1, Per: time.Hour}}) }},
	} {
		t.Run(test.name, func(t *testing.T) {
			s := newSite(t, memory.New(), nil)
			s.add(30, "mail", "a")
			s.add(30, "mail", "b")
			s.add(30, "sms", "a")
			s.must(test.set(s))
			s.expect(`weir_slots_wanted{queue="mail"} `+test.mail, `weir_slots_wanted{queue="sms"} `+test.sms)
		})
	}
}

func TestARateWantsTheSlotsThatItsStartsWouldFill(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newSite(t, memory.New(), nil)
		s.must(s.SetQueue(t.Context(), "mail", weir.QueueSettings{Rate: weir.Rate{Count: 5}}))
		s.add(200, "mail", "")
		defer s.work("mail", 2, 2*time.Second)()
		time.Sleep(time.Minute)
		s.expect(`weir_slots_wanted{queue="mail"} 10`)
	})
}

func TestDueJobsWantSlotsWhileNoWorkerIsUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newSite(t, memory.New(), nil)
		s.add(3, "mail", "", weir.Delay(time.Minute))
		s.add(2, "mail", "", weir.Delay(time.Hour))
		s.expect(`weir_slots_wanted{queue="mail"} 0`)
		time.Sleep(3 * time.Minute)
		s.expect(`weir_slots_wanted{queue="mail"} 3`, `weir_oldest_unpaused_seconds{queue="mail"} 120`)
		defer s.work("mail", 1, time.Minute)()
		s.expect(`weir_slots_wanted{queue="mail"} 3`, `weir_jobs{queue="mail",state="running"} 1`)
	})
}

func TestAnOrderedKeyWantsNoSlotUntilItsRetryIsDue(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newSite(t, memory.New(), nil)
		s.must(s.SetQueue(t.Context(), "mail", weir.QueueSettings{Ordered: new(true)}))
		s.add(3, "mail", "", weir.Backoff(time.Hour))
		fail := func(context.Context, *weir.Job[int]) error { return errors.New("no luck") }
		w := weir.Worker{Client: s.Client, Handlers: []weir.Handler{weir.Define[int]("mail").Handle(fail)}}
		s.must(w.Drain(t.Context()))
		s.expect(`weir_slots_wanted{queue="mail"} 0`)
		time.Sleep(2 * time.Hour)
		s.expect(`weir_slots_wanted{queue="mail"} 1`)
	})
}

func TestCountersExistBeforeTheirFirstEvent(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		db := memory.New()
		s := newSite(t, db, &weirprom.Config{Queues: []string{"mail"}})
		s.expect(`weir_job_events_total{event="failed",queue="mail"} 0`, `weir_job_run_seconds_count{queue="mail"} 0`,
			`weir_job_wait_seconds_count{queue="mail"} 0`, `weir_key_starts_total{key="(other)",other="true",queue="mail"} 0`)

		other := newSite(t, db, nil)
		other.add(1, "sms", "")
		defer other.work("idle", 1, 0)()
		s.expect(`weir_job_events_total{event="stalled",queue="sms"} 0`, `weir_slots_wanted{queue="idle"} 0`)
		other.expect(`weir_job_run_seconds_count{queue="sms"} 0`, `weir_job_run_seconds_count{queue="idle"} 0`)
	})
}

// crowdedStore has so many keys that it never finishes reading them.
type crowdedStore struct {
	store.Store
	reads int
}

func (s *crowdedStore) Keys(ctx context.Context, _ string, _ *string) (store.Keys, error) {
	s.reads++
	<-ctx.Done()
	return store.Keys{}, ctx.Err()
}

func TestTooManyKeysNeitherFailAScrapeNorAreReadByEach(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		crowded := &crowdedStore{Store: store.Of(memory.New())}
		s := newSite(t, store.NewHandle(crowded), nil)
		s.add(5, "mail", "a")
		s.add(2, "mail", "b")
		s.must(s.PauseKey(t.Context(), "mail", "b"))
		s.expect(`weir_slots_wanted{queue="mail"} 5`)
		time.Sleep(15 * time.Second)
		s.expect(`weir_slots_wanted{queue="mail"} 5`)
		if crowded.reads != 1 {
			t.Errorf("read the keys %d times", crowded.reads)
		}
	})
}
