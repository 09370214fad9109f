package weir

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"time"

	"github.com/weir/weir/internal/flow"
	"github.com/weir/weir/internal/store"
	"github.com/weir/weir/internal/store/valid"
)

// GroupInfo describes a group. Its counts do not depend on its members being kept, and change no more once it is done.
// A zero time means "not yet". Its JSON form is the one that the command line prints.
type GroupInfo struct {
	Name string `json:"name"`
	Key  string `json:"key"`

	Closed bool `json:"closed"` // only its running members can add more
	Done   bool `json:"done"`   // it is closed, and all of its members have ended

	Total      int `json:"total"`
	Unfinished int `json:"unfinished"`
	// These three add up to Unfinished. [Groups.List] and [Client.AllGroups] leave them 0.
	Scheduled int `json:"scheduled"`
	Ready     int `json:"ready"`
	Running   int `json:"running"`

	Succeeded int `json:"succeeded"`
	Failed    int `json:"failed"`
	Cancelled int `json:"cancelled"` // including those that were replaced, or deleted before they had finished
	Expired   int `json:"expired"`

	CreatedAt   time.Time `json:"created_at"`
	ClosedAt    time.Time `json:"closed_at,omitzero"`
	CancelledAt time.Time `json:"cancelled_at,omitzero"`
	DoneAt      time.Time `json:"done_at,omitzero"`
}

func groupInfoOrNil(g *flow.Group) *GroupInfo {
	if g == nil {
		return nil
	}
	return &GroupInfo{
		Name:        g.Name,
		Key:         g.Key,
		Closed:      !g.ClosedAt.IsZero(),
		Done:        !g.DoneAt.IsZero(),
		Total:       g.Total,
		Unfinished:  g.Unfinished(),
		Scheduled:   g.Scheduled,
		Ready:       g.Ready,
		Running:     g.Running,
		Succeeded:   g.Succeeded,
		Failed:      g.Failed,
		Cancelled:   g.Cancelled,
		Expired:     g.Expired,
		CreatedAt:   g.CreatedAt,
		ClosedAt:    g.ClosedAt,
		CancelledAt: g.CancelledAt,
		DoneAt:      g.DoneAt,
	}
}

// Groups is the groups of one key. A group begins when a job joins it with the option [Group]. Once it is closed
// and all of its members have ended, it is done, and its final jobs are added exactly once.
//
// A member that is retried by hand before then counts as unfinished again. A group is forgotten a week after it
// is done, or later if a final job is still unfinished, and its name is then free. One that is never closed is kept
// until it is deleted. Methods return [ErrNoGroup] for a group that does not exist, except for Close.
type Groups struct {
	client *Client
	key    string
}

// Groups returns the groups of a key. With a token that is confined to a tenant, "" stands for its key.
func (c *Client) Groups(key string) Groups {
	return Groups{client: c, key: cmp.Or(key, store.TenantKeyOf(c.store))}
}

// CloseGroup is [Groups.Close] for the key of the first final job, or for the key "" if there is none. It refuses
// to close an empty group if the members seem to have been given a key and the final jobs not, or the other way round.
func (c *Client) CloseGroup(ctx context.Context, name string, then ...Spec) error {
	if len(then) == 0 || then[0].Key() == "" {
		return c.Groups("").Close(ctx, name, then...)
	}
	groups := c.Groups(then[0].Key())
	if _, err := groups.get(ctx, name, false); errors.Is(err, ErrNoGroup) {
		if keyless, err := c.Groups("").get(ctx, name, false); err == nil && !keyless.Closed {
			return valid.Errorf("group", "the members of %q have no key, and its final job has the key %q", name, groups.key)
		}
	}
	return groups.Close(ctx, name, then...)
}

// Group is [Groups.Get] for the key "".
func (c *Client) Group(ctx context.Context, name string) (*GroupInfo, error) {
	return c.Groups("").Get(ctx, name)
}

