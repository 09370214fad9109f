package postgres_test

import (
	"errors"
	"fmt"
	"sync"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/weir/weir/internal/store"
	"github.com/weir/weir/internal/testing/storetest/live"
	"github.com/weir/weir/store/postgres"
)

// barrier returns a record that closes a group.
func barrier(group any) store.Record {
	return store.Record{Name: fmt.Sprint(store.InternalPrefix, group), Queue: "q", Version: 1, Value: []byte("closed")}
}

// memberOf returns a tagged job that a record bars.
func memberOf(closed store.Record) store.Spec {
	spec := tagged(groupTag)
	spec.Unless = closed.Name
	return spec
}

func isAdding(t *testing.T, s store.Store, closed store.Record) bool {
	return must(store.IsAdding(t.Context(), s, closed.Name))
}

// Whatever waited for the open transaction would wait for ever.
func TestAnOpenTransactionIsAddingUntilItsMessagesAreVisible(t *testing.T) {
	s, at, conn := freshStore(t)
	for _, level := range isolationLevels {
		closed := barrier(level)
		members := []store.Spec{memberOf(closed), memberOf(closed)}
		tx := begin(t, at, level)
		late := must(s.Enqueue(t.Context(), postgres.Tx(tx), members))

		early := must(s.Enqueue(t.Context(), store.Tx{}, members[:1]))
		must(s.Swap(t.Context(), []store.Swap{{Record: closed}}, nil))
		live.Equal(t, "adding to the group", isAdding(t, s, closed), true)
		live.Equal(t, "adding to another group", isAdding(t, s, barrier("other")), false)
		live.Equal(t, "messages before the commit", takeMessages(t, s), []string{fmt.Sprint("added 1 from ", early[0].ID)})

		check(tx.Commit(t.Context()))
		live.Equal(t, "adding after the commit", isAdding(t, s, closed), false)
		live.Equal(t, "messages after the commit", takeMessages(t, s), []string{fmt.Sprint("added 2 from ", late[0].ID)})
	}
	live.Equal(t, "queues that have absorbed arrivals", scalar[int](conn, "SELECT count(*) FROM queue"), 0)
}

func TestAnOldSnapshotIsBarredByARecordAsItIsNow(t *testing.T) {
	s, at, _ := freshStore(t)
	for _, level := range isolationLevels {
		created, deleted := barrier(level+" created"), barrier(level+" deleted")
		must(s.Swap(t.Context(), []store.Swap{{Record: deleted}}, nil))
		tx := begin(t, at, level)
		must(tx.Exec(t.Context(), "SELECT 1"))
		deleted.Value = nil
		must(s.Swap(t.Context(), []store.Swap{{Record: created}, deleted.Next()}, nil))

		_, err := s.Enqueue(t.Context(), postgres.Tx(tx), []store.Spec{memberOf(deleted), memberOf(created)})
		live.Equal(t, "barred by a new record", errors.Is(err, store.ErrBarred), true)
		live.Equal(t, "adding after the refusal", isAdding(t, s, created), false)
		err = s.CreateRecords(t.Context(), postgres.Tx(tx), []store.Record{barrier(level), created})
		live.Equal(t, "creating it again conflicts", errors.Is(err, store.ErrConflict), true)

		must(s.Enqueue(t.Context(), postgres.Tx(tx), []store.Spec{memberOf(deleted), memberOf(barrier(level))}))
		check(tx.Commit(t.Context()))
		live.Equal(t, "messages", len(takeMessages(t, s)), 1)
	}
}

func TestManyGroupsInOneTransactionTakeFewLocks(t *testing.T) {
	s, at, conn := freshStore(t)
	tx := begin(t, at, "")
	for group := range 100 {
		must(s.Enqueue(t.Context(), postgres.Tx(tx), []store.Spec{memberOf(barrier(group))}))
	}
	const count = "SELECT count(*) FROM pg_locks WHERE locktype = 'advisory' AND pid = $1"
	live.Equal(t, "locks", scalar[int](conn, count, tx.Conn().PgConn().PID()), 33)
	live.Equal(t, "adding to the last group", isAdding(t, s, barrier(99)), true)
	check(tx.Rollback(t.Context()))
	live.Equal(t, "adding after the rollback", isAdding(t, s, barrier(99)), false)
}

func TestNoJobJoinsAGroupOnceNobodyIsAdding(t *testing.T) {
	skipRaceIfShort(t)
	s, at, conn := freshStore(t)
	var conns []*pgx.Conn
	for range isolationLevels {
		conns = append(conns, at.connect(t))
	}
	for group := range 10 {
		closed := barrier(group)
		added := func() int { return scalar[int](conn, "SELECT count(*) FROM job") }
		before := added()

		var producers sync.WaitGroup
		for i, level := range isolationLevels {
			producers.Go(func() {
				var err error
				for err == nil {
					err = pgx.BeginTxFunc(t.Context(), conns[i], pgx.TxOptions{IsoLevel: level}, func(tx pgx.Tx) error {
						_, err := s.Enqueue(t.Context(), postgres.Tx(tx), []store.Spec{memberOf(closed)})
						return err
					})
				}
				if !errors.Is(err, store.ErrBarred) {
					t.Errorf("%s: %v", level, err)
				}
			})
		}
		live.Await(t, "the first member", func() bool { return added() > before })
		must(s.Swap(t.Context(), []store.Swap{{Record: closed}}, nil))
		live.Await(t, "the end of adding", func() bool { return !isAdding(t, s, closed) })
		counted := len(takeMessages(t, s))

		producers.Wait()
		live.Equal(t, "members", added()-before, counted)
	}
}

func TestAskingWhoIsAddingDoesNotCountAsAdding(t *testing.T) {
	skipRaceIfShort(t)
	s, _, _ := freshStore(t)
	var askers sync.WaitGroup
	for range 4 {
		askers.Go(func() {
			for range 200 {
				if isAdding(t, s, barrier("empty")) {
					t.Error("somebody is adding to a group that has no members")
					return
				}
			}
		})
	}
	askers.Wait()
}

func TestSwapsThatCreateTheSameRecordsDoNotDeadlock(t *testing.T) {
	skipRaceIfShort(t)
	s, _, _ := freshStore(t)
	for round := range 5 {
		const records = 1000
		orders := [2][]store.Swap{}
		for n := range records {
			orders[0] = append(orders[0], store.Swap{Record: barrier(round*records + n)})
			orders[1] = append(orders[1], store.Swap{Record: barrier((round+1)*records - n - 1)})
		}
		var errs [2]error
		var swappers sync.WaitGroup
		for i, swaps := range orders {
			swappers.Go(func() { _, errs[i] = s.Swap(t.Context(), swaps, nil) })
		}
		swappers.Wait()
		live.Equal(t, "the errors", fmt.Sprint(errors.Join(errs[:]...)), store.ErrConflict.Error())
	}
}
