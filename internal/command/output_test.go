package command

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestHead(t *testing.T) {
	for limit, want := range map[int]Output{
		0: {[]byte(""), true},
		1: {[]byte("a"), true},
		4: {[]byte("a"), true},
		5: {[]byte("a😀"), true},
		6: {[]byte("a😀b"), false},
	} {
		h := head{limit: limit}
		for _, piece := range []string{"a", "", "😀b"} {
			_, _ = h.Write([]byte(piece))
		}
		if diff := cmp.Diff(want, h.output()); diff != "" {
			t.Errorf("limit %d (-want +got):\n%s", limit, diff)
		}
	}
}

func TestTail(t *testing.T) {
	for in, want := range map[string]string{
		"\ta\x00\xFFb\n":                    "a??b",
		strings.Repeat("é", tailSize) + "z": "..." + strings.Repeat("é", tailSize/2-1) + "z",
	} {
		var kept tail
		_, _ = kept.Write([]byte(in))
		if diff := cmp.Diff(want, kept.String()); diff != "" {
			t.Errorf("tail (-want +got):\n%s", diff)
		}
	}
}
