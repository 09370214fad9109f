package server

import (
	"cmp"
	"context"
	"encoding/json"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/store"
	"github.com/weir/weir/internal/store/valid"
)

// defaultPageSize is the limit of a listing whose query gives none.
const defaultPageSize = 100

var (
	limitParameter  = param[int]("limit", "From 1 to 1000. The default is 100.")
	cursorParameter = param[string]("cursor", "The last page's next.")
)

func jobRoutes() []route {
	return []route{
		handle(route{
			pattern: "GET /v1/jobs",
			id:      "listJobs",
			tenants: ownJobs,
			summary: "List the jobs that match every filter",
			role:    Read,
			reads:   readsPage,
			query: []parameter{
				param[[]string]("queue", "Any of these queues."),
				param[[]string]("key", "Any of these keys."),
				param[[]string]("kind", "Any of these kinds."),
				param[[]string]("state", "Any of these states."),
				param[string]("unique", "The job's unique name."),
				param[string]("group", "The name of the job's group."),
				param[[]string]("meta", "NAME=VALUE. The job's metadata has all of these entries."),
				param[string]("error", "A part of the job's error."),
				param[string]("since", "It last changed at or after this time, in RFC 3339."),
				param[string]("until", "It last changed before this time."),
				param[bool]("newest", "Highest id first."),
				limitParameter,
				cursorParameter,
			},
		}, listJobs),
		handle(route{
			pattern: "GET /v1/jobs/{id}",
			id:      "getJob",
			tenants: ownJobs,
			summary: "Get a job with its history. With wait, once it has ended or the time is up",
			role:    Read,
			reads:   readsNothing, // The handler reserves its memory after the wait.
			query:   []parameter{waitParameter, param[bool]("explain", "Also say why it is waiting.")},
		}, getJob),
		bytesRoute("Payload", func(j *weir.JobInfo) []byte { return j.Payload }),
		bytesRoute("Result", func(j *weir.JobInfo) []byte { return j.Result }),
	}
}

type jobPage struct {
	Jobs []*weir.JobInfo `json:"jobs"`
	Next string          `json:"next,omitempty" doc:"The cursor for the next page. It is missing on the last."`
}

// filter returns the filter in a listing's query, without its order and its limit.
func (c *call) filter() (f weir.Filter, err error) {
	f = weir.Filter{Queues: c.query["queue"], Keys: c.query["key"], Kinds: c.query["kind"], Error: c.query.Get("error")}
	for _, list := range c.query["state"] {
		if f.States == nil {
			f.States = []weir.State{} // An empty "state=" matches no job.
		}
		for state := range strings.FieldsFuncSeq(list, func(r rune) bool { return r == ',' }) {
			f.States = append(f.States, weir.State(state))
		}
	}
	if c.query.Has("unique") {
		f.Unique = c.query.Get("unique")
		if err := refuseEmpty("unique", &f.Unique); err != nil {
			return f, err
		}
	}
	if c.query.Has("group") {
		f.Group = c.query.Get("group")
		if err := refuseEmpty("group", &f.Group); err != nil {
			return f, err
		}
	}
	f.Meta, err = parseMeta(c.query["meta"])
	if err != nil {
		return f, err
	}
	if cursor := c.query.Get("cursor"); cursor != "" {
		f.After, err = parseID("cursor", cursor)
		if err != nil {
			return f, err
		}
	}
	f.Since, f.Until, err = parseTimeRange(c.query.Get("since"), c.query.Get("until"))
	return f, err
}

// parseMeta parses entries that are written as NAME=VALUE.
func parseMeta(entries []string) (map[string]string, error) {
	meta := map[string]string{}
	for _, entry := range entries {
		name, value, ok := strings.Cut(entry, "=")
		if !ok {
			return nil, valid.Errorf("meta", "write NAME=VALUE")
		}
		if earlier, found := meta[name]; found && earlier != value {
			return nil, valid.Errorf("meta", "%.40q is given two values, and no job can have both", name)
		}
		meta[name] = value
	}
	return meta, nil
}

