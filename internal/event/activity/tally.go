package activity

import (
	"cmp"
	"math"
	"time"
)

// Tally counts what happened in a queue during some period.
type Tally struct {
	Runs      int     `json:"runs,omitzero"`
	Succeeded int     `json:"succeeded,omitzero"`
	Retrying  int     `json:"retrying,omitzero"`
	Failed    int     `json:"failed,omitzero"`
	Stalled   int     `json:"stalled,omitzero"`
	Waited    float32 `json:"waited,omitzero"`   // the total wait of all the runs, in seconds
	MaxWait   float32 `json:"max_wait,omitzero"` // the longest wait, in seconds
}

func (t *Tally) add(other Tally) {
	t.Runs += other.Runs
	t.Succeeded += other.Succeeded
	t.Retrying += other.Retrying
	t.Failed += other.Failed
	t.Stalled += other.Stalled
	t.Waited += other.Waited
	t.MaxWait = max(t.MaxWait, other.MaxWait)
}

// Work is a number of runs and the seconds that they took. All its fields decay with time, so none is whole.
type Work struct {
	Runs    float64 `json:"runs"`
	Seconds float64 `json:"seconds"`

	// Waited is the total wait of Waits runs, in seconds. Programs of format 1 drop these
	// two fields when they write a history, so Waits can be less than Runs.
	Waits  float32 `json:"waits,omitzero"`
	Waited float32 `json:"waited,omitzero"`
}

// workOf returns the work of one run that lasted until now. The early part of a long run has
// decayed already, so it counts as much as many short runs in a row would.
func workOf(waited, ran time.Duration) Work {
	const meanLife = float64(halfLife/time.Second) / math.Ln2
	seconds := -meanLife * math.Expm1(-max(0, ran).Seconds()/meanLife)
	return Work{Runs: 1, Seconds: seconds, Waits: 1, Waited: float32(max(0, waited).Seconds())}
}

func (w Work) plus(other Work) Work {
	return Work{
		Runs:    w.Runs + other.Runs,
		Seconds: w.Seconds + other.Seconds,
		Waits:   w.Waits + other.Waits,
		Waited:  w.Waited + other.Waited,
	}
}

func (w Work) times(factor float64) Work {
	return Work{
		Runs:    w.Runs * factor,
		Seconds: w.Seconds * factor,
		Waits:   w.Waits * float32(factor),
		Waited:  w.Waited * float32(factor),
	}
}

// IsRecent reports whether the work is at least that of one run, a minute ago.
func (w Work) IsRecent() bool { return w.Runs >= math.Exp2(-time.Minute.Seconds()/halfLife.Seconds()) }

// SlotTime returns the time that the runs took.
func (w Work) SlotTime() time.Duration { return durationOf(w.Seconds) }

// MeanWait returns how long the runs waited on average, or 0 if that is not known.
func (w Work) MeanWait() time.Duration {
	if w.Waits < negligibleRuns {
		return 0
	}
	return durationOf(float64(w.Waited / w.Waits))
}

// durationOf rounds to microseconds. Any worker can write a history, so it also keeps the result in range.
func durationOf(seconds float64) time.Duration {
	const maxSeconds = math.MaxInt64 / int64(time.Second)
	return time.Duration(math.Round(min(max(0, seconds), float64(maxSeconds))*1e6)) * time.Microsecond
}

// Share returns w as a fraction of all. It compares seconds if byTime is set and all has
// any. Otherwise it compares runs.
func (w Work) Share(all Work, byTime bool) float64 {
	if byTime && all.Seconds > 0 {
		return w.Seconds / all.Seconds
	}
	return w.Runs / cmp.Or(all.Runs, 1)
}
