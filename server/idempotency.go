package server

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/quota"
	"github.com/weir/weir/internal/store"
	"github.com/weir/weir/internal/store/valid"
)

const (
	idempotencyHeader      = "Idempotency-Key"
	idempotencyKeyLifetime = 24 * time.Hour
	digestBytes            = 16 // how much of a SHA-256 hash is stored
)

// clientForEnqueue returns the client that adds the request's jobs. If the request has an
// idempotency key, that client adds them only once.
func (c *call) clientForEnqueue(specs []weir.Spec) (*weir.Client, error) {
	keys := c.r.Header[idempotencyHeader]
	if keys == nil {
		return c.client, nil
	}
	if err := valid.Name(idempotencyHeader, keys[0]); err != nil {
		return nil, err
	}
	// A key is scoped by what the token reaches and not by its secret, so it survives a change of the secret.
	scoped := fmt.Appendf(nil, "%q %q", c.token.Queues, keys[0])
	if c.token.isTenant() {
		scoped = fmt.Appendf(scoped, " %q", *c.token.Key)
	}
	name := sha256.Sum256(scoped)
	once := &idempotentStore{
		Store:       c.server.store,
		quotas:      c.server.quotas,
		prefix:      fmt.Sprintf("%skey %x ", store.InternalPrefix, name[:digestBytes]),
		fingerprint: fingerprintOf(specs),
	}
	return c.server.newCaller(c.token, once).client, nil
}

// fingerprintOf returns a version byte, followed by a digest of the jobs.
func fingerprintOf(specs []weir.Spec) []byte {
	const version = 1
	digest := sha256.New()
	for _, s := range specs {
		fmt.Fprintf(digest, "%q %q %q %q\n", s.Kind(), s.Queue(), s.Key(), s.Payload())
	}
	return digest.Sum([]byte{version})[:1+digestBytes]
}

// idempotentStore adds the jobs of a request once, however often the request is sent. Each job is
// added together with a record that keeps its receipt, so the job itself may be pruned or deleted.
type idempotentStore struct {
	store.Store
	quotas      *quota.Cache
	prefix      string // starts the names of the records, which end with the job's index
	fingerprint []byte // the value of each record
	refusal     error  // if it is set, the request can only be a repeat
}

// Enqueue adds the jobs that have no record yet. That is all of them or none, unless an earlier
// request failed in only some partitions.
func (o *idempotentStore) Enqueue(ctx context.Context, _ store.Tx, jobs []store.Spec) ([]store.Receipt, error) {
	for {
		recorded, now, err := o.recordedIDs(ctx, len(jobs))
		if err != nil {
			return nil, err
		}
		receipts := make([]store.Receipt, len(jobs))
		var missing []int // indexes in jobs
		for i := range jobs {
			if id, found := recorded[o.recordName(i)]; found {
				receipts[i] = store.Receipt{ID: id, Admission: store.Skipped}
			} else {
				missing = append(missing, i)
			}
		}
		if missing == nil {
			return receipts, o.confirm(ctx, jobs)
		}
		if o.refusal != nil {
			return nil, o.refusal
		}
		added, err := o.addWithRecords(ctx, jobs, missing, now)
		for n, receipt := range added {
			receipts[missing[n]] = receipt
		}
		if !errors.Is(err, store.ErrConflict) { // A conflict means that another request has just added the jobs.
			return receipts, err
		}
	}
}

func (o *idempotentStore) recordName(index int) string { return fmt.Sprintf("%s%05d", o.prefix, index) }

// addWithRecords adds the jobs at some indexes, each with its record.
func (o *idempotentStore) addWithRecords(
	ctx context.Context, jobs []store.Spec, indexes []int, now time.Time,
) ([]store.Receipt, error) {
	specs := make([]store.Spec, len(indexes))
	swaps := make([]store.Swap, len(indexes))
	for n, i := range indexes {
		specs[n] = jobs[i]
		swaps[n] = store.Record{
			Name:   o.recordName(i),
			Queue:  jobs[i].Queue,
			NextAt: now.Add(idempotencyKeyLifetime),
			Value:  o.fingerprint,
		}.Next()
		swaps[n].Job = n + 1 // A swap counts its jobs from 1.
	}
	return o.quotas.Add(ctx, store.Tx{}, specs, func() ([]store.Receipt, error) { return o.Swap(ctx, swaps, specs) })
}

// confirm returns once jobs that an earlier request has added are durable. That request may have
// given up waiting for the disk or a standby, so this makes a write that changes nothing.
func (o *idempotentStore) confirm(ctx context.Context, jobs []store.Spec) error {
	confirmed := map[int]bool{}
	for i := range jobs {
		partition := store.PartitionOf(o.Store, jobs[i].Queue)
		if confirmed[partition] {
			continue
		}
		confirmed[partition] = true
		nothing := store.Record{Name: o.prefix + "none", Queue: jobs[i].Queue}.Next()
		_, err := o.Swap(ctx, []store.Swap{nothing}, nil)
		if errors.Is(err, store.ErrUncertain) {
			return err
		}
		if err != nil {
			return fmt.Errorf("%w: %w", store.ErrUncertain, err)
		}
	}
	return nil
}

// recordedIDs returns the ids of the jobs that have been added under the key, by the names of
// their records. It also returns the store's time.
func (o *idempotentStore) recordedIDs(ctx context.Context, jobs int) (ids map[string]int64, now time.Time, err error) {
	ids = map[string]int64{}
	filter := store.RecordFilter{After: o.prefix, Limit: min(jobs, store.MaxPage)}
	for len(ids) < jobs {
		page, err := o.Records(ctx, filter)
		now = page.Now
		if err != nil || len(page.Records) == 0 {
			return ids, now, err
		}
		for _, record := range page.Records {
			if !strings.HasPrefix(record.Name, o.prefix) {
				return ids, now, nil
			}
			if !bytes.Equal(record.Value, o.fingerprint) {
				return nil, now, valid.Errorf(idempotencyHeader,
					"it has been used for other jobs within the last 24 hours")
			}
			ids[record.Name] = record.Receipt.ID
			filter.After = record.Name
		}
	}
	return ids, now, nil
}
