package sqlite

import (
	"context"
	"slices"
	"strings"

	"github.com/weir/weir/internal/store"
)

// This file has the calls that are about one key in all queues. They look the key up in each
// queue, since an index of the lanes and the names by key would slow every job.

func (e *engine) KeyBacklogs(ctx context.Context, keys []string) ([]int, error) {
	backlogs := make([]int, len(keys))
	err := e.read(ctx, func(t *txn) {
		clear(backlogs)
		var index, waiting int
		for range t.rows("key_backlogs", args{"keys": jsonList(keys)}, &index, &waiting) {
			backlogs[index] = waiting
		}
		if t.unmigrated {
			return
		}
		var parked int
		for range t.rows("parked_of_keys", args{"keys": jsonList(keys)}, &index, &parked) {
			backlogs[index] -= parked
		}
	})
	return backlogs, err
}

func (e *engine) ForgetKey(ctx context.Context, key string) (forgotten bool, err error) {
	if err := e.writer.write(ctx, overwriting(func(t *txn) { forgotten = t.forgetKey(key) })); err != nil {
		return false, err
	}
	return forgotten, nil
}

// forgetKey forgets a key in each queue in which it is not busy, and reports whether that was every queue.
func (t *txn) forgetKey(key string) (forgotten bool) {
	named := args{"key": key}
	t.repairSequences(column[int64](t.session, "turns_of_key", named))
	t.giveTurns()
	t.save() // The statements below read and delete lanes directly.

	busy := column[string](t.session, "queues_running_key", named)
	busy = append(busy, column[string](t.session, "queues_sequencing_key", named)...)
	queues := append(column[string](t.session, "queues_with_keys", nil), t.queuesWithNames()...)
	slices.Sort(queues)
	for _, queue := range slices.Compact(queues) {
		k := t.key(queue, key)
		var ready int
		t.row("key_ready", args{"queue": queue, "key": key}, &ready)
		if k.Scheduled+k.Permits+ready > 0 {
			busy = append(busy, queue)
		}
		if !slices.Contains(busy, queue) {
			t.forgetIdleKey(k)
		}
	}
	return len(busy) == 0
}

// forgetIdleKey deletes the settings, the lanes and the unique names of a key in one queue.
func (t *txn) forgetIdleKey(k *key) {
	t.queue(k.queue).limitedKeys.count(k.Limits, -1)
	k.Key = store.BlankKey
	t.exec("delete_lanes_of_key", args{"queue": k.queue, "key": k.key})
	from, until := pathsBelow(k.queue + "\t" + k.key)
	t.exec("delete_names_between", args{"from": from, "until": until})
}

// queuesWithNames returns the queues that have unique names. A name that is kept can outlast its queue's row.
func (t *txn) queuesWithNames() (queues []string) {
	var from, path string
	for t.row("first_path_from", args{"from": from}, &path) {
		queue, _, _ := strings.Cut(path, "\t")
		queues = append(queues, queue)
		_, from = pathsBelow(queue)
	}
	return queues
}

// pathsBelow returns the range of the paths that continue a prefix with a tab. until is not part of it.
func pathsBelow(prefix string) (from, until string) {
	return prefix + "\t", prefix + "\n" // A newline is the character after the tab.
}
