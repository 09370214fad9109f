//go:build unix

package cli

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/google/go-cmp/cmp"
)

// gatedFrom3 logs its record and prints it. From the third record on, it first waits for the file "open".
const gatedFrom3 = `echo $1 >> ran; [ $1 -lt 3 ] || until [ -e open ]; do sleep 0.02; done; echo $1`

// startRun starts "weir run" with its standard output in a file. The script gets each record as $1.
func (s site) startRun(output, script string, flags ...string) *process {
	s.Helper()
	file, err := os.Create(filepath.Join(s.dir, output))
	if err != nil {
		s.Fatal(err)
	}
	defer func() { _ = file.Close() }()
	cmd := s.command("weir", slices.Concat([]string{"run"}, flags, []string{"--", "sh", "-c", script, "sh"})...)
	cmd.Stdout = file
	return s.launch(cmd)
}

// feed writes the rest of the process's input.
func (p *process) feed(text string) *process {
	fmt.Fprint(p.stdin, text)
	_ = p.stdin.(io.Closer).Close()
	return p
}

func (s site) untilWords(name string, n int) {
	s.Helper()
	s.until(fmt.Sprintf("%d words in %s", n, name), func() bool { return len(s.words(name)) >= n })
}

func (s site) wantWords(name, want string) {
	s.Helper()
	if diff := cmp.Diff(strings.Fields(want), s.words(name)); diff != "" {
		s.Errorf("%s (-want +got):\n%s", name, diff)
	}
}

func skipIfShort(t *testing.T) {
	if testing.Short() {
		t.Skip("it is for scripts/test --long")
	}
}

func TestRunResumes(t *testing.T) {
	for name, c := range map[string]struct {
		stop    func(*process)
		wantRan string
	}{
		"after kill -9": {(*process).kill, "1 2 3 3 4"},
		"after Ctrl-C": {func(p *process) {
			p.signal(syscall.SIGINT)
			p.says("stopping")
			p.sh("touch open")
			p.exits(1)
			p.says("interrupted: 3 of 4 jobs succeeded")
			p.wantWords("out", "1 2 3")
		}, "1 2 3 4"},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t)
			p := s.startRun("out", gatedFrom3, "-k", "-c", "1").feed("1\n2\n3\n4\n")
			s.untilWords("out", 2)
			s.untilWords("ran", 3)
			c.stop(p)

			s.sh("touch open")
			p = s.startRun("out", gatedFrom3, "-k", "-c", "1").feed("1\n2\n3\n4\n")
			p.exits(0)
			p.says("resuming run")
			s.wantWords("out", "1 2 3 4")
			s.wantWords("ran", c.wantRan)
			if left := s.jobs(); len(left) > 0 {
				t.Errorf("a finished run has left %d jobs", len(left))
			}
		})
	}
}

func TestRunDoesNotRunWhatHasLeftTheInput(t *testing.T) {
	s := newSite(t)
	p := s.startRun("out", gatedFrom3, "-c", "1").feed("3\n4\n5\n")
	s.untilWords("ran", 1)
	p.signal(syscall.SIGKILL) // and nothing reaps it
	s.sh("touch open")
	p = s.startRun("out", gatedFrom3).feed("6\n")
	p.exits(0)
	if runtime.GOOS == "linux" && strings.Contains(p.String(), "waiting") {
		t.Errorf("the run has waited for a dead process: %s", p)
	}
	s.wantWords("ran", "3 6")
	s.wantWords("out", "6")
}

func TestRunStartsBeforeItsInputEnds(t *testing.T) {
	s := newSite(t)
	p := s.startRun("out", "echo $1")
	fmt.Fprint(p.stdin, "1\n")
	s.untilWords("out", 1)
	p.feed("2\n").exits(0)
	s.wantWords("out", "1 2")
}

func TestRunPassesOddNamesExactly(t *testing.T) {
	s := newSite(t)
	names := "a b\x00line\nbreak\x00-rf\x00caf\xe9\x00$(touch x);'\"\x00{}\x00{{line}}\x00 \x00"
	s.startRun("out", `printf '%s\0' "$1"`, "-0", "-k").feed(names).exits(0)
	if got := s.sh("cat out"); got != names {
		t.Errorf("got %q, want %q", got, names)
	}
}

