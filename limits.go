package weir

import (
	"strings"
	"time"
	"unicode"
	"unicode/utf8"
)

// Sizes, in bytes of JSON.
const (
	// DefaultMaxPayload is the default of [Config.MaxPayload].
	DefaultMaxPayload = 1 << 20
	// MaxResult bounds a result, and a checkpoint.
	MaxResult = 1 << 20
)

const (
	maxName       = 255
	maxMeta       = 16 << 10
	maxError      = 16 << 10
	maxNote       = 1 << 10
	maxBatch      = 100_000
	maxBatchBytes = 256 << 20
	maxCount      = 1_000_000 // attempts, stalls or slots
	maxDuration   = 100 * 365 * 24 * time.Hour
)

// checkKey accepts text that every store, log and environment variable can hold.
func checkKey(field, s string) error {
	switch {
	case len(s) > maxName:
		return invalid(field, "%.40q… is %d bytes long, and the limit is %d", s, len(s), maxName)
	case !utf8.ValidString(s):
		return invalid(field, "%q is not valid UTF-8", s)
	case strings.ContainsFunc(s, unicode.IsControl):
		return invalid(field, "%q has a control character", s)
	}
	return nil
}

func checkName(field, s string) error {
	if s == "" {
		return invalid(field, "it is empty")
	}
	return checkKey(field, s)
}

func checkRange(field string, n, least, most int) error {
	if n < least || n > most {
		return invalid(field, "%d is not between %d and %d", n, least, most)
	}
	return nil
}

func checkDuration(field string, d time.Duration) error {
	switch {
	case d < 0:
		return invalid(field, "%v is negative", d)
	case d > maxDuration:
		return invalid(field, "%v is more than 100 years", d)
	}
	return nil
}

func checkSize(field string, data []byte, limit int) error {
	if len(data) > limit {
		return invalid(field, "it is %d bytes long, and the limit is %d; store large data elsewhere and pass a reference", len(data), limit)
	}
	return nil
}

// storable makes any text fit a store: valid UTF-8 with no NUL, cut to limit bytes.
func storable(s string, limit int) string {
	const replacement, ellipsis = "\uFFFD", "…"
	s = strings.ToValidUTF8(strings.ReplaceAll(s, "\x00", replacement), replacement)
	if len(s) <= limit {
		return s
	}
	return strings.ToValidUTF8(s[:limit-len(ellipsis)], "") + ellipsis
}
