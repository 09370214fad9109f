package sqlite

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/weir/weir/internal/store"
)

// SQLite's result codes.
const (
	codeBusy         = 5
	codeFull         = 13
	codeBusySnapshot = 517
)

// SQLite's own busy handler sleeps for up to 100 ms, and so rarely finds the
// short gaps that a busy writer leaves. weir tries again every lockPoll.
const lockPoll = time.Millisecond

// resultCode returns err's extended result code, or 0 if its driver hides it.
func resultCode(err error) int {
	var coded interface{ Code() int }
	if errors.As(err, &coded) {
		return coded.Code()
	}
	return 0
}

func isBusy(err error) bool {
	return err != nil && (resultCode(err)&0xff == codeBusy || strings.Contains(err.Error(), "database is locked"))
}

// whileBusy repeats try until it does not find the file locked.
func whileBusy(ctx context.Context, closing <-chan struct{}, try func() error) error {
	for {
		if err := try(); !isBusy(err) {
			return err
		}
		select {
		case <-time.After(lockPoll):
		case <-closing:
			return store.ErrClosed
		case <-ctx.Done():
			return lockError(ctx)
		}
	}
}

func lockError(ctx context.Context) error {
	return fmt.Errorf("gave up waiting for another transaction on the file to end: %w", ctx.Err())
}
