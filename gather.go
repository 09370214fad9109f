package weir

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// batcher is a batch handler without its type.
type batcher struct {
	Batch
	call func(context.Context, []member) error
}

// member is a run that is in a batch.
type member struct {
	ctx context.Context
	run *Run
	job any // its *BatchJob
}

// gathering is where a worker's runs meet to form batches. Each is a run like any
// other, which waits here until its batch's call has returned.
type gathering struct {
	values context.Context // the worker's, without its end
	slots  int

	mu      sync.Mutex
	groups  map[groupName]*group
	waiting int  // runs in those
	hurried bool // the worker is stopping, so no more will come
}

type groupName struct {
	batcher *batcher
	key     string
}

// group is a batch that is being gathered, or has been.
type group struct {
	groupName
	members []member
	timer   *time.Timer
	sent    bool

	done chan struct{}
	err  error
}

// join returns the error of the call that m has been part of, or else why its context ended first.
func (g *gathering) join(b *batcher, m member) error {
	mine := g.enter(b, m)
	select {
	case <-mine.done:
	case <-m.ctx.Done():
		if g.leave(mine, m) {
			return context.Cause(m.ctx)
		}
		<-mine.done
	}
	return mine.err
}

func (g *gathering) enter(b *batcher, m member) *group {
	name := groupName{batcher: b}
	if b.SameKey {
		name.key = m.run.Key
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	mine := g.groups[name]
	if mine == nil {
		mine = &group{groupName: name, done: make(chan struct{})}
		mine.timer = time.AfterFunc(b.Wait, func() {
			g.mu.Lock()
			defer g.mu.Unlock()
			g.send(mine)
		})
		g.groups[name] = mine
	}
	mine.members = append(mine.members, m)
	if g.waiting++; len(mine.members) == b.Size || m.run.job.Alone() {
		g.send(mine)
	} else if g.hurried || g.waiting == g.slots {
		g.sendAll()
	}
	return mine
}

// leave reports false if it is too late.
func (g *gathering) leave(from *group, m member) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	if from.sent {
		return false
	}
	from.members = slices.DeleteFunc(from.members, func(other member) bool { return other.run == m.run })
	if g.waiting--; len(from.members) == 0 {
		g.send(from)
	}
	return true
}

// hurry ends all waiting, from now on.
func (g *gathering) hurry() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.hurried = true
	g.sendAll()
}

func (g *gathering) sendAll() {
	for _, each := range g.groups {
		g.send(each)
	}
}

// send closes a group and starts its call. The caller holds the lock.
func (g *gathering) send(full *group) {
	if full.sent {
		return
	}
	full.timer.Stop()
	delete(g.groups, full.groupName)
	if full.sent, g.waiting = true, g.waiting-len(full.members); len(full.members) > 0 {
		go full.call(g.values)
	}
}

func (g *group) call(values context.Context) {
	ctx, stop := context.WithCancelCause(values)
	defer stop(nil)
	var left atomic.Int64
	left.Store(int64(len(g.members)))
	for _, m := range g.members {
		defer context.AfterFunc(m.ctx, func() {
			if left.Add(-1) == 0 {
				stop(context.Cause(m.ctx))
			}
		})()
	}

	g.err = errGoexit
	defer func() {
		if p := recover(); p != nil {
			g.err = panicError(p)
		}
		close(g.done)
	}()
	slices.SortFunc(g.members, func(a, b member) int { return cmp.Compare(a.run.ID, b.run.ID) })
	g.err = g.batcher.call(ctx, g.members)
}
