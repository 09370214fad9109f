package postgres

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/weir/weir/internal/store"
)

func (e *engine) Complete(ctx context.Context, tx store.Tx, lease int64, o *store.Outcome) error {
	var held bool
	topic, post := postColumns(o.Post)
	complete := call("complete", version(), e.now(), lease, o.Token, o.Queue, o.ID, o.Took(), o.Result, topic, post)
	err := e.rowIn(ctx, tx, complete, &held)
	if err == nil && !held {
		return store.ErrNotHeld
	}
	return err
}

// rowIn runs a statement that returns one row inside a caller's transaction.
func (e *engine) rowIn(ctx context.Context, tx store.Tx, s statement, dest ...any) error {
	if e.closed.Load() {
		return store.ErrClosed
	}
	switch tx := store.TxOf(tx).(type) {
	case pgx.Tx:
		return inUTF8(ctx, tx, tx.Conn(), func() error {
			return e.rowsOn(ctx, tx, txMode(tx), s, dest, func() error { return nil })
		})
	case *sql.Tx:
		if tx == nil {
			return errors.New("the transaction is nil")
		}
		args, err := asText(s.args)
		if err != nil {
			return err
		}
		return sqlInUTF8(ctx, tx, args, func() error {
			return translate(tx.QueryRowContext(ctx, e.sql[s.name], args...).Scan(dest...))
		})
	default:
		return fmt.Errorf("a %T is not a PostgreSQL transaction; use postgres.Tx or postgres.SQLTx", tx)
	}
}

// txMode assumes that there is a pooler, since the store has not inspected the transaction's connection.
func txMode(tx pgx.Tx) pgx.QueryExecMode { return modeFor(tx.Conn().Config(), true) }

// jsonColumn scans JSON with any driver, and leaves its value as it is for NULL.
type jsonColumn struct{ value any }

func (c jsonColumn) Scan(src any) error {
	switch src := src.(type) {
	case string:
		return json.Unmarshal([]byte(src), c.value)
	case []byte:
		return json.Unmarshal(src, c.value)
	default:
		return nil
	}
}

// asText writes arrays and intervals as PostgreSQL reads them, since each driver of
// package database/sql has its own way to pass them, if any.
func asText(args []any) ([]any, error) {
	types := pgtype.NewMap()
	texts := make([]any, len(args))
	for i, arg := range args {
		if bytes, ok := arg.([]byte); ok { // every driver knows these
			if bytes != nil {
				texts[i] = bytes
			}
			continue
		}
		text, err := types.Encode(0, pgtype.TextFormatCode, arg, []byte{})
		if err != nil {
			return nil, err
		}
		if text != nil {
			texts[i] = string(text)
		}
	}
	return texts, nil
}
