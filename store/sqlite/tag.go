package sqlite

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/weir/weir/internal/store"
)

// This file keeps the tags of jobs. Jobs that are added together mostly have the same tags, so
// weir_tag has one row for a run of them. A tag that a job gets later is a row of weir_subscription.

// tagRun is the tags of the jobs with the ids from first to last.
type tagRun struct {
	first, last int64
	tags        []store.Tag
}

// addTags gives a job that is new to the store its tags. Jobs must come in order of id.
func (t *txn) addTags(j *store.Job, tags []store.Tag) {
	if len(tags) == 0 {
		return
	}
	t.meta.lastTagged = j.ID
	if n := len(t.newRuns); n > 0 && t.newRuns[n-1].canTake(j.ID, tags) {
		t.newRuns[n-1].last = j.ID
	} else {
		t.newRuns = append(t.newRuns, tagRun{first: j.ID, last: j.ID, tags: tags})
	}
	if !j.State.Final() {
		t.notify(&change{id: j.ID, queue: j.Queue, what: store.JobAdded}, tags)
	}
}

// canTake reports whether a job with these tags continues the run.
func (r *tagRun) canTake(id int64, tags []store.Tag) bool {
	return id == r.last+1 && slices.EqualFunc(r.tags, tags, func(a, b store.Tag) bool { return a.Equal(&b) })
}

// saveTagRuns writes the runs that addTags has gathered.
func (t *txn) saveTagRuns() {
	var rows [][]any
	for _, run := range t.newRuns {
		rows = append(rows, []any{run.last, run.first, flagsValue(run.tags), tagsValue(run.tags)})
	}
	t.insertRows("insert_tag_runs", nil, rows)
	t.newRuns = nil
}

func (e *engine) Subscribe(ctx context.Context, subscriptions []store.Subscription) (found []bool, err error) {
	if err := e.writer.write(ctx, func(t *txn) { found = t.subscribe(subscriptions) }); err != nil {
		return nil, err
	}
	return found, nil
}

func (t *txn) subscribe(subscriptions []store.Subscription) []bool {
	ids := make([]int64, len(subscriptions))
	for i := range subscriptions {
		ids[i] = subscriptions[i].ID
	}
	jobs := t.load(ids)

	found := make([]bool, len(subscriptions))
	var rows [][]any
	for i, s := range subscriptions {
		j := jobs[s.ID]
		found[i] = j != nil
		switch {
		case j == nil:
		case j.State.Final():
			t.repeatEnding(j, &s.Tag)
		default:
			tags := []store.Tag{s.Tag}
			rows = append(rows, []any{j.ID, flagsValue(tags), tagsValue(tags)})
			t.meta.lastTagged = max(t.meta.lastTagged, j.ID)
		}
	}
	t.insertRows("insert_subscriptions", nil, rows)
	return found
}

// mayHaveTags reports false for most jobs that have no tags, and never for one that has.
func (t *txn) mayHaveTags(id int64) bool { return id <= t.meta.lastTagged }

// tagsOf returns the tags of jobs, by id. It leaves out many of those that lack a flag, but none that has it.
func (t *txn) tagsOf(ids []int64, flag store.TagFlags) map[int64][]store.Tag {
	ids = slices.DeleteFunc(slices.Clone(ids), func(id int64) bool { return !t.mayHaveTags(id) })
	slices.Sort(ids)
	ids = slices.Compact(ids)

	found := map[int64][]store.Tag{}
	subscribed := map[int64][]store.Tag{}
	var row tagRun
	tags := &tagsColumn{tags: &row.tags}
	named := args{"flag": int(flag)}
	t.forIDs("find_tags", ids, named, func(statement string) {
		for range t.rows(statement, named, &row.first, &row.last, tags) {
			if isSubscription := row.first == 0; isSubscription {
				subscribed[row.last] = append(subscribed[row.last], row.tags...)
				continue
			}
			from, _ := slices.BinarySearch(ids, row.first)
			until, _ := slices.BinarySearch(ids, row.last+1)
			for _, id := range ids[from:until] {
				found[id] = row.tags
			}
		}
	})

	for id, later := range subscribed {
		first := found[id]
		isRepeat := func(tag store.Tag) bool {
			return slices.ContainsFunc(first, func(other store.Tag) bool { return other.Equal(&tag) })
		}
		found[id] = slices.Concat(first, slices.DeleteFunc(later, isRepeat))
	}
	return found
}

// eraseTags deletes the tags of jobs that have been deleted from weir_job.
func (t *txn) eraseTags(ids []int64) {
	t.writeMessages() // The messages about those jobs need their tags.
	ids = slices.DeleteFunc(slices.Clone(ids), func(id int64) bool { return !t.mayHaveTags(id) })
	t.execForIDs("delete_tag_runs", ids, args{})
	t.execForIDs("delete_subscriptions", ids, args{})
}

// storedTag is an element of the JSON in the columns that are named "tags".
type storedTag struct {
	Topic string         `json:"topic"`
	Data  []byte         `json:"data"`
	Flags store.TagFlags `json:"flags"`
}

// tagsValue returns the value of a column "tags". Equal tags give equal text.
func tagsValue(tags []store.Tag) string {
	stored := make([]storedTag, len(tags))
	for i, tag := range tags {
		stored[i] = storedTag(tag)
	}
	return jsonText(stored)
}

// flagsValue returns the value of a column "flags", which has those of all the tags.
func flagsValue(tags []store.Tag) (flags int) {
	for _, tag := range tags {
		flags |= int(tag.Flags)
	}
	return flags
}

// tagsColumn scans what tagsValue wrote. Neighbouring runs often have the same tags, so it parses
// only when the text changes. It never changes a slice that it has stored.
type tagsColumn struct {
	tags *[]store.Tag // the destination
	text string       // the text that the destination was parsed from
}

func (c *tagsColumn) Scan(v any) error {
	text, _ := v.(string)
	if text == c.text {
		return nil
	}
	var stored []storedTag
	if err := json.Unmarshal([]byte(text), &stored); err != nil {
		return fmt.Errorf("a job's tags are damaged: %w", err)
	}
	c.text = text
	*c.tags = make([]store.Tag, len(stored))
	for i, tag := range stored {
		(*c.tags)[i] = store.Tag(tag)
	}
	return nil
}
