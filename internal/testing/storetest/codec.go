package storetest

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/flow"
	"github.com/weir/weir/internal/flow/steps"
	"github.com/weir/weir/internal/store"
	"github.com/weir/weir/internal/store/envelope"
)

// This file has the cases for codecs.

// codecOf returns a codec in which each key has a secret for each of the names.
func codecOf(names ...string) weir.Codec {
	return weir.AESGCMPerKey(func(_ context.Context, key string) (secrets [][]byte, _ error) {
		for _, name := range names {
			secret := sha256.Sum256([]byte(name + key))
			secrets = append(secrets, secret[:])
		}
		return secrets, nil
	})
}

// useCodec replaces the harness's client with one that has a codec, or none.
func (h *harness) useCodec(codec weir.Codec) {
	h.client = weir.New(h.Store, &weir.Config{Logger: quiet, Codec: codec})
}

// drainWithClient drains the default queue with the harness's own client.
func (h *harness) drainWithClient(f handler) {
	h.Helper()
	w := weir.Worker{Client: h.client, Handlers: []weir.Handler{kind.Handle(f)}}
	h.ok(w.Drain(h.ctx))
}

// SealsEverything checks that an empty store keeps no value in plain text for a client that has a codec. has searches
// a raw dump of the store. To show that it can find each value, they are then all stored again with no codec.
func SealsEverything(t *testing.T, s weir.Store, has func(text string) bool) {
	h := &harness{T: t, Fixture: Fixture{Store: s}, ctx: t.Context()}
	h.sealsEverything(has)
}

func (h *harness) sealsEverything(has func(text string) bool) {
	values := strings.Fields("payload result checkpoint step signal schedule hook nested then child return final")
	for _, round := range []struct {
		name  string
		codec weir.Codec
	}{{"sealed", codecOf("one")}, {"plain", nil}} {
		h.useCodec(round.codec)
		h.storeEveryValue(round.name)
		for _, value := range values {
			h.equal("the "+round.name+" dump has the "+value, has("private-"+value), round.codec == nil)
		}
	}
}

// storeEveryValue passes values along every path between jobs, also between keys, and checks that each arrives.
func (h *harness) storeEveryValue(name string) {
	a, b := weir.Key("a"), weir.Key("b")
	hook := kind.Spec("private-hook", b, weir.Attempts(1), weir.OnFailure(kind.Spec("private-nested")))
	member := h.add("private-payload", a, weir.Group(name))
	failing := h.add("failing", a, weir.Attempts(1), weir.OnFailure(hook))
	dependent := h.add("dependent", b, weir.After(member))
	parked := h.add("parked", a)
	h.signal(member, "go", "private-signal")
	h.ok(h.client.Groups("a").Close(h.ctx, name, kind.Spec("private-final")))
	h.schedule(weir.Schedule{Name: name, Cron: "@yearly", Job: kind.Spec("private-schedule", a)})
	_, err := h.client.RunSchedule(h.ctx, name)
	h.ok(err)

	var seen recorder
	see := func(value string, err error) error {
		if err == nil {
			seen.record(value)
		}
		return err
	}
	h.drainWithClient(func(ctx context.Context, j *job) error {
		seen.record(j.Args)
		var result string
		switch j.Args {
		case "private-payload":
			step, stepErr := weir.Step(ctx, "step", func(context.Context) (string, error) { return "private-step", nil })
			signal, signalErr := weir.Receive[string](ctx, "go", 0)
			returned, err := weir.Call[string](ctx, "call", kind.Spec("private-child", b))
			err = see(step+signal+returned, errors.Join(stepErr, signalErr, err))
			return errors.Join(err, j.Then(kind.Spec("private-then")), j.SetResult("private-result"))
		case "private-child":
			return j.SetResult("private-return")
		case "failing", "private-hook":
			return errBoom
		case "parked":
			return errors.Join(j.Checkpoint(ctx, "private-checkpoint"), weir.Snooze(time.Hour))
		case "dependent":
			endings, err := j.Dependencies(ctx)
			h.ok(errors.Join(err, endings[0].Decode(&result)))
			seen.record("after " + result)
		case "private-final":
			for ending, err := range j.Members(ctx) {
				h.ok(errors.Join(err, ending.Decode(&result)))
				seen.record("member " + result)
			}
		}
		return nil
	})

	for _, value := range []string{
		"private-stepprivate-signalprivate-return", "after private-result", "member private-result",
		"private-hook", "private-nested", "private-then", "private-schedule",
	} {
		h.equal("times that a handler has seen "+value, seen.count(value), 1)
	}
	h.expectResult(member, "private-result")
	h.expect(failing, jobStatus{State: weir.Failed, Spent: 1})
	h.expect(dependent, jobStatus{State: weir.Succeeded, Spent: 1})
	shown := []string{string(h.get(parked).Checkpoint), string(h.scheduleInfo(name).Job.Payload())}
	for _, step := range h.get(member).Steps {
		shown = append(shown, string(step.Result))
	}
	h.equal("what the client shows", strings.Join(shown, ""),
		`"private-checkpoint""private-schedule""private-step""private-signal""private-return"`)
}

