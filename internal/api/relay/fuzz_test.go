package relay

import (
	"context"
	"encoding/base64"
	"errors"
	"testing"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/api/problem"
	"github.com/weir/weir/internal/quota"
	"github.com/weir/weir/internal/store"
	"github.com/weir/weir/internal/store/valid"
	"github.com/weir/weir/store/memory"
)

// checkingStore is a store that checks requests, as a server's does.
type checkingStore struct{ store.Store }

func (w checkingStore) Exchange(ctx context.Context, req *store.Request) (*store.Reply, error) {
	if err := valid.Request(req); err != nil {
		return nil, err
	}
	return w.Store.Exchange(ctx, req)
}

// A worker can hand back any lease and claim. It is answered, or told what is wrong.
func FuzzSealed(f *testing.F) {
	unsealed := func(v any) []byte {
		data, _ := base64.RawURLEncoding.DecodeString(seal(v)[1:]) // it has just been encoded
		return data
	}
	worker := store.Worker{Name: "w", Queues: []string{"q"}, Concurrency: 2}
	held := claim{ID: 1, Token: 1, Queue: "q", Kind: "q", MaxAttempts: 3, Backoff: time.Second, Timeout: time.Second, ClaimedAt: 1 << 40}
	for _, status := range []string{"running", "succeeded", "failed", "snoozed", "interrupted", "waiting", "unstarted", "parked"} {
		f.Add(unsealed(lease{ID: 1, TTL: time.Minute, Worker: worker, LastReply: 1}), unsealed(held), status, false)
	}
	f.Add(unsealed(lease{ID: 1, TTL: time.Minute, Worker: worker, LastReply: 1, Solo: &held}), unsealed(claim{}), "failed", true)
	f.Fuzz(func(t *testing.T, leaseBytes, claimBytes []byte, status string, closing bool) {
		ctx, db := t.Context(), memory.New()
		s, kind := checkingStore{store.Of(db)}, weir.Define[int]("q")
		_, err := weir.New(db, nil).Enqueue(ctx, kind.Spec(1), kind.Spec(2), kind.Spec(3))
		if err == nil {
			_, err = s.Exchange(ctx, &store.Request{Lease: 1, TTL: time.Minute, Worker: &worker, Number: 1, Wants: []store.Want{{Queue: "q", Count: 1}}})
		}
		if err != nil {
			t.Fatal(err)
		}

		sealed := func(data []byte) string { return string(sealVersion) + base64.RawURLEncoding.EncodeToString(data) }
		req := &Request{Lease: sealed(leaseBytes), Seq: 1, Jobs: []JobUpdate{{Claim: sealed(claimBytes), Status: status}}, Close: closing}
		_, err = New(ctx, s, quota.NewCache(s), func(weir.Event) {}).Exchange(ctx, s, req, Options{})
		if err != nil && !errors.As(err, new(*valid.Error)) && !errors.As(err, new(*problem.Problem)) {
			t.Error(err)
		}
	})
}
