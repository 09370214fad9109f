//go:build unix

package storetest

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/store"
)

// This file has the case in which the members of many groups end in every way, while their workers are killed.

// fate is how a member is meant to end.
type fate struct {
	state   weir.State // none if it is deleted
	options []weir.Option
	// followUps is how many jobs it gives to Then.
	followUps int
	// act, unless it is nil, is what the case does to the member a while after it has added it.
	act func(h *harness, m member) error
}

var inAnHour = weir.Delay(time.Hour)

// fates is keyed by the member's payload, which tells [groupPlayer.handle] what to do.
var fates = map[string]fate{
	"succeeds":         {state: weir.Succeeded},
	"has a result":     {state: weir.Succeeded},
	"fails once":       {state: weir.Succeeded},
	"enqueues":         {state: weir.Succeeded},
	"has follow-ups":   {state: weir.Succeeded, followUps: 2},
	"completes in tx":  {state: weir.Succeeded, followUps: 2},
	"fails":            {state: weir.Failed, options: []weir.Option{weir.Attempts(2)}},
	"hangs and stalls": {state: weir.Failed, options: []weir.Option{weir.MaxStalls(0)}},
	"expires":          {state: weir.Expired, options: []weir.Option{weir.Queue("unserved"), weir.Expire(time.Second)}},
	"hangs, cancelled": {state: weir.Cancelled, act: cancelMember},
	"waits, cancelled": {state: weir.Cancelled, act: cancelMember, options: []weir.Option{inAnHour}},
	"hangs, deleted":   {act: deleteMember},
	"waits, deleted":   {act: deleteMember, options: []weir.Option{inAnHour}},
	"waits, replaced":  {state: weir.Cancelled, act: replaceMember, options: []weir.Option{inAnHour}},
}

// member is a job that the case has added to a group.
type member struct {
	id          int64
	fate, group string
	outsider    weir.Spec // has its queue, key and unique name, but no group
}

func cancelMember(h *harness, m member) error { return h.client.Cancel(h.ctx, m.id) }

func deleteMember(h *harness, m member) error { return h.client.Delete(h.ctx, m.id) }

func replaceMember(h *harness, m member) error {
	_, err := h.client.Enqueue(h.ctx, m.outsider.With(weir.OnDuplicate(weir.Replace)))
	return err
}

// anywhere describes a job in a random queue, which outlasts the kills.
func anywhere(name string, options ...weir.Option) weir.Spec {
	in := weir.Queue(flowQueues[rand.N(len(flowQueues))])
	return kind.Spec(name, in, weir.MaxStalls(manyStalls), weir.Backoff(10*time.Millisecond)).With(options...)
}

// groupPlayer is the handler of a worker process.
type groupPlayer struct {
	client *weir.Client
	begin  func(context.Context) (Tx, error) // nil if the store has no transactions
}

func (p groupPlayer) handle(ctx context.Context, j *job) error {
	if strings.HasPrefix(j.Args, "hangs") {
		return work(ctx, time.Hour)
	}
	if err := work(ctx, rand.N(20*time.Millisecond)); err != nil {
		return err
	}
	switch j.Args {
	case "has a result":
		return j.SetResult(j.ID)
	case "fails":
		return errors.Join(errBoom, j.Then(anywhere(followerOf(j.ID))))
	case "fails once":
		if j.Attempt == 1 {
			return errBoom
		}
	case "enqueues":
		_, err := p.client.Enqueue(ctx, anywhere("enqueued", weir.Key(j.Key), weir.Group(j.Group)))
		return err
	case "has follow-ups", "completes in tx":
		err := j.Then(anywhere(followerOf(j.ID)), anywhere(followerOf(j.ID), weir.Group(j.Group)))
		if err == nil && j.Args == "completes in tx" && p.begin != nil {
			return p.completeInTx(ctx, j)
		}
		return err
	case "final":
		return countEndings(ctx, j)
	}
	return nil
}

func followerOf(id int64) string { return fmt.Sprint("follows ", id) }

func (p groupPlayer) completeInTx(ctx context.Context, j *job) error {
	tx, err := p.begin(ctx)
	if err != nil {
		return err
	}
	if err := j.CompleteIn(ctx, tx.Tx); err != nil {
		return errors.Join(err, tx.Rollback())
	}
	return tx.Commit()
}

// countEndings gives a final job a result, which is how many endings its group has kept.
func countEndings(ctx context.Context, j *job) error {
	endings := 0
	for _, err := range j.Members(ctx) {
		if err != nil {
			return err
		}
		endings++
	}
	return j.SetResult(endings)
}

