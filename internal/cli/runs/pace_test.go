package runs

import (
	"context"
	"log/slog"
	"testing"

	"github.com/weir/weir/internal/flow"
	"github.com/weir/weir/internal/store"
)

// olderServer is a store that has a service of its own, and the first format.
type olderServer struct {
	store.Store
	flows flow.Service
}

func (s olderServer) Flows() flow.Service { return s.flows }

func (olderServer) Format(context.Context) (store.Format, error) {
	return store.Format{Version: 1, Oldest: 1}, nil
}

func TestPacingHidesNothingOfAStore(t *testing.T) {
	inner := olderServer{flows: &flow.Engine{}}
	paced := store.Of(Paced(store.NewHandle(inner), slog.Default()))
	if flow.ServiceOf(paced, nil) != inner.flows {
		t.Error("the worker would run an engine of its own")
	}
	format, err := store.FormatOf(t.Context(), paced)
	must(t, err)
	if format.Version != 1 {
		t.Errorf("the format is %d, want 1", format.Version)
	}
}
