package manifest

import (
	"encoding/json"
	"strings"
	"unicode"

	"go.yaml.in/yaml/v4"

	"github.com/weir/weir/internal/exactjson"
)

// appendJSON appends a value as JSON. It keeps the order of fields and the digits of numbers,
// which decoding into Go's maps and floats would not.
func (f *File) appendJSON(b []byte, node *yaml.Node, what string) []byte {
	switch node.Kind {
	case yaml.MappingNode:
		b = append(b, '{')
		for i, p := range f.pairs(node, what) {
			if i > 0 {
				b = append(b, ',')
			}
			b = append(appendJSONString(b, p.name), ':')
			b = f.appendJSON(b, p.value, what)
		}
		return append(b, '}')
	case yaml.SequenceNode:
		b = append(b, '[')
		for i, item := range items(node) {
			if i > 0 {
				b = append(b, ',')
			}
			b = f.appendJSON(b, item, what)
		}
		return append(b, ']')
	default:
		return f.appendJSONScalar(b, node, what)
	}
}

func (f *File) appendJSONScalar(b []byte, node *yaml.Node, what string) []byte {
	text, _ := f.scalar(node, what)
	switch tag := node.ShortTag(); {
	case node.Style != 0:
		return appendJSONString(b, text)
	case tag == "!!null":
		return append(b, "null"...)
	case tag == "!!bool":
		return append(b, strings.ToLower(text)...)
	case json.Valid([]byte(text)): // Without quotes or brackets, it can only be a number.
		return append(b, text...)
	case tag == "!!int" || tag == "!!float":
		f.Refuse(node.Line, "%s has %.40s, which is not a number in JSON; write it plainly, or in quotes", what, text)
		return b
	default:
		return appendJSONString(b, text)
	}
}

func appendJSONString(b []byte, text string) []byte {
	encoded, _ := exactjson.Marshal(text) // The YAML library returns only valid UTF-8.
	return append(b, encoded...)
}

// payloadField returns the field for a stored payload. Most JSON is also YAML that gives the same bytes again.
// The rest, such as JSON with spaces or unusual escapes, is written as a string.
func payloadField(payload string) Field {
	var f File
	root := f.load("payload: " + payload)
	isPrintable := !strings.ContainsFunc(payload, func(r rune) bool { return !unicode.IsPrint(r) })
	if root != nil && isPrintable && string(f.appendJSON(nil, root.Content[1], "")) == payload && f.Err() == nil {
		return Field{Name: "payload", Text: payload}
	}
	return Field{Name: "payload-json", Text: payload}
}
