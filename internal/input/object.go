package input

import (
	"bytes"
	"encoding/json"
)

// An object encodes JSON objects of strings, all with the same names in the
// same order.
type object struct {
	names [][]byte // as JSON; nil for a value to leave out
	buf   bytes.Buffer
	enc   *json.Encoder
}

// newObject returns an encoder for the given names. An empty name leaves its value out.
func newObject(names []string) *object {
	o := &object{names: make([][]byte, len(names))}
	o.enc = json.NewEncoder(&o.buf)
	o.enc.SetEscapeHTML(false)
	for i, name := range names {
		if name != "" {
			o.buf.Reset()
			o.writeString(&name)
			o.names[i] = bytes.Clone(o.buf.Bytes())
		}
	}
	return o
}

// encode pairs the names with values. The result is valid until the next call.
func (o *object) encode(values []string) []byte {
	o.buf.Reset()
	o.buf.WriteByte('{')
	for i, name := range o.names {
		if name == nil {
			continue
		}
		if o.buf.Len() > 1 {
			o.buf.WriteByte(',')
		}
		o.buf.Write(name)
		o.buf.WriteByte(':')
		o.writeString(&values[i])
	}
	o.buf.WriteByte('}')
	return o.buf.Bytes()
}

// writeString takes a pointer to spare an allocation for each value.
func (o *object) writeString(s *string) {
	_ = o.enc.Encode(s)             // a string always encodes, and a buffer takes it
	o.buf.Truncate(o.buf.Len() - 1) // Encode adds a newline
}
