package archive

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"strings"
	"testing"

	"github.com/weir/weir/internal/store"
	"github.com/weir/weir/store/memory"
)

// whole returns a file of some lines, with the first and last that fit them.
func whole(lines string) []byte {
	var file bytes.Buffer
	var counts Counts
	file.WriteString(`{"weir_export":{"format":1,"id":"a"}}` + "\n")
	for text := range strings.Lines(lines) {
		var l line
		if json.Unmarshal([]byte(text), &l) == nil {
			counts.add(&l)
			file.WriteString(strings.TrimRight(text, "\r\n") + "\n")
		}
	}
	sum := sha256.Sum256(file.Bytes())
	_ = json.NewEncoder(&file).Encode(line{End: &end{counts, hex.EncodeToString(sum[:])}}) // numbers and text cannot fail
	return file.Bytes()
}

// What passes the check can be imported, and then exports as a file that passes too.
func FuzzImport(f *testing.F) {
	const job = `"kind":"k","queue":"q","payload":"{}","max_attempts":3,"created_at":"2030-01-01T00:00:00Z"`
	f.Add(`{"queue":{"name":"q","ordered":true,"key_limits":{"rate_count":1,"rate_per":1000000,"rate_burst":1},"keep_count":5}}
{"key":{"queue":"q","key":"a","weight":2,"limits":{"concurrency":-1}}}`)
	f.Add(`{"job":{"id":"1",` + job + `,"state":"ready","unique":"u"}}
{"job":{"id":"2",` + job + `,"state":"scheduled","fresh":true,"unique":"u","run_at":"2031-01-01T00:00:00Z"}}`)
	f.Add(`{"job":{"id":"9",` + job + `,"state":"failed","attempts_spent":3,"finished_at":"2030-01-02T00:00:00Z",` +
		`"history":[{"at":"2030-01-02T00:00:00Z","event":"failed","error":"no"}]}}`)
	f.Add(`{"schedule":{"name":"s","next_at":"2030-01-01T00:00:00Z","record":{"format":1,"cron":"@daily","zone":"UTC","missed":"all",` +
		`"overlap":"allow","job":{"kind":"k","queue":"q","payload":"1","attempts":1},"history":[{"tick":1}]}}}`)
	f.Add("\x1f\x8b\x08")
	f.Fuzz(func(t *testing.T, lines string) {
		ctx, file, quiet := t.Context(), whole(lines), func(int) {}
		_, _ = Check(ctx, strings.NewReader(lines)) // it must only not panic
		counts, err := Check(ctx, bytes.NewReader(file))
		if err != nil {
			return
		}
		s := store.Of(memory.New())
		if _, err := Import(ctx, s, bytes.NewReader(file), quiet); err != nil {
			t.Fatal("import:", err)
		}
		var again bytes.Buffer
		if _, err := Export(ctx, s, &again, quiet); err != nil {
			t.Fatal("export:", err)
		}
		if got, err := Check(ctx, &again); err != nil || got.Jobs != counts.Jobs {
			t.Fatalf("of %d jobs the export has %d, and %v", counts.Jobs, got.Jobs, err)
		}
	})
}
