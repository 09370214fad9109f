package server

import (
	"cmp"
	"context"
	"encoding/base64"
	"encoding/json"
	"net/http"
	"strconv"
	"strings"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/flow"
	"github.com/weir/weir/internal/store"
	"github.com/weir/weir/internal/store/valid"
)

var groupKeyParameter = param[string]("key", "The group's key. The default is the default key, or the token's tenant.")

func groupRoutes() []route {
	return []route{
		handle(route{
			pattern: "GET /v1/groups",
			id:      "listGroups",
			tenants: ownJobs,
			summary: "List groups, in no particular order",
			role:    Read,
			reads:   readsPage,
			query:   []parameter{param[string]("key", "Only the groups of this key."), limitParameter, cursorParameter},
		}, listGroups),
		handle(route{
			pattern: "GET /v1/groups/{name}",
			id:      "getGroup",
			tenants: ownJobs,
			summary: "Get a group's counts, with the role read or enqueue. With wait, once it is done or the time is up",
			reads:   readsNothing, // The handler reserves its memory after the wait.
			query:   []parameter{groupKeyParameter, waitParameter},
		}, getGroup),
		handle(route{
			pattern: "GET /v1/groups/{name}/endings",
			id:      "listEndings",
			tenants: ownJobs,
			summary: "List by id the members that have a result or have not succeeded. " +
				"It takes the role read, or work for the queue of a final job",
			reads: readsPage,
			query: []parameter{groupKeyParameter, limitParameter, cursorParameter},
		}, listEndings),
		handle(route{
			pattern:    "POST /v1/groups/{name}/close",
			id:         "closeGroup",
			tenants:    ownJobs,
			summary:    "Let no more members join from outside, and name the jobs to add once all have ended",
			role:       Enqueue,
			status:     http.StatusNoContent,
			query:      []parameter{groupKeyParameter},
			maxBody:    valid.MaxPost + smallBody,
			bodyMemory: batchMemory,
		}, closeGroup),
		groupAction(route{
			pattern: "POST /v1/groups/{name}/cancel",
			id:      "cancelGroup",
			summary: "Close a group if it is open, and cancel its unfinished members",
		}, weir.Groups.Cancel),
		groupAction(route{
			pattern: "DELETE /v1/groups/{name}",
			id:      "deleteGroup",
			summary: "Forget a group that has no unfinished member, and free its name",
		}, weir.Groups.Delete),
	}
}

// groups returns the groups of the key in the query.
func (c *call) groups() weir.Groups { return c.client.Groups(c.query.Get("key")) }

// groupAction completes a route that acts on the group whose name is in the path.
func groupAction(r route, act func(weir.Groups, context.Context, string) error) route {
	r.role = Admin
	r.tenants = ownJobs
	r.status = http.StatusNoContent
	r.query = []parameter{groupKeyParameter}
	r.reads = readsPage
	r.noDeadline = true
	return handle(r, func(c *call, _ *none) (none, error) {
		return none{}, act(c.groups(), c.ctx, c.r.PathValue("name"))
	})
}

// finalJobs is the body of a close. It is decoded as a batch is, but may have no job.
type finalJobs struct {
	Jobs []newJob `json:"jobs,omitempty" doc:"The final jobs. They have the group's key."`
}

func (*finalJobs) field(string) any { return nil }

func (in *finalJobs) decodeJob(d *json.Decoder) error { return (*newJobs)(in).decodeJob(d) }

func closeGroup(c *call, in *finalJobs) (none, error) {
	specs, err := c.specsOf(in.Jobs)
	if err != nil {
		return none{}, err
	}
	groups := c.groups()
	if !c.query.Has("key") && len(specs) > 0 {
		groups = c.client.Groups(specs[0].Key())
	}
	return none{}, apiError(groups.Close(c.ctx, c.r.PathValue("name"), specs...))
}

