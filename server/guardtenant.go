package server

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/weir/weir/internal/enqueue"
	"github.com/weir/weir/internal/store"
)

// This file has the rules for a token that is confined to one tenant. Such a token is refused twice by default:
// by every route that does not declare its [tenantAccess], and by [Token.may], with which the guard checks a call.

var errTenantToken = fmt.Errorf("%w: this takes a token that is not confined to a tenant", store.ErrDenied)

// tenantAccess says how a route serves a tenant's token.
type tenantAccess int

const (
	// noTenants refuses the token.
	noTenants tenantAccess = iota
	// ownJobs serves the route through the token's guard, to which other tenants' jobs do not exist.
	ownJobs
	// ownKeyInPath serves the route only if its {key} is the token's. The guard then no longer hides
	// other tenants, so the handler must keep to that key.
	ownKeyInPath
)

// describe returns a sentence for the OpenAPI document.
func (a tenantAccess) describe() string {
	switch a {
	case ownJobs:
		return "A tenant's token reaches only its own jobs."
	case ownKeyInPath:
		return "A tenant's token can name only its own key."
	default:
		return "A tenant's token is refused."
	}
}

// admitToOwnKey carries out [ownKeyInPath].
func (c *call) admitToOwnKey() error {
	key := c.r.PathValue("key")
	if err := c.token.mayReadKeys(&key); err != nil {
		return err
	}
	c.liftTenantGuard()
	return nil
}

// liftTenantGuard lets the rest of a call reach all tenants, within the token's roles and queues.
// It is for a handler that has checked that what it is about to touch is the tenant's own.
func (c *call) liftTenantGuard() {
	if !c.token.isTenant() {
		return
	}
	allKeys := c.token
	allKeys.Key = nil
	wide := c.server.newCaller(allKeys, c.unguarded)
	lifted := *c.caller
	lifted.store = wide.store
	lifted.client = wide.client
	c.caller = &lifted
}

func (t *Token) reachesKey(key string) bool { return !t.isTenant() || key == *t.Key }

// mayNameKey returns why the token cannot select jobs by a key, or nil. To a tenant the default key means its own.
func (t *Token) mayNameKey(key string) error {
	if key == "" {
		return nil
	}
	return t.mayReadKeys(&key)
}

// mayReadKeys returns why the token cannot see the counts and settings of a key, or of all keys if only is nil.
func (t *Token) mayReadKeys(only *string) error {
	if t.isTenant() && (only == nil || *only != *t.Key) {
		return t.onlyOwnKey()
	}
	return nil
}

func (t *Token) onlyOwnKey() error {
	return fmt.Errorf("%w: the token is only for the key %q", store.ErrDenied, *t.Key)
}

// mayAddAsTenant refuses a tenant a job of another key, and the options with which it could take from other tenants.
func (t *Token) mayAddAsTenant(job *store.Spec) error {
	switch {
	case !t.isTenant():
		return nil
	case job.Key != *t.Key:
		return t.onlyOwnKey()
	case job.Priority < 0:
		return fmt.Errorf("%w: a priority below 0 would put a tenant's job ahead of other tenants; "+
			"to put it ahead of the tenant's own, make it urgent", store.ErrDenied)
	case hasReservedMeta(job):
		return fmt.Errorf("%w: a tenant's token cannot set a cost, or metadata whose name begins with %q",
			store.ErrDenied, store.ReservedPrefix)
	}
	return nil
}

// hasReservedMeta reports whether a job's metadata has a name that weir acts on, apart from
// those of its links. A [linkCheck] decides on the links.
func hasReservedMeta(job *store.Spec) bool {
	for name := range enqueue.Entries(job.Meta) {
		if strings.HasPrefix(name, store.ReservedPrefix) && name != enqueue.GroupEntry && name != enqueue.FlowEntry {
			return true
		}
	}
	return false
}

var _ store.Confined = (*guard)(nil)

// TenantKey implements [store.Confined].
func (g *guard) TenantKey() string { return orZero(g.token.Key) }

// LastIDs tells a tenant of no id beyond that of its own latest job.
func (g *guard) LastIDs(ctx context.Context) ([]int64, error) {
	last, err := store.LastIDs(ctx, g.inner)
	if err != nil || !g.token.isTenant() {
		return last, err
	}
	var latestOwn int64
	for jobs, err := range store.Pages(ctx, g.inner, g.narrow(store.Filter{Newest: true, Limit: 1, Brief: true})) {
		if err != nil {
			return nil, err
		}
		latestOwn = jobs[0].ID
	}
	for i := range last {
		last[i] = min(last[i], latestOwn)
	}
	return last, nil
}

// Warnings shows a tenant none, since they describe how the store is set up.
func (g *guard) Warnings() []string {
	if g.token.isTenant() {
		return nil
	}
	return g.inner.Warnings()
}

const (
	// tenantNoticeEvery is how often a tenant that waits for a job is told to look at it.
	tenantNoticeEvery = 250 * time.Millisecond
	// maxTenantNotices bounds the work for one stream. A wait names one queue, and polls if it gets no notice.
	maxTenantNotices = 10
)

// notifyRegularly stands in for a store's notices, which would tell a tenant when others' jobs come and go.
func notifyRegularly(queues []string, notify func(queue string)) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var notifier sync.WaitGroup
	notifier.Go(func() {
		for {
			select {
			case <-time.After(tenantNoticeEvery):
			case <-ctx.Done():
				return
			}
			for _, queue := range queues[:min(len(queues), maxTenantNotices)] {
				notify(queue)
			}
		}
	})
	return func() {
		cancel()
		notifier.Wait()
	}
}
