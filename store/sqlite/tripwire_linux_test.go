package sqlite

import (
	"os"
	"path/filepath"
	"testing"
	"time"
)

func TestTripwireTellsOfAWriteEachTimeItIsArmed(t *testing.T) {
	s, err := Open(t.Context(), filepath.Join(t.TempDir(), "weir.db"))
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = s.Close() }()
	db, _ := s.Conns()
	w := newTripwire(*s.engine().writer.logPath.Load())
	defer w.close()

	for range 3 {
		if !w.arm() {
			t.Fatal("it cannot be armed")
		}
		if _, err := db.Exec("UPDATE weir_meta SET heard_at = heard_at + 1"); err != nil {
			t.Fatal(err)
		}
		select {
		case <-w.tripped:
		case <-time.After(time.Minute):
			t.Fatal("a commit did not trip it")
		}
	}

	missing := newTripwire(filepath.Join(os.DevNull, "none"))
	defer missing.close()
	if missing.arm() {
		t.Error("it is armed on a file that is not there")
	}
}
