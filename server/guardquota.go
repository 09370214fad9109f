package server

import (
	"context"
	"fmt"
	"slices"

	"github.com/weir/weir/internal/quota"
	"github.com/weir/weir/internal/store"
	"github.com/weir/weir/internal/store/valid"
	"github.com/weir/weir/internal/worker/gate"
)

// This file is the part of the guard for tenants, plans and named limits. They belong to no queue,
// so only an owner may change them.

var _ quota.Enforcer = (*guard)(nil)

func (*guard) EnforcesQuotas() {}

// Permits is allowed for any worker. A reader is only told how much is in use.
func (g *guard) Permits(ctx context.Context, req *store.PermitRequest) (*store.PermitReply, error) {
	err := g.token.may(Work)
	switch {
	case err == nil:
		return g.inner.Permits(ctx, req)
	case g.token.has(Read):
		return g.inner.Permits(ctx, gate.Harmless(req))
	default:
		return nil, err
	}
}

func (g *guard) KeyBacklogs(ctx context.Context, keys []string) ([]int, error) {
	if err := g.token.mayEverywhere(Read); err != nil {
		return nil, err
	}
	return g.inner.KeyBacklogs(ctx, keys)
}

func (g *guard) ForgetKey(ctx context.Context, key string) (bool, error) {
	if err := g.token.mayEverywhere(Admin); err != nil {
		return false, err
	}
	return g.inner.ForgetKey(ctx, key)
}

// mayWatchRecord keeps an exchange from showing anyone but an owner whether any other record exists.
func (g *guard) mayWatchRecord(name string) error {
	if name != "" && name != quota.StampName && !g.token.isOwner() {
		return fmt.Errorf("%w: an exchange cannot ask about that record", store.ErrDenied)
	}
	return nil
}

func isOfQuota(swap store.Swap) bool { return quota.IsRecord(swap.Name) }

// quotaRecords reads some of the records by name. Every token may, since it has to keep to them. But a producer
// needs no tenant's record: the server applies the caps.
func (g *guard) quotaRecords(ctx context.Context, f store.RecordFilter) (store.RecordPage, error) {
	if slices.ContainsFunc(f.Names(), quota.IsTenantRecord) && !g.token.has(Work) {
		if err := g.token.may(Read); err != nil {
			return store.RecordPage{}, err
		}
	}
	page, err := g.inner.Records(ctx, f)
	for i, record := range page.Records {
		page.Records[i] = quota.Confine(record, g.token.reaches)
	}
	return page, err
}

// listQuotaRecords continues a listing of the tenants, and ends it after the last.
func (g *guard) listQuotaRecords(ctx context.Context, f store.RecordFilter) (store.RecordPage, error) {
	if err := g.token.mayEverywhere(Read); err != nil {
		return store.RecordPage{}, err
	}
	page, err := g.inner.Records(ctx, f)
	page.Records = slices.DeleteFunc(page.Records, func(r store.Record) bool { return !quota.IsRecord(r.Name) })
	return page, err
}

// maySnoozeLimits lets a worker begin or lengthen snoozes, and change nothing else in the stamp.
func (g *guard) maySnoozeLimits(ctx context.Context, swap *store.Swap) error {
	page, err := g.inner.Records(ctx, store.RecordFilter{Name: swap.Name, Limit: 1})
	switch {
	case err != nil:
		return err
	case len(page.Records) == 0:
		return g.token.mayEverywhere(Admin)
	case page.Records[0].Version != swap.Old:
		return store.ErrConflict
	case swap.Queue != "" || !swap.NextAt.IsZero() || !quota.OnlyAddsSnoozes(page.Records[0].Value, swap.Value, page.Now):
		return g.token.mayEverywhere(Admin)
	}
	return valid.Size("record of snoozes", swap.Value, smallBody)
}
