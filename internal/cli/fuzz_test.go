package cli

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/server"
	"github.com/weir/weir/store/memory"
)

// A duration means what it does in Go, and what is printed can be typed.
func FuzzDuration(f *testing.F) {
	for _, s := range []string{"0", "1d12h30m", ".5d", "-1d", "1.2.3d", "1h.5d", "106751.99d", "1µs"} {
		f.Add(s)
	}
	f.Fuzz(func(t *testing.T, s string) {
		d, err := parseDuration(s)
		if want, goErr := time.ParseDuration(s); goErr == nil && want >= 0 && (err != nil || d != want) {
			t.Fatalf("got %v and %v, want %v", d, err, want)
		}
		if err != nil {
			return
		}
		if hours, err := time.ParseDuration(strings.ReplaceAll(s, "d", "h")); err != nil || d < hours {
			t.Errorf("got %v, but with hours for days %v and %v", d, hours, err)
		}
	})
}

// A rate that the library takes is printed in a form that means the same.
func FuzzRate(f *testing.F) {
	for _, s := range []string{"10/s", "500/15m", "1/1.5d", "3/hour", "none", "1/0s", "7/1h1s"} {
		f.Add(s)
	}
	f.Fuzz(func(t *testing.T, s string) {
		r, err := parseRate(s)
		if err != nil || r.Count < 0 || weir.New(memory.New(), nil).SetQueue(t.Context(), "q", weir.QueueSettings{Rate: r}) != nil {
			return
		}
		if again, err := parseRate(r.String()); err != nil || again != r {
			t.Errorf("%#v is printed as %v, which is %#v and %v", r, r, again, err)
		}
	})
}

// No error gives away a secret, wherever in the file that is.
func FuzzTokens(f *testing.F) {
	const secret = "s3cret-0123456789abcdef"
	f.Add("", " admin\n# comment\n")
	f.Add("\xEF\xBB\xBFanother-0123456789 read,work a b\r\n", " enqueue,root")
	f.Add("admin ", "")
	path := filepath.Join(f.TempDir(), "tokens")
	f.Fuzz(func(t *testing.T, before, after string) {
		if err := os.WriteFile(path, []byte(before+secret+after), 0o600); err != nil {
			t.Fatal(err)
		}
		tokens, err := readTokens(path)
		if err == nil && len(tokens) == 0 {
			t.Fatal("the server would have no tokens")
		}
		if err == nil {
			_, err = server.New(memory.New(), &server.Config{Tokens: tokens})
		}
		if err != nil && strings.Contains(err.Error(), secret) {
			t.Error(err)
		}
	})
}
