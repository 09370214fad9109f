//go:build unix

package cli

import (
	"fmt"
	"syscall"
	"testing"
)

func TestSlowPipeAndInterrupt(t *testing.T) {
	s := newSite(t)
	p := s.start("add", "q", "--from", "-", "--format", "lines")
	fmt.Fprint(p.stdin, "one\n\ntwo\nhalf a li")
	s.until("the whole lines to be added", func() bool { return len(s.jobs()) == 2 })
	p.signal(syscall.SIGINT)
	p.exits(1)
	p.says(`added 2 jobs to queue "q", from lines 1 to 3`)
	p.says("not added: everything after record 2, which is on line 3")
	p.says("to go on, add only the rest")
}