// WaitGroup is [Groups.Wait] for the key "".
func (c *Client) WaitGroup(ctx context.Context, name string) (*GroupInfo, error) {
	return c.Groups("").Wait(ctx, name)
}

// CancelGroup is [Groups.Cancel] for the key "".
func (c *Client) CancelGroup(ctx context.Context, name string) error {
	return c.Groups("").Cancel(ctx, name)
}

// do checks the name of a group, and names the group in the error of an action on it.
func (g Groups) do(verb, name string, action func(flow.GroupRef) error) error {
	group := flow.GroupRef{Key: g.key, Name: name}
	if err := group.Check(); err != nil {
		return err
	}
	if err := action(group); err != nil {
		return fmt.Errorf("%s %v: %w", verb, group, err)
	}
	return nil
}

// Close lets no more members join from outside, and names the final jobs. Those have the group's key, and find the
// group in [Run.FinalOf]. They do not pass through [Middleware], and no cap on a backlog refuses them. But unless
// its token is an unconfined admin's, a server refuses the close with a [BacklogError] if they would not fit now.
//
// A group with no member is done at once. Closing a group again with the same final jobs
// does nothing, and with others returns [ErrGroupClosed].
func (g Groups) Close(ctx context.Context, name string, then ...Spec) error {
	return g.close(ctx, Tx{}, name, then)
}

// CloseIn is [Groups.Close] as part of tx, so that a group can be filled and closed in one transaction.
func (g Groups) CloseIn(ctx context.Context, tx Tx, name string, then ...Spec) error {
	if err := checkTx(tx); err != nil {
		return err
	}
	return g.close(ctx, tx, name, then)
}

func (g Groups) close(ctx context.Context, tx Tx, name string, then []Spec) error {
	return g.do("close", name, func(group flow.GroupRef) error {
		final, err := g.client.later(ctx, g.key, then)
		if err != nil {
			return err
		}
		err = g.client.flows.CloseGroup(ctx, tx, group, final)
		if g.client.codec == nil || !errors.Is(err, ErrGroupClosed) {
			return explainRefusal(err)
		}
		if err := g.reuseSealed(ctx, group, final); err != nil {
			return err
		}
		return g.client.flows.CloseGroup(ctx, tx, group, final)
	})
}

// reuseSealed gives final jobs their payloads as an earlier close has sealed them, since a repeat is told by its bytes.
func (g Groups) reuseSealed(ctx context.Context, group flow.GroupRef, final []flow.Job) error {
	closed, err := g.client.flows.Group(store.Apart(ctx), group, true)
	if err != nil && !errors.Is(err, ErrNoGroup) { // The earlier close may be in a transaction that is still open.
		return err
	}
	for i := range min(len(final), len(closed.SealedFinal)) {
		earlier := closed.SealedFinal[i]
		if earlier == "" { // Only plain text could be compared, and that must not leave the process.
			return fmt.Errorf("%w already, with final jobs that are not sealed and cannot be compared", ErrGroupClosed)
		}
		isRepeat, err := g.client.opensAlike(ctx, "payload", g.key, []byte(earlier), []byte(final[i].Payload))
		if !isRepeat {
			return err
		}
		final[i].Payload = earlier
	}
	return nil
}

// Get describes a group. To tell its unfinished members apart, it reads the key's running and scheduled jobs.
func (g Groups) Get(ctx context.Context, name string) (*GroupInfo, error) {
	return g.get(ctx, name, true)
}

func (g Groups) get(ctx context.Context, name string, byState bool) (info *GroupInfo, err error) {
	err = g.do("read", name, func(group flow.GroupRef) error {
		described, err := g.client.flows.Group(ctx, group, byState)
		if err == nil {
			info = groupInfoOrNil(&described)
		}
		return err
	})
	return info, err
}

// Between two reads, Wait leaves a tenth of the time that it has waited, within these bounds.
const (
	minGroupPoll = 10 * time.Millisecond
	maxGroupPoll = 500 * time.Millisecond
)

