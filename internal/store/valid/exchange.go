package valid

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/weir/weir/internal/store"
)

// Request checks a worker's request for an exchange.
func Request(r *store.Request) error {
	if r.Worker != nil {
		if err := checkWorker(r.Worker); err != nil {
			return err
		}
	}
	type claim = [2]int64 // a job's id and a token
	return cmp.Or(
		Range("lease", r.Lease, 1, store.MaxExact),
		Range("number", r.Number, 1, store.MaxExact),
		Range("heard", r.LastReply, 0, r.Number), // "heard" is the field's name on the wire
		checkTTL(r.TTL),
		Key("record", strings.TrimPrefix(r.Record, store.InternalPrefix)),
		Range("max claims", r.MaxClaims, 0, MaxCount),
		Each(r.Starts, checkClaimRef),
		Each(r.Reports, checkReport),
		Each(r.Outcomes, checkOutcome),
		Each(r.Wants, checkWant),
		Distinct("outcomes", r.Outcomes, func(o *store.Outcome) claim { return claim{o.ID, o.Token} }),
		Distinct("queues", r.Wants, func(w *store.Want) string { return w.Queue }),
	)
}

// Permits checks a request for permits.
func Permits(r *store.PermitRequest) error {
	return cmp.Or(
		Range("lease", r.Lease, 1, store.MaxExact),
		Range("number", r.Number, 1, store.MaxExact),
		Range("semaphores", len(r.Semaphores), 0, store.MaxAsks),
		Range("buckets", len(r.Buckets), 0, store.MaxAsks),
		Each(r.Semaphores, checkSemaphoreAsk),
		Each(r.Buckets, checkBucketAsk),
		Distinct("semaphores", r.Semaphores, func(a *store.SemaphoreAsk) string { return a.Name }),
		Distinct("buckets", r.Buckets, func(a *store.BucketAsk) string { return a.Name }),
	)
}

func checkSemaphoreAsk(a *store.SemaphoreAsk) error {
	return cmp.Or(
		Name("semaphore", a.Name),
		Range("limit", a.Limit, 0, MaxLimit),
		Range("permits to keep", a.Keep, 0, MaxLimit),
		Range("permits wanted", a.Want, 0, MaxLimit),
	)
}

func checkBucketAsk(a *store.BucketAsk) error {
	const longest = 10 * 366 * 24 * time.Hour
	return cmp.Or(
		Name("bucket", a.Name),
		Range("count", a.Count, 0, MaxCount),
		Range("adjustment", a.Adjust, -longest, longest),
		Range("unit", a.Unit, time.Microsecond, longest),
		Range("slack", a.Slack, 0, longest),
		Range("catch-up", a.CatchUp, 0, store.BucketLife/2),
		Range("debt", a.MaxDebt, 0, longest),
	)
}

func checkWorker(w *store.Worker) error {
	return cmp.Or(
		Each(w.Queues, func(queue *string) error { return Name("queue", *queue) }),
		Key("worker name", w.Name),
		Range("concurrency", w.Concurrency, 0, MaxCount),
	)
}

func checkTTL(ttl time.Duration) error {
	if err := Duration("lease", ttl); err != nil {
		return err
	}
	if ttl < store.MinTTL {
		return Errorf("lease", "it is shorter than %v", store.MinTTL)
	}
	return nil
}

func checkClaimRef(ref *store.ClaimRef) error {
	return cmp.Or(
		Range("id", ref.ID, 1, maxID),
		Range("token", ref.Token, 1, store.MaxExact),
		Name("queue", ref.Queue),
	)
}

func checkReport(r *store.Report) error {
	return cmp.Or(
		checkClaimRef(&r.ClaimRef),
		Output("progress", r.Progress),
		Output("checkpoint", r.Checkpoint),
		checkAttachments(r.Attachments),
	)
}

func checkOutcome(o *store.Outcome) error {
	return cmp.Or(
		checkClaimRef(&o.ClaimRef),
		Range("verdict", o.Verdict, store.Succeed, store.Park),
		Duration("delay", o.Delay),
		Range("run time", o.Ran, 0, MaxDuration/4),
		checkErrorText("error", o.Error),
		Output("result", o.Result),
		checkPost(o.Post),
	)
}

func checkWant(w *store.Want) error {
	return cmp.Or(
		Name("queue", w.Queue),
		Range("count", w.Count, 0, 2*MaxCount), // a worker's slots and its prefetch buffer
		Range("slots", w.Slots, 0, w.Count),
		Duration("ahead", w.Ahead),
		Range("slot bytes", w.SlotBytes, 0, MaxBatchBytes),
		Range("run", w.Run, 0, MaxCount),
		checkSteering(&w.Steering),
	)
}

func checkSteering(s *store.Steering) error {
	err := cmp.Or(
		Range("steered keys", len(s.Skip)+len(s.Caps), 0, store.MaxSteered),
		Range("charges", len(s.Charges), 0, store.MaxCharges),
		Range("peek", s.Peek, 0, store.MaxPeek),
	)
	if err != nil {
		return err
	}
	keys := slices.Clone(s.Skip)
	for _, c := range s.Caps {
		keys = append(keys, c.Key)
	}
	return cmp.Or(
		Each(keys, func(key *string) error { return Key("steered key", *key) }),
		Distinct("steered keys", keys, func(key *string) string { return *key }),
		Each(s.Caps, func(c *store.Cap) error { return Range("cap", c.Jobs, 0, 2*MaxCount) }),
		Each(s.Charges, checkCharge),
		Distinct("charges", s.Charges, func(c *store.Charge) store.Charge {
			return store.Charge{Key: c.Key, Priority: c.Priority}
		}),
	)
}

func checkCharge(c *store.Charge) error {
	return cmp.Or(Key("charged key", c.Key), Range("charge", c.Amount, -store.MaxExact, store.MaxExact))
}
