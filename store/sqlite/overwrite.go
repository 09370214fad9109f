package sqlite

import (
	"context"
	"database/sql"
)

// This file keeps deleted data from lingering in the file, where that is cheap. PRAGMA secure_delete = FAST
// overwrites it in the pages that are written anyway. ON also overwrites the pages that become free.

// secureDeleteOn is how PRAGMA secure_delete reports ON.
const secureDeleteOn = 1

// setUpOverwriting sets secure_delete to FAST, unless the application's connection has it ON.
func setUpOverwriting(ctx context.Context, c *sql.Conn) error {
	var setting int
	err := c.QueryRowContext(ctx, statements()["get_secure_delete"]).Scan(&setting)
	if err != nil || setting == secureDeleteOn {
		return err
	}
	_, err = c.ExecContext(ctx, statements()["secure_delete_fast"])
	return err
}

// overwriting returns a call that runs do with secure_delete ON. It is for the calls with which a
// user deletes data. Pruning does without it, or every large payload would be written twice.
func overwriting(do func(*txn)) func(*txn) {
	return func(t *txn) {
		var setting int
		t.row("get_secure_delete", nil, &setting)
		if setting == secureDeleteOn {
			do(t)
			return
		}
		t.exec("secure_delete_on", nil)
		do(t)

		// A rollback does not undo the setting, so it must be reset after a failure too.
		failure := t.takeErr()
		t.exec("secure_delete_fast", nil)
		if failure != nil {
			t.err = failure
		}
	}
}
