package relay

import (
	"cmp"
	"encoding/base64"
	"strings"
	"time"

	"github.com/fxamacker/cbor/v2"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/store"
	"github.com/weir/weir/internal/store/valid"
	"github.com/weir/weir/internal/worker/share"
)

// A worker carries its lease and its claims as sealed text: a version, followed by CBOR in
// base64. The text needs no signature. Everything in it is checked again, and with a forged
// one a worker can say no more than it could say of its own jobs anyway.

const (
	sealVersion = '1'
	// maxSealedBytes exceeds the length of a lease with the most queues and the longest names.
	maxSealedBytes = 64 << 10
	// maxJournalBytes exceeds the length of a journal in which the most steps have all failed.
	maxJournalBytes = 1 << 20

	maxQueues      = 100
	maxConcurrency = 1000
)

// lease is what a server must know of a worker from one request to the next. It is sealed by
// the names of its fields, which servers of other versions must be able to read.
type lease struct {
	ID     int64
	TTL    time.Duration
	Worker store.Worker
	// Reserve is [NewLease.Reserve].
	Reserve *int `cbor:",omitempty"`
	// LastReply is the number of the latest exchange that the store has answered.
	LastReply int64 `cbor:"Heard"`
	// Solo is a claimed job that must run alone, and is waiting for the worker's other jobs to end.
	Solo *claim `cbor:"Lone,omitempty"`

	// Text and Prefetch are those of [NewLease].
	Text     bool `cbor:",omitempty"`
	Prefetch int  `cbor:",omitempty"`
	// A worker that prefetches made its latest request at AskedAt, and is given no prefetched
	// jobs before HoldsOffUntil. Both are in Unix milliseconds.
	AskedAt       int64 `cbor:",omitempty"`
	HoldsOffUntil int64 `cbor:",omitempty"`
}

// lastSeq returns the seq of the request whose reply carried this lease.
func (l *lease) lastSeq() int64 { return l.LastReply / exchangesPerRequest }

func (l *lease) check() error {
	if l.TTL < time.Second || l.TTL > time.Hour {
		return valid.Errorf("lease_seconds", "it is not between 1 and 3600")
	}
	if n := len(l.Worker.Queues); n < 1 || n > maxQueues {
		return valid.Errorf("queues", "there are %d; give 1 to %d", n, maxQueues)
	}
	return cmp.Or(
		valid.Range("concurrency", l.Worker.Concurrency, 1, maxConcurrency),
		valid.Range("reserve", l.reserve(), 0, l.Worker.Concurrency-1),
		valid.Range("prefetch", l.Prefetch, 0, maxPrefetch),
	)
}

func (l *lease) reserve() int {
	if l.Reserve == nil {
		return share.DefaultReserve(l.Worker.Concurrency)
	}
	return *l.Reserve
}

// claim is what a server must know of a job that a worker has. It is sealed as an array, so
// adding or reordering fields needs a new sealVersion.
type claim struct {
	_           struct{} `cbor:",toarray"`
	ID          int64
	Token       int64
	Queue       string
	Kind        string
	Key         string
	Spent       int // attempts used before this run
	MaxAttempts int
	MaxStalls   int
	Backoff     time.Duration
	Timeout     time.Duration
	Waited      time.Duration
	Suspect     bool  // the job has been through a lost lease
	Alone       bool  // nothing may run beside the job
	ClaimedAt   int64 // Unix milliseconds, by the clock of the server that claimed the job

	Costs  map[string]int64 `cbor:"-"` // see seal
	extras `cbor:"-"`
}

// extras is the part of a claim that a server of the first release cannot read. It is zero, and is not sealed,
// unless the job or its worker uses something that such a server lacks.
type extras struct {
	Prefetched bool   `cbor:"1,keyasint,omitempty"`
	Size       int    `cbor:"2,keyasint,omitempty"` // of a prefetched job
	Priority   int16  `cbor:"3,keyasint,omitempty"` // under a lease that prefetches
	Group      string `cbor:"4,keyasint,omitempty"`
	Attached   bool   `cbor:"5,keyasint,omitempty"` // the job had attachments when it was claimed
}

