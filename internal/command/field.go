package command

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// fields are the top-level fields of a payload, decoded at the first lookup.
type fields struct {
	payload []byte
	decoded map[string]json.RawMessage
}

// lookup returns a field's value as it goes into an argument.
func (f *fields) lookup(name string) (string, error) {
	if f.decoded == nil && (json.Unmarshal(f.payload, &f.decoded) != nil || f.decoded == nil) {
		return "", fmt.Errorf("the payload %#.40q is not a JSON object; have the command read it from its standard input", f.payload)
	}
	raw, err := f.find(name)
	if err != nil || raw[0] != '"' {
		return string(raw), err
	}
	var value string
	if err := json.Unmarshal(raw, &value); err != nil {
		return "", err
	}
	if hasNUL(value) {
		return "", errors.New("the value holds a NUL character, which an argument cannot carry; have the command read it from its standard input")
	}
	return value, nil
}

func (f *fields) find(name string) (json.RawMessage, error) {
	if raw, ok := f.decoded[name]; ok {
		return raw, nil
	}
	names := slices.Sorted(maps.Keys(f.decoded))
	similar := slices.DeleteFunc(slices.Clone(names), func(n string) bool {
		return !strings.EqualFold(strings.TrimSpace(n), name)
	})
	switch {
	case len(names) == 0:
		return nil, errors.New("the payload has no such field, as it is empty; add the job with the field, or write {{{{ for a literal {{")
	case len(similar) == 0:
		const most = 30
		return nil, fmt.Errorf("the payload has no such field, only %.60q; use one of those, or write {{{{ for a literal {{", names[:min(len(names), most)])
	case len(similar) == 1:
		return f.decoded[similar[0]], nil
	}
	return nil, fmt.Errorf("it could be any of the fields %q; spell one exactly", similar)
}
