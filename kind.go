package weir

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"

	"github.com/weir/weir/internal/enqueue"
	"github.com/weir/weir/internal/flow"
	"github.com/weir/weir/internal/store"
	"github.com/weir/weir/internal/store/valid"
)

// Kind is a kind of job whose arguments are a T. Producers and workers share
// it, usually as a package variable.
type Kind[T any] struct {
	defaults Spec
}

// Define returns the kind with the given name. The options are the defaults for
// its jobs. A bad name or option is reported when the kind is used.
//
// Arguments are stored as JSON. With [encoding/json.RawMessage] as T they come
// back byte for byte. A value is refused if it has a string that is not UTF-8, or is
// nested more than [MaxDepth] deep. A number that is decoded into an interface is a float64,
// unless it is an integer that a float64 would change. That is an int64 or, if it does
// not fit, a uint64 or an [encoding/json.Number]. Results and checkpoints follow the same rules.
func Define[T any](name string, options ...Option) Kind[T] {
	spec := Spec{err: valid.Name("kind", name)}
	spec.job.Body = store.Body{Kind: name, Queue: name, Policy: store.DefaultPolicy}
	return Kind[T]{defaults: spec.With(options...)}
}

// Name returns the name that the kind was defined with.
func (k Kind[T]) Name() string { return k.defaults.job.Kind }

// Spec describes one job of this kind, for [Client.Enqueue]. The options
// override the kind's.
func (k Kind[T]) Spec(args T, options ...Option) Spec {
	spec := k.defaults.With(options...)
	if spec.err == nil {
		spec.job.Payload, spec.err = encode("payload", args)
	}
	return spec
}

// Enqueue adds one job of this kind. See [Client.Enqueue].
func (k Kind[T]) Enqueue(ctx context.Context, to Enqueuer, args T, options ...Option) (Receipt, error) {
	receipts, err := to.Enqueue(ctx, k.Spec(args, options...))
	if err != nil {
		return Receipt{}, err
	}
	if len(receipts) != 1 {
		return Receipt{}, fmt.Errorf("enqueue: a middleware returned %d receipts for one job", len(receipts))
	}
	return receipts[0], nil
}

// Handle returns the handler that runs this kind's jobs with f. A payload that does not
// decode into a T is an error like any other, since a later attempt may meet a newer worker.
//
// f returns nil for a success. An error spends an attempt, and the job is tried
// again after its [Backoff]; so does a panic. [Snooze], [SnoozeKey], [RetryAfter]
// and [Permanent] ask for something else. f should return soon after ctx ends, and
// [context.Cause] then says why: [ErrCancelled], [ErrTimeout], [ErrShutdown] or
// [ErrLeaseLost].
func (k Kind[T]) Handle(f func(ctx context.Context, job *Job[T]) error) Handler {
	h := Handler{kind: k.Name(), former: k.defaults.former, queue: k.defaults.job.Queue, err: k.defaults.Err()}
	if f == nil {
		return h // The worker refuses a handler that has no function.
	}
	h.run = func(ctx context.Context, run *Run) error {
		job := &Job[T]{Run: run}
		if err := decode(run.Payload, &job.Args); err != nil {
			return fmt.Errorf("the payload does not fit %T: %w", job.Args, err)
		}
		return f(ctx, job)
	}
	return h
}

// Spec describes a job to be added. [Kind.Spec] makes one. It is a value:
// copies do not affect each other.
type Spec struct {
	job   store.Spec
	links *flow.Links // nil if it has none; never changed, since copies share it
	err   error

	former   []string // the former names of its kind; never changed either
	isSealed bool     // it comes from a schedule that the client could not open
}

// With returns the spec with more options applied.
func (s Spec) With(options ...Option) Spec {
	for _, option := range options {
		if s.err != nil {
			break
		}
		if option.link != nil {
			links := s.linksOrZero()
			s.err = option.link(&links)
			s.links = &links
		}
		if option.apply == nil {
			continue
		}
		s.job, s.err = option.apply(s.job)
		if s.err == nil {
			s.err = valid.Options(&s.job)
		}
	}
	return s
}

// Err returns the [*InvalidError] that adding the job would, or nil. It does
// not check the payload's size, since that limit is the client's.
func (s Spec) Err() error {
	switch {
	case s.err != nil:
		return s.err
	case s.job.Kind == "":
		return valid.Errorf("kind", "it is empty; make kinds with Define, and specs with Kind.Spec")
	case s.links != nil:
		return cmp.Or(valid.Together(&s.job), s.links.Check(&s.job))
	default:
		return valid.Together(&s.job)
	}
}

// Kind returns the name of the job's kind.
func (s Spec) Kind() string { return s.job.Kind }

// Queue returns the job's queue.
func (s Spec) Queue() string { return s.job.Queue }

// Key returns the job's key.
func (s Spec) Key() string { return s.job.Key }

// Payload returns the job's arguments as JSON, before any [Codec] seals them. Do not change it.
func (s Spec) Payload() json.RawMessage { return s.job.Payload }

// Meta returns a copy of the job's metadata, or nil.
func (s Spec) Meta() map[string]string { return enqueue.DecodeMeta(s.job.Meta) }

// Costs returns what the job's [Cost] options say, by the name of a limit, or nil.
func (s Spec) Costs() map[string]int64 { return s.job.Costs() }

// Sequence returns the name of the job's sequence, or "".
func (s Spec) Sequence() string { return s.job.Sequence }

// Urgent reports whether the job is urgent.
func (s Spec) Urgent() bool { return s.job.Urgent }
