package postgres_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/testing/storetest/live"
)

var alert = weir.OnFailure(weir.Define[json.RawMessage]("alert").Spec([]byte("{}")))

// storedLinks returns all that a job's links have made the store keep for it.
func storedLinks(conn *pgx.Conn, id int64) []string {
	return scalar[[]string](conn, `
		SELECT ARRAY[convert_from(meta, 'UTF8')::jsonb::text, state, ((run_at > now() + '100 years') IS TRUE)::text]
			|| ARRAY(SELECT concat_ws(' ', topic, flags, convert_from(data, 'UTF8'))
			         FROM tag WHERE $1 BETWEEN first_id AND last_id ORDER BY 1)
		FROM job LEFT JOIN status USING (id) JOIN (SELECT id, state FROM jobs) AS viewed USING (id)
		WHERE id = $1`, id)
}

func TestSQLLinksJobsAsGoDoes(t *testing.T) {
	q, _, conn := fresh(t)
	const odd = "é' \"<\\&\u2028/"
	first, second := live.Add(t, q, ""), live.Add(t, q, "")
	after := weir.After(second, first)
	at := time.Date(2090, 1, 2, 3, 4, 50, 0, time.UTC)
	replacer := strings.NewReplacer("ODD", "$$"+odd+"$$", "IDS", fmt.Sprintf("ARRAY[%d, %d]", second, first))
	for args, options := range map[string][]weir.Option{
		`group_name => 'g'`:                                 {weir.Group("g")},
		`group_name => ODD, key => ODD, delay => '1h'`:      {weir.Group(odd), weir.Key(odd), weir.Delay(time.Hour)},
		`group_name => 'g', after => '{}'`:                  {weir.Group("g"), weir.After()},
		`on_failure => 'alert'`:                             {alert},
		`on_failure => 'alert', key => ODD`:                 {alert, weir.Key(odd)},
		`after => IDS`:                                      {after},
		`after => IDS, delay => '90 minutes'`:               {after, weir.Delay(90 * time.Minute)},
		`after => IDS, run_at => '1960-01-01Z'`:             {after, weir.At(time.Unix(-9, 0))},
		`after => IDS, run_at => '2090-01-02 03:04:50Z'`:    {after, weir.At(at)},
		`after => IDS, run_at => '2090-01-02 03:04:50.25Z'`: {after, weir.At(at.Add(250 * time.Millisecond))},
		`after => IDS, on_duplicate => 'replace', max_wait => '1s'`: {
			after, weir.OnDuplicate(weir.Replace), weir.MaxWait(time.Second),
		},
		`after => IDS, anyway => true, group_name => 'g', on_failure => 'alert', key => 'k', meta => '{"a":"b"}', expire => '1h'`: {
			after, weir.Anyway(), weir.Group("g"), alert, weir.Key("k"), weir.Meta("a", "b"), weir.Expire(time.Hour),
		},
	} {
		inSQL := scalar[int64](conn, `SELECT enqueue('q', '""', `+replacer.Replace(args)+`)`)
		live.Equal(t, args, storedLinks(conn, inSQL), storedLinks(conn, live.Add(t, q, "", options...)))
	}

	// The third payload is skipped, so the keys of the jobs that are added differ from those that are given.
	ids := scalar[[]int64](conn, `SELECT enqueue_many('q', '{1,2,3,4,5}'::text[], '{a,a,a,b,a}',
		unique_names => '{x,NULL,x,x,y}', group_name => 'many', on_failure => 'alert')`)
	live.Equal(t, "members", must(q.Groups("a").Get(t.Context(), "many")).Total, 3)
	for i, key := range []string{"a", "a", "a", "b", "a"} {
		inGo := live.Add(t, q, "", weir.Key(key), weir.Group("many"), alert)
		live.Equal(t, "the links of one of many", storedLinks(conn, ids[i]), storedLinks(conn, inGo))
	}
}

