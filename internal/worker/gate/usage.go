package gate

import (
	"context"
	"fmt"
	"time"

	"github.com/weir/weir/internal/quota"
	"github.com/weir/weir/internal/store"
)

// Usage is how much of one limit all workers together are using.
type Usage struct {
	Limit   string // the name of a limit, or "" for a tenant's own limits
	IsTotal bool   // it counts the jobs of all keys
	Limits  quota.Limits

	Permits int           // those that are held
	Needs   int           // those that the job in question needs
	OpensIn time.Duration // how long until the rate allows a start
}

// UsagesOf returns the usage of each limit that a job counts against.
func UsagesOf(ctx context.Context, s store.Store, view *quota.View, j Job, tenant *quota.Tenant) ([]Usage, error) {
	g := &Gate{view: view}
	return readUsages(ctx, s, g.appendRules(nil, &job{queue: j.Queue, key: j.Key, costs: j.Costs, tenant: tenant}))
}

// TotalUsages returns the usage of the total of each of some named limits.
func TotalUsages(ctx context.Context, s store.Store, view *quota.View, names []string) ([]Usage, error) {
	rules := make([]rule, len(names))
	for i, name := range names {
		rules[i] = rule{scope: scope{limit: name, isTotal: true}, limits: view.Limits[name].Total}
	}
	return readUsages(ctx, s, rules)
}

// readUsages asks for nothing, under a lease that does not exist.
func readUsages(ctx context.Context, s store.Store, rules []rule) ([]Usage, error) {
	req := &store.PermitRequest{Lease: store.RandomID(), Number: 1}
	for _, r := range rules {
		if r.limits.Concurrency > 0 {
			req.Semaphores = append(req.Semaphores, store.SemaphoreAsk{Name: r.scope.name()})
		}
		if r.limits.Rate.Count > 0 {
			b := bucket{rate: r.limits.Rate}
			req.Buckets = append(req.Buckets, b.ask(r.scope.name(), 0, 0))
		}
	}
	reply := &store.PermitReply{}
	if len(req.Semaphores) > 0 || len(req.Buckets) > 0 {
		var err error
		reply, err = s.Permits(ctx, req)
		if err != nil {
			return nil, fmt.Errorf("read the use of limits: %w", err)
		}
	}

	usages := make([]Usage, len(rules))
	for i, r := range rules {
		u := Usage{Limit: r.scope.limit, IsTotal: r.scope.isTotal, Limits: r.limits}
		if r.limits.Concurrency > 0 {
			u.Permits = reply.Semaphores[0].HeldByOthers
			u.Needs = int(min(r.permits, int64(r.limits.Concurrency)))
			reply.Semaphores = reply.Semaphores[1:]
		}
		if r.limits.Rate.Count > 0 {
			u.OpensIn = reply.Buckets[0].OpensIn
			reply.Buckets = reply.Buckets[1:]
		}
		usages[i] = u
	}
	return usages, nil
}

// Harmless returns a request that reads what req would read, and changes nothing.
func Harmless(req *store.PermitRequest) *store.PermitRequest {
	harmless := &store.PermitRequest{Lease: store.RandomID(), Number: 1}
	for _, ask := range req.Semaphores {
		harmless.Semaphores = append(harmless.Semaphores, store.SemaphoreAsk{Name: ask.Name})
	}
	for _, ask := range req.Buckets {
		ask = store.BucketAsk{Name: ask.Name, Unit: ask.Unit, Slack: ask.Slack, MaxDebt: longestDebt}
		harmless.Buckets = append(harmless.Buckets, ask)
	}
	return harmless
}