func groupsThroughKills(h *processHarness) {
	const rounds, perRound = 100, 10
	f := h.startFleet(role{Groups: true})
	var members []member
	groups := 0
	f.play(rounds, func() {
		var added []member
		for range perRound {
			key := fmt.Sprint("tenant ", groups%7)
			name := strconv.Itoa(groups)
			groups++
			added = append(added, randomMembers(key, name)...)
			f.soon(func() error { return h.client.Groups(key).Close(h.ctx, name, anywhere("final")) })
		}
		h.addMembers(added)
		for _, m := range added {
			if act := fates[m.fate].act; act != nil {
				f.soon(func() error { return act(h.harness, m) })
			}
		}
		members = append(members, added...)
	})

	jobs := map[int64]*weir.JobInfo{}
	for job, err := range h.client.List(h.ctx, weir.Filter{}) {
		h.ok(err)
		jobs[job.ID] = job
	}
	h.checkFates(members, jobs)
	h.checkFinalJobs(groups, members, jobs)
	h.expectNoRecords(store.OutboxPrefix)
}

// randomMembers describes a few members with random fates, so that any sort of ending can be a group's last.
func randomMembers(key, group string) []member {
	names := slices.Collect(maps.Keys(fates))
	members := make([]member, 1+rand.N(len(names)))
	for i := range members {
		name := names[rand.N(len(names))]
		spec := anywhere(name, weir.Key(key))
		if name == "waits, replaced" {
			spec = spec.With(weir.Unique(fmt.Sprint(group, "/", i)))
		}
		members[i] = member{fate: name, group: group, outsider: spec}
	}
	return members
}

// addMembers adds members, and fills in their ids. Each has a failure hook, and half of the hooks are members too.
func (h *harness) addMembers(members []member) {
	specs := make([]weir.Spec, len(members))
	for i, m := range members {
		hook := anywhere("hook")
		if i%2 == 0 {
			hook = hook.With(weir.Group(m.group))
		}
		specs[i] = m.outsider.With(weir.Group(m.group), weir.OnFailure(hook)).With(fates[m.fate].options...)
	}
	receipts, err := h.client.Enqueue(h.ctx, specs...)
	h.ok(err)
	for i := range members {
		members[i].id = receipts[i].ID
	}
}

// checkFates checks how each member has ended, and how many hooks and follow-ups that has added.
func (h *harness) checkFates(members []member, jobs map[int64]*weir.JobInfo) {
	type outcome struct {
		State            weir.State
		Hooks, FollowUps int
	}
	hooks := map[int64]int{}
	payloads := map[string]int{}
	stalls := 0
	for _, job := range jobs {
		payloads[strings.Trim(string(job.Payload), `"`)]++
		stalls += job.Stalls
		if job.Failure != nil {
			hooks[job.Failure.ID]++
		}
	}
	var all outcome
	for _, m := range members {
		want := outcome{State: fates[m.fate].state, FollowUps: fates[m.fate].followUps}
		if want.State == weir.Failed || want.State == weir.Expired {
			want.Hooks = 1
		}
		got := outcome{Hooks: hooks[m.id], FollowUps: payloads[followerOf(m.id)]}
		if job := jobs[m.id]; job != nil {
			got.State = job.State
		}
		h.equal(fmt.Sprintf("job %d, which %s", m.id, m.fate), got, want)
		all.Hooks += got.Hooks
		all.FollowUps += got.FollowUps
	}
	h.equal("hooks", payloads["hook"], all.Hooks)
	h.Logf("%d jobs, with %d hooks, %d follow-ups and %d stalls", len(jobs), all.Hooks, all.FollowUps, stalls)
}

// groupRecount is a group as its jobs show it.
type groupRecount struct {
	states  map[weir.State]int
	total   int
	endings int // that the group should have kept
	lastEnd time.Time
	finals  []*weir.JobInfo
}

func (r *groupRecount) add(job *weir.JobInfo) {
	r.total++
	r.states[job.State]++
	if job.State != weir.Succeeded || job.Result != nil {
		r.endings++
	}
	if job.FinishedAt.After(r.lastEnd) {
		r.lastEnd = job.FinishedAt
	}
}

// checkFinalJobs checks that each group has one final job, which came after its members and has their counts.
func (h *harness) checkFinalJobs(groups int, members []member, jobs map[int64]*weir.JobInfo) {
	recounts := map[string]*groupRecount{}
	for i := range groups {
		recounts[strconv.Itoa(i)] = &groupRecount{states: map[weir.State]int{}}
	}
	for _, m := range members {
		if jobs[m.id] == nil {
			recounts[m.group].add(&weir.JobInfo{State: weir.Cancelled})
		}
	}
	for _, job := range jobs {
		if job.Group != "" {
			recounts[job.Group].add(job)
		}
		if job.FinalOf != nil {
			r := recounts[job.FinalOf.Name]
			r.finals = append(r.finals, job)
		}
	}
	for name, r := range recounts {
		h.equal("final jobs of group "+name, len(r.finals), 1)
		final := r.finals[0]
		h.equal("counts of group "+name, countsOf(final.FinalOf), countsOf(&weir.GroupInfo{
			Total:     r.total,
			Succeeded: r.states[weir.Succeeded],
			Failed:    r.states[weir.Failed],
			Cancelled: r.states[weir.Cancelled],
			Expired:   r.states[weir.Expired],
		}))
		h.equal("endings of group "+name, string(final.Result), strconv.Itoa(r.endings))
		h.equal("a member of group "+name+" ended after its final job began", r.lastEnd.After(final.StartedAt), false)
	}
}
