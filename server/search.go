package server

import (
	"cmp"
	"context"
	"fmt"
	"iter"
	"strconv"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/api/failure"
	"github.com/weir/weir/internal/store"
)

// timeLimitedStore is a store whose listings are brief, and end early when their time is up.
type timeLimitedStore struct {
	store.Store
	until          time.Time
	onlyWithErrors bool
	needsMeta      bool  // the jobs keep their metadata, although they are brief
	next           int64 // the cursor at which a listing ended early, or 0
}

func (s *timeLimitedStore) List(ctx context.Context, f store.Filter) (store.Page, error) {
	f.Brief = !s.needsMeta
	f.Erring = s.onlyWithErrors
	began := time.Now()
	page, err := s.Store.List(ctx, f)
	if s.needsMeta {
		for i, job := range page.Jobs {
			page.Jobs[i] = job.Brief()
			page.Jobs[i].Meta = job.Meta
		}
	}
	if time.Until(s.until) < time.Since(began) { // There is no time for another page.
		s.next = page.Next
		page.Next = 0
	}
	return page, err
}

func (s *timeLimitedStore) newest(ctx context.Context, f weir.Filter) iter.Seq2[*weir.JobInfo, error] {
	f.Newest = true
	s.needsMeta = len(f.Meta) > 0
	return weir.New(store.NewHandle(s), nil).List(ctx, f)
}

// searchJobs returns what it finds in a short time, with a cursor from which the dashboard goes on.
func searchJobs(c *call, _ *none) (page jobPage, err error) {
	f, err := c.filter()
	if err != nil {
		return page, err
	}
	f.IDs, err = parseIDs("id", c.query["id"])
	if err != nil {
		return page, err
	}
	limit, err := c.queryInt("limit", 50, store.MaxPage-1)
	if err != nil {
		return page, err
	}
	worker := c.query.Get("worker")
	if worker == "" { // A store cannot filter by worker, so that search has no limit.
		f.Limit = limit + 1
	}

	limited := &timeLimitedStore{Store: c.store, until: time.Now().Add(pageWait)}
	writer := pageWriter{limit: limit}
	for job, err := range limited.newest(c.ctx, f) {
		if err != nil {
			return page, apiError(err)
		}
		if worker != "" && job.Worker != worker {
			continue
		}
		added, err := writer.addJob(job)
		if err != nil {
			return page, err
		}
		if !added {
			return page, writer.send(c, "jobs")
		}
	}
	if limited.next != 0 {
		writer.next = strconv.FormatInt(limited.next, 10)
	}
	return page, writer.send(c, "jobs")
}

// Failures are grouped among the newest jobs that have errors. These limit the search for those jobs.
const (
	maxFailures   = 2000
	failureSearch = 2 * time.Second
)

type failures struct {
	Groups  []*failure.Group `json:"groups"`
	Jobs    int              `json:"jobs"`
	Partial bool             `json:"partial"`
	Age     age              `json:"age"`
}

// getFailures answers null until the first search has ended. In place of "since", the query
// may give "within", which is a number of seconds before now.
func getFailures(c *call, _ *none) (*failures, error) {
	f, err := c.filter()
	within, withinErr := c.queryInt("within", 0, 1<<30)
	if err = cmp.Or(err, withinErr, c.token.may(Read, f.Queues...)); err != nil {
		return nil, err
	}
	cacheKey := fmt.Sprintf("failures %q %q %q %q %q %q %q %q %v %v %v",
		c.token.Queues, f.Queues, f.Keys, f.Kinds, f.States, f.Unique, f.Meta, f.Error, f.Since, f.Until, within)
	search := func(ctx context.Context) (*failures, error) {
		f.After = 0
		f.Limit = maxFailures
		if within > 0 {
			f.Since = time.Now().Add(-time.Duration(within) * time.Second)
		}
		return findFailures(ctx, c.store, f)
	}
	ctx, cancel := context.WithTimeout(c.ctx, pageWait)
	defer cancel()
	found, err := readCached(ctx, c.server.cache, cacheKey, c.wantsFresh(), search)
	return found, apiError(err)
}

func findFailures(ctx context.Context, s store.Store, f weir.Filter) (*failures, error) {
	limited := &timeLimitedStore{Store: s, until: time.Now().Add(failureSearch), onlyWithErrors: true}
	groups := failure.Groups{}
	found := &failures{Age: age(time.Now())}
	for job, err := range limited.newest(ctx, f) {
		if err != nil {
			return nil, err
		}
		groups.Add(job)
		found.Jobs++
	}
	found.Groups = groups.Largest(20)
	found.Partial = found.Jobs == maxFailures || limited.next != 0
	return found, nil
}
