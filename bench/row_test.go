package main

import (
	"strings"
	"testing"
)

func given(name string, values ...float64) series {
	t := &trial{system: &system{name: name}, size: 1000}
	for _, v := range values {
		t.rounds = append(t.rounds, figures{rate: v})
	}
	return series{t, rate}
}

func TestCells(t *testing.T) {
	peers := []series{given("low", 10), given("high", 40, 60), given("unmeasured")}
	for want, r := range map[string]row{
		"1,230 jobs/s (100 to 9,000)|high|50 jobs/s (40 to 60)|24.7×|at least 25×|**not met**": {
			unit: perSecond, ours: given("weir", 9000, 100, 1234), theirs: peers, target: timesAtLeast(25),
		},
		"5 ms|low|10 ms|2×|at least 2×|met": {unit: milliseconds, ours: given("weir", 5), theirs: peers, target: timesAtLeast(2)},
		"0.5 ms||||under 1 ms|met":          {unit: milliseconds, ours: given("weir", 0.5), target: under(1)},
		"1 ms||||under 1 ms|**not met**":    {unit: milliseconds, ours: given("weir", 1), target: under(1)},
		"7 jobs/s||||at least 2×|":          {unit: perSecond, ours: given("weir", 7), target: timesAtLeast(2)},
	} {
		if got := strings.Join(r.cells()[1:7], "|"); got != want {
			t.Errorf("got  %s\nwant %s", got, want)
		}
	}
}

func TestQuantile(t *testing.T) {
	var values []int
	for v := 300; v > 0; v-- {
		values = append(values, v)
	}
	for q, want := range map[float64]int{0.5: 150, 0.99: 297, 1: 300} {
		if got := quantile(values, q); got != want {
			t.Errorf("quantile %v is %d, want %d", q, got, want)
		}
	}
}
