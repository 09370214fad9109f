package fair

import (
	"math"
	"slices"
	"testing"

	"pgregory.net/rapid"
)

// fleet is a number of slots that work off keys with endless backlogs.
type fleet struct {
	Slots   int
	Limit   int  // each key's concurrency
	Charges bool // a job pays for the difference from 2 ticks
	Weights []float64
	Lengths []int // of each key's jobs, in ticks
}

// shares returns the part of 1,500 starts that each key gets, with all weights scaled.
func (f fleet) shares(scale float64) []float64 {
	const starts = 1500
	var w world
	for _, weight := range f.Weights {
		w.open(weight*scale, starts)
	}
	type run struct{ key, endsAt int }
	var runs []run
	running, shares := make([]int, len(f.Weights)), make([]float64, len(f.Weights))

	for tick, started := 0, 0; started < starts; tick++ {
		runs = slices.DeleteFunc(runs, func(r run) bool {
			if r.endsAt > tick {
				return false
			}
			running[r.key]--
			if f.Charges {
				w.Charge(w.Lanes[r.key], int64(f.Lengths[r.key]-2)*PerStart/2)
			}
			w.Block(w.Lanes[r.key], 0)
			return true
		})

		lanes, terms := w.order(), Terms{Jobs: f.Slots - len(runs), Slots: f.Slots}
		for _, l := range lanes {
			terms.Capacity = append(terms.Capacity, f.Limit-running[slices.Index(w.Lanes, l)])
		}
		picks, _ := w.Select(lanes, terms)
		for _, i := range picks {
			key := slices.Index(w.Lanes, lanes[i])
			runs = append(runs, run{key, tick + f.Lengths[key]})
			running[key]++
			shares[key] += 1.0 / starts
			started++
		}
	}
	return shares
}

func TestOnlyTheRatiosOfWeightsMatter(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		keys := rapid.IntRange(2, 20).Draw(t, "keys")
		f := fleet{
			Slots:   rapid.IntRange(1, 10).Draw(t, "slots"),
			Limit:   rapid.IntRange(1, 5).Draw(t, "limit"),
			Charges: rapid.Bool().Draw(t, "charges"),
			Weights: rapid.SliceOfN(rapid.SampledFrom([]float64{1, 1, 1, 3, 10}), keys, keys).Draw(t, "weights"),
			Lengths: rapid.SliceOfN(rapid.IntRange(1, 3), keys, keys).Draw(t, "lengths"),
		}
		want := f.shares(1)
		for _, scale := range []float64{0.001, 0.1, 100} {
			for key, got := range f.shares(scale) {
				if math.Abs(got-want[key]) > 0.01+want[key]/10 {
					t.Fatalf("key %d gets %.3f of the starts, and %.3f with all weights times %v", key, want[key], got, scale)
				}
			}
		}
	})
}

func TestAHeavyKeyAtItsLimitKeepsItsShare(t *testing.T) {
	for _, heavy := range []float64{3, 10} {
		f := fleet{Slots: 10, Limit: 4, Weights: slices.Repeat([]float64{1}, 21), Lengths: slices.Repeat([]int{1}, 21)}
		f.Weights[0] = heavy
		if got, want := f.shares(0.1)[0], heavy/(heavy+20); math.Abs(got-want) > 0.01 {
			t.Errorf("a key %v times as heavy as 20 others gets %.3f of the starts, want %.3f", heavy, got, want)
		}
	}
}

func TestAKeyAmongEqualsKeepsOnePickThroughABlock(t *testing.T) {
	for _, weight := range []float64{0.001, 1, 1000} {
		var w world
		blocked := w.open(weight, 1000)
		w.open(weight, 1000)
		w.Block(blocked, Full)
		for range 500 {
			w.serve()
		}
		w.Block(blocked, 0)
		inARow := 0
		for w.serve() == blocked {
			inARow++
		}
		if inARow != 2 {
			t.Errorf("at weight %v it gets %d starts in a row, want the one that it was owed and its next", weight, inARow)
		}
	}
}
