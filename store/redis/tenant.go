package redis

import (
	"context"
	"slices"
)

// This file has the calls that are about one key in all queues.

// KeyBacklogs reads a page of queues at a time, so its result need not be of one moment.
func (e *engine) KeyBacklogs(ctx context.Context, keys []string) ([]int, error) {
	if len(keys) == 0 {
		return nil, nil
	}
	parts, err := inEach(e.partitions, func(p *partition) ([]int, error) { return p.keyBacklogs(ctx, keys) })
	if err != nil {
		return nil, err
	}
	waiting := make([]int, len(keys))
	for _, part := range parts {
		for i, count := range part {
			waiting[i] += count
		}
	}
	return waiting, nil
}

func (p *partition) keyBacklogs(ctx context.Context, keys []string) ([]int, error) {
	waiting := make([]int, len(keys))
	seen := map[string]bool{} // HSCAN can return a queue twice.
	cursor := "0"             // A scan begins and ends with this cursor.
	for {
		c := p.call("backlogs", cursor)
		for _, key := range keys {
			c.add(key)
		}
		r, err := p.run(ctx, c)
		if err != nil {
			return nil, err
		}
		cursor = r.text()
		for queues := r.list(); len(queues) > 0; {
			fields := queues.list()
			queue := fields.text()
			for !seen[queue] && len(fields) > 0 {
				i := fields.int()
				waiting[i] += fields.int()
			}
			seen[queue] = true
		}
		if cursor == "0" {
			return waiting, nil
		}
	}
}

func (e *engine) ForgetKey(ctx context.Context, key string) (forgotten bool, err error) {
	inUse, err := inEach(e.partitions, func(p *partition) (bool, error) { return p.forgetKey(ctx, key) })
	if err != nil {
		return false, err
	}
	return !slices.Contains(inUse, true), nil
}

// forgetKey reports whether the key is still in use in any of p's queues.
func (p *partition) forgetKey(ctx context.Context, key string) (inUse bool, err error) {
	queues, _, err := p.scanQueues(ctx, "queues")
	if err != nil {
		return false, err
	}
	var busyQueues []any
	for i := range queues {
		name := queues[i].Name
		isBusy, err := p.runForgetStep(ctx, "key", key, name)
		if err == nil && !isBusy {
			isBusy, err = p.runForgetStep(ctx, "names", key, name)
		}
		if err != nil {
			return false, err
		}
		if isBusy {
			busyQueues = append(busyQueues, name)
		}
	}
	inUse, err = p.runForgetStep(ctx, "kept", key, busyQueues...)
	return inUse || len(busyQueues) > 0, err
}

// runForgetStep runs a step of lua/forget.lua to its last page, or until it finds that the key is in use.
func (p *partition) runForgetStep(ctx context.Context, step, key string, args ...any) (inUse bool, err error) {
	cursor := ""
	for {
		r, err := p.run(ctx, p.call("forget", step, key, cursor).add(args...))
		if err != nil {
			return false, err
		}
		cursor = r.text()
		inUse = r.bool()
		if inUse || cursor == "" {
			return inUse, nil
		}
	}
}
