package redis

import (
	"strings"
	"time"
)

// The sizes of packed numbers. lua/lib/call.lua gives the reason for the first.
const (
	numberSize = 7
	countSize  = 4
)

// appendPacked appends the low size bytes of n, most significant first.
func appendPacked(b []byte, n int64, size int) []byte {
	for shift := 8 * (size - 1); shift >= 0; shift -= 8 {
		b = append(b, byte(n>>shift))
	}
	return b
}

// packed is a record of Lua's struct.pack. Its methods take the next field.
type packed string

func (p *packed) take(size int) (s string) {
	size = min(size, len(*p))
	s, *p = string((*p)[:size]), (*p)[size:]
	return s
}

func (p *packed) uint(size int) (n int64) {
	for _, b := range []byte(p.take(size)) {
		n = n<<8 | int64(b)
	}
	return n
}

func (p *packed) int(size int) int64 { return p.uint(size) << (64 - 8*size) >> (64 - 8*size) }

func (p *packed) count() int      { return int(p.uint(countSize)) }
func (p *packed) bool() bool      { return p.uint(1) != 0 }
func (p *packed) time() time.Time { return timeOf(p.uint(numberSize)) }

// name takes text that ends with a NUL.
func (p *packed) name() string {
	name, rest, _ := strings.Cut(string(*p), "\x00")
	*p = packed(rest)
	return name
}

// bytesOf returns nil for "".
func bytesOf(s string) []byte {
	if s == "" {
		return nil
	}
	return []byte(s)
}

// microsOf returns 0 for the zero time.
func microsOf(t time.Time) int64 { return max(0, t.UnixMicro()) }