func codecSealsEverything(h *harness) {
	h.sealsEverything(func(text string) bool {
		var all [][]byte
		for record, err := range store.RecordsWithPrefix(h.ctx, h.direct, "") {
			h.ok(err)
			all = append(all, record.Value)
		}
		for jobs, err := range store.Pages(h.ctx, h.direct, store.Filter{}) {
			h.ok(err)
			for _, j := range jobs {
				attachments, _, err := flow.ReadAttachments(h.ctx, h.direct, j.ID)
				h.ok(err)
				all = append(all, j.Payload, j.Meta, j.Result, j.Checkpoint)
				for _, attachment := range attachments {
					all = append(all, attachment.Value)
				}
			}
		}
		return bytes.Contains(bytes.Join(all, nil), []byte(text))
	})
}

func sealedValueNeedsItsSecret(h *harness) {
	plain := h.add("plain")
	h.useCodec(codecOf("old"))
	sealed := h.add("sealed", weir.Backoff(time.Hour))
	h.schedule(weir.Schedule{Cron: "@yearly"})

	var seen recorder
	record := func(_ context.Context, j *job) error {
		seen.record(j.Args)
		return j.SetResult(j.Args)
	}
	for i, codec := range []weir.Codec{codecOf("other"), nil} {
		h.useCodec(codec)
		h.drainWithClient(record)
		h.expect(sealed, jobStatus{State: weir.Scheduled, Spent: i + 1})
		h.expectError(sealed, "open the payload")
		h.equal("the listing", h.list(weir.Filter{}), []int64{plain, sealed})
		h.equal("the job's error", h.get(sealed).CodecError, weir.ErrCodec)
		h.equal("its payload is left sealed", envelope.Is(h.get(sealed).Payload), true)

		info := h.scheduleInfo("s")
		h.equal("the schedule's error", info.CodecError, weir.ErrCodec)
		h.equal("a copy of the schedule is a change", h.schedule(info.Schedule), false)
		h.ok(h.client.Retry(h.ctx, sealed))
	}
	h.equal("what handlers have seen without the secret", seen.String(), "plain")
	_, err := weir.Result[any](h.ctx, h.client, plain)
	h.equal("a result that is sealed", err, weir.ErrCodec)
	h.export()

	h.useCodec(codecOf("new", "old"))
	h.drainWithClient(record)
	h.expectResult(sealed, "sealed")
}

