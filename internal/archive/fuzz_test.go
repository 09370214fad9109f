package archive

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"strings"
	"testing"

	"github.com/weir/weir/internal/store"
	"github.com/weir/weir/store/memory"
)

// fileOf wraps lines in a header and a matching end line.
func fileOf(lines string) []byte {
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
	_ = json.NewEncoder(&file).Encode(line{End: &end{Counts: counts, SHA256: hex.EncodeToString(sum[:])}}) // numbers and text cannot fail
	return file.Bytes()
}

// A file that passes the check is imported as planned, and the store then exports a file that passes too.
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
	for _, lines := range flowSamples {
		f.Add(lines)
	}
	f.Add("\x1f\x8b\x08")
	f.Fuzz(func(t *testing.T, lines string) {
		ctx := t.Context()
		file := fileOf(lines)
		quiet := func(int) {}
		_, _ = Check(ctx, strings.NewReader(lines)) // it must only not panic
		counts, err := Check(ctx, bytes.NewReader(file))
		if err != nil {
			return
		}
		s := store.Of(memory.New())
		plan, err := Prepare(ctx, s, bytes.NewReader(file), nil)
		if errors.Is(err, errCycle) {
			return
		}
		if err != nil {
			t.Fatal("prepare:", err)
		}
		done, err := plan.Import(ctx, bytes.NewReader(file), quiet)
		if err != nil {
			t.Fatal("import:", err)
		}
		if done.Added.Jobs != plan.Expected.Added.Jobs || done.Cancelled != plan.Expected.Cancelled {
			t.Errorf("the import did %+v, and its plan said %+v", done, plan.Expected)
		}
		wantUniqueNames(t, s)

		var again bytes.Buffer
		if _, err := Export(ctx, s, &again, quiet); err != nil {
			t.Fatal("export:", err)
		}
		if got, err := Check(ctx, bytes.NewReader(again.Bytes())); err != nil || got.Jobs != counts.Jobs {
			t.Fatalf("of %d jobs the export has %d, and %v", counts.Jobs, got.Jobs, err)
		}
		_, err = Prepare(ctx, s, &again, nil)
		if overlap, _ := errors.AsType[*OverlapError](err); counts.Jobs > 0 && (overlap == nil || overlap.Jobs != counts.Jobs) {
			t.Errorf("importing the store's own %d jobs: %v", counts.Jobs, err)
		}
	})
}

func wantUniqueNames(t *testing.T, s store.Store) {
	taken := map[store.Identity]bool{}
	for jobs, err := range store.Pages(t.Context(), s, store.Filter{States: []store.State{store.Scheduled, store.Ready}}) {
		if err != nil {
			t.Fatal(err)
		}
		for _, j := range jobs {
			name := j.Unique.Identity(&j.Body)
			if j.Unique.Name != "" && taken[name] {
				t.Errorf("two unfinished jobs have the name %v", name)
			}
			taken[name] = true
		}
	}
}

func TestAFileThatIsCutAnywhereIsRefused(t *testing.T) {
	file := bytes.TrimSpace(fileOf(`{"queue":{"name":"q","paused":true}}`))
	for size := range len(file) {
		if _, err := Check(t.Context(), bytes.NewReader(file[:size])); err == nil {
			t.Errorf("the first %d of %d bytes pass as whole", size, len(file))
		}
	}
}
