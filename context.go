package weir

import (
	"bytes"
	"context"
	"sync/atomic"

	"github.com/weir/weir/internal/enqueue"
	"github.com/weir/weir/internal/flow"
	"github.com/weir/weir/internal/store"
)

// This file has what every run is given beside its job. Both are made to cost a quick job next to nothing.

// runContext is a handler's context, through which steps and enqueues find the run. It is part of the [Run].
type runContext struct {
	context.Context
	run *Run
}

type runKey struct{}

func (c *runContext) Value(key any) any {
	switch key.(type) {
	case runKey:
		return c.run
	case flow.MemberKey:
		group := flow.GroupRef{Key: c.run.attempt.Job.Key, Name: c.run.links.Group}
		return flow.RunningMember{ID: c.run.attempt.Job.ID, Group: group}
	default:
		return c.Context.Value(key)
	}
}

// decodedMeta is a job's metadata, taken apart. Nothing changes it.
type decodedMeta struct {
	encoded []byte
	visible map[string]string
	costs   map[string]int64
	links   flow.Links
}

var noMeta decodedMeta

// metaCache remembers the metadata of a handler's latest job, which the members of a group have in common.
type metaCache struct{ latest atomic.Pointer[decodedMeta] }

func (c *metaCache) decode(job *store.Body) *decodedMeta {
	if job.Meta == nil {
		return &noMeta
	}
	if latest := c.latest.Load(); latest != nil && bytes.Equal(latest.encoded, job.Meta) {
		return latest
	}
	meta := &decodedMeta{encoded: bytes.Clone(job.Meta), visible: enqueue.DecodeMeta(job.Meta), costs: job.Costs()}
	meta.links, _ = flow.LinksOf(job) // Metadata is validated before it is stored.
	c.latest.Store(meta)
	return meta
}
