package sqlite

import (
	"database/sql"

	"github.com/weir/weir/internal/store"
)

// Conns returns the store's pool, and the connection that it writes with.
func (s *Store) Conns() (*sql.DB, *sql.Conn) {
	return s.engine().db, s.engine().writer.conn
}

func (s *Store) engine() *engine { return store.Of(s).(*engine) }
