package cli

import (
	"encoding/json"
	"strings"
	"testing"
)

func TestEncodeTextCutsBetweenCharacters(t *testing.T) {
	const text = "a\x00é\"\\u<😀\n\u2028\xff"
	whole, _ := encodeText([]byte(text), 100)
	for limit := len(`""`); limit <= len(whole); limit++ {
		encoded, cut := encodeText([]byte(text), limit)
		var got string
		if err := json.Unmarshal(encoded, &got); err != nil {
			t.Fatalf("limit %d: %s: %v", limit, encoded, err)
		}
		if spare := limit - len(encoded); spare < 0 || spare >= len(`\u0000`) {
			t.Errorf("limit %d: %s has %d bytes", limit, encoded, len(encoded))
		}
		if !strings.HasPrefix(strings.ToValidUTF8(text, "\uFFFD"), got) || cut != (limit < len(whole)) {
			t.Errorf("limit %d: got %q, cut %v", limit, got, cut)
		}
	}
}
