package postgres_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/testing/storetest/live"
)

func TestSQLAddsTheSameJobsAsGo(t *testing.T) {
	q, _, conn := fresh(t)
	at := time.Date(2090, 1, 2, 3, 4, 5, 0, time.UTC)
	for args, options := range map[string][]weir.Option{
		``: nil,
		`, queue => NULL, key => NULL, priority => NULL, attempts => NULL, backoff => NULL, max_stalls => NULL, meta => '{}'`: nil,
		`, queue => 'other', key => 'é'' "', priority => -7, meta => '{"a":"b"}'`: {
			weir.Queue("other"), weir.Key(`é' "`), weir.Priority(-7), weir.Meta("a", "b"),
		},
		`, attempts => 2, backoff => '1 day', timeout => '90 seconds', max_stalls => 0`: {
			weir.Attempts(2), weir.Backoff(24 * time.Hour), weir.Timeout(90 * time.Second), weir.MaxStalls(0),
		},
		`, delay => '1 hour', expire => '5 minutes'`:                               {weir.Delay(time.Hour), weir.Expire(5 * time.Minute)},
		`, delay => '-1 hour'`:                                                     {weir.Delay(-time.Hour)},
		`, run_at => '2090-01-02 03:04:05Z'`:                                       {weir.At(at)},
		`, unique_name => NULL, on_duplicate => 'replace', unique_for => '1 hour'`: nil,
		`, run_at => '-infinity'`:                                                  {weir.At(time.Unix(1, 0))},
	} {
		describe := func(id int64) []any {
			j := *must(q.Get(t.Context(), id))
			var due, expiry any = j.RunAt.Sub(j.CreatedAt), time.Duration(0)
			if j.RunAt.Equal(at) {
				due = at
			}
			if !j.ExpiresAt.IsZero() {
				expiry = j.ExpiresAt.Sub(j.RunAt)
			}
			j.ID, j.History = 0, nil
			j.CreatedAt = time.Time{}
			j.UpdatedAt = time.Time{}
			j.RunAt = time.Time{}
			j.ExpiresAt = time.Time{}
			return []any{j, due, expiry}
		}
		live.Equal(t, args, describe(scalar[int64](conn, `SELECT enqueue('q', '"a"'`+args+`)`)), describe(live.Add(t, q, "a", options...)))
	}
}

func TestSQLRefusesWhatGoDoes(t *testing.T) {
	q, _, conn := fresh(t)
	long, raw := strings.Repeat("x", 256), weir.Define[json.RawMessage]("q")
	for args, spec := range map[string]weir.Spec{
		`''`:                                        weir.Define[string]("").Spec(""),
		`repeat('x', 256)`:                          weir.Define[string](long).Spec(""),
		`'q', queue => ''`:                          live.Kind.Spec("", weir.Queue("")),
		`'q', key => repeat('x', 256)`:              live.Kind.Spec("", weir.Key(long)),
		`'q', key => E'a\nb'`:                       live.Kind.Spec("", weir.Key("a\nb")),
		`'q', unique_name => ''`:                    live.Kind.Spec("", weir.Unique("")),
		`'q', on_duplicate => 'merge'`:              live.Kind.Spec("", weir.OnDuplicate("merge")),
		`'q', unique_name => 'n', max_wait => '1s'`: live.Kind.Spec("", weir.Unique("n"), weir.MaxWait(time.Second)),
		`'q', priority => 32768`:                    live.Kind.Spec("", weir.Priority(32768)),
		`'q', attempts => 0`:                        live.Kind.Spec("", weir.Attempts(0)),
		`'q', max_stalls => -1`:                     live.Kind.Spec("", weir.MaxStalls(-1)),
		`'q', meta => '{"":"b"}'`:                   live.Kind.Spec("", weir.Meta("", "b")),
		`'q', to_json(repeat('x', 1 << 20))`:        live.Kind.Spec(strings.Repeat("x", 1<<20)),
	} {
		_, inGo := q.Enqueue(t.Context(), spec)
		_, err := conn.Exec(t.Context(), "SELECT enqueue("+args+")")
		live.Equal(t, args, refusal(t, err).Message, must1(errors.AsType[*weir.InvalidError](inGo)).Error())
	}

	// The two write these values differently, so only the field is the same.
	for args, spec := range map[string]weir.Spec{
		`'q', '{"a":'`:                 raw.Spec([]byte(`{"a":`)),
		`'q', timeout => '-1 second'`:  live.Kind.Spec("", weir.Timeout(-time.Second)),
		`'q', backoff => '-1 second'`:  live.Kind.Spec("", weir.Backoff(-time.Second)),
		`'q', expire => '101 years'`:   live.Kind.Spec("", weir.Expire(101*365*24*time.Hour)),
		`'q', delay => '101 years'`:    live.Kind.Spec("", weir.Delay(101*365*24*time.Hour)),
		`'q', run_at => '3000-01-01Z'`: live.Kind.Spec("", weir.At(time.Date(3000, 1, 1, 0, 0, 0, 0, time.UTC))),
	} {
		_, inGo := q.Enqueue(t.Context(), spec)
		_, err := conn.Exec(t.Context(), "SELECT enqueue("+args+")")
		live.Equal(t, args, refusal(t, err).ColumnName, must1(errors.AsType[*weir.InvalidError](inGo)).Field)
	}

	for call, field := range map[string]string{
		`enqueue(NULL)`:                                                "kind",
		`enqueue('q', NULL)`:                                           "payload",
		`enqueue('q', meta => '{"a":1}')`:                              "metadata",
		`enqueue('q', run_at => 'infinity')`:                           "time",
		`enqueue_many('q', ARRAY['1', 'oops'])`:                        "payload",
		`enqueue('q', delay => '1 hour', run_at => now())`:             "time",
		`enqueue_many('q', ARRAY['1', '2'], ARRAY['a'])`:               "keys",
		`enqueue_many('q', array_fill('1'::text, ARRAY[100001]))`:      "batch",
		`enqueue_many('q', ARRAY['1'], keys => '{a}', key => 'again')`: "key",
	} {
		_, err := conn.Exec(t.Context(), "SELECT "+call)
		live.Equal(t, call, refusal(t, err).ColumnName, field)
	}
	live.Equal(t, "jobs", scalar[int](conn, "SELECT count(*) FROM jobs"), 0)
}

