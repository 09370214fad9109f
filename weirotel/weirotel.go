// Package weirotel traces jobs with OpenTelemetry, from their enqueues to their handlers.
package weirotel

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/event/hook"
	"github.com/weir/weir/internal/store"
)

// Config adjusts [Middleware]. The zero value is the default.
type Config struct {
	// Provider makes the spans. The default is the global one.
	Provider trace.TracerProvider
	// Propagator writes a span's context into a job's metadata. The default is W3C Trace Context.
	Propagator propagation.TextMapPropagator
	// Detach gives each run a trace of its own, which only links to the enqueue. That suits
	// jobs which run hours later. Otherwise a run is also a child of its enqueue.
	Detach bool
}

// Middleware returns a middleware that makes a "send" span for each enqueue, and a "process" span
// for each run. A nil config means the defaults.
func Middleware(config *Config) weir.Middleware {
	t := &tracer{Config: *cmp.Or(config, &Config{})}
	if t.Provider == nil {
		t.Provider = otel.GetTracerProvider()
	}
	if t.Propagator == nil {
		t.Propagator = propagation.TraceContext{}
	}
	t.Tracer = t.Provider.Tracer("github.com/weir/weir/weirotel")
	return weir.Middleware{Enqueue: t.send, Run: t.process}
}

type tracer struct {
	Config
	trace.Tracer
}

func (t *tracer) start(
	ctx context.Context, operation, queue string, options ...trace.SpanStartOption,
) (context.Context, trace.Span) {
	name := operation
	attributes := []attribute.KeyValue{
		attribute.String("messaging.system", "weir"),
		attribute.String("messaging.operation.name", operation),
		attribute.String("messaging.operation.type", operation),
	}
	if queue != "" {
		name += " " + queue
		attributes = append(attributes, attribute.String("messaging.destination.name", queue))
	}
	return t.Start(ctx, name, append(options, trace.WithAttributes(attributes...))...)
}

func (t *tracer) send(ctx context.Context, specs []weir.Spec, next weir.EnqueueFunc) ([]weir.Receipt, error) {
	// A server passes its request's trace in the jobs' metadata, and not in the context.
	if len(specs) > 0 && !trace.SpanContextFromContext(ctx).IsValid() {
		ctx = t.Propagator.Extract(ctx, propagation.MapCarrier(specs[0].Meta()))
	}
	ctx, span := t.start(ctx, "send", commonQueue(specs), trace.WithSpanKind(trace.SpanKindProducer))
	defer span.End()

	carrier := propagation.MapCarrier{}
	traced := slices.Clone(specs)
	t.Propagator.Inject(ctx, carrier)
	for name, value := range carrier {
		for i := range traced {
			with := traced[i].With(weir.Meta(name, value))
			if with.Err() == nil { // A job whose metadata is full goes untraced.
				traced[i] = with
			}
		}
	}
	var receipts []weir.Receipt
	err := failOnPanic(span, func() (err error) {
		receipts, err = next(ctx, traced)
		return err
	})
	if len(receipts) == 1 {
		span.SetAttributes(messageID(receipts[0].ID))
	} else {
		span.SetAttributes(attribute.Int("messaging.batch.message_count", len(specs)))
	}
	record(span, err)
	return receipts, err
}

// commonQueue returns the queue of the jobs, or "" unless they all have the same one.
func commonQueue(specs []weir.Spec) string {
	if len(specs) == 0 {
		return ""
	}
	queue := specs[0].Queue()
	if slices.ContainsFunc(specs, func(s weir.Spec) bool { return s.Queue() != queue }) {
		return ""
	}
	return queue
}

func (t *tracer) process(ctx context.Context, run *weir.Run, next weir.RunFunc) error {
	withoutSpan := trace.ContextWithSpanContext(ctx, trace.SpanContext{})
	sent := t.Propagator.Extract(withoutSpan, propagation.MapCarrier(run.Meta))
	options := []trace.SpanStartOption{
		trace.WithSpanKind(trace.SpanKindConsumer),
		trace.WithLinks(trace.LinkFromContext(sent)),
		trace.WithAttributes(
			messageID(run.ID),
			attribute.String("messaging.weir.kind", run.Kind),
			attribute.String("messaging.weir.key", run.Key),
			attribute.Int("messaging.weir.attempt", run.Attempt),
		),
	}
	if t.Detach {
		options = append(options, trace.WithNewRoot())
	}
	ctx, span := t.start(sent, "process", run.Queue, options...)
	defer span.End()
	err := failOnPanic(span, func() error { return next(ctx, run) })
	if outcome := benignOutcome(ctx, err); outcome != "" {
		span.SetAttributes(attribute.String("messaging.weir.outcome", string(outcome)))
	} else {
		record(span, err)
	}
	return err
}

// benignOutcome returns how a run has ended if its error is not a failure, and otherwise "".
func benignOutcome(ctx context.Context, err error) weir.EventType {
	cause := context.Cause(ctx)
	switch {
	case err == nil:
		return ""
	case errors.Is(cause, weir.ErrCancelled):
		return weir.EventCancelled
	case errors.Is(cause, weir.ErrShutdown):
		return weir.EventInterrupted
	case verdictOf(err) == store.Snooze, verdictOf(err) == store.SnoozeKey:
		return weir.EventSnoozed
	case errors.Is(err, weir.ErrParked):
		return weir.EventParked
	}
	return ""
}

// verdictOf returns what a handler's error asks for, or 0 if it asks for nothing.
func verdictOf(err error) store.Verdict {
	var directive interface{ Verdict() store.Verdict }
	if !errors.As(err, &directive) {
		return 0
	}
	return directive.Verdict()
}

// failOnPanic calls f, and marks the span as failed if f does not return. A panic
// continues, and the span's End adds it as an event.
func failOnPanic(span trace.Span, f func() error) error {
	returned := false
	defer func() {
		if returned {
			return
		}
		p := recover()
		if p == nil {
			fail(span, "goexit", "runtime.Goexit was called")
			return
		}
		fail(span, "panic", "panic: "+hook.Text(p))
		panic(p)
	}()
	err := f()
	returned = true
	return err
}

func messageID(id int64) attribute.KeyValue {
	return attribute.String("messaging.message.id", strconv.FormatInt(id, 10))
}

func record(span trace.Span, err error) {
	if err != nil {
		fail(span, fmt.Sprintf("%T", err), hook.Text(err))
		span.RecordError(err)
	}
}

func fail(span trace.Span, errorType, description string) {
	span.SetStatus(codes.Error, description)
	span.SetAttributes(attribute.String("error.type", errorType))
}