func sealedScheduleIsIdempotent(h *harness) {
	s := weir.Schedule{Cron: "@yearly", Job: kind.Spec("a", weir.OnFailure(kind.Spec("hook")))}
	for _, codec := range []weir.Codec{nil, codecOf("old"), codecOf("new", "old")} {
		h.useCodec(codec)
		h.equal("changed by a new secret, and by a repeat", []bool{h.schedule(s), h.schedule(s)}, []bool{true, false})
	}
	h.useCodec(codecOf("new"))
	h.equal("changed once the old secret is gone", h.schedule(s), false)
	h.equal("changed by a copy", h.schedule(h.scheduleInfo("s").Schedule), false)
	s.Job = s.Job.With(weir.OnFailure(kind.Spec("another")))
	h.equal("changed by another hook", h.schedule(s), true)
}

func sealedSignalAndCloseAreIdempotent(h *harness) {
	id := h.add("a", weir.Group("g"))
	h.signal(id, "plain", 1)
	h.ok(h.client.CloseGroup(h.ctx, "plain", kind.Spec("first")))
	for _, codec := range []weir.Codec{codecOf("old"), codecOf("old"), codecOf("new", "old")} {
		h.useCodec(codec)
		h.signal(id, "plain", 1)
		h.equal("a close that was plain", h.client.CloseGroup(h.ctx, "plain", kind.Spec("first")), weir.ErrGroupClosed)
		h.signal(id, "sealed", 1)
		h.ok(h.client.CloseGroup(h.ctx, "g", kind.Spec("first"), kind.Spec("second")))
	}
	h.equal("another signal", h.client.Signal(h.ctx, id, "sealed", 2), weir.ErrWrongState)
	h.equal("another close", h.client.CloseGroup(h.ctx, "g", kind.Spec("first"), kind.Spec("2nd")), weir.ErrGroupClosed)
	h.ok(h.client.Cancel(h.ctx, id))
	h.equal("a repeat once the job has ended", h.client.Signal(h.ctx, id, "sealed", 1), weir.ErrWrongState)
}

func serverNeedsNoSecret(h *harness) {
	h.add("plain")
	h.useCodec(codecOf("one"))
	sealed := h.add("private", weir.Attempts(1))
	server, _ := h.serve()
	shown := server.Do("GET /v1/jobs/%d", sealed).Is(http.StatusOK).Get("payload." + envelope.Member)
	h.equal("the payload is shown sealed", shown != "", true)

	lease := server.Do(`POST /v1/leases {"queues":["q"],"concurrency":2}`).Get("lease")
	reply := server.Do(`POST /v1/exchange {"lease":%q,"seq":1}`, lease).Is(http.StatusOK)
	h.equal("the jobs handed out", []string{reply.Get("jobs.0.payload"), reply.Get("jobs.1.id")}, []string{"plain", ""})
	server.Do(`POST /v1/exchange {"lease":%q,"seq":2,"jobs":[{"claim":%q,"status":"succeeded"}]}`,
		reply.Get("lease"), reply.Get("jobs.0.claim")).Is(http.StatusOK)
	h.expectError(sealed, "the job is sealed")
}

func limitsCountPlainText(h *harness) {
	if testing.Short() && !h.Distrustful {
		h.Skip("it is for scripts/test --long, except where a server checks the sizes again")
	}
	textOf := func(size int) string { return strings.Repeat("x", size-len(`""`)) }
	h.useCodec(codecOf("one"))
	_, err := kind.Enqueue(h.ctx, h.client, textOf(weir.DefaultMaxPayload+1))
	h.expectInvalid(err, "payload")
	id := h.add(textOf(weir.DefaultMaxPayload))
	h.expectInvalid(h.client.Signal(h.ctx, id, "go", textOf(steps.MaxSignal+1)), "signal")

	h.drainWithClient(func(ctx context.Context, j *job) error {
		h.expectInvalid(j.Checkpoint(ctx, j.Args+"x"), "checkpoint")
		var restored string
		if found, err := j.Restore(&restored); found || err != nil {
			return errors.Join(err, j.SetResult(restored))
		}
		return errors.Join(j.Checkpoint(ctx, j.Args), errBoom)
	})
	h.equal("the size of the result", len(h.get(id).Result), weir.MaxResult)
	h.export()
	h.signal(h.add("a"), "go", textOf(steps.MaxSignal))
}
