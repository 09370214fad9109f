//go:build unix

package cli

import (
	"fmt"
	"strings"
	"testing"
)

const ctrlC, ctrlD = "\x03", "\x04"

func TestDrainOnTerminal(t *testing.T) {
	s := newSite(t)
	s.sh("weir add q; weir add q")
	p := s.startOnTerminal("work", "q", "-c", "1", "--drain", "--", "sh", "-c", "[ $WEIR_JOB_ID = 1 ] && exit; "+gated)
	p.says("50% |██████████ ")
	s.until("the second command", func() bool { return len(s.words("pids")) > 0 })

	// The key signals the terminal's whole foreground group, which commands are not in.
	fmt.Fprint(p.stdin, ctrlC)
	p.says(" \rstopping")
	s.sh("touch open")
	p.says(": 2 succeeded\r\n")
	p.exits(1)
}

func TestGroupWaitOnTerminal(t *testing.T) {
	s := newSite(t)
	s.sh("weir add q --group g; weir add q --group g; weir group close g; weir cancel 1")
	p := s.startOnTerminal("group", "wait", "g")
	p.says("50% |██████████ ")
	p.says("1 ready, 1 cancelled")
	fmt.Fprint(p.stdin, ctrlC)
	p.says(`interrupted, and group "g" is not done`)
	p.exits(1)
}

func TestNoBarOffTerminal(t *testing.T) {
	s := newSite(t)
	if out := s.sh("weir add q; weir work q --drain -- sleep 0.3 2>&1"); strings.Contains(out, "\r") {
		t.Errorf("the output has a status line: %q", out)
	}
}

func TestAddFromOnTerminal(t *testing.T) {
	s := newSite(t)
	p := s.startOnTerminal("add", "q", "--from", "-", "--format", "lines")
	fmt.Fprint(p.stdin, "a line\n")
	p.says("1 job added")
	fmt.Fprint(p.stdin, ctrlD)
	p.says(`added 1 job to queue "q"`)
	p.exits(0)
	if strings.Contains(p.String(), "1\r\n") {
		t.Errorf("the id was printed: %q", p)
	}
}

func TestResultIsEscapedOnTerminal(t *testing.T) {
	s := newSite(t)
	s.start("work", "q", "--", "printf", `\033[2J`)
	s.startOnTerminal("add", "q", "--wait").says(`\x1b[2J` + "\r\n")
}
