package input

import (
	"fmt"
	"strings"

	"github.com/weir/weir/internal/rawjson"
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
	for n, v := range rawjson.Members(payload) {
		if m.offer(n) {
			value = v
		}
	}
	if m.count != 1 {
		var names []string
		for n := range rawjson.Members(payload) {
			names = append(names, string(n))
		}
		return "", m.failure(names)
	}
	switch c := value[0]; {
	case c == '"':
		return string(rawjson.Unquote(value)), nil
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
