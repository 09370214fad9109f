package redis

import (
	"strings"
	"time"
)

// The sizes of packed numbers, in bytes.
const (
	numberSize    = 7 // ids and times; lua/lib/call.lua gives the reason
	countSize     = 4
	durationSize  = 8 // nanoseconds, which no script reads
	prioritySize  = 2
	partitionSize = 2
)

// appendPacked appends the low size bytes of n, most significant first.
func appendPacked(b []byte, n int64, size int) []byte {
	for shift := 8 * (size - 1); shift >= 0; shift -= 8 {
		b = append(b, byte(n>>shift))
	}
	return b
}

// appendName appends text and a NUL that ends it.
func appendName(b []byte, name string) []byte {
	b = append(b, name...)
	return append(b, 0)
}

// appendSized appends the size of a value, and then the value.
func appendSized(b, value []byte) []byte {
	b = appendPacked(b, int64(len(value)), countSize)
	return append(b, value...)
}

// packed is a string that Lua's struct.pack has made. Each method consumes the next field, and returns the zero value
// past the end.
type packed string

// take consumes size bytes.
func (p *packed) take(size int) string {
	size = min(size, len(*p))
	field := (*p)[:size]
	*p = (*p)[size:]
	return string(field)
}

func (p *packed) uint(size int) (n int64) {
	for _, b := range []byte(p.take(size)) {
		n = n<<8 | int64(b)
	}
	return n
}

func (p *packed) int(size int) int64 {
	unusedBits := 64 - 8*size
	return p.uint(size) << unusedBits >> unusedBits // The shifts extend the sign.
}

func (p *packed) number() int64         { return p.uint(numberSize) }
func (p *packed) count() int            { return int(p.uint(countSize)) }
func (p *packed) bool() bool            { return p.uint(1) != 0 }
func (p *packed) time() time.Time       { return timeOf(p.number()) }
func (p *packed) micros() time.Duration { return time.Duration(p.number()) * time.Microsecond }

// name consumes text that ends with a NUL.
func (p *packed) name() string {
	name, rest, _ := strings.Cut(string(*p), "\x00")
	*p = packed(rest)
	return name
}

// bytesOf converts a string, and returns nil for "".
func bytesOf(s string) []byte {
	if s == "" {
		return nil
	}
	return []byte(s)
}

// microsOf returns a time as the scripts know it: in Unix microseconds, with 0 for the zero time.
func microsOf(t time.Time) int64 { return max(0, t.UnixMicro()) }

// timeOf is the inverse of microsOf.
func timeOf(micros int64) time.Time {
	if micros == 0 {
		return time.Time{}
	}
	return time.UnixMicro(micros).UTC()
}
