package weirprom_test

import (
	"context"
	"fmt"
	"math"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/testing/storetest/live"
	"github.com/weir/weir/store/memory"
	"github.com/weir/weir/weirprom"
)

const (
	slotSeconds = "weir_key_slot_seconds_total"
	others      = "all others"
)

type scraper struct {
	*weirprom.Collector
	t        *testing.T
	registry *prometheus.Registry
}

func newScraper(t *testing.T, db weir.Store, maxKeys int) scraper {
	s := scraper{Collector: weirprom.New(db, &weirprom.Config{MaxKeys: maxKeys}), t: t, registry: prometheus.NewPedanticRegistry()}
	s.registry.MustRegister(s.Collector)
	return s
}

// run reports a run of a key that has waited for two seconds.
func (s scraper) run(key string, ran time.Duration) {
	s.Observe(weir.Event{Type: weir.EventStarted, Queue: "q", Key: key, Attempt: 1, Waited: 2 * time.Second})
	s.Observe(weir.Event{Type: weir.EventSucceeded, Queue: "q", Key: key, Attempt: 1, Ran: ran})
}

// scrape returns the values of a metric by key.
func (s scraper) scrape(name string) map[string]float64 {
	s.t.Helper()
	families, err := s.registry.Gather()
	if err != nil {
		s.t.Fatal(err)
	}
	values := map[string]float64{}
	for _, family := range families {
		if family.GetName() != name {
			continue
		}
		for _, m := range family.GetMetric() {
			key := m.GetLabel()[0].GetValue()
			if m.GetLabel()[1].GetValue() == "true" {
				key = others
			}
			values[key] = m.GetCounter().GetValue() + m.GetGauge().GetValue()
		}
	}
	return values
}

func TestTheBusiestKeysAreNamed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newScraper(t, memory.New(), 2)
		s.run("a", 9*time.Second)
		s.run("b", 5*time.Second)
		s.run("c", time.Second)
		s.run("d", time.Second)
		live.Equal(t, "slot time", s.scrape(slotSeconds), map[string]float64{"a": 9, "b": 5, others: 2})
		live.Equal(t, "waits", s.scrape("weir_key_wait_seconds_total"), map[string]float64{"a": 2, "b": 2, others: 4})
		live.Equal(t, "starts", s.scrape("weir_key_starts_total"), map[string]float64{"a": 1, "b": 1, others: 2})

		s.run("c", 5*time.Second)
		live.Equal(t, "after a key was a little busier", s.scrape(slotSeconds), map[string]float64{"a": 9, "b": 5, others: 7})
		time.Sleep(10 * time.Minute)
		s.run("late", time.Second)
		live.Equal(t, "after a key became busy", s.scrape(slotSeconds), map[string]float64{"a": 9, "late": 1, others: 7})
		s.run("b", time.Second)
		live.Equal(t, "after a key came back", s.scrape(slotSeconds), map[string]float64{"b": 6, "late": 1, others: 7})
	})
}

func TestCountersOfManyKeysAreFewAndNeverFall(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newScraper(t, memory.New(), 0)
		last := map[string]float64{}
		for round := range 4 {
			busy := fmt.Sprint("busy ", round%3)
			for i := range 15_000 {
				s.run(fmt.Sprint(round, " ", i), time.Millisecond)
				if i%100 == 0 {
					s.run(busy, time.Second)
				}
			}
			values := s.scrape(slotSeconds)
			if len(values) != 101 || values[busy] != last[busy]+150 {
				t.Fatalf("round %d: there are %d series, and %q has %v", round, len(values), busy, values[busy])
			}
			for key, value := range values {
				if value < last[key] {
					t.Errorf("round %d: %q fell from %v to %v", round, key, last[key], value)
				}
				last[key] = value
			}
			time.Sleep(time.Hour)
		}
		if math.Abs(last[others]-60) > 1 {
			t.Errorf("the other keys have %v s, want about 60", last[others])
		}
	})
}

func TestAKeyIsOnlyText(t *testing.T) {
	s := newScraper(t, memory.New(), 5)
	want := map[string]float64{"\uFFFD": 2, others: 0.5}
	for _, key := range []string{"", "(other)", `a"} 1\n`, strings.Repeat("é", 127)} {
		s.run(key, time.Second)
		want[key] = 1
	}
	s.run("\xff", time.Second)
	s.run("\xfe", time.Second)
	s.run("small", time.Second/2)
	live.Equal(t, "slot time", s.scrape(slotSeconds), want)
}

func TestJobsThatHangShowAsSlots(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		db := memory.New()
		q, _ := live.Client(db)
		for _, key := range []string{"a", "a", "a", "b", "c"} {
			live.Add(t, q, "", weir.Key(key))
		}
		live.Work(t, weir.Worker{Client: q}, func(ctx context.Context, _ *live.Job) error {
			<-ctx.Done()
			return ctx.Err()
		})
		time.Sleep(10 * time.Second)
		live.Equal(t, "with one name", newScraper(t, db, 1).scrape("weir_key_slots"), map[string]float64{"a": 3, others: 2})
		live.Equal(t, "with none", newScraper(t, db, -1).scrape("weir_key_slots"), map[string]float64{others: 5})
	})
}
