// Package valid defines weir's limits, and checks values against them. Everything that
// reaches a store passes through here, whether it comes from a client, a file or HTTP.
//
// A check returns nil or an [*Error], and has no side effects. So a list of checks is
// written as a call of [cmp.Or], which returns the first error.
package valid

import (
	"cmp"
	"fmt"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/weir/weir/internal/store"
)

// The limits on sizes, in bytes.
const (
	MaxName       = 255       // a kind, queue, key, unique name or worker's name
	MaxMeta       = 16 << 10  // a job's metadata
	MaxError      = 16 << 10  // the text of a job's error
	MaxNote       = 1 << 10   // the note that goes with a job's progress
	MaxResult     = 1 << 20   // a result, a checkpoint or progress
	MaxBatchBytes = 256 << 20 // the payloads and metadata of one enqueue

	maxScheduleName = 200
)

// The limits on numbers.
const (
	MaxBatch    = 100_000       // the jobs of one enqueue
	MaxCount    = 1_000_000     // attempts, stalls or slots
	MaxLimit    = 1_000_000_000 // a limit on concurrency, backlog or rate
	MaxDuration = 100 * 365 * 24 * time.Hour

	maxID = 1 << 62
)

// Error reports a value that weir refuses.
type Error struct {
	Field  string
	Reason string
}

func (e *Error) Error() string { return "invalid " + e.Field + ": " + e.Reason }

// Errorf returns an [*Error].
func Errorf(field, format string, args ...any) error {
	return &Error{Field: field, Reason: fmt.Sprintf(format, args...)}
}

// Key accepts short text that every store, log and environment variable can hold. The text may be empty.
func Key(field, s string) error {
	switch {
	case len(s) > MaxName:
		return tooLong(field, s, MaxName)
	case !utf8.ValidString(s):
		return Errorf(field, "%q is not valid UTF-8", s)
	case strings.ContainsFunc(s, unicode.IsControl):
		return Errorf(field, "%q has a control character", s)
	}
	return nil
}

func tooLong(field, s string, limit int) error {
	return Errorf(field, "%.40q… is %d bytes long, and the limit is %d", s, len(s), limit)
}

// Name accepts a [Key] that is not empty.
func Name(field, s string) error {
	if s == "" {
		return Errorf(field, "it is empty")
	}
	return Key(field, s)
}

// ScheduleName accepts a [Name] that is short enough for weir to add a prefix to it.
func ScheduleName(s string) error {
	if len(s) > maxScheduleName {
		return tooLong("schedule name", s, maxScheduleName)
	}
	return Name("schedule name", s)
}

// RecordName accepts the name of a record. That of an internal record has room for a key, and a word before it.
func RecordName(s string) error {
	const maxWord = 64
	name, isInternal := strings.CutPrefix(s, store.InternalPrefix)
	if word, key, hasKey := strings.Cut(name, ":"); isInternal && hasKey && len(word) <= maxWord {
		return cmp.Or(Name("record name", word), Key("record name", key))
	}
	return Name("schedule name", name)
}

// Range accepts a number from least to most.
func Range[T ~int | ~int64](field string, n, least, most T) error {
	if n < least || n > most {
		return Errorf(field, "%d is not between %d and %d", n, least, most)
	}
	return nil
}

// Duration accepts 0 to [MaxDuration].
func Duration(field string, d time.Duration) error {
	switch {
	case d < 0:
		return Errorf(field, "%v is negative", d)
	case d > MaxDuration:
		return Errorf(field, "%v is more than 100 years", d)
	}
	return nil
}

// Size accepts up to limit bytes.
func Size(field string, data []byte, limit int) error {
	if len(data) > limit {
		return Errorf(field,
			"it is %d bytes long, and the limit is %d; store large data elsewhere and pass a reference",
			len(data), limit)
	}
	return nil
}

// Batch accepts an enqueue of up to [MaxBatch] jobs and [MaxBatchBytes] bytes.
func Batch(jobs, bytes int) error {
	switch {
	case jobs > MaxBatch:
		return Errorf("batch", "it has %d jobs, and the limit is %d; split it", jobs, MaxBatch)
	case bytes > MaxBatchBytes:
		return Errorf("batch", "it has %d bytes, and the limit is %d; split it", bytes, MaxBatchBytes)
	}
	return nil
}

// Text makes any text fit a store: valid UTF-8 with no NUL, cut to limit bytes.
func Text(s string, limit int) string {
	const (
		replacement = "\uFFFD"
		ellipsis    = "…"
	)
	s = strings.ToValidUTF8(strings.ReplaceAll(s, "\x00", replacement), replacement)
	if len(s) <= limit {
		return s
	}
	return strings.ToValidUTF8(s[:limit-len(ellipsis)], "") + ellipsis
}

// ErrorText is [Text] for a job's error.
func ErrorText(s string) string { return Text(s, MaxError) }

// checkErrorText accepts text that [ErrorText] would not change.
func checkErrorText(field, s string) error {
	if s != ErrorText(s) {
		return Errorf(field, "%.40q is not text that an error can hold", s)
	}
	return nil
}

// Each checks the items in order, and returns the first error.
func Each[T any](items []T, check func(*T) error) error {
	for i := range items {
		if err := check(&items[i]); err != nil {
			return err
		}
	}
	return nil
}

// Distinct checks that no two items have the same key. It ignores items whose key is the zero value.
func Distinct[T any, K comparable](field string, items []T, key func(*T) K) error {
	var none K
	seen := make(map[K]bool, len(items))
	return Each(items, func(item *T) error {
		k := key(item)
		if k != none && seen[k] {
			return Errorf(field, "%v is there twice", k)
		}
		seen[k] = true
		return nil
	})
}
