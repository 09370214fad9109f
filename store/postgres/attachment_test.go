package postgres_test

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/weir/weir/internal/store"
	"github.com/weir/weir/internal/testing/storetest/live"
	"github.com/weir/weir/store/postgres"
)

var step = store.Attachment{Name: "step", Value: []byte("1")}

// attachmentsOf describes a job's attachments as name=value.
func attachmentsOf(t *testing.T, s store.Store, id int64) (all []string) {
	for _, a := range must(s.Attachments(t.Context(), id, "")).Attachments {
		all = append(all, a.Name+"="+string(a.Value))
	}
	return all
}

func TestNothingIsAttachedToAJobThatHasGone(t *testing.T) {
	s, _, conn := freshStore(t)
	remove := func(id int64) { must(s.Apply(t.Context(), store.DeleteJob, []int64{id}, nil)) }
	for _, level := range isolationLevels {
		for fate, lose := range map[string]func(*live.Lease, store.ClaimRef){
			"deleted":     func(_ *live.Lease, c store.ClaimRef) { remove(c.ID) },
			"lease lost":  func(l *live.Lease, _ store.ClaimRef) { l.Close() },
			"handed back": func(l *live.Lease, c store.ClaimRef) { l.Settle(store.Outcome{ClaimRef: c, Verdict: store.Interrupt}) },
		} {
			for _, goneFirst := range []bool{true, false} {
				what := fmt.Sprint(level, ", ", fate, ", gone first: ", goneFirst)
				id := add(t, s, store.Tx{}, tagged())
				l := newLease(t, s)
				claim := l.Start(1)[0].ClaimRef
				tx := must(conn.BeginTx(t.Context(), pgx.TxOptions{IsoLevel: level}))
				must(tx.Exec(t.Context(), "SELECT 1"))

				if goneFirst {
					lose(l, claim)
					err := s.Attach(t.Context(), postgres.Tx(tx), l.ID, claim, &step)
					live.Equal(t, what+": not held", errors.Is(err, store.ErrNotHeld), true)
					check(tx.Commit(t.Context()))
				} else {
					check(s.Attach(t.Context(), postgres.Tx(tx), l.ID, claim, &step))
					lose(l, claim)
					live.WantError(t, tx.Commit(t.Context()), "no longer holds it")
				}
				live.Equal(t, what+": attachments", attachmentsOf(t, s, id), []string(nil))
				remove(id)
			}
		}
	}
}

// Whatever waited for the open transaction would wait for ever.
func TestTheFirstAttachmentToCommitWinsAndNobodyWaits(t *testing.T) {
	s, at, _ := freshStore(t)
	for _, level := range isolationLevels {
		id := add(t, s, store.Tx{}, tagged())
		l := newLease(t, s)
		claim := l.Start(1)[0].ClaimRef
		attach := func(tx pgx.Tx) error { return s.Attach(t.Context(), postgres.Tx(tx), l.ID, claim, &step) }

		loser, late := begin(t, at, level), begin(t, at, level)
		must(late.Exec(t.Context(), "SELECT 1"))
		check(attach(loser))
		live.Equal(t, "twice in one transaction", errors.Is(attach(loser), store.ErrConflict), true)

		report := store.Report{ClaimRef: claim, Attachments: []store.Attachment{{Name: step.Name, Value: []byte("2")}}}
		request := store.Request{Lease: l.ID, Number: 2, LastReply: 1, TTL: time.Hour, Reports: []store.Report{report}}
		must(s.Exchange(t.Context(), &request))

		live.Equal(t, "after the report", errors.Is(attach(late), store.ErrConflict), true)
		check(late.Commit(t.Context()))
		live.WantError(t, loser.Commit(t.Context()), "has been recorded meanwhile")
		live.Equal(t, "attachments", attachmentsOf(t, s, id), []string{"step=2"})
	}
}

func TestImmediateConstraintsStillFenceAnAttachmentAtTheCommit(t *testing.T) {
	s, _, conn := freshStore(t)
	// Each letter is a step: i sets the constraints immediate, a adds an attachment, and c completes the job.
	for _, steps := range []string{"a", "ia", "ai", "aiai", "iaac", "acii", "ciaia"} {
		for _, stops := range []bool{true, false} {
			what := fmt.Sprint(steps, ", the worker stops: ", stops)
			id := add(t, s, store.Tx{}, tagged())
			l := newLease(t, s)
			success := l.Start(1)[0]
			tx := must(conn.Begin(t.Context()))
			var want []string
			for i, letter := range steps {
				switch letter {
				case 'i':
					must(tx.Exec(t.Context(), "SET CONSTRAINTS ALL IMMEDIATE"))
				case 'c':
					check(s.Complete(t.Context(), postgres.Tx(tx), l.ID, &success))
				case 'a':
					attachment := store.Attachment{Name: fmt.Sprint(i), Value: []byte("1")}
					check(s.Attach(t.Context(), postgres.Tx(tx), l.ID, success.ClaimRef, &attachment))
					want = append(want, attachment.Name+"=1")
				}
			}

			if stops {
				l.Close()
				want = nil
			}
			_, err := tx.Exec(t.Context(), "COMMIT /* as a tracer's comment would have it */")
			live.Equal(t, what+": the commit fails", err != nil, stops)
			live.Equal(t, what+": attachments", attachmentsOf(t, s, id), want)
			live.Equal(t, what+": pending", scalar[int](conn, "SELECT count(*) FROM pending_attachment"), 0)
			must(s.Apply(t.Context(), store.DeleteJob, []int64{id}, nil))
		}
	}
}

func TestADeletionThatRacesACommitLeavesNoAttachment(t *testing.T) {
	skipRaceIfShort(t)
	s, _, conn := freshStore(t)
	l := newLease(t, s)
	for range 30 {
		id := add(t, s, store.Tx{}, tagged())
		claim := l.Start(1)[0].ClaimRef
		tx := must(conn.Begin(t.Context()))
		check(s.Attach(t.Context(), postgres.Tx(tx), l.ID, claim, &step))

		committed := make(chan error)
		go func() { committed <- tx.Commit(t.Context()) }()
		must(s.Apply(t.Context(), store.DeleteJob, []int64{id}, nil))
		if err := <-committed; err != nil {
			live.WantError(t, err, "no longer holds it")
		}
		live.Equal(t, "attachments", attachmentsOf(t, s, id), []string(nil))
	}
}
