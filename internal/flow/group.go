package flow

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/weir/weir/internal/store"
	"github.com/weir/weir/internal/store/valid"
)

// A group is a few records, whose names have its topic:
//
//   - A tally for each partition that has members. It is changed in the swap that deletes their messages.
//   - A closing, once the group is closed. It is in the partition of the queue "", and every other partition
//     gets an empty copy. These bar new members: see [store.Spec.Unless].
//   - An [Ending] for each member that has a result, or has not succeeded.
const (
	groupPrefix  = recordPrefix + "group "
	endingPrefix = recordPrefix + "ending "
)

var (
	// ErrNoGroup means that a group has had no member and is not closed, or that it has been forgotten.
	ErrNoGroup = errors.New("no such group")
	// ErrGroupBusy means that a group cannot be deleted yet.
	ErrGroupBusy = errors.New("the group is not done")
)

// GroupRef names a group.
type GroupRef struct {
	Key  string `json:"key,omitzero"`
	Name string `json:"name"`
}

// Check refuses a name or a key that no group can have.
func (g GroupRef) Check() error { return cmp.Or(valid.Name("group", g.Name), valid.Key("key", g.Key)) }

func (g GroupRef) String() string {
	if g.Key == "" {
		return fmt.Sprintf("group %q", g.Name)
	}
	return fmt.Sprintf("group %q of key %q", g.Name, g.Key)
}

func (g GroupRef) topic() string { return groupTopics + hash(g.Key) + hash(g.Name) }

func (g GroupRef) closeName(partition int) string {
	return fmt.Sprintf("%s%s close %d", groupPrefix, g.topic(), partition)
}

func (g GroupRef) tallyName(partition int) string {
	return fmt.Sprintf("%s%s tally %d", groupPrefix, g.topic(), partition)
}

func (g GroupRef) endingsPrefix() string { return endingPrefix + g.topic() + " " }

func (g GroupRef) endingName(id int64) string { return fmt.Sprintf("%s%019d", g.endingsPrefix(), id) }

// RunningMember is a running job, and its group.
type RunningMember struct {
	ID    int64
	Group GroupRef
}

// MemberKey is the key under which a context has the [RunningMember] that it belongs to.
type MemberKey struct{}

// MemberOf returns the running member that ctx belongs to, if there is one.
func MemberOf(ctx context.Context) (member RunningMember, isMember bool) {
	member, _ = ctx.Value(MemberKey{}).(RunningMember)
	return member, member.Group.Name != ""
}

// Counts counts the members of a group.
type Counts struct {
	Total     int `json:"total"`
	Succeeded int `json:"succeeded,omitzero"`
	Failed    int `json:"failed,omitzero"`
	Cancelled int `json:"cancelled,omitzero"`
	Expired   int `json:"expired,omitzero"`
}

// Unfinished returns how many members have yet to end.
func (c *Counts) Unfinished() int { return c.Total - c.Succeeded - c.Failed - c.Cancelled - c.Expired }

// of returns the count for a final state.
func (c *Counts) of(state store.State) *int {
	switch state {
	case store.Succeeded:
		return &c.Succeeded
	case store.Failed:
		return &c.Failed
	case store.Expired:
		return &c.Expired
	default:
		return &c.Cancelled
	}
}

func (c *Counts) add(other *Counts) {
	c.Total += other.Total
	for _, state := range store.FinalStates {
		*c.of(state) += *other.of(state)
	}
}

// Group describes a group. A zero time means "not yet".
type Group struct {
	GroupRef
	Counts
	CreatedAt   time.Time `json:"created_at"`
	ClosedAt    time.Time `json:"closed_at,omitzero"`
	CancelledAt time.Time `json:"cancelled_at,omitzero"`
	DoneAt      time.Time `json:"done_at,omitzero"`

	// These divide the unfinished members: see [Service.Group].
	Scheduled int `json:"scheduled,omitzero"`
	Ready     int `json:"ready,omitzero"`
	Running   int `json:"running,omitzero"`

	// SealedFinal has the payload of each final job if it is sealed, and otherwise "". A client with a codec needs
	// them to repeat a close. A server sends them, but they are no part of the stored formats.
	SealedFinal []string `json:"-" cbor:"sealed_final,omitempty"`
}

// closing is the value of the record that closes a group.
type closing struct {
	GroupRef
	Final       []Job     `json:"final,omitempty"`
	ClosedAt    time.Time `json:"closed_at"`
	CancelledAt time.Time `json:"cancelled_at,omitzero"`
	// Done is the group as it was when its final jobs were added. Its counts then change no more.
	Done *Group `json:"done,omitempty"`
}

// copyOfClosing is the value of the records that close a group in the other partitions.
const copyOfClosing = "closed"

// groupState is what a group's tallies and closing say.
type groupState struct {
	ref      GroupRef
	records  []store.Record // in order of name
	tallies  map[string]*tally
	closing  *closing // nil while the group is open
	closedBy store.Record
}

// include adds one of the group's records.
func (g *groupState) include(record store.Record) error {
	g.records = append(g.records, record)
	switch {
	case string(record.Value) == copyOfClosing:
		return nil
	case strings.Contains(record.Name, " close "):
		g.closing = &closing{}
		g.closedBy = record
		_, err := Unpack(record.Value, g.closing)
		g.ref = g.closing.GroupRef
		return err
	default:
		t := g.tallyNamed(record.Name)
		_, err := Unpack(record.Value, t)
		g.ref = t.GroupRef
		return err
	}
}

func (g *groupState) tallyNamed(name string) *tally {
	if g.tallies == nil {
		g.tallies = map[string]*tally{}
	}
	if g.tallies[name] == nil {
		g.tallies[name] = &tally{GroupRef: g.ref}
	}
	return g.tallies[name]
}

func (g *groupState) exists() bool { return g.closing != nil || g.describe().Total > 0 }

func (g *groupState) isDone() bool { return g.closing != nil && g.closing.Done != nil }

// awaitsFinish reports whether a group is closed and has no unfinished member, but has yet to be marked as done.
func (g *groupState) awaitsFinish() bool {
	counts := g.describe().Counts
	return g.closing != nil && !g.isDone() && counts.Unfinished() == 0
}

// hasSameVersions reports whether no record of the group has changed between two readings.
func (g *groupState) hasSameVersions(later *groupState) bool {
	return slices.EqualFunc(g.records, later.records, func(a, b store.Record) bool { return a.Version == b.Version })
}

func (g *groupState) describe() Group {
	if g.isDone() {
		return *g.closing.Done
	}
	group := Group{GroupRef: g.ref}
	if g.closing != nil {
		group.CreatedAt = g.closing.ClosedAt
		group.ClosedAt = g.closing.ClosedAt
		group.CancelledAt = g.closing.CancelledAt
	}
	for _, t := range g.tallies {
		group.add(&t.Counts)
		if t.Total > 0 && (group.CreatedAt.IsZero() || t.CreatedAt.Before(group.CreatedAt)) {
			group.CreatedAt = t.CreatedAt
		}
	}
	return group
}

// members returns a filter for the jobs among which the group's members are, in some states.
func (g *groupState) members(states ...store.State) store.Filter {
	filter := store.Filter{Keys: []string{g.ref.Key}, Queues: []string{}, States: states}
	var firstID int64
	for _, t := range g.tallies {
		filter.Queues = append(filter.Queues, t.Queues...)
		if t.Total > 0 && (firstID == 0 || t.FirstID < firstID) {
			firstID = t.FirstID
		}
	}
	filter.After = max(0, firstID-1)
	return filter
}
