package gate_test

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/weir/weir"
)

func TestScenariosThatAreSeldomDrawn(t *testing.T) {
	const slow = 700 * time.Millisecond
	one := limits{Concurrency: 1}
	tenASecond := weir.Rate{Count: 10, Per: time.Second, Burst: 1}
	scenarios := map[string]scenario{
		"a refused job takes its key's last permit in the queue": {
			Keys:     1,
			Workers:  3,
			Latency:  time.Millisecond,
			Queues:   []weir.QueueSettings{{KeyConcurrency: 2}},
			Phases:   []phase{{Plan: one, Uses: [][]string{{}}}},
			Backlogs: []backlog{{Jobs: 20, Keys: 1, Takes: slow}},
		},
		"a refused job takes its key's rate in the queue": {
			Keys:     1,
			Workers:  1,
			Queues:   []weir.QueueSettings{{KeyRate: weir.Rate{Count: 100}}},
			Phases:   []phase{{Plan: one, Uses: [][]string{{}}}},
			Backlogs: []backlog{{Jobs: 20, Keys: 1, Takes: slow}},
		},
		"a key's less urgent jobs cost nothing": {
			Keys:     1,
			Workers:  1,
			Queues:   []weir.QueueSettings{{}},
			Phases:   []phase{{PerKey: [2]limits{{Rate: tenASecond}}, Uses: [][]string{{"x"}}}},
			Backlogs: []backlog{{Jobs: 2, Keys: 1, Cost: 3}, {Jobs: 1, Keys: 1, Priority: 1}},
		},
		"slow jobs have been prefetched when their tenant gets a limit": {
			Keys:    1,
			Workers: 1,
			Latency: time.Millisecond,
			Queues:  []weir.QueueSettings{{}},
			Phases: []phase{
				{Uses: [][]string{{}}, Length: 30 * time.Millisecond},
				{Uses: [][]string{{}}, Tenants: [ownKeys]limits{{Concurrency: 3}}},
			},
			Backlogs: []backlog{
				{Jobs: 110, Keys: 1, Takes: 5 * time.Millisecond},
				{Jobs: 2, Keys: 1, Takes: 3 * time.Second},
				{Jobs: 100, Keys: 1, Takes: 100 * time.Millisecond},
			},
		},
		"paused tenants fill the list of a queue under a total": {
			Keys:    101,
			Workers: 3,
			Queues:  []weir.QueueSettings{{}, {}},
			Phases: []phase{
				{Totals: [2]limits{one}, Uses: [][]string{{"x"}, {"x"}}, Length: time.Second},
				{Totals: [2]limits{one}, Uses: [][]string{{"x"}, {"x"}}, Paused: 100},
			},
			Backlogs: []backlog{
				{Jobs: 200, Keys: 100, Cost: 1, Takes: slow},
				{Jobs: 10, FirstKey: 100, Keys: 1, Cost: 1, Takes: slow, Priority: 1, StartsWithin: 30 * time.Second},
				{Jobs: 80, FirstKey: 100, Keys: 1, Cost: 1, Takes: slow, Priority: 2, Queue: 1},
			},
		},
	}
	for name, s := range scenarios {
		s.Slots = 16
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) { check(t, s) })
		})
	}
}
