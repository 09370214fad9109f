package weir_test

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"testing"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/store/envelope"
	"github.com/weir/weir/internal/testing/storetest/live"
	"github.com/weir/weir/store/memory"
	"github.com/weir/weir/weirtest"
)

func secretOf(b byte) []byte { return bytes.Repeat([]byte{b}, 32) }

func TestAESGCM(t *testing.T) {
	ctx, plain := t.Context(), []byte(`"plain"`)
	old, rotated := must(weir.AESGCM(secretOf(1))), must(weir.AESGCM(secretOf(2), secretOf(1)))
	sealed := must(old.Seal(ctx, "acme", plain))
	live.Equal(t, "sealed alike twice", bytes.Equal(sealed, must(old.Seal(ctx, "acme", plain))), false)

	opened, stale, err := rotated.Open(ctx, "acme", sealed)
	live.Equal(t, "under the older secret", []any{opened, stale, err}, []any{plain, true, nil})
	_, _, err = old.Open(ctx, "acme", must(rotated.Seal(ctx, "acme", plain)))
	live.WantError(t, err, "no secret")
	_, _, err = old.Open(ctx, "globex", sealed)
	live.WantError(t, err, `no secret of key "globex"`)
	for i := range sealed {
		changed := bytes.Clone(sealed)
		changed[i] ^= 1
		_, _, changedErr := old.Open(ctx, "acme", changed)
		_, _, cutErr := old.Open(ctx, "acme", sealed[:i])
		if changedErr == nil || cutErr == nil {
			t.Errorf("changed at byte %d: %v; cut there: %v", i, changedErr, cutErr)
		}
	}

	_, err = weir.AESGCM()
	live.WantError(t, err, "there are none")
	_, err = weir.AESGCM(secretOf(1), []byte("password"))
	live.WantError(t, err, "secret 2 has 8 bytes")
}

// Stores keep such values, so this one must open for good.
func TestAStoredEnvelopeStillOpens(t *testing.T) {
	s := memory.New()
	stored := json.RawMessage(`{ "weir:sealed": "Ad8WWgGCREDUQp09kGJGRtNCmSqGj1kV2Mha+KCNzZPCjy19TkdCFGUEULmYLaDnf9d2JPZBhiQ=" }`)
	id := must(weir.Define[json.RawMessage]("k").Enqueue(t.Context(), weir.New(s, nil), stored, weir.Key("acme"))).ID
	job := must(weir.New(s, &weir.Config{Codec: must(weir.AESGCM(secretOf(1)))}).Get(t.Context(), id))
	live.Equal(t, "payload", string(job.Payload), `"hello"`)
}

func TestAValueThatLooksSealed(t *testing.T) {
	raw := weir.Define[json.RawMessage]("raw")
	echo := raw.Handle(func(_ context.Context, job *weir.Job[json.RawMessage]) error { return job.SetResult(job.Args) })
	expectEcho := func(config *weir.Config, value string) {
		t.Helper()
		job, err := weirtest.New(t, config).Run(echo, raw.Spec(json.RawMessage(value)))
		live.Equal(t, "result and errors", []any{string(job.Result), err, job.CodecError}, []any{value, nil, nil})
	}
	withCodec := &weir.Config{Codec: must(weir.AESGCM(secretOf(1)))}
	for _, value := range []string{`{"weir:sealed":1}`, `{"weir:sealed":"a","b":"c"}`, `[{"weir:sealed":"a"}]`, `{}`} {
		expectEcho(nil, value)
		expectEcho(withCodec, value)
	}
	expectEcho(withCodec, string(envelope.Wrap([]byte("by another"))))
	for _, value := range []string{`{"weir:sealed":"AAAAAAAA"}`, ` { "weir:sealed" : "" } `} {
		expectEcho(withCodec, value)
		_, err := raw.Enqueue(t.Context(), weirtest.NewClient(t, nil), json.RawMessage(value))
		live.WantError(t, err, "reserved for sealed values")
	}
}

// moodyCodec fails for the values that have some text, and calls its error permanent.
type moodyCodec struct{ wontSeal, wontOpen string }

var errMoody = errors.New("not now")

func (c *moodyCodec) Seal(_ context.Context, _ string, plain []byte) ([]byte, error) {
	return plain, refuse(plain, c.wontSeal)
}

func (c *moodyCodec) Open(_ context.Context, _ string, sealed []byte) ([]byte, bool, error) {
	return sealed, false, refuse(sealed, c.wontOpen)
}

func refuse(value []byte, text string) error {
	if string(value) == `"`+text+`"` {
		return weir.Permanent(errMoody)
	}
	return nil
}