func listJobs(c *call, _ *none) (page jobPage, err error) {
	f, err := c.filter()
	if err != nil {
		return page, err
	}
	limit, err := c.queryInt("limit", defaultPageSize, store.MaxPage)
	if err != nil {
		return page, err
	}
	f.Newest, err = c.queryBool("newest")
	if err != nil {
		return page, err
	}

	f.Limit = limit + 1 // The extra job shows whether there is a next page.
	idOf := func(job *weir.JobInfo) string { return strconv.FormatInt(job.ID, 10) }
	return page, sendPage(c, "jobs", limit, c.client.List(c.ctx, f), idOf)
}

func parseID(field, text string) (int64, error) {
	id, err := strconv.ParseInt(text, 10, 64)
	if err != nil || id < 1 {
		return 0, valid.Errorf(field, "%.40q is not a job's id", text)
	}
	return id, nil
}

// parseIDs keeps the difference between a nil list, which selects every job, and an empty one, which selects none.
func parseIDs(field string, texts []string) ([]int64, error) {
	if texts == nil {
		return nil, nil
	}
	ids := make([]int64, len(texts))
	for i, text := range texts {
		id, err := parseID(field, text)
		if err != nil {
			return nil, err
		}
		ids[i] = id
	}
	return ids, nil
}

// parseTime returns the zero time for empty text.
func parseTime(field, text string) (time.Time, error) {
	if text == "" {
		return time.Time{}, nil
	}
	t, err := time.Parse(time.RFC3339, text)
	if err != nil {
		return time.Time{}, valid.Errorf(field, "write a time such as 2030-01-31T09:00:00Z")
	}
	return t, nil
}

func parseTimeRange(sinceText, untilText string) (since, until time.Time, err error) {
	since, sinceErr := parseTime("since", sinceText)
	until, untilErr := parseTime("until", untilText)
	return since, until, cmp.Or(sinceErr, untilErr)
}

func (c *call) job() (*weir.JobInfo, error) {
	id, err := parseID("id", c.r.PathValue("id"))
	if err != nil {
		return nil, err
	}
	return c.client.Get(c.ctx, id)
}

func getJob(c *call, _ *none) (*weir.JobInfo, error) {
	explain, err := c.queryBool("explain")
	if err != nil {
		return nil, err
	}
	id, err := parseID("id", c.r.PathValue("id"))
	if err != nil {
		return nil, err
	}
	if c.wait > 0 {
		release, err := c.awaitIfUnfinished(id)
		if err != nil {
			return nil, err
		}
		defer release(c.ctx)
	}

	err = cmp.Or(c.ctx.Err(), c.beginWork(readsJob))
	if err != nil {
		return nil, err
	}
	if explain {
		return c.client.Explain(c.ctx, id)
	}
	return c.client.Get(c.ctx, id)
}

// awaitIfUnfinished waits for a job to end. The job is not pruned until release is called.
func (c *call) awaitIfUnfinished(id int64) (release func(context.Context), err error) {
	// A call to the store grows its goroutine's stack. Thousands of requests may be waiting, so
	// the call is made on a goroutine that ends before the wait.
	var page store.Page
	var reading sync.WaitGroup
	reading.Go(func() { page, err = c.store.List(c.ctx, store.Filter{IDs: []int64{id}, Limit: 1, Brief: true}) })
	reading.Wait()
	if err != nil || len(page.Jobs) == 0 || page.Jobs[0].State.Final() {
		return func(context.Context) {}, err
	}

	done, err := c.beginWait(0)
	if err != nil {
		return nil, err
	}
	defer done()
	return c.server.waiters.await(c.ctx, page.Jobs[0].Queue, id, c.wait), nil
}

// bytesRoute returns the route that sends one field of a job exactly as it is stored.
func bytesRoute(fieldName string, field func(*weir.JobInfo) []byte) route {
	lower := strings.ToLower(fieldName)
	return handle(route{
		pattern: "GET /v1/jobs/{id}/" + lower,
		id:      "get" + fieldName,
		tenants: ownJobs,
		summary: "Get a job's " + lower + " byte for byte, or 204 if it has none",
		role:    Read,
	}, func(c *call, _ *none) (json.RawMessage, error) {
		job, err := c.job()
		if err != nil {
			return nil, err
		}
		if field(job) == nil {
			c.status = http.StatusNoContent
			return nil, nil
		}
		return nil, c.send("application/json", field(job))
	})
}
