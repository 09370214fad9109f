//go:build unix

package release

import (
	"crypto/sha256"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weir/weir/internal/store"
	"github.com/weir/weir/internal/testing/compat"
	"github.com/weir/weir/internal/testing/storetest/live"
)

// fill has a build fill the store, and returns its worker, which is running a job.
func (s *site) fill(b build) *process {
	s.Helper()
	filler := s.start(b, "fill")
	live.Await(s.T, "the store is filled", func() bool { return filler.stdout.String() != "" || !filler.running() })
	if !filler.running() {
		s.Fatal(&filler.stderr)
	}
	return filler
}

func (s *site) show(b build) map[string]any {
	s.Helper()
	return decode[map[string]any](s.succeeds(s.start(b, "show")))
}

func TestWhatTheReleaseStoredOpensWhole(t *testing.T) {
	t.Parallel()
	old := released(t)
	onEachStore(t, func(s *site) {
		filler := s.fill(old)
		before := compat.SharingTime(s.show(old))
		var states []string
		for line := range strings.Lines(s.weir(old, "ls", "--json")) {
			states = append(states, decode[job](line).State)
		}
		live.Equal(s.T, "the states", slices.Compact(slices.Sorted(slices.Values(states))), slices.Sorted(slices.Values(store.StateNames(store.States))))
		workers := []worker{{"filler", releasedFormat}}
		live.Equal(s.T, "before", s.status(today()), status{"additive", releasedFormat, releasedFormat, workers})

		compat.Contains(s.T, s.show(today()), before)
		live.Equal(s.T, "after", s.status(today()), status{"ready", store.CurrentFormat, releasedFormat, workers})
		live.Equal(s.T, "what the release sees after the migration", compat.SharingTime(s.show(old)), before)
		live.Equal(s.T, "its worker is running", filler.running(), true)

		for name, key := range map[string]string{"kept": "", "waiting": "acme", "running": "initech"} {
			s.weir(today(), "add", "sample", "--queue", "samples", "--key", key, "--unique", name)
		}
		live.Equal(s.T, "the store after duplicates were added", compat.SharingTime(s.show(old)), before)

		filler.kill()
		s.weir(today(), "resume", "samples", "--key", "acme")
		drain := s.startWeir(today(), "work", "samples", "--drain", "-c", "1", "--", "sh", "-c", "{ head -c 9; echo; } >> ran")
		s.fails(drain, "3 succeeded", "failed earlier and will be retried")
		ran := slices.Sorted(strings.Lines(string(must(os.ReadFile(filepath.Join(s.dir, "ran"))))))
		live.Equal(s.T, "the jobs that ran", ran, []string{"\"follows\"\n", "\"is ready\n", "\"large é\n"})
	})
}

func TestTheShellExampleRunsInAStoreOfTheRelease(t *testing.T) {
	t.Parallel()
	old := released(t)
	_, example, _ := strings.Cut(string(must(os.ReadFile(filepath.Join(root, "README.md")))), "## From a shell\n\n```sh\n")
	example, _, _ = strings.Cut(example, "```")
	example = strings.Replace(example, `/src"`, `/src/container"`, 1) // the whole tree would take a minute

	onEachStore(t, func(s *site) {
		s.weir(old, "add", "mail")
		shell := exec.Command("sh", "-ec", fmt.Sprintf("weir() { %q weir \"$@\"; }\n%s", today(), example))
		shell.Env = append(os.Environ(), "WEIR_STORE="+s.url)
		if output, err := shell.CombinedOutput(); err != nil {
			s.Fatalf("%v\n%s", err, output)
		}

		jobs := slices.Collect(strings.Lines(s.weir(today(), "ls", "--queue", "sum", "--json")))
		live.Equal(s.T, "there are jobs", len(jobs) > 3, true)
		for _, line := range jobs {
			sum := decode[struct {
				Payload struct{ Line string }
				Result  string
			}](line)
			live.Equal(s.T, "a result", sum.Result, fmt.Sprintf("%x  %s\n", sha256.Sum256(must(os.ReadFile(sum.Payload.Line))), sum.Payload.Line))
		}
	})
}

// It kills migrations later and later, until one gets through.
func TestAMigrationThatIsKilledLeavesAWholeStore(t *testing.T) {
	t.Parallel()
	old := released(t)
	onEachStore(t, func(s *site) {
		filler := s.fill(old)
		before := compat.SharingTime(s.show(old))
		for wait := 2 * time.Millisecond; s.status(today()).State != "ready"; wait += wait / 3 {
			migration := s.startWeir(today(), "migrate")
			time.Sleep(wait)
			migration.kill()
			live.Equal(s.T, "what the release sees", compat.SharingTime(s.show(old)), before)
		}
		compat.Contains(s.T, s.show(today()), before)
		live.Equal(s.T, "the release's worker is running", filler.running(), true)
	})
}
