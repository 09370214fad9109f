package flow

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/weir/weir/internal/store"
	"github.com/weir/weir/internal/store/valid"
)

// maxFinalOfBytes is the room that a final job's metadata must leave for the description of its group.
const maxFinalOfBytes = 4 << 10

// CloseGroup implements [Service].
func (e *Engine) CloseGroup(ctx context.Context, tx store.Tx, group GroupRef, final []Job) error {
	if err := cmp.Or(group.Check(), CheckFinal(group, final)); err != nil {
		return err
	}
	if err := e.Require(ctx, tx); err != nil {
		return err
	}
	apart := store.Apart(ctx)
	if tx == (store.Tx{}) { // A transaction's own members cannot be seen from here.
		if err := e.checkKey(apart, group); err != nil {
			return err
		}
	}

	now, err := e.now(apart)
	if err != nil {
		return err
	}
	err = e.close(ctx, tx, closing{GroupRef: group, Final: final, ClosedAt: now})
	if errors.Is(err, store.ErrConflict) {
		err = e.checkClosedAlike(apart, group, final)
	}
	if err != nil || tx != (store.Tx{}) {
		return err
	}
	return e.advance(ctx, group)
}

// CheckFinal refuses final jobs that a group cannot have.
func CheckFinal(group GroupRef, final []Job) error {
	err := valid.Each(final, func(job *Job) error {
		spec := job.Spec()
		links, err := LinksOf(&spec.Body)
		switch {
		case err != nil:
			return err
		case spec.Key != group.Key:
			return valid.Errorf("final job", "it has the key %q, and must have its group's, %q", spec.Key, group.Key)
		case links.Group != "":
			return valid.Errorf("final job", "it cannot join a group, which would not know to wait for it")
		}
		return cmp.Or(
			valid.Spec(&spec, valid.MaxPost),
			valid.Size("final job's metadata", spec.Meta, valid.MaxMeta-maxFinalOfBytes),
			links.Check(&spec),
		)
	})
	return cmp.Or(err, valid.Size("final jobs", encode(final), valid.MaxPost))
}

// checkKey refuses to close an empty group that has no key, if a group of that name has one. The caller
// has most likely left the key out, and the final jobs would run at once.
func (e *Engine) checkKey(ctx context.Context, group GroupRef) error {
	if group.Key != "" {
		return nil
	}
	g, err := e.currentGroup(ctx, group)
	if err != nil || g.exists() {
		return err
	}
	for _, prefix := range []string{store.OutboxPrefix, groupPrefix} { // That is the order in which members move.
		for record, err := range e.withPrefix(ctx, prefix+groupTopics, "") {
			if err != nil {
				return err
			}
			topic, _, _ := strings.Cut(strings.TrimPrefix(record.Name, prefix), " ")
			if topic != group.topic() && strings.HasSuffix(topic, hash(group.Name)) {
				return valid.Errorf("group", "%q has no member without a key, but some key has such a group; give the key",
					group.Name)
			}
		}
	}
	return nil
}

// close writes a group's closing, and a message that asks to finish the group. It returns
// [store.ErrConflict] if the group is closed already.
func (e *Engine) close(ctx context.Context, tx store.Tx, c closing) error {
	closed := store.Record{Name: c.closeName(store.PartitionOf(e.store, "")), Version: store.RandomID(), Value: encode(c)}
	request := newMessage(c.topic(), "", instruction{Finish: &c.GroupRef}, c.ClosedAt)
	if tx != (store.Tx{}) {
		return e.store.CreateRecords(ctx, tx, []store.Record{closed, request})
	}
	_, err := e.store.Swap(ctx, []store.Swap{{Record: closed}, {Record: request}}, nil)
	return err
}

// checkClosedAlike lets a close be repeated. Metadata is not compared, since it can differ by a trace's context.
func (e *Engine) checkClosedAlike(ctx context.Context, group GroupRef, final []Job) error {
	g, err := e.readGroup(ctx, group)
	if err != nil {
		return err
	}
	isAlike := func(a, b Job) bool { return a.Kind == b.Kind && a.Queue == b.Queue && a.Payload == b.Payload }
	if g.closing == nil || !slices.EqualFunc(g.closing.Final, final, isAlike) {
		return fmt.Errorf("%w already, with other final jobs", store.ErrBarred)
	}
	return nil
}

// advance bars a group that has just been closed in every partition. If the group is done by now, it
// also adds the final jobs. Any worker would do that within a second, so a failure of it is no error.
func (e *Engine) advance(ctx context.Context, group GroupRef) error {
	if _, isPartitioned := e.store.(store.Partitioned); isPartitioned {
		if err := retryConflicts(func() error { return e.bar(ctx, group) }); err != nil {
			return err
		}
	}
	_ = e.catchUp(ctx, store.OutboxOf(group.topic()))
	e.Wake()
	return nil
}

func (e *Engine) bar(ctx context.Context, group GroupRef) error {
	g, err := e.readGroup(ctx, group)
	if err != nil || g.closing == nil {
		return err
	}
	_, err = e.barEverywhere(ctx, g)
	return err
}

func retryConflicts(try func() error) error {
	for {
		if err := try(); !errors.Is(err, store.ErrConflict) {
			return err
		}
	}
}

// CancelGroup implements [Service].
func (e *Engine) CancelGroup(ctx context.Context, group GroupRef) error {
	if err := retryConflicts(func() error { return e.markCancelled(ctx, group) }); err != nil {
		return err
	}
	// Workers cancel the members that they count from now on. Those that were counted before are in this reading.
	g, err := e.currentGroup(ctx, group)
	if err != nil || g.isDone() {
		return err
	}
	if err := e.cancelMembers(ctx, g, 0); err != nil {
		return err
	}
	return e.advance(ctx, group)
}

// markCancelled closes a group if need be, and records that it is cancelled. It leaves one that is done as it is.
func (e *Engine) markCancelled(ctx context.Context, group GroupRef) error {
	g, err := e.existingGroup(ctx, group)
	if err != nil {
		return err
	}
	now, err := e.now(ctx)
	switch {
	case err != nil:
		return err
	case g.closing == nil:
		return e.close(ctx, store.Tx{}, closing{GroupRef: group, ClosedAt: now, CancelledAt: now})
	case g.isDone() || !g.closing.CancelledAt.IsZero():
		return nil
	}
	g.closing.CancelledAt = now
	g.closedBy.Value = encode(g.closing)
	_, err = e.store.Swap(ctx, []store.Swap{g.closedBy.Next()}, nil)
	return err
}

// cancelMembers cancels a group's unfinished members, from an id on.
func (e *Engine) cancelMembers(ctx context.Context, g *groupState, firstID int64) error {
	filter := g.members(store.Scheduled, store.Ready, store.Running)
	filter.After = max(filter.After, firstID-1)
	for members, err := range e.members(ctx, g.ref, filter) {
		if err != nil {
			return err
		}
		ids := make([]int64, len(members))
		for i := range members {
			ids[i] = members[i].ID
		}
		if err := e.cancel(ctx, ids); err != nil {
			return err
		}
	}
	return nil
}
