package weir

import (
	"bytes"
	"encoding/json"

	"github.com/weir/weir/internal/valid"
)

// encode returns v as JSON. A [json.RawMessage] is checked and kept byte for byte.
func encode(field string, v any) ([]byte, error) {
	raw, isRaw := v.(json.RawMessage)
	switch {
	case !isRaw:
		data, err := marshal(v)
		if err != nil {
			return nil, valid.Errorf(field, "%v", err)
		}
		return data, nil
	case raw == nil:
		return []byte("null"), nil
	}
	return bytes.Clone(raw), valid.JSON(field, raw)
}

// decode is the inverse of encode.
func decode(data []byte, v any) error {
	if raw, ok := v.(*json.RawMessage); ok {
		*raw = data
		return nil
	}
	return json.Unmarshal(data, v)
}

// decodeMeta reads metadata, which only Meta has written.
func decodeMeta(data []byte) map[string]string {
	if data == nil {
		return nil
	}
	var meta map[string]string
	_ = json.Unmarshal(data, &meta)
	return meta
}

// marshal is [json.Marshal], but leaves <, > and & readable.
func marshal(v any) ([]byte, error) {
	var buf bytes.Buffer
	enc := json.NewEncoder(&buf)
	enc.SetEscapeHTML(false)
	if err := enc.Encode(v); err != nil {
		return nil, err
	}
	return bytes.TrimSuffix(buf.Bytes(), []byte("\n")), nil
}

// orNull makes a zero value show as null.
func orNull[T comparable](v T) *T {
	var zero T
	if v == zero {
		return nil
	}
	return &v
}