func TestRunIsJoined(t *testing.T) {
	s := newSite(t)
	// The owner's one slot is held by the first job, until the other process has run the rest.
	const script = `if [ $1 = 1 ]; then ` + gated + `; else seq $1; seq $1 >&2; [ $1 != 2 ] || exit 1; touch open; fi`
	owner := s.startRun("out", script, "--name", "n", "-k", "-c", "1").feed("1\n2\n30000\n")
	s.untilWords("pids", 1)

	s.startRun("none", "echo", "--join", "n").exits(2)
	joined := s.startRun("none", script, "--join", "n", "-c", "1")
	owner.exits(1)
	joined.exits(0)
	joined.says("left run n: 1 succeeded, 1 failed")
	owner.says("\n29999\n30000\nfailed: line 2: 2: exit status 1")
	s.sh("{ seq 2; seq 30000; } | cmp - out")
}

func TestRunIsJoinedByAWorker(t *testing.T) {
	s := newSite(t)
	owner := s.startRun("out", gatedFrom3, "--name", "n", "-k", "-c", "1").feed("3\n4\n")
	s.untilWords("ran", 1)
	s.start("work", "n", "--", "sh", "-c", "echo worker $1; touch taken", "sh", "{{line}}")
	s.sh("until [ -e taken ]; do sleep 0.02; done; touch open")
	owner.exits(0)
	s.wantWords("out", "3 worker 4")
}

func TestTheSameRunTwiceAtOnce(t *testing.T) {
	skipIfShort(t)
	s := newSite(t)
	first := s.startRun("first", gatedFrom3).feed("3\n")
	named := s.startRun("named", gatedFrom3, "--name", "n").feed("4\n")
	s.untilWords("ran", 2)

	s.startRun("second", gatedFrom3).feed("1\n").exits(0)
	refused := s.startRun("refused", gatedFrom3, "--name", "n").feed("2\n")
	refused.exits(1)
	refused.says("it is in progress")

	s.sh("touch open")
	first.exits(0)
	named.exits(0)
	s.wantWords("first", "3")
	s.wantWords("second", "1")
	s.wantWords("named", "4")
}

func TestRunEndsWithItsReader(t *testing.T) {
	skipIfShort(t)
	s := newSite(t)
	got := s.sh("yes | { weir run -- echo 2> err || echo $? > status; } | head -2")
	if got != "y\ny\n" || !strings.Contains(s.sh("cat err"), "standard output is closed") {
		t.Errorf("got %q and %q", got, s.sh("cat err"))
	}
	s.wantWords("status", "1")
	if waiting := s.sh("weir ls --state ready --json"); waiting != "" {
		t.Errorf("jobs are left waiting: %s", waiting)
	}
}

func TestRunKeepsHugeOutputAndGivesItsSpaceBack(t *testing.T) {
	skipIfShort(t)
	s := newSite(t)
	s.sh(`
		unset WEIR_STORE XDG_CACHE_HOME
		export HOME="$PWD/a home"
		head -c 20000000 /dev/urandom > 1
		head -c 524288 /dev/urandom > 2
		if seq 3 | weir run -k -- cat > out; then exit 1; fi
		cat 1 2 | cmp - out
		echo last > 3
		cat 1 2 3 > want
		rm 1 2
		seq 3 | weir run -k -- cat | cmp - want
		[ $(du -sk "$HOME" | cut -f1) -lt 2000 ]`)
}

func TestRunOnTerminal(t *testing.T) {
	s := newSite(t)
	s.sh("seq 3 > in")
	p := s.startOnTerminal("run", "--from", "in", "-c", "1", "--", "sh", "-c", gatedFrom3, "sh")
	p.says("2 of 3, ")
	p.says(" left")
	s.sh("touch open")
	p.says(" \r3\r\n")
	p.exits(0)
}