func refusal(t *testing.T, err error) *pgconn.PgError {
	t.Helper()
	refused, ok := errors.AsType[*pgconn.PgError](err)
	if !ok || refused.Code != "22023" {
		t.Fatalf("got the error %v, want an invalid parameter", err)
	}
	return refused
}

func must1[T any](v T, ok bool) T {
	if !ok {
		panic("there is no such error")
	}
	return v
}

func TestSQLKeepsAPayloadAsItIsWritten(t *testing.T) {
	q, _, conn := fresh(t)
	const payload = `{"b": 1e3,  "a":"\u0000 é", "b":[]}`
	for _, cast := range []string{"text", "json"} {
		id := scalar[int64](conn, "SELECT enqueue('q', $1::text::"+cast+")", payload)
		live.Equal(t, "payload", string(must(q.Get(t.Context(), id)).Payload), payload)
		live.Equal(t, "payload in the view", scalar[string](conn, "SELECT payload::text FROM jobs WHERE id = $1", id), payload)
	}

	run(conn, "SET weir_option.max_payload = 2000000")
	id := scalar[int64](conn, "SELECT enqueue('q', to_jsonb(repeat('x', 1500000)))")
	live.Equal(t, "bytes", len(must(q.Get(t.Context(), id)).Payload), 1500002)
}

func TestSQLAddsManyInOrder(t *testing.T) {
	q, _, conn := fresh(t)
	// Keys take strict turns only if they share starts. Shares of time depend on how long each job has run.
	check(q.SetQueue(t.Context(), "q", weir.QueueSettings{Share: weir.ShareJobs}))
	ids := scalar[[]int64](conn, `SELECT enqueue_many('q', array_agg(to_json(n::text)), array_agg('key ' || n % 2)) FROM generate_series(1, 250) AS n`)
	live.Equal(t, "ids", ids, scalar[[]int64](conn, `SELECT array_agg(id ORDER BY (payload #>> '{}')::integer) FROM jobs`))
	live.Equal(t, "no jobs", scalar[[]int64](conn, `SELECT enqueue_many('q', '{}'::json[])`), []int64{})

	var ran []int64
	// A worker that is held up hands back its prefetched jobs, and the keys may then resume in either order.
	w := weir.Worker{Client: q, Concurrency: 1, Window: -1, Handlers: []weir.Handler{live.Kind.Handle(func(_ context.Context, j *live.Job) error {
		ran = append(ran, j.ID)
		return j.SetResult(j.Key)
	})}}
	check(w.Drain(t.Context()))
	live.Equal(t, "the order of the runs", ran, ids)
	live.Equal(t, "results", scalar[int](conn, `SELECT count(*) FROM jobs WHERE state = 'succeeded' AND result #>> '{}' = key AND attempts_spent = 1`), 250)
}

func TestATriggerOfAnotherRoleAddsAJob(t *testing.T) {
	q, at, owner := fresh(t)
	app := newPlace(server(t))
	run(owner, strings.NewReplacer("weir", at.role, " app", " "+app.role).Replace(`
		GRANT USAGE ON SCHEMA weir TO app;
		GRANT INSERT ON weir.job, weir.status, weir.arrival TO app;
		GRANT SELECT ON weir.capped TO app;
		GRANT USAGE ON weir.number TO app;
		GRANT SELECT, INSERT, UPDATE, DELETE ON weir.latest TO app;`))
	live.Work(t, weir.Worker{Client: q}, live.Nothing)

	conn := app.connect(t)
	run(conn, `
		CREATE SCHEMA AUTHORIZATION CURRENT_USER;
		CREATE TABLE orders (tenant text, item text);
		CREATE FUNCTION ship() RETURNS trigger LANGUAGE plpgsql AS $$
		BEGIN
			PERFORM `+at.role+`.enqueue('q', to_json(NEW.item), key => NEW.tenant, expire => '1 day', unique_name => NEW.item);
			RETURN NULL;
		END $$;
		CREATE TRIGGER ship AFTER INSERT ON orders FOR EACH ROW EXECUTE FUNCTION ship();`)
	run(conn, "BEGIN; INSERT INTO orders VALUES ('acme', 'undone'); ROLLBACK")
	run(conn, "INSERT INTO orders VALUES ('acme', 'anvil')")

	job := live.AwaitState(t, q, scalar[int64](owner, "SELECT (SELECT id FROM jobs)"), weir.Succeeded)
	live.Equal(t, "the job", job.Key+string(job.Payload), `acme"anvil"`)

	check(q.PauseKey(t.Context(), "q", "acme"))
	check(q.SetQueue(t.Context(), "q", weir.QueueSettings{KeyMaxBacklog: 1}))
	run(conn, "INSERT INTO orders VALUES ('acme', 'rope'), ('acme', 'rope')")
	_, err := conn.Exec(t.Context(), "INSERT INTO orders VALUES ('acme', 'rocket')")
	live.Equal(t, "past a cap", fmt.Sprint(err),
		`ERROR: too many pending jobs, try again later: key "acme" of queue "q" has 1 waiting, and its limit is 1 (SQLSTATE 53400)`)
}
