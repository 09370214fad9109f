package relay

import (
	"cmp"
	"encoding/json"
	"strings"

	"github.com/weir/weir/internal/exactjson"
	"github.com/weir/weir/internal/store/valid"
)

// A value is JSON that belongs to the application, such as a payload or a result. Under a lease with
// [NewLease.Text] it travels as a string of its text. The parser that reads a message then cannot
// round its numbers, and a value that is not JSON cannot make the whole message unreadable.

// escaper has all that valid JSON can contain, and a string cannot.
var escaper = strings.NewReplacer(`"`, `\"`, `\`, `\\`, "\n", `\n`, "\r", `\r`, "\t", `\t`)

// writeValue returns a value in the form that the worker reads, or nil if there is none.
func (l *lease) writeValue(value []byte) json.RawMessage {
	switch {
	case len(value) == 0:
		return nil
	case l.Text:
		return json.RawMessage(`"` + escaper.Replace(string(value)) + `"`)
	default:
		return value
	}
}

// readValue is the reverse of writeValue. It treats null as a missing field, because many languages write one that way.
func (l *lease) readValue(field string, sent json.RawMessage) ([]byte, error) {
	if sent == nil || string(sent) == "null" {
		return nil, nil
	}
	if !l.Text {
		return sent, nil
	}
	text, isText := exactjson.ParseText(sent)
	if !isText || sent[0] != '"' || text == "" {
		return nil, valid.Errorf(field, "under this lease it must be a string that has JSON, in valid Unicode")
	}
	return []byte(text), nil
}

// readOutput is readValue for a result or a checkpoint, which it checks.
func (l *lease) readOutput(field string, sent json.RawMessage) ([]byte, error) {
	value, err := l.readValue(field, sent)
	if err != nil {
		return nil, err
	}
	return value, cmp.Or(valid.NewOutput(field, value), valid.NoLookalike(field, value))
}
