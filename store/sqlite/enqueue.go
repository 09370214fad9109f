package sqlite

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/weir/weir/internal/store"
)

func (e *engine) Enqueue(ctx context.Context, tx store.Tx, specs []store.Spec) (receipts []store.Receipt, err error) {
	err = e.writeJobs(ctx, tx, func(t *txn) (refusal error) {
		receipts, refusal = t.enqueue(specs)
		return refusal
	})
	return receipts, err
}

// writeJobs runs a call that adds jobs, in the application's transaction if there is one.
//
// The call can refuse, as when a backlog is full. It must then have changed nothing,
// because a refusal does not roll back the transaction, which other calls may share.
func (e *engine) writeJobs(ctx context.Context, tx store.Tx, add func(*txn) (refusal error)) error {
	var refusal, err error
	do := func(t *txn) { refusal = add(t) }
	if tx != (store.Tx{}) {
		err = e.writeIn(ctx, tx, do)
	} else {
		err = e.writer.write(ctx, do)
		if errors.As(err, new(commitError)) {
			err = fmt.Errorf("%w: %w", store.ErrUncertain, err)
		}
	}
	if err != nil {
		return err
	}
	return refusal
}

// QueueBacklog implements [store.Backlogs].
func (t *txn) QueueBacklog(name string) (waiting, limit int, keysCapped bool) {
	q := t.queue(name)
	keysCapped = q.limitedKeys.Capped > 0 || q.settings.KeyLimits.Backlog > 0
	limit = q.settings.Limits.Backlog
	if limit > 0 {
		waiting = t.unparked(name, allKeys, q.counts.Scheduled) + q.counts.Ready
	}
	return waiting, limit, keysCapped
}

// KeyBacklog implements [store.Backlogs].
func (t *txn) KeyBacklog(queue, key string) (waiting, limit int) {
	k := t.key(queue, key)
	limit = t.queue(queue).settings.LimitsOf(&k.KeySettings).Backlog
	if limit == 0 {
		return 0, 0
	}
	var ready int
	t.row("key_ready", args{"queue": queue, "key": key}, &ready)
	return t.unparked(queue, key, k.Scheduled) + ready, limit
}

// isBarred reports whether the [store.Spec.Unless] of any of the jobs exists.
func (t *txn) isBarred(specs []store.Spec) bool {
	var names []string
	for i := range specs {
		if name := specs[i].Unless; name != "" && (i == 0 || name != specs[i-1].Unless) {
			names = append(names, name)
		}
	}
	return t.anyRecordExists(names)
}

// enqueue adds all of the jobs or none.
//
// Every spec uses up one id and one place (a seq), even if it is skipped or scheduled. So both
// count up in step, and the statements can work them out from a job's position in the call.
func (t *txn) enqueue(specs []store.Spec) ([]store.Receipt, error) {
	if t.isBarred(specs) {
		return nil, store.ErrBarred
	}
	firstID := t.meta.lastID + 1
	firstSeq := t.meta.lastSeq + 1
	plans, namesToWrite := t.plan(specs, firstID)
	if err := store.CheckBacklogs(specs, plans, t); err != nil {
		t.exec("unreserve_names", args{"paths": jsonText(pathsOf(specs)), "first_id": firstID})
		return nil, err
	}
	t.meta.lastID += int64(len(specs))
	t.insertJobs(specs, plans, firstID, firstSeq)

	receipts := make([]store.Receipt, len(specs))
	laneIDs := make([]int64, len(specs))
	var successors []int64
	for i := range specs {
		plan := &plans[i]
		seq := t.nextSeq()
		receipts[i] = plan.Receipt
		if plan.Admission != store.Skipped {
			j := store.NewJob(&specs[i], plan, t.now)
			laneIDs[i] = t.countNewJob(&j, seq)
			t.addTags(&j, specs[i].Tags)
		}
		if plan.Admission == store.Replaced {
			successors = append(successors, plan.ID)
		}
	}
	t.insertReady(laneIDs, firstID, firstSeq)
	for _, i := range namesToWrite {
		t.putName(store.Qualify(specPath(&specs[i]), plans[i].Qualifier), plans[i].Name)
	}
	t.takeOver(successors)
	t.giveTurns()
	return receipts, nil
}

