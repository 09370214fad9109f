package command

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/weir/weir/internal/exactjson"
)

// A MismatchError means that the command line does not match the fields of a payload.
// A single payload cannot show whether the job is malformed or the command is mistyped.
type MismatchError struct{ reason string }

func (e *MismatchError) Error() string { return e.reason }

func mismatchf(format string, args ...any) error {
	return &MismatchError{fmt.Sprintf(format, args...)}
}

// fields are the top-level fields of a payload. A name that is repeated has several values.
type fields map[string][]json.RawMessage

// parseFields returns nil if the payload is not a JSON object.
func parseFields(payload []byte) fields {
	decoder := json.NewDecoder(bytes.NewReader(payload))
	opening, _ := decoder.Token()
	if opening != json.Delim('{') || !json.Valid(payload) {
		return nil
	}
	parsed := fields{}
	for decoder.More() {
		// The payload is valid, so neither step can fail.
		token, _ := decoder.Token()
		var value json.RawMessage
		_ = decoder.Decode(&value)

		name := token.(string)
		parsed[name] = append(parsed[name], value)
	}
	return parsed
}

// Placeholders lists the placeholders that a payload could fill, for a message. It returns "" if there are none.
func Placeholders(payload []byte) string { return parseFields(payload).placeholders() }

func (f fields) placeholders() string {
	const most = 30
	var list []string
	for i, name := range slices.Sorted(maps.Keys(f)) {
		if i == most {
			list = append(list, "...")
			break
		}
		list = append(list, fmt.Sprintf("{{%.60s}}", name))
	}
	return strings.Join(list, ", ")
}

// matching returns the names of the fields that a placeholder's name could mean.
func (f fields) matching(name string) (names []string) {
	if f[name] != nil {
		return []string{name}
	}
	for other := range f {
		if strings.EqualFold(strings.TrimSpace(other), name) {
			names = append(names, other)
		}
	}
	slices.Sort(names)
	return names
}

// check returns a [*MismatchError] unless the name means one field.
func (f fields) check(name string) error {
	names := f.matching(name)
	switch {
	case len(f) == 0:
		return mismatchf("cannot fill {{%s}}: the payload has no fields", name)
	case len(names) == 0:
		return mismatchf("cannot fill {{%s}}: the payload has no such field, only %s; a literal {{ is written {{{{",
			name, f.placeholders())
	case len(names) > 1:
		return mismatchf("cannot fill {{%s}}: it could be any of the fields %.60q; spell one exactly", name, names)
	}
	return nil
}

// text returns a field's value as it goes into an argument. The name must have passed check.
func (f fields) text(name string) (string, error) {
	values := f[f.matching(name)[0]]
	value := values[0]
	if slices.ContainsFunc(values, func(other json.RawMessage) bool { return !bytes.Equal(other, value) }) {
		return "", errors.New("the payload has that field more than once, with different values")
	}
	return argumentText(value)
}

// argumentText returns a JSON value as it goes into an argument.
func argumentText(value json.RawMessage) (string, error) {
	text, isText := exactjson.ParseText(value)
	switch {
	case isText && hasNUL(text):
		return "", errors.New("the value holds a NUL character, which an argument cannot carry; " +
			"have the command read the payload, with --stdin")
	case isText:
		return text, nil
	case value[0] == '"':
		return "", errors.New("the string has a lone surrogate or bytes that are not UTF-8, " +
			`so it stands for no exact bytes; write such a value as {"$base64":"..."}`)
	case string(value) == "null":
		return "", errors.New("the value is null")
	}
	return string(value), nil
}
