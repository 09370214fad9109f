package server

import (
	"cmp"
	"context"
	"fmt"
	"strconv"

	"github.com/weir/weir/internal/audit"
	"github.com/weir/weir/internal/store"
	"github.com/weir/weir/internal/store/valid"
)

// newAuditedCaller returns the caller for a token's rights. If it can change anything, its changes are recorded.
func (s *Server) newAuditedCaller(t Token) *caller {
	if !t.hasForOwn(Admin) {
		return s.newCaller(t.rights(), s.store)
	}
	actor := audit.Actor{By: valid.Text(t.Name, valid.MaxName), Via: audit.ViaHTTP, ByTenant: t.isTenant()}
	return s.newCaller(t.rights(), s.audit.Watch(actor))
}

func auditRoutes() []route {
	return []route{
		handle(route{
			pattern: "GET /v1/audit",
			id:      "listAuditEntries",
			summary: "List who changed a setting, acted on jobs or erased a tenant, oldest first",
			role:    Admin,
			reads:   readsPage,
			query: []parameter{
				param[string]("by", "The name of the token or the user."),
				param[string]("queue", "It names this queue."),
				param[string]("key", "It names this key."),
				param[string]("job", "It has the job with this id."),
				param[string]("since", "At or after this time, in RFC 3339."),
				param[string]("until", "Before this time."),
				param[bool]("newest", "Highest id first."),
				limitParameter,
				cursorParameter,
			},
		}, listAuditEntries),
	}
}

type auditPage struct {
	Entries []audit.Entry `json:"entries"`
	Next    string        `json:"next,omitempty" doc:"The cursor for the next page. It is missing on the last."`
}

func listAuditEntries(c *call, _ *none) (page auditPage, err error) {
	f, err := c.auditFilter()
	if err != nil {
		return page, err
	}
	limit := f.Limit
	f.Limit++ // The extra entry shows whether there is a next page.
	page.Entries, err = audit.Read(c.ctx, c.store, f)
	if len(page.Entries) > limit {
		page.Entries = page.Entries[:limit]
		page.Next = strconv.FormatInt(page.Entries[limit-1].ID, 10)
	}
	return page, err
}

func (c *call) auditFilter() (f audit.Filter, err error) {
	for name, values := range c.query {
		if name != "newest" && name != "cursor" && values[0] == "" {
			return f, refuseEmpty(name, &values[0])
		}
	}
	f = audit.Filter{By: c.query.Get("by"), Queue: c.query.Get("queue"), Key: c.query.Get("key")}
	var jobErr, cursorErr, limitErr, newestErr, timeErr error
	if job := c.query.Get("job"); job != "" {
		f.Job, jobErr = parseID("job", job)
	}
	if cursor := c.query.Get("cursor"); cursor != "" {
		f.After, cursorErr = parseID("cursor", cursor)
	}
	f.Limit, limitErr = c.queryInt("limit", defaultPageSize, store.MaxPage)
	f.Newest, newestErr = c.queryBool("newest")
	f.Since, f.Until, timeErr = parseTimeRange(c.query.Get("since"), c.query.Get("until"))
	return f, cmp.Or(jobErr, cursorErr, limitErr, newestErr, timeErr)
}

var _ audit.Eraser = (*guard)(nil)

// EraseFromAudit implements [audit.Eraser].
func (g *guard) EraseFromAudit(ctx context.Context, erasure audit.Erasure) error {
	if err := g.token.mayEverywhere(Admin); err != nil {
		return err
	}
	return audit.Erase(ctx, g.inner, erasure)
}

var errAuditIsFixed = fmt.Errorf("%w: the audit log cannot be changed", store.ErrDenied)

// protectAudit refuses every token, even an owner's, a swap that would change the audit log.
// It lets a worker delete the entries that have expired.
func (g *guard) protectAudit(ctx context.Context, swaps ...store.Swap) error {
	var deleted []string
	for _, swap := range swaps {
		if !audit.IsRecord(swap.Name) {
			continue
		}
		if swap.Value != nil || !g.token.isOwner() {
			return errAuditIsFixed
		}
		deleted = append(deleted, swap.Name)
	}
	records, now, err := store.ReadRecords(ctx, g.inner, deleted)
	for _, record := range records {
		if record.NextAt.IsZero() || record.NextAt.After(now) {
			return errAuditIsFixed
		}
	}
	return err
}