// A sealed claim is followed by its sealed costs and extras, if it has any. These come before them.
const (
	costsSeparator  = "."
	extrasSeparator = "~"
)

func (c *claim) seal() string {
	text := seal(c)
	if len(c.Costs) > 0 {
		text += costsSeparator + seal(c.Costs)
	}
	if c.extras != (extras{}) {
		text += extrasSeparator + seal(&c.extras)
	}
	return text
}

func unsealClaim(text string) (*claim, error) {
	c := &claim{}
	text, more, hasExtras := strings.Cut(text, extrasSeparator)
	if hasExtras {
		if err := unseal("claim", more, &c.extras); err != nil {
			return nil, err
		}
	}
	text, costs, hasCosts := strings.Cut(text, costsSeparator)
	if err := unseal("claim", text, c); err != nil {
		return nil, err
	}
	if hasCosts {
		if err := unseal("claim", costs, &c.Costs); err != nil {
			return nil, err
		}
	}
	return c, cmp.Or(c.check(), checkCosts("claim", c.Costs))
}

func checkCosts(field string, costs map[string]int64) error {
	for _, cost := range costs {
		if err := valid.Range(field, cost, 0, store.MaxCost); err != nil {
			return err
		}
	}
	return nil
}

func newClaim(stored *store.Claim, token int64) *claim {
	return &claim{
		ID:          stored.ID,
		Token:       token,
		Queue:       stored.Queue,
		Kind:        stored.Kind,
		Key:         stored.Key,
		Spent:       stored.Spent,
		MaxAttempts: stored.Policy.Attempts,
		MaxStalls:   stored.Policy.MaxStalls,
		Backoff:     stored.Policy.Backoff,
		Timeout:     stored.Policy.Timeout,
		Waited:      stored.Waited,
		Suspect:     stored.Suspect,
		Alone:       stored.Alone(),
		ClaimedAt:   time.Now().UnixMilli(),
		Costs:       stored.Costs(),
		extras:      extras{Attached: stored.Attached},
	}
}

// check validates the kind and the key. They go into events and never reach a store, so nothing else checks them.
func (c *claim) check() error { return cmp.Or(valid.Key("claim", c.Kind), valid.Key("claim", c.Key)) }

func (c *claim) ref() store.ClaimRef {
	return store.ClaimRef{ID: c.ID, Queue: c.Queue, Token: c.Token}
}

func (c *claim) age() time.Duration { return max(0, time.Since(time.UnixMilli(c.ClaimedAt))) }

// retryState returns as much of the store's claim as decides whether and when the job runs again.
func (c *claim) retryState() *store.Claim {
	policy := store.Policy{Attempts: c.MaxAttempts, MaxStalls: c.MaxStalls, Backoff: c.Backoff}
	return &store.Claim{Body: store.Body{Policy: policy}, Spent: c.Spent}
}

func (c *claim) event(eventType weir.EventType) weir.Event {
	return weir.Event{
		Type:    eventType,
		ID:      c.ID,
		Kind:    c.Kind,
		Queue:   c.Queue,
		Key:     c.Key,
		Attempt: c.Spent + 1,
		Waited:  c.Waited,
	}
}

func seal(v any) string {
	data, _ := cbor.Marshal(v) // Encoding numbers and text cannot fail.
	return string(base64.RawURLEncoding.AppendEncode([]byte{sealVersion}, data))
}

// unseal decodes sealed text into v. An error names the field of the request that the text came in.
func unseal(field, text string, v any) error { return unsealUpTo(maxSealedBytes, field, text, v) }

func unsealUpTo(maxBytes int, field, text string, v any) error {
	if text != "" && text[0] == sealVersion && len(text) <= maxBytes {
		data, err := base64.RawURLEncoding.DecodeString(text[1:])
		if err == nil && cbor.Unmarshal(data, v) == nil {
			return nil
		}
	}
	return valid.Errorf(field, "it is not one that a server has given")
}
