// Package rawjson picks values out of JSON without decoding the rest. Its functions
// are for text that has passed [json.Valid], and has no space before it.
package rawjson

import (
	"bytes"
	"encoding/json"
	"iter"
)

// Members yields each name of an object, with the text of its value.
// Unlike decoding into a map it does not allocate, and it shows duplicates.
func Members(object []byte) iter.Seq2[[]byte, []byte] {
	return func(yield func(name, value []byte) bool) {
		for rest := skipPunctuation(object[1:]); rest[0] != '}'; {
			var name, value []byte
			name, rest = cutValue(rest)
			value, rest = cutValue(rest)
			if !yield(Unquote(name), value) {
				return
			}
		}
	}
}

// Member returns the text of an object's last value with a name, or nil.
func Member(object []byte, name string) (value []byte) {
	for n, v := range Members(object) {
		if string(n) == name {
			value = v
		}
	}
	return value
}

// Element returns the text of an array's value at an index, or nil.
func Element(array []byte, index int) []byte {
	for i, rest := 0, skipPunctuation(array[1:]); rest[0] != ']'; i++ {
		var value []byte
		if value, rest = cutValue(rest); i == index {
			return value
		}
	}
	return nil
}

// Unquote returns the text of a string.
func Unquote(quoted []byte) []byte {
	if bytes.IndexByte(quoted, '\\') < 0 {
		return quoted[1 : len(quoted)-1]
	}
	var s string
	_ = json.Unmarshal(quoted, &s) // valid by contract
	return []byte(s)
}

func cutValue(b []byte) (value, rest []byte) {
	n, _ := new(Extent).Scan(b)
	return b[:n], skipPunctuation(b[n:])
}

func skipPunctuation(b []byte) []byte {
	for b[0] <= ' ' || b[0] == ',' || b[0] == ':' {
		b = b[1:]
	}
	return b
}