func TestSQLRefusesTheLinksThatGoDoes(t *testing.T) {
	q, _, conn := fresh(t)
	for args, options := range map[string][]weir.Option{
		`group_name => ''`:                    {weir.Group("")},
		`group_name => E'a\nb'`:               {weir.Group("a\nb")},
		`after => '{404}'`:                    {weir.After(404)},
		`meta => '{"weir:group":"g"}'`:        {weir.Meta("weir:group", "g")},
		`meta => '{"weir:flow":"{}"}'`:        {weir.Meta("weir:flow", "{}")},
		`after => array_fill(1, ARRAY[1001])`: {weir.After(make([]int64, 1001)...)},
		`after => '{1}', unique_name => 'n', on_duplicate => 'replace'`: {
			weir.After(1), weir.Unique("n"), weir.OnDuplicate(weir.Replace),
		},
	} {
		_, inGo := live.Kind.Enqueue(t.Context(), q, "", options...)
		_, err := conn.Exec(t.Context(), "SELECT enqueue('q', "+args+")")
		live.Equal(t, args, refusal(t, err).Message, must1(errors.AsType[*weir.InvalidError](inGo)).Error())
	}
	for args, field := range map[string]string{`after => '{NULL}'`: "after", `on_failure => ''`: "on-failure"} {
		_, err := conn.Exec(t.Context(), "SELECT enqueue('q', "+args+")")
		live.Equal(t, args, refusal(t, err).ColumnName, field)
	}

	wantState := func(call, message string) {
		t.Helper()
		_, err := conn.Exec(t.Context(), "SELECT "+call)
		live.WantError(t, err, message)
		live.Equal(t, call, must1(errors.AsType[*pgconn.PgError](err)).Code, "55000")
	}
	check(q.Groups("acme").Close(t.Context(), "g"))
	wantState(`enqueue('q', key => 'acme', group_name => 'g')`, "the group is closed")
	wantState(`enqueue_many('q', '{1,2}'::text[], '{open,acme}', group_name => 'g')`, "the group is closed")

	// That is what the function says after a migration from format 1, until the store is finalized.
	run(conn, fmt.Sprintf("CREATE OR REPLACE FUNCTION %s.format() RETURNS integer LANGUAGE sql IMMUTABLE AS 'SELECT 1'",
		scalar[string](conn, "SELECT current_schema()")))
	wantState(`enqueue('q', on_failure => 'alert')`, "run weir migrate --finalize")
	live.Equal(t, "jobs", scalar[int](conn, "SELECT count(*) FROM jobs"), 0)
}

func TestAProducersLinkedJobsRunInOrder(t *testing.T) {
	q, at, owner := fresh(t)
	url, _, _ := strings.Cut(grantee(t, at, `GRANT USAGE ON SCHEMA weir TO app;
		GRANT INSERT ON weir.job, weir.status, weir.arrival TO app;
		GRANT SELECT ON weir.capped TO app;
		GRANT USAGE ON weir.number TO app;`), "&schema=")
	producer := place{direct: url}.connect(t)
	last := scalar[int64](producer, strings.ReplaceAll(`
		SELECT weir.enqueue('q', '"last"', group_name => 'a "g"', anyway => true, expire => '1 hour', meta => '{"a":"b,"}',
			after => weir.enqueue_many('q', ARRAY['"good"', '"bad"'], group_name => 'a "g"', on_failure => 'alert'))`,
		"weir", at.role))

	live.Equal(t, "the view", scalar[[]string](owner,
		`SELECT array_agg(concat_ws('|', group_name, meta, run_at IS NULL, expires_at) ORDER BY id) FROM jobs`),
		[]string{`a "g"|f`, `a "g"|f`, `a "g"|{"a": "b,"}|t`})

	check(q.CloseGroup(t.Context(), `a "g"`))
	w := weir.Worker{Client: q, Handlers: []weir.Handler{live.Kind.Handle(func(ctx context.Context, j *live.Job) error {
		if j.Args == "bad" {
			return weir.Permanent(errors.New("bad"))
		}
		endings, err := j.Dependencies(ctx)
		return errors.Join(err, j.SetResult(len(endings)))
	})}}
	check(w.Drain(t.Context()))
	live.Equal(t, "dependencies", must(weir.Result[int](t.Context(), q, last)), 2)
	group := must(q.WaitGroup(t.Context(), `a "g"`))
	live.Equal(t, "counts", []int{group.Total, group.Succeeded, group.Failed}, []int{3, 2, 1})
	hook := must(q.Get(t.Context(), scalar[int64](owner, "SELECT (SELECT id FROM jobs WHERE kind = 'alert')")))
	live.Equal(t, "the hook's failure", hook.Failure.Error, "bad")
}

func TestTheViewHasNoDueTimeForAWaitWithNoTimeout(t *testing.T) {
	q, _, conn := fresh(t)
	id := live.Add(t, q, "")
	w := weir.Worker{Client: q, Handlers: []weir.Handler{live.Kind.Handle(func(ctx context.Context, _ *live.Job) error {
		_, err := weir.Receive[bool](ctx, "approval", 0)
		return err
	})}}
	check(w.Drain(t.Context()))
	const query = "SELECT concat(state, run_at) FROM jobs"
	live.Equal(t, "the parked job", scalar[string](conn, query), "scheduled")
	check(q.Cancel(t.Context(), id))
	live.Equal(t, "the cancelled job", scalar[string](conn, query), "cancelled")
}
