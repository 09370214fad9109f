package input

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"strings"
	"unicode"

	"golang.org/x/text/unicode/norm"
)

// identify sets a record's key, unique name and sequence from the entry. A field that is not named gives "".
func (e entry) identify(record *Record, opts *Options) error {
	if !opts.namesFields() {
		return nil
	}
	fields, err := e.fields()
	if err != nil {
		return err
	}
	key, keyErr := fields.text(opts.KeyField)
	unique, uniqueErr := fields.text(opts.UniqueField)
	sequence, sequenceErr := fields.text(opts.SequenceField)

	// Keys that look the same are one tenant, and such sequences are one sequence. A unique name stays
	// exact, since two files can differ in just this way, and one of their jobs would be dropped.
	record.Key = norm.NFC.String(trimInvisible(key))
	record.Sequence = norm.NFC.String(trimInvisible(sequence))
	record.Unique = unique
	return cmp.Or(keyErr, uniqueErr, sequenceErr)
}

func trimInvisible(text string) string {
	return strings.TrimFunc(text, func(r rune) bool {
		return unicode.IsSpace(r) || r == '\u200B' || r == '\uFEFF'
	})
}

// fields are the top-level fields of an entry, in order.
type fields struct {
	names  []string
	cells  []string          // the values of a row
	values []json.RawMessage // or those of a JSON object
}

func (e entry) fields() (fields, error) {
	if e.columns != nil {
		return fields{names: e.columns.names, cells: e.cells}, nil
	}
	if e.value[0] != '{' {
		return fields{}, fmt.Errorf("the record %.40s is not an object, so it has no fields", e.value)
	}

	// Decoding into a map would hide a name that appears twice.
	var f fields
	decoder := json.NewDecoder(bytes.NewReader(e.value))
	if _, err := decoder.Token(); err != nil {
		return fields{}, err
	}
	for decoder.More() {
		name, err := decoder.Token()
		if err != nil {
			return fields{}, err
		}
		var value json.RawMessage
		if err := decoder.Decode(&value); err != nil {
			return fields{}, err
		}
		f.names = append(f.names, name.(string))
		f.values = append(f.values, value)
	}
	return f, nil
}

// text returns the string or number in a field, which must not be blank. No name gives no value.
func (f fields) text(name string) (string, error) {
	if name == "" {
		return "", nil
	}
	i, err := findField(f.names, name)
	if err != nil {
		return "", err
	}

	var text string
	switch {
	case f.cells != nil:
		text = f.cells[i]
	case f.values[i][0] == '"':
		if err := json.Unmarshal(f.values[i], &text); err != nil {
			return "", err
		}
	case strings.IndexByte("-0123456789", f.values[i][0]) >= 0:
		text = string(f.values[i])
	default:
		return "", fmt.Errorf("field %q holds %.40s; it must hold a string or a number", name, f.values[i])
	}
	if trimInvisible(text) == "" {
		return "", fmt.Errorf("field %q is blank", name)
	}
	return text, nil
}

// requireFields fails unless the names include the fields that the user has asked for.
func requireFields(names []string, opts Options) error {
	for _, wanted := range []string{opts.KeyField, opts.UniqueField, opts.SequenceField} {
		if wanted == "" {
			continue
		}
		if _, err := findField(names, wanted); err != nil {
			return err
		}
	}
	return nil
}

// findField returns the index of the name that the user means: the exact one, or
// else the one that differs only in letter case or the space around it.
func findField(names []string, wanted string) (int, error) {
	var exact, similar []int
	for i, name := range names {
		switch {
		case name == wanted:
			exact = append(exact, i)
		case strings.EqualFold(strings.TrimSpace(name), strings.TrimSpace(wanted)):
			similar = append(similar, i)
		}
	}

	switch {
	case len(exact) == 1:
		return exact[0], nil
	case len(exact) > 1:
		return 0, fmt.Errorf("field %q appears %d times; keep one", wanted, len(exact))
	case len(similar) == 1:
		return similar[0], nil
	case len(similar) == 0:
		return 0, fmt.Errorf("there is no field %q; the fields are: %s", wanted, list(names))
	}
	var candidates []string
	for _, i := range similar {
		candidates = append(candidates, names[i])
	}
	return 0, fmt.Errorf("field %q could be any of %s; spell one exactly", wanted, list(candidates))
}
