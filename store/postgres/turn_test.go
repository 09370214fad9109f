package postgres_test

import (
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/weir/weir/internal/store"
	"github.com/weir/weir/internal/testing/storetest/live"
)

func idsOf(outcomes []store.Outcome) (ids []int64) {
	for i := range outcomes {
		ids = append(ids, outcomes[i].ID)
	}
	return ids
}

func TestSQLAddsSequencesUrgentJobsAndCosts(t *testing.T) {
	_, at, conn := fresh(t)
	l := live.NewLease(t, open(t, at.url()))
	plain := scalar[int64](conn, "SELECT enqueue('q', sequence => NULL, urgent => false, costs => '{}')")
	inOrder := scalar[[]int64](conn, "SELECT enqueue_many('q', '{1,2}'::json[], sequence => 's')")
	urgent := scalar[int64](conn, "SELECT enqueue('q', urgent => true, unique_name => 'n')")
	live.Equal(t, "the view", scalar[string](conn,
		"SELECT string_agg(concat(sequence, urgent), ' ' ORDER BY id) FROM jobs"), "f sf sf t")
	held := l.Start(9)
	live.Equal(t, "the first claim", idsOf(held), []int64{urgent, plain, inOrder[0]})
	l.Settle(held...)
	live.Equal(t, "the second claim", idsOf(l.Start(9)), inOrder[1:])

	for _, meta := range []string{"", `{"a": "b"}`, `{"a name that is sorted after the costs": "weir:cost:"}`} {
		id := scalar[int64](conn,
			`SELECT enqueue('q', meta => nullif($1, '')::jsonb, costs => '{"llm": 1e3, "a\"b": 0.0}')`, meta)
		job, _, err := l.Store.Get(t.Context(), id)
		check(err)
		live.Equal(t, "costs", job.Costs(), map[string]int64{"llm": 1000, `a"b`: 0})
		shown := scalar[string](conn, "SELECT coalesce(meta::text, '') FROM jobs WHERE id = $1", id)
		live.Equal(t, "metadata in the view", shown, meta)
	}
}

func TestSQLRefusesBadSequencesAndCosts(t *testing.T) {
	_, _, conn := fresh(t)
	for args, field := range map[string]string{
		`sequence => ''`:                             "sequence",
		`sequence => repeat('x', 256)`:               "sequence",
		`sequence => 's', on_duplicate => 'replace'`: "sequence",
		`costs => '[1]'`:                             "costs",
		`costs => '{"a": "1"}'`:                      "costs",
		`costs => '{"a": 1.5}'`:                      "costs",
		`costs => '{"a": -1}'`:                       "cost",
		`costs => '{"a": 1000000000001}'`:            "cost",
		`costs => '{"": 1}'`:                         "cost's limit",
		`meta => '{"weir:cost:a": "1"}'`:             "metadata name",
	} {
		_, err := conn.Exec(t.Context(), "SELECT enqueue('q', "+args+")")
		live.Equal(t, args, refusal(t, err).ColumnName, field)
	}
}

func TestAJobThatCommitsLateJoinsTheBackOfItsSequence(t *testing.T) {
	_, at, conn := fresh(t)
	l := live.NewLease(t, open(t, at.url()))
	const add = "SELECT enqueue('q', sequence => 's')"
	tx := begin(t, at, pgx.ReadCommitted)
	late := scalar[int64](tx.Conn(), add)
	early := scalar[int64](conn, add)
	held := l.Start(9)
	live.Equal(t, "before the commit", idsOf(held), []int64{early})
	check(tx.Commit(t.Context()))
	live.Equal(t, "while the other job runs", len(l.Start(9)), 0)
	l.Settle(held...)
	live.Equal(t, "afterwards", idsOf(l.Start(9)), []int64{late})
}

func TestASequenceKeepsItsOrderOverSeveralBatchesOfArrivals(t *testing.T) {
	_, at, conn := fresh(t)
	l := live.NewLease(t, open(t, at.url()))
	// Arrivals are absorbed in order of transaction, so the second job's comes in an earlier batch than the first's.
	tx := begin(t, at, pgx.ReadCommitted)
	run(tx.Conn(), "SELECT pg_current_xact_id()")
	run(conn, `SELECT enqueue_many('q', array_agg('1'::json), array_agg(n::text), delay => '1 hour')
		FROM generate_series(1, 2100) AS n`)
	first := scalar[int64](conn, "SELECT enqueue('q', sequence => 's')")
	run(tx.Conn(), "SELECT enqueue('q', sequence => 's')")
	check(tx.Commit(t.Context()))
	live.Equal(t, "claimed", idsOf(append(l.Start(9), l.Start(9)...)), []int64{first})
}

func TestRestoredJobsKeepTheirSequencesAndUrgency(t *testing.T) {
	_, at, conn := fresh(t)
	run(conn, `SELECT enqueue('q'), enqueue_many('q', '{1,2}'::json[], sequence => 's'), enqueue('q', urgent => true)`)
	var archived []store.ArchivedJob
	for _, job := range must(store.Of(open(t, at.url())).List(t.Context(), store.Filter{Limit: 9})).Jobs {
		job.Predecessor = 0
		job.Seq = 0
		archived = append(archived, store.ArchivedJob{Job: job})
	}
	l := live.NewLease(t, open(t, newPlace(server(t)).url()))
	swap := store.Record{Name: store.InternalPrefix + "import", Value: []byte("{}")}.Next()
	must(l.Store.Restore(t.Context(), swap, archived))
	held := l.Start(9)
	live.Equal(t, "the first claim", idsOf(held), []int64{archived[3].ID, archived[0].ID, archived[1].ID})
	l.Settle(held...)
	live.Equal(t, "the second claim", idsOf(l.Start(9)), []int64{archived[2].ID})
}
