package cli

import (
	"strings"
	"testing"
)

func TestAbridge(t *testing.T) {
	for s, want := range map[string]string{
		"fits exactly":                       "fits exactly",
		"/usr/local/go/src/cmp.go":           "/usr/…mp.go",
		"日本語のとても長い名前です":                      "日本…前です",
		"a\x1b\n\xff":                        `a\x1b\n\xff`,
		"\u202eabc":                          `\u202eabc`,
		"👩\u200d💻":                           "👩\u200d💻",
		"a" + strings.Repeat("é", 1e6) + "z": "aéééé…ééééz",
	} {
		if got := abridge(s, 12); got != want {
			t.Errorf("abridge(%.20q) = %q, want %q", s, got, want)
		}
	}
}
