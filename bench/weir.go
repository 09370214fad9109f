package main

import (
	"context"
	"io"
	"path/filepath"

	"github.com/weir/weir/internal/bench"
	"github.com/weir/weir/store/sqlite"
)

var weirSQLite = &system{
	name:     "weir",
	modules:  []string{"modernc.org/sqlite"},
	settings: "SQLite, at its defaults: WAL, synchronous=FULL, history kept",
	slots:    []int{10, 100, 1000},
	open: func(ctx context.Context, dir string) (queue, error) {
		db, err := sqlite.Open(ctx, filepath.Join(dir, "weir.db"))
		if err != nil {
			return nil, err
		}
		return weirQueue{bench.NewQueue(db, "bench"), db}, nil
	},
}

type weirQueue struct {
	*bench.Queue
	io.Closer
}
