package sqlite_test

import (
	"sync/atomic"
	"testing"
	"time"

	"github.com/weir/weir/internal/store"
	"github.com/weir/weir/internal/testing/storetest/live"
	"github.com/weir/weir/store/sqlite"
)

func TestAWatcherThatAnswersNoNoticeHearsOfEveryCommit(t *testing.T) {
	t.Parallel()
	path := newPath(t)
	producer := must(sqlite.Open(t.Context(), path))
	defer func() { check(producer.Close()) }()
	watcher := must(sqlite.Open(t.Context(), path))
	defer func() { check(watcher.Close()) }()

	var notices atomic.Int64
	defer store.Of(watcher).Watch(store.Work, []string{"q"}, func(string) { notices.Add(1) })()
	q, _ := live.Client(producer)
	// The gaps end before the poll that follows a notice, around it, and long after it.
	for i, gapMillis := range []int{0, 0, 4, 8, 12, 100, 0} {
		time.Sleep(time.Duration(gapMillis) * time.Millisecond)
		live.Add(t, q, "")
		live.Await(t, "a notice", func() bool { return notices.Load() > int64(i) })
	}
}