// countNewJob counts a new job in its queue and in its lane or key, and writes its status if it needs one.
// If the job is ready in the place seq, it returns the id of its lane for insertReady. Otherwise it returns 0.
func (t *txn) countNewJob(j *store.Job, seq int64) (laneID int64) {
	q := t.queue(j.Queue)
	*q.counts.Of(j.State)++
	q.notifyWork = true
	if j.State == store.Ready {
		l := t.lane(laneOf(&j.Body))
		j.Seq = l.add(seq, j.Urgent)
		if j.Urgent {
			t.exec("put_ready", args{"lane": l.id, "seq": j.Seq, "id": j.ID})
		} else {
			laneID = l.id
		}
	} else {
		t.countScheduled(j.Queue, j.Key, j.ID, j.Seq, +1)
	}
	if j.State == store.Scheduled || !j.ExpiresAt.IsZero() || hasOptions(j) {
		t.putStatus(j)
		t.addOptions(j)
	}
	return laneID
}

// insertReady adds the new jobs to weir_ready. laneIDs has each job's lane, or 0 to leave the job out.
func (t *txn) insertReady(laneIDs []int64, firstID, firstSeq int64) {
	anyReady := slices.ContainsFunc(laneIDs, func(id int64) bool { return id != 0 })
	if !anyReady {
		return
	}
	if allInOneLane := slices.Min(laneIDs) == slices.Max(laneIDs); allInOneLane {
		t.exec("insert_ready_in_lane", args{"first_id": firstID, "last_id": t.meta.lastID, "lane": laneIDs[0]})
	} else {
		t.exec("insert_ready", args{"first_id": firstID, "first_seq": firstSeq, "lanes": jsonInts(laneIDs)})
	}
}

// insertJobs adds the jobs that are not skipped to weir_job. Similar neighbours share a statement.
func (t *txn) insertJobs(specs []store.Spec, plans []store.Plan, firstID, firstSeq int64) {
	for start := 0; start < len(specs); {
		end := start + insertSize(specs[start:], plans[start:])
		if plans[start].Admission != store.Skipped {
			t.insertSimilarJobs(specs[start:end], plans[start:end], firstID+int64(start), firstSeq-firstID)
		}
		start = end
	}
}

// insertSize returns how many of the first specs go into one insert, or are skipped together.
func insertSize(specs []store.Spec, plans []store.Plan) int {
	skipped := plans[0].Admission == store.Skipped
	similar := 1
	for similar < min(len(specs), maxInsertSize) {
		nextSkipped := plans[similar].Admission == store.Skipped
		if nextSkipped != skipped || !canShareInsert(&specs[0], &specs[similar]) {
			break
		}
		similar++
	}
	return fitInsert(similar)
}

// canShareInsert reports whether two jobs differ only in key, payload and the text of their unique names.
func canShareInsert(a, b *store.Spec) bool {
	return a.Kind == b.Kind &&
		a.Queue == b.Queue &&
		a.Priority == b.Priority &&
		a.Policy == b.Policy &&
		bytes.Equal(a.Meta, b.Meta) &&
		a.Unique.Period == b.Unique.Period &&
		(a.Unique.Name == "") == (b.Unique.Name == "")
}

// insertSimilarJobs adds jobs to weir_job with one statement. A job's seq is its id plus seqOffset.
func (t *txn) insertSimilarJobs(specs []store.Spec, plans []store.Plan, firstID, seqOffset int64) {
	const maxValuesPerJob = 4
	shared := &specs[0]
	hasNames := shared.Unique.Name != ""
	values := make([]any, 0, maxValuesPerJob*len(specs))
	for i := range specs {
		values = append(values, firstID+int64(i), specs[i].Key, specs[i].Payload)
		if hasNames {
			values = append(values, store.Qualify(specs[i].Unique.Name, plans[i].Qualifier))
		}
	}
	var uniqueFor any
	if hasNames {
		uniqueFor = int64(shared.Unique.Period)
	}
	t.exec(t.defineInsert(len(specs), hasNames), args{
		"seq_offset": seqOffset,
		"queue":      shared.Queue,
		"kind":       shared.Kind,
		"priority":   shared.Priority,
		"now":        micros(t.now),
		"policy":     policyValue(shared.Policy),
		"unique_for": uniqueFor,
		"meta":       blob(shared.Meta),
	}, values...)
}

// defineInsert prepares the form of insert_jobs that takes a number of jobs, and returns its name.
func (t *txn) defineInsert(jobs int, hasNames bool) string {
	name := "insert_jobs " + strconv.Itoa(jobs)
	width := 3 // id, key and payload
	nameColumn := "NULL"
	if hasNames {
		name += " named"
		width++
		nameColumn = "column4"
	}
	t.define(name, func() string {
		rows := placeholders(jobs, width)
		return strings.NewReplacer("{rows}", rows, "{name}", nameColumn).Replace(statements()["insert_jobs"])
	})
	return name
}
