package postgres_test

import (
	"os"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/store"
	"github.com/weir/weir/internal/testing/storetest/live"
)

// weir.steered_lanes scans again if it meets more than a few barred lanes. The random comparison bars too few for that.
func TestAClaimGetsPastManySkippedLanes(t *testing.T) {
	q, at, _ := fresh(t)
	l := live.NewLease(t, open(t, at.url()))
	must(q.Enqueue(t.Context(), live.Backlog(24, 12)...))
	want := store.Want{Queue: "q", Count: 3, Slots: 3, Steering: store.Steering{Skip: strings.Split("abcdefghij", "")}}
	reply := must(l.Store.Exchange(t.Context(), &store.Request{
		Lease:  1,
		Number: 1,
		TTL:    time.Hour,
		Worker: &store.Worker{Queues: []string{"q"}},
		Wants:  []store.Want{want},
	}))
	var keys []string
	for _, c := range reply.Queues[0].Claims {
		keys = append(keys, c.Key)
	}
	live.Equal(t, "keys", keys, []string{"k", "l", "k"})
	l.Start(10)
	live.Equal(t, "keys once none is skipped", l.Keys, "abcdefghij")
}

// chargeAsFormat1 leaves the rows as format 1 does in a queue that shares time, when the key "a" has one running job.
func chargeAsFormat1(conn *pgx.Conn) {
	run(conn, `
		UPDATE queue SET share_time = true, governed = true, seats = running;
		UPDATE lane SET lent = 1, charged = 1;
		INSERT INTO seat SELECT id, priority, true, key FROM job;
		INSERT INTO key
		SELECT * FROM jsonb_populate_record(NULL::key, '{
			"version": 1, "weight": 1000000, "seats": 1, "turn": 0, "scheduled": 0, "retrying": 0, "retry_id": 0,
			"snoozed_until": 0, "until": 0, "review_at": 0, "paused": false, "queue": "q", "key": "a"}')`)
}

func TestProvisionalChargesOfFormat1AreCleared(t *testing.T) {
	t.Parallel()
	const leftovers = `SELECT (SELECT count(*) FROM queue WHERE share_time OR governed)
		+ (SELECT count(*) FROM lane WHERE lent <> 0 OR charged <> 0) + (SELECT count(*) FROM seat WHERE lent)`
	for name, migrates := range map[string]bool{"by the migration": true, "by the end of the job": false} {
		t.Run(name, func(t *testing.T) {
			q, at, conn := fresh(t)
			l := live.NewLease(t, open(t, at.url()))
			live.Add(t, q, "", weir.Key("a"))
			l.Sweep()
			successes := l.Start(1)
			chargeAsFormat1(conn)
			live.Equal(t, "what format 1 has left", scalar[int](conn, leftovers), 3)

			if migrates {
				run(conn, at.routines(string(must(os.ReadFile("migrations/002_provisional.sql")))))
				live.Equal(t, "what the migration has left", scalar[int](conn, leftovers), 0)
			}
			l.Settle(successes...)
			live.Equal(t, "what is left once the job has ended", scalar[int](conn, leftovers), 0)

			run(conn, "UPDATE lane SET since = since - interval '1 hour'")
			l.Sweep()
			const stored = "SELECT (SELECT count(*) FROM lane) + (SELECT count(*) FROM key) + (SELECT count(*) FROM seat)"
			live.Equal(t, "lanes, keys and permits", scalar[int](conn, stored), 0)
		})
	}
}

func TestSharingJobsOutlivesASweepOfFormat1(t *testing.T) {
	q, at, conn := fresh(t)
	l := live.NewLease(t, open(t, at.url()))
	wantSharesJobs := func(when string) {
		t.Helper()
		stats := must(l.Store.Stats(t.Context()))
		live.Equal(t, "the queues "+when, len(stats), 1)
		live.Equal(t, "shares jobs "+when, stats[0].ShareJobs, true)
	}
	check(q.SetQueue(t.Context(), "q", weir.QueueSettings{Share: weir.ShareJobs}))
	l.Sweep()
	live.Equal(t, "the queue's rows", scalar[int](conn, "SELECT count(*) FROM queue"), 1)
	wantSharesJobs("after a sweep")

	run(conn, "DELETE FROM queue; DELETE FROM queue_name")
	wantSharesJobs("after a sweep of format 1")
	live.Add(t, q, "")
	wantSharesJobs("with a new job")
}
