package main

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/weir/weir/internal/cli/bench"
)

// dbosDir has the program that runs DBOS. It is relative to this module.
const dbosDir = "dbos"

const dbosSettings = "1.9.0 for Go, with a worker concurrency of 200 and a poll every 20 ms"

var dbosSQLite = &system{
	name:     "DBOS",
	settings: dbosSettings + ". It keeps its default of synchronous=NORMAL, so it does not sync each commit",
	newStore: newDirectory,
	open: func(_ context.Context, dir string) (queue, error) {
		path, err := filepath.Abs(filepath.Join(dir, "dbos.db"))
		return dbosQueue{url: "sqlite:" + path}, err
	},
}

var dbosPostgres = &system{
	name:     "DBOS",
	settings: dbosSettings,
	newStore: newPostgresServer,
	open:     func(_ context.Context, url string) (queue, error) { return dbosQueue{url: url}, nil },
}

// dbosQueue is only a database's URL, since [drainDBOS] is the only measure of DBOS.
type dbosQueue struct {
	queue
	url string
}

func (dbosQueue) Close() error { return nil }

// drainDBOS is [drainSteps] for DBOS.
func drainDBOS(ctx context.Context, tb *testbed) (figures, error) {
	if _, err := tb.runDBOS(ctx, "fill"); err != nil {
		return nil, err
	}
	if err := tb.store.settle(); err != nil {
		return nil, err
	}
	out, err := tb.runDBOS(ctx, "drain")
	if err != nil {
		return nil, err
	}
	took, err := time.ParseDuration(out)
	return figures{rate: bench.Rate(tb.size, took)}, err
}

// runDBOS runs a command of the program in [dbosDir], and returns what it has printed.
func (tb *testbed) runDBOS(ctx context.Context, command string) (string, error) {
	cmd := exec.CommandContext(ctx, "go", "run", "-C", dbosDir, ".",
		"-url", tb.queue.(dbosQueue).url, "-jobs", strconv.Itoa(tb.size), "-slots", strconv.Itoa(tb.slots), command)
	cmd.Stderr = os.Stderr
	out, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("%s, which needs to be run from bench/: %w", command, err)
	}
	return strings.TrimSpace(string(out)), nil
}
