package sqlite_test

import (
	"os"
	"strings"
	"testing"

	"github.com/weir/weir/internal/store"
	"github.com/weir/weir/internal/testing/storetest/live"
	"github.com/weir/weir/store/sqlite"
)

// secureDeleteOf returns the writer's setting: 1 is ON, and 2 is FAST.
func secureDeleteOf(t *testing.T, s *sqlite.Store) (setting int) {
	_, writer := s.Conns()
	check(writer.QueryRowContext(t.Context(), "PRAGMA secure_delete").Scan(&setting))
	return setting
}

func TestDeletedPayloadsAreOverwritten(t *testing.T) {
	path := newPath(t)
	s, q := open(t, path)
	for _, size := range []int{1, 10_000, 5000} {
		receipt := must(note.Enqueue(t.Context(), q, strings.Repeat(secret, size)))
		check(q.Delete(t.Context(), receipt.ID))
		live.Equal(t, "the setting afterwards", secureDeleteOf(t, s), 2)
	}
	check(s.Close()) // That moves the WAL into the file.
	live.Equal(t, "copies in the file", strings.Count(string(must(os.ReadFile(path))), secret), 0)
}

func TestApplicationKeepsSecureDelete(t *testing.T) {
	s := must(sqlite.Wrap(t.Context(), connect(t, newPath(t)+"?_pragma=secure_delete(ON)")))
	defer func() { check(s.Close()) }()
	must(store.Of(s).ForgetKey(t.Context(), "a"))
	live.Equal(t, "the setting", secureDeleteOf(t, s), 1)
}
