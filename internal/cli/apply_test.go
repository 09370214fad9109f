package cli

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http/httptest"
	"strings"
	"testing"
	"unicode"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/cli/input"
	"github.com/weir/weir/internal/cli/manifest"
	"github.com/weir/weir/internal/store"
	"github.com/weir/weir/server"
	"github.com/weir/weir/store/memory"
	"github.com/weir/weir/store/remote"
)

// configAfter returns what "weir config" prints once a file has been applied to an empty store.
func configAfter(ctx context.Context, text string, retention store.Retention) (string, error) {
	file, _ := manifest.Parse("f", text, settingNames())
	file.CheckReferences(manifest.Entries{})
	wanted, err := rehearse(ctx, file, nil, retention)
	var config strings.Builder
	wanted.WriteYAML(&config)
	return config.String(), errors.Join(err, file.Err())
}

func TestConfigPrintsEverySettingOfAJob(t *testing.T) {
	const text = `limits: {}

plans: {}

tenants: {}

queues: {}

schedules:
  a:
    cron: "@daily"
    tz: Asia/Tokyo
    jitter: 1s
    missed: all
    window: 1h
    overlap: skip
    kind: report
    payload: [1.10,null,"<é>"]
    queue: slow
    key: "no"
    priority: -3
    urgent: true
    sequence: s
    cost: {"a=b": 0, llm: 1200}
    expire: 2d
    attempts: 3
    backoff: 500ms
    timeout: 1m30s
    max-stalls: 0
    meta: {"x=y": "1, 2"}
    on-failure: alert
    in: 10m
  b:
    cron: "@hourly"
    kind: report
    payload-json: "{ \"a\": 1 }"
    unique: u
    on-duplicate: replace
    unique-for: 1h
    max-wait: 5m
`
	got, err := configAfter(t.Context(), text, store.DefaultRetention)
	if diff := cmp.Diff(text, got); diff != "" || err != nil {
		t.Errorf("%v\n%s", err, diff)
	}
	for _, name := range settingNames()[manifest.Schedule] {
		if !strings.Contains(text, "\n    "+name+": ") {
			t.Errorf("add the flag --%s to this test, and to what package manifest reads from a store", name)
		}
	}
}

func TestAnyNameAndPayloadSurviveConfigAndApply(t *testing.T) {
	odd := []string{"<<", "null", "~", "007", "1e3", "no", "true", "a: b", "#", " x ", "*", "“q”", "\u202e", "\ufeff", "😀", "unmanaged", "none", "a,b"}
	printable := rapid.StringN(1, 20, -1).Filter(func(s string) bool { return !strings.ContainsFunc(s, unicode.IsControl) })
	payloads := []string{`"\ud83d\ude00"`, `{"a":1,"a":2}`, `"\/"`, `1e999`, `-0`, `{"<<":{"a":1}}`, "[\n]", `null`, `""`, "\"\u0085\u2028\"", `{"":[]}`}
	check := func(t interface{ Fatalf(string, ...any) }, name, value, payload string) {
		ctx, db := context.Background(), memory.New()
		c := weir.New(db, nil)
		job := weir.Define[json.RawMessage](name, weir.Key(name), weir.Meta(name, value)).Spec([]byte(payload))
		_, err := c.SetSchedule(ctx, weir.Schedule{Name: name, Cron: "@daily", Job: job})
		err = errors.Join(err,
			c.SetLimit(ctx, name, weir.LimitSettings{}),
			c.SetPlan(ctx, name, weir.PlanSettings{}),
			c.SetTenant(ctx, name, weir.TenantSettings{Plan: name}),
			c.SetTenant(ctx, "", weir.TenantSettings{Weight: 1}),
			c.SetQueue(ctx, name, weir.QueueSettings{Uses: []string{name}}),
			c.SetKey(ctx, name+"2", name, weir.KeySettings{Weight: 0.001}),
		)
		entries, readErr := manifest.Read(ctx, store.Of(db), store.DefaultRetention)
		var asYAML, asJSON strings.Builder
		entries.WriteYAML(&asYAML)
		if err := errors.Join(err, readErr, writeJSON(&asJSON, entries)); err != nil {
			t.Fatalf("%v", err)
		}
		for _, text := range []string{asYAML.String(), asJSON.String()} {
			if got, err := configAfter(ctx, text, store.DefaultRetention); got != asYAML.String() || err != nil {
				t.Fatalf("%v\napplied:\n%s\ngot:\n%s", err, text, got)
			}
		}
		if asYAML.String() != escapeLines(asYAML.String()) {
			t.Fatalf("not safe for a terminal: %q", asYAML.String())
		}
	}
	for i, name := range odd {
		check(t, name, name+"\n\u0085\x7f", payloads[i%len(payloads)])
	}
	rapid.Check(t, func(t *rapid.T) {
		value := rapid.String().Draw(t, "value")
		payload, _ := json.Marshal(map[string]string{value: value})
		check(t, printable.Draw(t, "name"), value, string(payload))
	})
}

