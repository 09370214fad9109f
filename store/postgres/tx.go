package postgres

import (
	"context"
	"database/sql"
	"errors"
	"fmt"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/weir/weir/internal/store"
)

func (e *engine) Complete(ctx context.Context, tx store.Tx, lease int64, o *store.Outcome) error {
	var held bool
	err := e.rowsIn(ctx, tx, call("complete", version(), e.now(), lease, o.Token, o.Queue, o.ID, o.Took(), o.Result), &held, func() {})
	if err == nil && !held {
		return store.ErrNotHeld
	}
	return err
}

// rowsIn runs a statement of one column inside a caller's transaction.
func (e *engine) rowsIn(ctx context.Context, tx store.Tx, s statement, dest any, each func()) error {
	if e.closed.Load() {
		return store.ErrClosed
	}
	switch tx := store.TxOf(tx).(type) {
	case pgx.Tx:
		return e.rowsOn(ctx, tx, txMode(tx), s, []any{dest}, func() error { each(); return nil })
	case *sql.Tx:
		if tx == nil {
			return errors.New("the transaction is nil")
		}
		return translate(sqlRows(ctx, tx, e.sql[s.name], s.args, dest, each))
	default:
		return fmt.Errorf("a %T is not a PostgreSQL transaction; use postgres.Tx or postgres.SQLTx", tx)
	}
}

// txMode assumes the worst of a connection that the store has not inspected.
func txMode(tx pgx.Tx) pgx.QueryExecMode { return modeFor(tx.Conn().Config(), true) }

func sqlRows(ctx context.Context, tx *sql.Tx, query string, args []any, dest any, each func()) (err error) {
	if args, err = asText(args); err != nil {
		return err
	}
	rows, err := tx.QueryContext(ctx, query, args...)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, rows.Close()) }()
	for rows.Next() {
		if err := rows.Scan(dest); err != nil {
			return err
		}
		each()
	}
	return rows.Err()
}

// asText writes arrays and intervals as PostgreSQL reads them, since each driver of
// package database/sql has its own way to pass them, if any.
func asText(args []any) ([]any, error) {
	types, texts := pgtype.NewMap(), make([]any, len(args))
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
