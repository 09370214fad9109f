package remote_test

import (
	"errors"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/api/wire"
	"github.com/weir/weir/internal/testing/storetest/live"
)

func TestAServerOfTheFirstReleaseDropsNoLink(t *testing.T) {
	newCalls := []string{"require-flows", "enqueue-linked", "close-group", "signal", "settle"}
	isOld := true
	withFront(t, func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if isOld && slices.Contains(newCalls, strings.TrimPrefix(r.URL.Path, wire.Path)) {
			r.URL.Path += "-unknown"
		}
		next.ServeHTTP(w, r)
	}, func(t *testing.T, q *weir.Client) {
		ctx := t.Context()
		id := live.Add(t, q, "plain", weir.Meta("escaped", "\x01"))
		_, err := live.Kind.Enqueue(ctx, q, "", weir.After(id))
		live.WantError(t, err, "the server is too old")
		live.WantError(t, q.CloseGroup(ctx, "g"), "the server is too old")
		live.WantError(t, q.Signal(ctx, id, "go", true), "the server is too old")
		w := weir.Worker{Client: q, Handlers: []weir.Handler{live.Kind.Handle(live.Nothing)}}
		live.Equal(t, "a drain", w.Drain(ctx), nil)

		isOld = false
		live.Add(t, q, "after an upgrade", weir.Group("g"))
		isOld = true
		_, err = live.Kind.Enqueue(ctx, q, "after a rollback", weir.Group("g"))
		live.WantError(t, err, "the server is too old")
	})
}

func TestARefusedLinkFailsNoEnqueueThatWasMergedWithIt(t *testing.T) {
	withFront(t, func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		time.Sleep(time.Second) // so that the others are merged meanwhile
		next.ServeHTTP(w, r)
	}, func(t *testing.T, q *weir.Client) {
		ctx := t.Context()
		live.Add(t, q, "", weir.Group("closed"))
		live.Equal(t, "the close", q.CloseGroup(ctx, "closed"), nil)
		options := []weir.Option{{}, {}, weir.Group("open"), weir.Group("closed"), weir.After(999)}
		errs := make([]error, len(options))
		var adding sync.WaitGroup
		for i, option := range options {
			adding.Go(func() { _, errs[i] = live.Kind.Enqueue(ctx, q, "", option) })
			time.Sleep(time.Millisecond)
		}
		adding.Wait()
		live.Equal(t, "the sound jobs", errors.Join(errs[:3]...), nil)
		live.Equal(t, "the late member is barred", errors.Is(errs[3], weir.ErrGroupClosed), true)
		live.WantError(t, errs[4], "there is no job 999")
	})
}