func TestFilesAsPeopleWriteThem(t *testing.T) {
	const plain = "plans:\n  a:\n    weight: 2\n    rate: 60/1m\n"
	want, _ := configAfter(t.Context(), plain, store.DefaultRetention)
	for _, text := range []string{
		"\ufeff" + strings.ReplaceAll(plain, "\n", "\r\n"),
		"---\n" + plain + "---\n",
		"queues:\nplans: {a: {rate: 60/60s, weight: '2.0', concurrency: none}} # flow",
		"x-base: &base {weight: 9, rate: 60/min}\nplans:\n  a:\n    <<: *base\n    weight: 2",
	} {
		var decoded strings.Builder
		_, err := io.Copy(&decoded, input.Text(strings.NewReader(text), nil))
		if got, applyErr := configAfter(t.Context(), decoded.String(), store.DefaultRetention); got != want || err != nil || applyErr != nil {
			t.Errorf("%q gives %q, %v, %v", text, got, err, applyErr)
		}
	}

	const fromPython = `{"plans": {"\ud83d\ude00 \\ud83d": {}}}`
	if got, err := configAfter(t.Context(), fromPython, store.DefaultRetention); !strings.Contains(got, `"😀 \\ud83d": {}`) {
		t.Errorf("got %s, %v", got, err)
	}

	bomb := []byte("x-0: &a0 [x]\n")
	for i := range 40 {
		bomb = fmt.Appendf(bomb, "x-%d: &a%[1]d [*a%d, *a%[2]d]\n", i+1, i)
	}
	for text, want := range map[string]string{
		"plans:\n\ta: {}":                         "f:2: it is indented with a tab",
		"plans:\n\u00a0\u00a0a: {}":               "f:2: a name in the file begins with a no-break space",
		"plans:\n  “a”: {}":                       "f:2: a name in \"plans\" is in curly quotes",
		"plans:\n  a:\u00a0{}\n  b: {}":           "f:2: it has a no-break space",
		"```yaml\nplans: {}\n```":                 "f:1: it is the fence",
		"plans:\n  - a":                           "f:2: \"plans\" must be a mapping",
		"plans:\n  a: {weight: !env W}":           "f:2: plan \"a\": weight has the tag \"!env\"",
		"plans: {}\n---\nqueues: {}":              "f:2: a second document",
		"plans:\n  a:\n    weight: 1\n   b: 2":    "f:4: it is not YAML",
		"schedules:\n  a:\n    cron: */5 * * *":   "f:3: put the cron expression in quotes",
		"schedules:\n  a:\n    cron: @daily":      "f:3: put the cron expression in quotes",
		"schedules:\n  a:\n    urgent: yes":       `f:3: schedule "a": invalid urgent: "yes": write true or false`,
		"queues:\n  weir.tasks: {concurrency: 9}": "are weir's own",
		"plans: &a {<<: *a}":                      "too large or too deeply nested",
		string(bomb):                              "too large or too deeply nested",
	} {
		if _, err := configAfter(t.Context(), text, store.DefaultRetention); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.60q: got %v, want %s", text, err, want)
		}
	}
}

// smallStore keeps fewer jobs by default, as Redis does.
type smallStore struct{ store.Store }

func (smallStore) DefaultRetention() store.Retention { return store.Retention{KeepCount: 7} }

func TestTheDefaultRetentionIsThatOfAServersStore(t *testing.T) {
	handler, err := server.New(store.NewHandle(smallStore{store.Of(memory.New())}), nil)
	if err != nil {
		t.Fatal(err)
	}
	srv := httptest.NewServer(handler)
	defer srv.Close()
	s, err := remote.Open(t.Context(), srv.URL)
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = s.Close() }()

	const text = "queues: {a: {keep-count: 7}, b: {keep-count: 1000000}, c: {ordered: true}}"
	got, err := configAfter(t.Context(), text, store.DefaultRetentionOf(store.Of(s)))
	if want := "queues:\n  b:\n    keep-count: 1000000\n  c:\n    ordered: true\n\n"; !strings.Contains(got, want) || err != nil {
		t.Errorf("got %s, %v", got, err)
	}
}

func TestAStoredScheduleThatCouldNotBeSetAnewIsStillValid(t *testing.T) {
	const text = "schedules:\n  old:\n    cron: \"0 0 1 1 * 1999\"\n    kind: k\n"
	if _, err := configAfter(t.Context(), text, store.DefaultRetention); err == nil {
		t.Fatal("an empty store accepts the schedule")
	}
	file, _ := manifest.Parse("f", text, settingNames())
	stored, _ := manifest.Parse("f", text, settingNames())
	wanted, err := rehearse(t.Context(), file, stored.Entries, store.DefaultRetention)
	if changes := manifest.Diff(stored.Entries, wanted); len(changes) > 0 || err != nil || file.Err() != nil {
		t.Errorf("got %v, %v, %v", changes, err, file.Err())
	}
}
