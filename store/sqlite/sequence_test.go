package sqlite_test

import (
	"slices"
	"strconv"
	"testing"

	"github.com/weir/weir/internal/store"
	"github.com/weir/weir/internal/testing/storetest/live"
)

func sequenceSpec(sequence string) store.Spec {
	spec := specOf("q", "a")
	spec.Sequence = sequence
	return spec
}

// TestSequencesOutliveFormat1 ends jobs as a program of format 1 would, which leaves weir_sequence as it was.
func TestSequencesOutliveFormat1(t *testing.T) {
	s, _ := open(t, newPath(t))
	db, _ := s.Conns()
	c := &caller{Store: store.Of(s), t: t}
	cancelAsFormat1 := func(ids ...int64) {
		must(db.Exec("CREATE TABLE saved AS SELECT * FROM weir_sequence; DELETE FROM weir_sequence"))
		must(c.Apply(t.Context(), store.CancelJob, ids, nil))
		must(db.Exec("INSERT INTO weir_sequence SELECT * FROM saved; DROP TABLE saved"))
	}
	ready := func() []int64 { return c.find(store.Filter{States: []store.State{store.Ready}, Keys: []string{"a"}}) }

	// These sequences fill the first sweep's batch.
	var crowd []store.Spec
	for i := range store.MaxSweep {
		spec := sequenceSpec(strconv.Itoa(i))
		spec.Key = "crowd"
		crowd = append(crowd, spec)
	}
	c.add(crowd...)
	ids := c.add(slices.Repeat([]store.Spec{sequenceSpec("s")}, 5)...)

	cancelAsFormat1(ids[0], ids[1], ids[3])
	live.Equal(t, "ready before a sweep", ready(), []int64(nil))
	for range 2 {
		must(c.Sweep(t.Context(), store.SweepRequest{}))
	}
	live.Equal(t, "ready afterwards", ready(), ids[2:3])

	cancelAsFormat1(ids[2], ids[4])
	live.Equal(t, "forgotten", must(c.ForgetKey(t.Context(), "a")), true)
}

func TestOptionsSurviveRecursiveTriggers(t *testing.T) {
	s, _ := open(t, newPath(t))
	_, writer := s.Conns()
	must(writer.ExecContext(t.Context(), "PRAGMA recursive_triggers = ON"))
	c := &caller{Store: store.Of(s), t: t}
	job, _, err := c.Get(t.Context(), c.add(sequenceSpec("s"))[0])
	check(err)
	live.Equal(t, "the sequence", job.Sequence, "s")
}