// Wait returns the group once it is done, however its members have ended. It does not wait for the final jobs.
// If ctx ends first, it returns ctx's error and the group goes on.
func (g Groups) Wait(ctx context.Context, name string) (*GroupInfo, error) {
	began := time.Now()
	for {
		info, err := g.get(ctx, name, false)
		if err != nil || info.Done {
			return info, err
		}
		select {
		case <-time.After(min(max(minGroupPoll, time.Since(began)/10), maxGroupPoll)):
		case <-ctx.Done():
			return nil, fmt.Errorf("group %q is not done: %w", name, ctx.Err())
		}
	}
}

// Cancel closes a group if it is open, and cancels its unfinished members as [Client.Cancel] does, also those that they
// still add. If the group has final jobs, they run once all have ended, and can tell by [GroupInfo.CancelledAt].
// After an error, call it again.
func (g Groups) Cancel(ctx context.Context, name string) error {
	return g.do("cancel", name, func(group flow.GroupRef) error { return g.client.flows.CancelGroup(ctx, group) })
}

// Delete forgets a group, and frees its name. It leaves its jobs alone.
// It returns [ErrGroupBusy] if a member or a final job is unfinished.
func (g Groups) Delete(ctx context.Context, name string) error {
	return g.do("delete", name, func(group flow.GroupRef) error { return g.client.flows.DeleteGroup(ctx, group) })
}

// Endings yields the members that have not succeeded, and those that have succeeded with a result, in order of id.
// The group keeps these itself, so none is missing after its job has been pruned. An error ends the sequence.
// A result that cannot be opened does not end it: see [Ending.CodecError].
func (g Groups) Endings(ctx context.Context, name string) iter.Seq2[Ending, error] {
	return func(yield func(Ending, error) bool) {
		err := g.do("read", name, func(group flow.GroupRef) error {
			for after := int64(0); ; {
				page, err := g.client.flows.Endings(ctx, group, after)
				if err != nil || len(page) == 0 {
					return err
				}
				for i := range page {
					if !yield(g.client.openEnding(ctx, g.key, &page[i]), nil) {
						return nil
					}
					after = page[i].ID
				}
			}
		})
		if err != nil {
			yield(Ending{}, err)
		}
	}
}

// Members is [Groups.Endings] for the group that a final job follows. A result that cannot be opened is an error.
func (r *Run) Members(ctx context.Context) iter.Seq2[Ending, error] {
	group := r.links.FinalOf
	if group == nil {
		return func(yield func(Ending, error) bool) {
			yield(Ending{}, fmt.Errorf("job %d is not the final job of a group", r.ID))
		}
	}
	return func(yield func(Ending, error) bool) {
		for ending, err := range r.client.Groups(group.Key).Endings(ctx, group.Name) {
			if err := cmp.Or(err, ending.CodecError); err != nil {
				yield(Ending{}, err)
				return
			}
			if !yield(ending, nil) {
				return
			}
		}
	}
}

// List yields the key's groups, in no particular order. An error ends the sequence.
func (g Groups) List(ctx context.Context) iter.Seq2[*GroupInfo, error] {
	return g.client.listGroups(ctx, &g.key)
}

// AllGroups is [Groups.List] for every key.
func (c *Client) AllGroups(ctx context.Context) iter.Seq2[*GroupInfo, error] {
	return c.listGroups(ctx, nil)
}

func (c *Client) listGroups(ctx context.Context, key *string) iter.Seq2[*GroupInfo, error] {
	return func(yield func(*GroupInfo, error) bool) {
		if err := valid.Key("key", *cmp.Or(key, new(""))); err != nil {
			yield(nil, err)
			return
		}
		for filter := (flow.GroupFilter{Key: key}); ; {
			page, err := c.flows.Groups(ctx, filter)
			if err != nil {
				yield(nil, err)
			}
			if len(page) == 0 {
				return
			}
			for i := range page {
				if !yield(groupInfoOrNil(&page[i]), nil) {
					return
				}
				filter.After = &page[i].GroupRef
			}
		}
	}
}
