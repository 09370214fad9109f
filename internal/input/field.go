package input

import (
	"bytes"
	"encoding/json"
	"fmt"
	"iter"
	"strings"
)

// field returns the string or number in the named top-level field of a payload,
// which must be valid JSON. No name gives no value.
func field(payload []byte, name string) (string, error) {
	if name == "" {
		return "", nil
	}
	if payload[0] != '{' {
		return "", fmt.Errorf("the record %.40s is not an object, so it has no field %q", payload, name)
	}
	m := match{want: name}
	var value []byte
	for n, v := range Members(payload) {
		if m.offer(n) {
			value = v
		}
	}
	if m.count != 1 {
		var names []string
		for n := range Members(payload) {
			names = append(names, string(n))
		}
		return "", m.failure(names)
	}
	switch c := value[0]; {
	case c == '"':
		return string(Unquote(value)), nil
	case c == '-' || '0' <= c && c <= '9':
		return string(value), nil
	}
	return "", fmt.Errorf("field %q holds %.40s; it must hold a string or a number", name, value)
}

// requireFields fails if [field] would, for one of wanted, with every object that has these names.
func requireFields(names []string, wanted ...string) error {
	for _, name := range wanted {
		m := match{want: name}
		for _, n := range names {
			m.offer([]byte(n))
		}
		if name != "" && m.count != 1 {
			return m.failure(names)
		}
	}
	return nil
}

// A match picks the name that the user means: the exact one, or else the one
// that differs only in letter case or the space around it.
type match struct {
	want  string
	exact bool
	count int // of the best candidates; the match succeeds if there is one
}

// offer reports whether name is among the best candidates so far.
func (m *match) offer(name []byte) bool {
	switch {
	case string(name) == m.want && !m.exact:
		m.exact, m.count = true, 1
	case string(name) == m.want, !m.exact && m.resembles(string(name)):
		m.count++
	default:
		return false
	}
	return true
}

func (m *match) resembles(name string) bool {
	return strings.EqualFold(strings.TrimSpace(name), strings.TrimSpace(m.want))
}

// failure explains why none of the names offered was picked.
func (m *match) failure(names []string) error {
	switch {
	case m.count == 0:
		return fmt.Errorf("there is no field %q; the fields are: %s", m.want, list(names))
	case m.exact:
		return fmt.Errorf("field %q appears %d times; keep one", m.want, m.count)
	}
	var similar []string
	for _, name := range names {
		if m.resembles(name) {
			similar = append(similar, name)
		}
	}
	return fmt.Errorf("field %q could be any of %s; spell one exactly", m.want, list(similar))
}

// list quotes names for a message, leaving out the empty ones.
func list(names []string) string {
	const most = 30
	var quoted []string
	for _, name := range names {
		if len(quoted) == most {
			quoted = append(quoted, "...")
			break
		}
		if name != "" {
			quoted = append(quoted, fmt.Sprintf("%.60q", name))
		}
	}
	if len(quoted) == 0 {
		return "(none)"
	}
	return strings.Join(quoted, ", ")
}

// Members yields each name of a valid JSON object, with the text of its value.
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

func cutValue(b []byte) (value, rest []byte) {
	n, _ := new(extent).scan(b)
	return b[:n], skipPunctuation(b[n:])
}

func skipPunctuation(b []byte) []byte {
	for b[0] <= ' ' || b[0] == ',' || b[0] == ':' {
		b = b[1:]
	}
	return b
}

// Unquote returns the text of a valid JSON string.
func Unquote(quoted []byte) []byte {
	if bytes.IndexByte(quoted, '\\') < 0 {
		return quoted[1 : len(quoted)-1]
	}
	var s string
	_ = json.Unmarshal(quoted, &s) // valid by contract
	return []byte(s)
}