func TestACodecsErrorIsRetried(t *testing.T) {
	handler := task.Handle(func(ctx context.Context, job *weir.Job[string]) error {
		if job.Args == "child" {
			return job.SetResult("return")
		}
		if err := job.Checkpoint(ctx, "checkpoint"); err != nil {
			return err
		}
		if _, err := weir.Step(ctx, "step", func(context.Context) (string, error) { return "step", nil }); err != nil {
			return err
		}
		if _, err := weir.Receive[string](ctx, "go", 0); err != nil {
			return err
		}
		if _, err := weir.Call[string](ctx, "call", task.Spec("child")); err != nil {
			return err
		}
		_ = job.Then(task.Spec("then")) // These errors count all the same.
		_ = job.SetResult("result")
		return nil
	})
	var codecs []moodyCodec
	for value := range strings.FieldsSeq("checkpoint step child then result") {
		codecs = append(codecs, moodyCodec{wontSeal: value})
	}
	for value := range strings.FieldsSeq("payload checkpoint step signal return") {
		codecs = append(codecs, moodyCodec{wontOpen: value})
	}
	for _, codec := range codecs {
		t.Run(fmt.Sprintf("%+v", codec), func(t *testing.T) {
			h := weirtest.New(t, &weir.Config{Codec: &codec})
			options := []weirtest.Option{weirtest.Signal("go", "signal"), weirtest.Children(handler)}
			job, err := h.Run(handler, task.Spec("payload"), options...)
			if job.State.Final() || !errors.Is(err, weir.ErrCodec) || !errors.Is(err, errMoody) {
				t.Fatalf("the job is %s, with %v", job.State, err)
			}
			codec = moodyCodec{}
			job, err = h.Resume(handler, job.ID, options...)
			live.Equal(t, "result and error", []any{string(job.Result), err}, []any{`"result"`, nil})
		})
	}
}

func TestAnUnreadableResultDoesNotEndAGroupsListing(t *testing.T) {
	q := weirtest.NewClient(t, &weir.Config{Codec: &moodyCodec{wontOpen: "aa"}})
	must(q.Enqueue(t.Context(), task.Spec("a", weir.Group("g")), task.Spec("b", weir.Group("g"))))
	weirtest.Drain(t, q, task.Handle(func(_ context.Context, job *weir.Job[string]) error {
		return job.SetResult(job.Args + job.Args)
	}))
	var got []any
	for ending, err := range q.Groups("").Endings(t.Context(), "g") {
		var result any
		got = append(got, errors.Is(must(ending, err).Decode(&result), errMoody))
		got = append(got, result)
	}
	live.Equal(t, "errors and results", got, []any{true, nil, false, "bb"})
}

func TestMiddlewareSeesPlainText(t *testing.T) {
	var seen []string
	h := weirtest.New(t, &weir.Config{Codec: must(weir.AESGCM(secretOf(1))), Middleware: []weir.Middleware{{
		Enqueue: func(ctx context.Context, specs []weir.Spec, next weir.EnqueueFunc) ([]weir.Receipt, error) {
			seen = append(seen, string(specs[0].Payload()))
			return next(ctx, []weir.Spec{specs[0].With(weir.Key("acme"))})
		},
		Run: func(ctx context.Context, run *weir.Run, next weir.RunFunc) error {
			seen = append(seen, run.Key, string(run.Payload))
			return next(ctx, run)
		},
	}}})
	must(h.Run(idle, task.Spec("a")))
	live.Equal(t, "seen", seen, []string{`"a"`, "acme", `"a"`})
}

func TestTheLimitOnStepsCountsPlainText(t *testing.T) {
	if testing.Short() {
		t.Skip("it seals 16 MiB")
	}
	h := weirtest.New(t, &weir.Config{Codec: must(weir.AESGCM(secretOf(1)))})
	job, err := h.Run(task.Handle(func(ctx context.Context, _ *weir.Job[string]) (err error) {
		for i := 0; err == nil; i++ {
			_, err = weir.Step(ctx, fmt.Sprint(i), func(context.Context) (string, error) {
				return strings.Repeat("x", weir.MaxResult-100), nil
			})
		}
		return err
	}), task.Spec(""))
	live.WantError(t, err, "at most 16777216 bytes")
	live.Equal(t, "steps", len(job.Steps), 16)
}

// BenchmarkCodec adds and runs jobs of 1 KiB that have a result, on the memory store.
func BenchmarkCodec(b *testing.B) {
	for name, codec := range map[string]weir.Codec{"none": nil, "aesgcm": must(weir.AESGCM(secretOf(1)))} {
		b.Run(name, func(b *testing.B) {
			q := weir.New(memory.New(), &weir.Config{Codec: codec, Logger: slog.New(slog.DiscardHandler)})
			w := weir.Worker{Client: q, Handlers: []weir.Handler{
				task.Handle(func(_ context.Context, job *weir.Job[string]) error { return job.SetResult(len(job.Args)) }),
			}}
			b.ReportAllocs()
			for range b.N {
				must(task.Enqueue(b.Context(), q, strings.Repeat("x", 1<<10)))
			}
			if err := w.Drain(b.Context()); err != nil {
				b.Fatal(err)
			}
		})
	}
}

func TestARepeatedCloseSendsNoPlainText(t *testing.T) {
	s := memory.New()
	live.Equal(t, "the plain close", weir.New(s, nil).CloseGroup(t.Context(), "g", task.Spec("private")), nil)
	sealing := weir.New(s, &weir.Config{Codec: must(weir.AESGCM(secretOf(1)))})
	err := sealing.CloseGroup(t.Context(), "g", task.Spec("private")) // Only plain text would match.
	live.Equal(t, "refused", errors.Is(err, weir.ErrGroupClosed), true)
}
