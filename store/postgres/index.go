package postgres

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"
)

// A migration leaves out the indexes by key and by unique name if building them would hold up producers. A process
// that sweeps, and so is likely to last, then builds them in the background.

// retryIndexing is the pause after a try that has failed, or has found another process at work.
const retryIndexing = 10 * time.Minute

const missingIndexesWarning = "PostgreSQL lacks the indexes that find jobs by key and by unique name, and this " +
	"process cannot build them; see Migrations in weir's docs/postgres.md"

// indexer is the goroutine that builds the missing indexes. Its zero value does nothing.
type indexer struct {
	swept  chan struct{} // signals that this process sweeps
	cancel func()
	done   chan struct{}
}

// startIndexer starts the goroutine if an index is missing. If mayBuild is false, or the role does not own the table,
// it adds a warning instead.
func (e *engine) startIndexer(ctx context.Context, mayBuild bool) error {
	var missing []string
	var isOwner bool
	if err := e.row(ctx, e.shared, call("missing_indexes"), &missing, &isOwner); err != nil {
		return err
	}
	if len(missing) == 0 {
		return nil
	}
	if !mayBuild || !isOwner {
		e.warnings = append(e.warnings, missingIndexesWarning)
		return nil
	}

	ctx, cancel := context.WithCancel(context.WithoutCancel(ctx))
	e.indexer = indexer{swept: make(chan struct{}, 1), cancel: cancel, done: make(chan struct{})}
	go e.runIndexer(ctx)
	return nil
}

func (e *engine) runIndexer(ctx context.Context) {
	defer close(e.indexer.done)
	for {
		select {
		case <-e.indexer.swept:
		case <-ctx.Done():
			return
		}
		if built, err := e.buildIndexes(ctx); built && err == nil {
			return
		}
		sleep(ctx, retryIndexing)
	}
}

// wake tells the goroutine that this process sweeps.
func (x *indexer) wake() {
	select {
	case x.swept <- struct{}{}:
	default:
	}
}

// stop ends the goroutine, and waits for it.
func (x *indexer) stop() {
	if x.cancel != nil {
		x.cancel()
		<-x.done
	}
}

// buildIndexes builds the missing indexes, unless another process is doing so. It takes a connection out of the pool
// and closes it at the end, which frees its lock and discards its settings.
func (e *engine) buildIndexes(ctx context.Context) (built bool, err error) {
	pooled, err := e.upkeep.Acquire(ctx)
	if err != nil {
		return false, err
	}
	conn := pooled.Hijack()
	defer func() { _ = conn.Close(ctx) }()

	var locked bool
	err = conn.QueryRow(ctx, e.sql["begin_indexing"], pgx.QueryExecModeExec).Scan(&locked, nil, nil)
	if err != nil || !locked {
		return false, err
	}
	var missing []string
	if err := conn.QueryRow(ctx, e.sql["missing_indexes"], pgx.QueryExecModeExec).Scan(&missing, nil); err != nil {
		return false, err
	}
	for _, name := range missing {
		// A build that was cut off has left an invalid index behind.
		for _, step := range []string{"drop_", "create_"} {
			if _, err := conn.Exec(ctx, e.sql[step+name]); err != nil {
				return false, err
			}
		}
	}
	return true, nil
}
