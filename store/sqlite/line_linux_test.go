package sqlite

import (
	"os"
	"path/filepath"
	"slices"
	"testing"

	"golang.org/x/sys/unix"
)

func emptyLog(t *testing.T) string {
	path := filepath.Join(t.TempDir(), "weir.db-wal")
	if err := os.WriteFile(path, nil, 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestALineMovesUpAsWritersLeave(t *testing.T) {
	log := emptyLog(t)
	var line []*place
	for range 6 {
		line = append(line, joinLine(log))
	}
	for _, leaver := range []int{3, 0, 3, 1, 0, 0} {
		for i, p := range line {
			if got := p.ahead(); got != i {
				t.Fatalf("in a line of %d, place %d has %d ahead", len(line), i, got)
			}
		}
		line[leaver].leave()
		line = slices.Delete(line, leaver, leaver+1)
	}
}

func TestNobodyIsAheadWithoutALine(t *testing.T) {
	log := emptyLog(t)
	other, err := os.Open(log)
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = other.Close() }()
	if err := unix.FcntlFlock(other.Fd(), unix.F_OFD_SETLK, &unix.Flock_t{Type: unix.F_RDLCK}); err != nil {
		t.Fatal(err)
	}
	for why, path := range map[string]string{"another program has locked the whole log": log, "there is no log": ""} {
		p := joinLine(path)
		if got := p.ahead(); got != 0 {
			t.Errorf("%d are ahead when %s", got, why)
		}
		p.leave()
	}
}
