package sqlite

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/weir/weir/internal/store"
)

func (e *engine) Enqueue(ctx context.Context, tx store.Tx, specs []store.Spec) (receipts []store.Receipt, err error) {
	var full error // not a failure of the call, which may share its commit with others
	add := func(t *txn) {
		if full = store.CheckBacklogs(specs, t); full == nil {
			receipts = t.enqueue(specs)
		}
	}
	if tx != (store.Tx{}) {
		err = e.writeIn(ctx, tx, add)
	} else if err = e.writer.write(ctx, add); errors.As(err, new(commitError)) {
		err = fmt.Errorf("%w: %w", store.ErrUncertain, err)
	}
	if err != nil {
		return nil, err
	}
	if full != nil {
		return nil, full
	}
	return receipts, nil
}

func (t *txn) QueueBacklog(name string) (waiting, limit int, keysCapped bool) {
	q := t.queue(name)
	return q.counts.Scheduled + q.counts.Ready, q.settings.Limits.Backlog, q.tuned.Capped > 0 || q.settings.KeyLimits.Backlog > 0
}

func (t *txn) KeyBacklog(queue, key string) (waiting, limit int) {
	k := t.key(queue, key)
	if limit = t.queue(queue).settings.LimitsOf(&k.KeySettings).Backlog; limit > 0 {
		t.row("key_ready", args{"queue": queue, "key": key}, &waiting)
	}
	return waiting + k.Scheduled, limit
}

// enqueue gives the jobs ids and places that both count up from the last ones.
func (t *txn) enqueue(specs []store.Spec) []store.Receipt {
	firstID, firstSeq := t.meta.lastID+1, t.meta.lastSeq+1
	t.meta.lastID += int64(len(specs))
	for done := 0; done < len(specs); {
		n := alike(specs[done:])
		t.insertJobs(specs[done:done+n], firstID+int64(done), firstSeq-firstID)
		done += n
	}

	receipts, lanes := make([]store.Receipt, len(specs)), make([]int64, len(specs))
	for i := range specs {
		j := store.NewJob(firstID+int64(i), &specs[i], t.now)
		j.Seq, receipts[i].ID = t.nextSeq(), j.ID
		q := t.queue(j.Queue)
		*q.counts.Of(j.State)++
		q.work = true
		if j.State == store.Ready {
			l := t.lane(laneOf(&j.Body))
			l.tier.Add(&l.Lane, j.Seq)
			lanes[i] = l.id
		} else {
			j.Seq = 0
			t.countScheduled(j.Queue, j.Key, j.ID, j.Seq, +1)
		}
		if j.State == store.Scheduled || !j.ExpiresAt.IsZero() {
			t.putStatus(&j)
		}
	}
	t.exec("insert_ready", args{"first_id": firstID, "first_seq": firstSeq, "lanes": jsonInts(lanes)})
	return receipts
}

// alike returns how many of the first specs can share a statement. It is a
// power of four up to 64, so that few statements are ever prepared.
func alike(specs []store.Spec) int {
	a, n := &specs[0], 1
	for ; n < min(len(specs), 64); n++ {
		b := &specs[n]
		if a.Kind != b.Kind || a.Queue != b.Queue || a.Priority != b.Priority || a.Policy != b.Policy || !bytes.Equal(a.Meta, b.Meta) {
			break
		}
	}
	size := 1
	for size*4 <= n {
		size *= 4
	}
	return size
}

func (t *txn) insertJobs(specs []store.Spec, firstID, seqOffset int64) {
	name := "insert_jobs " + strconv.Itoa(len(specs))
	t.define(name, func() string {
		return strings.Replace(statements()["insert_jobs"], "{rows}", strings.Repeat(", (?, ?, ?)", len(specs))[2:], 1)
	})
	rows := make([]any, 0, 3*len(specs))
	for i := range specs {
		rows = append(rows, firstID+int64(i), specs[i].Key, specs[i].Payload)
	}
	all := &specs[0]
	t.exec(name, args{
		"seq_offset": seqOffset, "queue": all.Queue, "kind": all.Kind, "priority": all.Priority,
		"now": micros(t.now), "policy": policyValue(all.Policy), "meta": blob(all.Meta),
	}, rows...)
}
