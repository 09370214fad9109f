package relay

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/quota"
	"github.com/weir/weir/internal/store"
	"github.com/weir/weir/internal/store/valid"
	"github.com/weir/weir/store/memory"
)

func TestNoEventHasANameThatNoJobCouldHave(t *testing.T) {
	s, long := store.Of(memory.New()), strings.Repeat("x", valid.MaxName+1)
	r := New(t.Context(), s, quota.NewCache(s), func(e weir.Event) { t.Errorf("there was an event %q", e.Type) })
	for _, c := range []claim{{Kind: "q", Key: long}, {Kind: long}} {
		reply, err := r.Open(t.Context(), s, &NewLease{Queues: []string{"q"}})
		if err != nil {
			t.Fatal(err)
		}
		c.ID = 1
		c.Token = 1
		c.Queue = "q"
		c.ClaimedAt = time.Now().UnixMilli()
		_, err = r.Exchange(t.Context(), s, &Request{Lease: reply.Lease, Seq: 1, Jobs: []JobUpdate{{Claim: seal(c), Status: "succeeded"}}}, Options{})
		if invalid, ok := errors.AsType[*valid.Error](err); !ok || invalid.Field != "jobs[0].claim" {
			t.Errorf("got %v, want the claim refused", err)
		}
	}
}
