package server

import (
	"context"
	"errors"
	"reflect"
	"slices"

	"github.com/danielgtaylor/huma/v2"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/api/budget"
	"github.com/weir/weir/internal/api/relay"
	"github.com/weir/weir/internal/flow"
	"github.com/weir/weir/internal/private"
	"github.com/weir/weir/internal/store"
	"github.com/weir/weir/internal/store/valid"
)

// workerHost implements [relay.Host] for one request.
type workerHost struct{ call *call }

func (h workerHost) Flows() flow.Service { return h.call.guard() }

func (h workerHost) Links(ctx context.Context, id int64) (flow.Links, error) {
	job, _, err := h.call.guard().getIfReachable(ctx, id)
	if err != nil {
		return flow.Links{}, err
	}
	return flow.LinksOf(&job.Body)
}

// Later returns only errors that would recur. Whether the token may add the jobs is left to the guard's checkPosts.
func (h workerHost) Later(ctx context.Context, key string, jobs []byte) ([]flow.Job, error) {
	// The array and a job are the two levels around a payload. Anything deeper may have been pruned: see [call.decode].
	if valid.DeeperThan(jobs, valid.MaxDepth+2) {
		return nil, valid.Errorf("payload", "it is nested more than %d deep", valid.MaxDepth)
	}
	if err := valid.Size("jobs", jobs, 2*valid.MaxPost); err != nil {
		return nil, err
	}
	if err := valid.JSON("jobs", jobs); err != nil {
		return nil, err
	}
	var in newJobs
	if err := decodeJobList(slices.Concat([]byte(`{"jobs":`), jobs, []byte("}")), &in); err != nil {
		return nil, err
	}
	specs := make([]weir.Spec, len(in.Jobs))
	for i := range in.Jobs {
		var err error
		specs[i], err = in.Jobs[i].spec() // The request's trace is the worker's, so the jobs do not get it.
		if err != nil {
			return nil, apiErrorWithin(elementPrefix("jobs", i), err)
		}
	}
	return private.Later(ctx, h.call.client, key, specs)
}

// Attachments reserves the memory for what it reads, and for an answer that has it all.
func (s *claimLimiter) Attachments(ctx context.Context, id int64, after string) (store.AttachmentPage, error) {
	page, err := s.Store.Attachments(ctx, id, after)
	if err != nil {
		return page, err
	}
	size := 0
	for i := range page.Attachments {
		size += bytesPerClaim + len(page.Attachments[i].Value)
	}
	c := s.call
	if size <= trivialBytes {
		return page, nil
	}
	s.attachedBytes += size
	most := c.server.budget.MaxReservation(budget.Work)
	if s.attachedBytes > most {
		return store.AttachmentPage{}, c.server.tooLargeForMemory()
	}
	needed := c.bodyMemory + claimCopies*s.attachedBytes + c.server.bytesToRead(readsClaims)
	err = c.reserve(budget.Work, min(needed, most))
	if errors.Is(err, errBusy) {
		err = relay.ErrNoRoom
	}
	return page, err
}

// valueShape describes a field that has a T, or its JSON in a string if the worker's lease has text.
type valueShape[T any] struct{}

// Schema implements [huma.SchemaProvider].
func (valueShape[T]) Schema(r huma.Registry) *huma.Schema {
	return &huma.Schema{AnyOf: []*huma.Schema{r.Schema(reflect.TypeFor[T](), true, ""), {Type: huma.TypeString}}}
}
