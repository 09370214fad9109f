package valid

import (
	"cmp"
	"encoding/json"
	"slices"
	"time"
	"unicode/utf8"

	"github.com/weir/weir/internal/store"
)

// Options checks each of a job's options by itself.
func Options(s *store.Spec) error {
	if !s.At.IsZero() && time.Until(s.At) > MaxDuration {
		return Errorf("time", "%s is more than 100 years away", s.At.Format(time.RFC3339))
	}
	return cmp.Or(
		Name("kind", s.Kind),
		Name("queue", s.Queue),
		Key("key", s.Key),
		Key("unique name", s.Unique.Name),
		Key("sequence", s.Sequence),
		Range("attempts", s.Policy.Attempts, 1, MaxCount),
		Range("max stalls", s.Policy.MaxStalls, 0, MaxCount),
		Duration("backoff", s.Policy.Backoff),
		Duration("timeout", s.Policy.Timeout),
		Duration("delay", s.Delay),
		Duration("expiry", s.Expire),
		Duration("unique period", s.Unique.Period),
		Duration("max wait", s.MaxWait),
		Range("on-duplicate", s.OnDuplicate, store.Skip, store.Throttle),
	)
}

// Together checks that a job's options do not conflict with each other.
func Together(s *store.Spec) error {
	if s.Unique.Name != "" && s.MaxWait != 0 && s.OnDuplicate != store.Replace {
		return Errorf("max wait", "it is for a job that replaces its duplicates")
	}
	if s.Sequence != "" && s.OnDuplicate != store.Skip {
		return Errorf("sequence", "a job in a sequence cannot replace or throttle its duplicates")
	}
	return nil
}

// Spec checks a job's options, payload and metadata.
func Spec(s *store.Spec, maxPayload int) error {
	err := cmp.Or(
		Options(s),
		Together(s),
		Value("payload", s.Payload, maxPayload),
		Size("metadata", s.Meta, MaxMeta),
	)
	if err != nil {
		return err
	}
	return cmp.Or(Meta(s.Meta), JSON("payload", s.Payload))
}

// Meta checks the form of a job's metadata, which may be nil.
func Meta(meta []byte) error {
	if meta != nil && !holdsStrings(meta) {
		return Errorf("metadata", "it must be a JSON object whose values are strings")
	}
	return nil
}

// holdsStrings reports whether data decodes into a map of strings. A JSON null does.
func holdsStrings(data []byte) bool {
	return utf8.Valid(data) && json.Unmarshal(data, new(map[string]string)) == nil
}

// Specs checks the jobs of one call of [store.Store.Enqueue] or [store.Store.Swap].
func Specs(specs []store.Spec, maxPayload int) error {
	size := 0
	for i := range specs {
		s := &specs[i]
		if err := Spec(s, maxPayload); err != nil {
			return err
		}
		needsName := s.Unique.Period != 0 || s.MaxWait != 0
		if needsName && s.Unique.Name == "" {
			return Errorf("unique name", "it is empty")
		}
		size += len(s.Payload) + len(s.Meta)
	}
	if err := Batch(len(specs), size); err != nil {
		return err
	}
	return Distinct("unique name", specs, func(s *store.Spec) store.Identity { return s.Unique.Identity(&s.Body) })
}

func checkState(s store.State) error {
	if !slices.Contains(store.States, s) {
		return Errorf("state", "%.40q is not one of %v", s, store.States)
	}
	return nil
}

// Filter checks every field of a filter except its limit.
func Filter(f *store.Filter) error {
	eachKey := func(field string, values []string) error {
		return Each(values, func(value *string) error { return Key(field, *value) })
	}
	return cmp.Or(
		Each(f.States, func(s *store.State) error { return checkState(*s) }),
		checkErrorText("error text", f.Error),
		Key("unique name", f.Name),
		eachKey("queue", f.Queues),
		eachKey("key", f.Keys),
		eachKey("kind", f.Kinds),
	)
}
