package rawjson

import (
	"bytes"
	"encoding/json"
	"testing"
)

// Values are found where package json finds them.
func FuzzPick(f *testing.F) {
	for _, seed := range []string{`[]`, `{ }`, `[ 1 ,"]\\",[[]],{"a":"}"},null,-1e3]`, `{"a":1,"\u0061" : [2] ,"b\"":true}`} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		text = bytes.ToValidUTF8(bytes.TrimSpace(text), nil)
		var elements []json.RawMessage
		if json.Unmarshal(text, &elements) == nil && text[0] == '[' {
			for i, want := range append(elements, nil) {
				if got := Element(text, i); !bytes.Equal(got, want) {
					t.Errorf("element %d is %s, want %s", i, got, want)
				}
			}
		}
		var members map[string]json.RawMessage
		if json.Unmarshal(text, &members) == nil && text[0] == '{' {
			for name, want := range members {
				if got := Member(text, name); !bytes.Equal(got, want) {
					t.Errorf("member %q is %s, want %s", name, got, want)
				}
			}
		}
	})
}
