package sqlite

import (
	"context"
	"slices"

	"github.com/weir/weir/internal/store"
)

// pathOf joins the parts of a name, none of which can have a tab.
func pathOf(queue, key, name string) string { return queue + "\t" + key + "\t" + name }

func specPath(s *store.Spec) string { return pathOf(s.Queue, s.Key, s.Unique.Name) }

// pathsOf returns a path for each spec, or "" for one with no name. It returns nil if none has one.
func pathsOf(specs []store.Spec) (paths []string) {
	for i := range specs {
		if specs[i].Unique.Name != "" {
			if paths == nil {
				paths = make([]string, len(specs))
			}
			paths[i] = specPath(&specs[i])
		}
	}
	return paths
}

func (e *engine) Holder(ctx context.Context, queue, key, name string) (id int64, err error) {
	err = e.read(ctx, func(t *txn) {
		n, jobs := t.name(pathOf(queue, key, name))
		if j := n.Holder(jobs); j != nil {
			id = j.ID
		}
	})
	return id, err
}

func (t *txn) name(path string) (n store.Name, jobs store.Jobs) {
	t.row("get_name", args{"path": path}, &n.Latest, &n.Leader, &n.Since, &n.KeptUntil)
	return n, t.lookUp([]int64{n.Latest, n.Leader})
}

func (t *txn) putName(path string, n store.Name) {
	t.exec("put_name", args{"path": path, "latest": n.Latest, "leader": n.Leader, "since": n.Since, "kept_until": n.KeptUntil})
}

func (t *txn) lookUp(ids []int64) store.Jobs {
	jobs := t.load(ids)
	return func(id int64) *store.Job { return jobs[id] }
}

func (t *txn) mayRetry(j *store.Job) bool {
	if j.Unique.Name == "" || !j.State.Final() {
		return true
	}
	n, jobs := t.name(pathOf(j.Queue, j.Key, j.Unique.Name))
	return n.Allows(j.ID, jobs)
}

// plan decides on each job. Most names are new, so it first writes those that are.
// contested has the indexes of the other jobs whose names are to be written.
func (t *txn) plan(specs []store.Spec, firstID int64) (plans []store.Plan, contested []int) {
	earlier := map[int]store.Name{}
	var ids []int64
	if paths := pathsOf(specs); paths != nil {
		named := args{"paths": jsonText(paths), "first_id": firstID, "now": t.micros()}
		if t.exec("reserve_names", named) < len(slices.DeleteFunc(paths, func(p string) bool { return p == "" })) {
			var i int
			var n store.Name
			for range t.rows("earlier_names", named, &i, &n.Latest, &n.Leader, &n.Since, &n.KeptUntil) {
				earlier[i], ids = n, append(ids, n.Latest, n.Leader)
			}
		}
	}

	plans = make([]store.Plan, len(specs))
	jobs := t.lookUp(ids)
	for i := range specs {
		n, taken := earlier[i]
		if plans[i] = specs[i].Plan(firstID+int64(i), n, jobs, t.now); taken && plans[i].Admission != store.Skipped {
			contested = append(contested, i)
		}
	}
	return plans, contested
}

// endStep reviews the keys, and lets the followers take over of those jobs whose holds have ended.
func (t *txn) endStep(ids []int64) {
	t.review()
	if len(ids) == 0 || !t.row("any_follower", nil, new(int)) {
		return
	}
	var followers []int64
	named := args{}
	t.forIDs("freed_followers", ids, named, func(statement string) {
		followers = append(followers, column[int64](t.session, statement, named)...)
	})
	slices.Sort(followers)
	t.takeOver(followers)
}

func (t *txn) takeOver(ids []int64) {
	if len(ids) == 0 {
		return
	}
	var followers []*store.Job
	var elders []int64
	jobs := t.load(ids)
	for _, id := range ids {
		if j := jobs[id]; j != nil { // it is missing only after an error
			followers, elders = append(followers, j), append(elders, j.Behind)
		}
	}
	store.TakeOver(store.Books{Jobs: t.lookUp(elders), Trade: t.trade, Move: t.move, Review: t.review}, followers, t.now)
}

func (t *txn) trade(follower, elder *store.Job) {
	follower.Trade(elder, t.now)
	t.putStatus(follower)
	t.exec("trade_ready", args{"lane": t.lane(laneOf(&follower.Body)).id, "seq": follower.Seq, "id": follower.ID})
}

// retired is a job with a name that has been erased, and until when it keeps that.
type retired struct {
	path      string
	id, until int64
}

func (t *txn) retire(jobs ...retired) {
	var paths []string
	for _, j := range jobs {
		if paths = append(paths, j.path); j.until > t.micros() {
			t.exec("keep_name", args{"path": j.path, "id": j.id, "until": j.until})
		}
	}
	t.forgetNames(paths)
}

// forgetNames deletes those of the names that have nothing left to remember.
func (t *txn) forgetNames(paths []string) {
	if len(paths) > 0 {
		t.exec("forget_names", args{"paths": jsonText(paths), "now": t.micros()})
	}
}
