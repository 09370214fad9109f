package main

import (
	"cmp"
	"math"
	"slices"
)

type unit struct {
	name         string
	moreIsBetter bool
}

var (
	perSecond    = unit{name: "jobs/s", moreIsBetter: true}
	milliseconds = unit{name: "ms"}
	megabytes    = unit{name: "MB"}
	bytesAJob    = unit{name: "bytes a job"}
	microsAJob   = unit{name: "µs a job"}
	percent      = unit{name: "%"}
)

// advantage is how many times better a is than b.
func (u unit) advantage(a, b float64) float64 {
	if u.moreIsBetter {
		return a / b
	}
	return b / a
}

// row is a line of the table: a figure of weir's, beside the best of its rivals.
type row struct {
	title  string
	unit   unit
	ours   series
	theirs []series
	versus string // names the rival, if it is weir itself
	target target
}

// target is what weir's figure, or its advantage over the rival, should be. The zero value is no target.
type target struct {
	under        float64
	atLeast      float64
	timesAtLeast float64 // the least advantage
	enough       float64 // with timesAtLeast, a figure that meets the target whatever the advantage
	from, to     float64 // a range for the figure of every round
}

func under(limit float64) target { return target{under: limit} }

func atLeast(least float64) target { return target{atLeast: least} }

func timesAtLeast(advantage float64) target { return target{timesAtLeast: advantage} }

func between(from, to float64) target { return target{from: from, to: to} }

// rival returns the best of the rivals that have been measured.
func (r row) rival() (best series, ok bool) {
	for _, s := range r.theirs {
		if s.measured() && (!ok || r.unit.advantage(s.median(), best.median()) > 1) {
			best = s
			ok = true
		}
	}
	return best, ok
}

// met reports whether the row meets its target. It judges medians, except that a range must hold in every round.
// known is false if there is no target, or no figure to judge.
func (r row) met() (met, known bool) {
	rival, rivalled := r.rival()
	switch {
	case !r.ours.measured():
		return false, false
	case r.target.under > 0:
		return r.ours.median() < r.target.under, true
	case r.target.atLeast > 0:
		return r.ours.median() >= r.target.atLeast, true
	case r.target.to > 0:
		return r.target.from <= slices.Min(r.ours.values()) && slices.Max(r.ours.values()) <= r.target.to, true
	case r.target.timesAtLeast > 0 && rivalled:
		isEnough := r.target.enough > 0 && r.ours.median() >= r.target.enough
		return isEnough || r.unit.advantage(r.ours.median(), rival.median()) >= r.target.timesAtLeast, true
	}
	return false, false
}

// trialsOf lists each trial that the rows need, once.
func trialsOf(rows []row) (trials []*trial) {
	for _, r := range rows {
		for _, s := range append([]series{r.ours}, r.theirs...) {
			if !slices.Contains(trials, s.trial) {
				trials = append(trials, s.trial)
			}
		}
	}
	return trials
}

// series is one figure of a trial, over the rounds.
type series struct {
	trial  *trial
	metric metric
}

func seriesOf(trials []*trial, m metric) (all []series) {
	for _, t := range trials {
		all = append(all, series{t, m})
	}
	return all
}

func (s series) values() (values []float64) {
	for _, f := range s.trial.rounds {
		if v, ok := f[s.metric]; ok {
			values = append(values, v)
		}
	}
	return values
}

func (s series) measured() bool { return len(s.values()) > 0 }

func (s series) median() float64 {
	v := slices.Sorted(slices.Values(s.values()))
	return (v[(len(v)-1)/2] + v[len(v)/2]) / 2
}

// quantile returns the least value that a share q of the values do not exceed,
// or zero if there are none.
func quantile[T cmp.Ordered](values []T, q float64) (v T) {
	if len(values) == 0 {
		return v
	}
	sorted := slices.Sorted(slices.Values(values))
	rank := int(math.Ceil(q * float64(len(sorted))))
	return sorted[rank-1]
}
