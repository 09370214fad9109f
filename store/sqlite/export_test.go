package sqlite

import (
	"database/sql"

	"github.com/weir/weir/internal/store"
)

// Conns returns the store's pool, and the connection that it writes with.
func (s *Store) Conns() (*sql.DB, *sql.Conn) {
	e := store.Of(s).(*engine)
	return e.db, e.writer.conn
}