func getGroup(c *call, _ *none) (*weir.GroupInfo, error) {
	name := c.r.PathValue("name")
	if c.wait > 0 {
		if err := c.awaitGroup(name); err != nil {
			return nil, err
		}
	}
	if err := cmp.Or(c.ctx.Err(), c.beginWork(readsPage)); err != nil {
		return nil, err
	}
	return c.groups().Get(c.ctx, name)
}

// awaitGroup returns when a group is done, the call's wait is over, or the server stops.
func (c *call) awaitGroup(name string) error {
	done, err := c.beginWait(0)
	if err != nil {
		return err
	}
	defer done()
	ctx, cancel := context.WithTimeout(c.ctx, c.wait)
	defer cancel()
	stop := context.AfterFunc(c.server.stopping, cancel)
	defer stop()
	if _, err := c.groups().Wait(ctx, name); ctx.Err() == nil {
		return err
	}
	return nil
}

type groupPage struct {
	Groups []*weir.GroupInfo `json:"groups"`
	Next   string            `json:"next,omitempty" doc:"The cursor for the next page. It is missing on the last."`
}

func listGroups(c *call, _ *none) (page groupPage, err error) {
	limit, limitErr := c.queryInt("limit", defaultPageSize, store.MaxPage)
	after, cursorErr := parseGroupCursor(c.query.Get("cursor"))
	if err := cmp.Or(limitErr, cursorErr); err != nil {
		return page, err
	}
	client := c.resume(resumed{afterGroup: after})
	groups := client.AllGroups(c.ctx)
	if c.query.Has("key") {
		groups = client.Groups(c.query.Get("key")).List(c.ctx)
	}
	return page, sendPage(c, "groups", limit, groups, groupCursor)
}

// groupCursor joins a group's key and name with a line feed, which neither can have.
func groupCursor(g *weir.GroupInfo) string {
	return base64.RawURLEncoding.EncodeToString([]byte(g.Key + "\n" + g.Name))
}

// parseGroupCursor returns nil for an empty cursor.
func parseGroupCursor(cursor string) (after *flow.GroupRef, err error) {
	if cursor != "" {
		joined, err := base64.RawURLEncoding.DecodeString(cursor)
		key, name, isJoined := strings.Cut(string(joined), "\n")
		if err != nil || !isJoined {
			return nil, valid.Errorf("cursor", "it is not the next of a page of groups")
		}
		after = &flow.GroupRef{Key: key, Name: name}
	}
	return after, nil
}

type endingPage struct {
	Endings []weir.Ending `json:"endings"`
	Next    string        `json:"next,omitempty" doc:"The cursor for the next page. It is missing on the last."`
}

func listEndings(c *call, _ *none) (page endingPage, err error) {
	limit, err := c.queryInt("limit", defaultPageSize, store.MaxPage)
	if err != nil {
		return page, err
	}
	var after int64
	if cursor := c.query.Get("cursor"); cursor != "" {
		after, err = parseID("cursor", cursor)
		if err != nil {
			return page, err
		}
	}
	endings := c.resume(resumed{afterID: after}).Groups(c.query.Get("key")).Endings(c.ctx, c.r.PathValue("name"))
	return page, sendPage(c, "endings", limit, endings, func(e weir.Ending) string { return strconv.FormatInt(e.ID, 10) })
}

// resumed is a guard whose listings of groups and endings begin after a cursor, which a client's methods do not take.
type resumed struct {
	*guard
	afterGroup *flow.GroupRef
	afterID    int64
}

// resume returns a client that has the call's rights, and begins its listings at a cursor.
func (c *call) resume(from resumed) *weir.Client {
	from.guard = c.guard()
	return weir.New(store.NewHandle(from), &c.server.config.Client)
}

func (r resumed) Flows() flow.Service { return r }

func (r resumed) Groups(ctx context.Context, filter flow.GroupFilter) ([]flow.Group, error) {
	filter.After = cmp.Or(filter.After, r.afterGroup)
	return r.guard.Groups(ctx, filter)
}

func (r resumed) Endings(ctx context.Context, group flow.GroupRef, after int64) ([]flow.Ending, error) {
	return r.guard.Endings(ctx, group, max(after, r.afterID))
}
