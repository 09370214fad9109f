package valid

import (
	"cmp"
	"encoding/json"
	"unicode/utf8"

	"github.com/weir/weir/internal/store/envelope"
)

// MaxDepth is how deep a new payload, result or checkpoint may be nested. Even inside the
// objects that the API puts around it, such a value can be read by Go, Python, JavaScript and PHP.
//
// A store can hold deeper values, since programs of format 1 accept them. So code that moves
// stored values checks them with [JSON], and code that shows them passes them through [Embed].
const MaxDepth = 500

// JSON accepts one JSON value in UTF-8, of any depth.
func JSON(field string, data []byte) error {
	if !utf8.Valid(data) {
		return Errorf(field, "it is not valid UTF-8")
	}
	if err := Syntax(data); err != nil {
		return Errorf(field, "it is not JSON: %v", err)
	}
	return nil
}

// Depth accepts JSON that is nested up to [MaxDepth] deep.
func Depth(field string, data []byte) error {
	if DeeperThan(data, MaxDepth) {
		return Errorf(field, "it is nested more than %d deep; flatten it, or pass it as a string", MaxDepth)
	}
	return nil
}

// Value is [Size] for a payload, a result or another value that may be sealed. What sealing has added does not count.
func Value(field string, data []byte, limit int) error {
	if len(data) <= limit || envelope.Size(data) <= limit {
		return nil
	}
	return Size(field, data, limit)
}

// NoLookalike refuses a value that would be taken for a sealed one. A value that really is sealed passes,
// so that a program with no codec can copy it.
func NoLookalike(field string, value []byte) error {
	if !envelope.Is(value) {
		return nil
	}
	if _, err := envelope.Unwrap(value); err != nil {
		return Errorf(field,
			"an object with only the string %q is reserved for sealed values; put it inside another", envelope.Member)
	}
	return nil
}

// Output accepts nil, or a result or a checkpoint that a store can hold.
func Output(field string, data []byte) error {
	if data == nil {
		return nil
	}
	if err := Value(field, data, MaxResult); err != nil {
		return err
	}
	return JSON(field, data)
}

// NewOutput is like [Output] for a value that a handler has just produced. It also checks the [Depth].
func NewOutput(field string, data []byte) error {
	return cmp.Or(Depth(field, data), Output(field, data))
}

// Embed returns a stored value in a form that can be part of a larger document. A value that
// is deeper than [MaxDepth] would make the whole document unreadable, so it is quoted as a string.
func Embed(value json.RawMessage) (embedded json.RawMessage, quoted bool) {
	if !DeeperThan(value, MaxDepth) {
		return value, false
	}
	embedded, _ = json.Marshal(string(value)) // A string always encodes.
	return embedded, true
}
