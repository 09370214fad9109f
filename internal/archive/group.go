package archive

import (
	"cmp"

	"github.com/weir/weir/internal/flow"
	"github.com/weir/weir/internal/store"
	"github.com/weir/weir/internal/store/valid"
)

// group is the line of a group. Its total counts only the members that have ended. The others are among the jobs.
type group struct {
	flow.Group
	Final []futureJob `json:"final,omitempty"`
}

// keptEnding is the line of an ending that a group keeps. It follows that group's line, in order of id.
type keptEnding struct{ ending }

// pending is the line of some jobs that a worker has yet to add.
type pending struct {
	Delays *flow.GroupRef `json:"delays,omitempty"` // the group that is not done until they have been added
	Jobs   []futureJob    `json:"jobs"`
}

func (g *group) isDone() bool { return !g.DoneAt.IsZero() }

func (g *group) check() error {
	isOpen := g.ClosedAt.IsZero()
	switch {
	case isOpen && (len(g.Final) > 0 || g.isDone() || !g.CancelledAt.IsZero()):
		return valid.Errorf("group", "it has final jobs, or is done or cancelled, and is not closed")
	case g.Unfinished() != 0:
		return valid.Errorf("group", "its total is not the sum of its counts")
	}
	if err := cmp.Or(checkGroup(&g.Group), valid.Each(g.Final, (*futureJob).check)); err != nil {
		return err
	}
	final, err := storedJobs(g.Final, nil)
	return cmp.Or(err, flow.CheckFinal(g.GroupRef, final))
}

func checkGroup(g *flow.Group) error {
	counts := []int{g.Total, g.Succeeded, g.Failed, g.Cancelled, g.Expired}
	if g.Scheduled != 0 || g.Ready != 0 || g.Running != 0 {
		return valid.Errorf("group", "it counts members that are unfinished")
	}
	return cmp.Or(
		g.Check(),
		valid.Each(counts, func(count *int) error {
			return valid.Range("count of members", int64(*count), 0, store.MaxExact)
		}),
		valid.Time(g.CreatedAt),
		valid.Time(cmp.Or(g.ClosedAt, g.CreatedAt)),
		valid.Time(cmp.Or(g.CancelledAt, g.CreatedAt)),
		valid.Time(cmp.Or(g.DoneAt, g.CreatedAt)),
	)
}

func (p *pending) check() error {
	err := cmp.Or(valid.Range("pending jobs", len(p.Jobs), 1, valid.MaxBatch), valid.Each(p.Jobs, (*futureJob).check))
	if p.Delays != nil {
		return cmp.Or(err, p.Delays.Check())
	}
	return err
}

// isFlow reports whether the line is a group, an ending or pending jobs. Those come after all jobs, in that order.
func (l *line) isFlow() bool { return l.Group != nil || l.Ending != nil || l.Pending != nil }

// flowParser validates those lines.
type flowParser struct {
	groups     map[flow.GroupRef]bool
	lastEnding jobID // of the latest group
	sawPending bool
}

func (p *flowParser) sawAny() bool { return p.groups != nil || p.sawPending }

func (p *flowParser) check(l *line) error {
	switch {
	case l.Pending != nil:
		p.sawPending = true
		return l.Pending.check()
	case p.sawPending:
		return valid.Errorf("group", "it comes after the pending jobs")
	case l.Ending != nil && (p.groups == nil || l.Ending.ID <= p.lastEnding):
		return valid.Errorf("ending", "it follows no group, or the ids do not rise")
	case l.Ending != nil:
		p.lastEnding = l.Ending.ID
		return l.Ending.check()
	case p.groups[l.Group.GroupRef]:
		return valid.Errorf("group", "the file has %v twice", l.Group.GroupRef)
	}
	if p.groups == nil {
		p.groups = map[flow.GroupRef]bool{}
	}
	p.groups[l.Group.GroupRef] = true
	p.lastEnding = 0
	return l.Group.check()
}
