package flow

import (
	"context"
	"fmt"
	"strconv"

	"golang.org/x/sync/errgroup"

	"github.com/weir/weir/internal/store"
)

// maxFinishing is how many groups a round looks at side by side.
const maxFinishing = 4

// finishGroups deals with the messages that ask to finish groups.
func (r *round) finishGroups(ctx context.Context, requests []*message) error {
	byGroup := map[GroupRef][]*message{}
	for _, m := range requests {
		byGroup[*m.Finish] = append(byGroup[*m.Finish], m)
	}
	var running errgroup.Group
	running.SetLimit(maxFinishing)
	for group, requests := range byGroup {
		running.Go(func() error {
			isAnswered, err := r.finish(ctx, group)
			if err != nil {
				return fmt.Errorf("finish %v: %w", group, err)
			}
			if !isAnswered {
				return nil
			}
			return r.acknowledge(ctx, requests)
		})
	}
	return running.Wait()
}

// finish makes a group done, if it is closed and all of its members have ended. It reports false if it cannot tell yet.
//
// The tallies alone cannot tell, because a member may have added another that has yet to be counted. But it did so
// before it ended. So if the tallies show no unfinished member, and they are the same again after the group was
// seen to have no message waiting, then there is no such other. And if they do show one, whoever counts the end
// of the last will find the group closed, and ask again.
func (r *round) finish(ctx context.Context, group GroupRef) (isAnswered bool, err error) {
	g, err := r.readGroup(ctx, group)
	if err != nil || g.closing == nil || g.isDone() {
		return true, err
	}
	isBarred, err := r.barEverywhere(ctx, g)
	if err != nil {
		return false, err
	}
	if !isBarred {
		r.done.Add(1) // That was work, so the next pass is not put off.
		return false, nil
	}
	isQuiet, err := r.isQuiet(ctx, g)
	if err != nil || !isQuiet {
		return false, err
	}
	if counts := g.describe().Counts; counts.Unfinished() > 0 {
		return true, nil
	}
	return true, r.markDone(ctx, g)
}

// barEverywhere copies a group's closing to the partitions that lack it. It reports whether none did.
func (e *Engine) barEverywhere(ctx context.Context, g *groupState) (wasBarred bool, err error) {
	if _, isPartitioned := e.store.(store.Partitioned); !isPartitioned {
		return true, nil
	}
	series, err := store.LastIDs(ctx, e.store)
	if err != nil {
		return false, err
	}
	has := map[string]bool{}
	for _, record := range g.records {
		has[record.Name] = true
	}
	var copies []store.Swap
	for partition := range series {
		if name := g.ref.closeName(partition); !has[name] {
			record := store.Record{Name: name, Queue: e.queueIn(partition), Value: []byte(copyOfClosing)}
			copies = append(copies, record.Next())
		}
	}
	if len(copies) == 0 {
		return true, nil
	}
	_, err = e.store.Swap(ctx, copies, nil)
	return false, err
}

// queueIn returns the name of some queue that would be in a partition.
func (e *Engine) queueIn(partition int) string {
	for n := 0; ; n++ {
		if queue := strconv.Itoa(n); store.PartitionOf(e.store, queue) == partition {
			return queue
		}
	}
}

// isQuiet reports whether a closed group has nothing on its way, and is still as it was read.
func (r *round) isQuiet(ctx context.Context, g *groupState) (bool, error) {
	isAdding, err := store.IsAdding(ctx, r.store, g.closedBy.Name)
	if err != nil || isAdding {
		return false, err
	}
	// Partitions are read one by one. So a first look can miss jobs that move from one to another as they are added.
	looks := 1
	if _, isPartitioned := r.store.(store.Partitioned); isPartitioned {
		looks = 2
	}
	for range looks {
		for m, err := range r.messagesOf(ctx, g.ref) {
			if err != nil || m.Finish == nil {
				return false, err
			}
		}
	}
	again, err := r.readGroup(ctx, g.ref)
	return err == nil && g.hasSameVersions(again), err
}

// markDone records that a group is done. In the same swap it writes the message that adds the final jobs.
func (r *round) markDone(ctx context.Context, g *groupState) error {
	done := g.describe()
	done.DoneAt = r.now
	g.closing.Done = &done
	g.closedBy.Value = encode(g.closing)
	swaps := []store.Swap{g.closedBy.Next(), newTimer(g.ref, r.now.Add(groupLife)).Next()}
	if len(g.closing.Final) == 0 {
		return r.commit(ctx, swaps, nil)
	}

	var final []Job
	for _, job := range g.closing.Final {
		spec := job.Spec()
		if err := amendLinks(&spec.Body, func(l *Links) { l.FinalOf = &done }); err != nil {
			return err
		}
		final = append(final, JobOf(&spec))
	}
	record := newMessage(topicOf(g.ref.Key, ""), g.closedBy.Queue, instruction{Add: final}, r.now)
	if err := r.commit(ctx, append(swaps, store.Swap{Record: record}), nil); err != nil {
		return err
	}
	m, err := readMessage(&record)
	if err != nil {
		return err
	}
	return r.addJobs(ctx, []*message{m})
}
