package weir_test

import (
	"context"
	"errors"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/weir/weir"
	"github.com/weir/weir/weirtest"
)

func TestCostsAreNoMetadata(t *testing.T) {
	kind := weir.Define[string]("summarize", weir.Cost("tokens", 1), weir.Cost("bytes", 0))
	var seen map[string]string
	handler := kind.Handle(func(_ context.Context, j *weir.Job[string]) error {
		seen = j.Meta
		return nil
	})
	spec := kind.Spec("", weir.Cost("tokens", 1500), weir.Meta("by", "ann"), weir.Sequence("s"), weir.Urgent())
	job, err := weirtest.Run(t, handler, spec)
	if err != nil {
		t.Fatal(err)
	}

	meta := map[string]string{"by": "ann"}
	costs := map[string]int64{"tokens": 1500, "bytes": 0}
	got := []any{spec.Meta(), seen, job.Meta, spec.Costs(), job.Costs}
	if diff := cmp.Diff([]any{meta, meta, meta, costs, costs}, got); diff != "" {
		t.Errorf("metadata and costs (-want +got):\n%s", diff)
	}
	if meta := kind.Spec("").Meta(); meta != nil {
		t.Errorf("a job with only costs has the metadata %v, want nil", meta)
	}
}

func TestBadCostsAndSequencesAreRefused(t *testing.T) {
	for name, options := range map[string][]weir.Option{
		"a negative cost":          {weir.Cost("tokens", -1)},
		"a cost of no limit":       {weir.Cost("", 1)},
		"a cost as metadata":       {weir.Meta("weir:cost:tokens", "0")},
		"a sequence with no name":  {weir.Sequence("")},
		"a sequence that replaces": {weir.Sequence("s"), weir.Unique("u"), weir.OnDuplicate(weir.Replace)},
	} {
		err := weir.Define[string]("q").Spec("", options...).Err()
		if _, isInvalid := errors.AsType[*weir.InvalidError](err); !isInvalid {
			t.Errorf("%s: got %v, want a refusal", name, err)
		}
	}
}
