package sqlite

import (
	"time"

	"github.com/weir/weir/internal/store"
)

// txn is one call's view of the file. The rows that many jobs share (the counters, queues,
// keys, bands and lanes) are cached in it, so that a call reads and writes each of them once.
type txn struct {
	*session
	now time.Time

	meta   meta
	queues map[string]*queue
	keys   map[keyName]*key
	bands  map[bandName]*band
	lanes  map[laneName]*lane

	dirtyKeys []*key // keys that the call has yet to recompute

	hasSuccessors    bool                        // some job may be a successor; only a call that writes knows
	hasSequences     bool                        // some job may be in a sequence; only a call that writes knows
	changedSequences map[store.SequencePath]bool // sequences whose first jobs may be waiting for their turn

	parkedCounts map[keyName]*parkedCount
	newRuns      []tagRun // the tags of new jobs, which the call has yet to write
	outbox       outbox

	unmigrated bool // the file is open only for reading, and has only the tables and indexes of format 1

	notices []store.Notice  // to send once the call has committed
	drained map[string]bool // for each queue that the call claimed from, whether it has no job left to give
}

// meta is the one row of weir_meta. Times are Unix microseconds.
type meta struct {
	lastID        int64 // the highest job id so far
	lastSeq       int64 // the highest place in a lane so far
	lastLane      int64 // the highest lane id so far
	lastSignal    int64 // the number of the latest notice: see txn.signal
	lastMessage   int64 // the highest number of a message so far
	lastTagged    int64 // the highest id of a job that has ever had a tag
	lastContactAt int64 // when the latest exchange or sweep came; the column is heard_at
	sweptAt       int64 // when the latest sweep finished; 0 while a sweep has work left
}

func newTxn(s *session, now time.Time) *txn {
	return &txn{
		session: s,
		now:     now,
		queues:  map[string]*queue{},
		keys:    map[keyName]*key{},
		bands:   map[bandName]*band{},
		lanes:   map[laneName]*lane{},
		drained: map[string]bool{},
	}
}

// runCall runs one writing call of the store, and then writes back the cached rows that
// it changed. The session must be in a transaction that has the write lock.
func runCall(s *session, now time.Time, do func(*txn)) *txn {
	t := newTxn(s, now)
	m := &t.meta
	t.loadMeta()
	before := *m

	do(t)

	t.save()
	if *m != before {
		t.exec("put_meta", args{
			"last_id":      m.lastID,
			"last_seq":     m.lastSeq,
			"last_lane":    m.lastLane,
			"last_signal":  m.lastSignal,
			"last_message": m.lastMessage,
			"last_tagged":  m.lastTagged,
			"heard_at":     m.lastContactAt,
			"swept_at":     m.sweptAt,
		})
	}
	return t
}

// loadMeta reads the counters, and fails the session if a later version of weir has locked this program out.
func (t *txn) loadMeta() {
	var f store.Format
	m := &t.meta
	t.row("get_meta", nil,
		&f.Oldest, &m.lastID, &m.lastSeq, &m.lastLane, &m.lastSignal, &m.lastMessage, &m.lastTagged,
		&m.lastContactAt, &m.sweptAt, &t.hasSequences, &t.hasSuccessors)
	if err := t.takeErr(); err != nil {
		t.checkVersion() // a later format may have other columns, and that is the better error
		t.fail(err)
	}
	t.fail(f.Check())
}

// save writes the cached rows that have changed, and the call's messages.
func (t *txn) save() {
	t.recomputeDirtyKeys()
	t.saveKeys()
	t.saveLanes()
	t.saveQueues()
	t.saveParkedCounts()
	t.writeMessages()
}

// nowMicros returns the time of the call in Unix microseconds.
func (t *txn) nowMicros() int64 { return t.now.UnixMicro() }

// nextSeq returns a new place at the back of a lane.
func (t *txn) nextSeq() int64 {
	t.meta.lastSeq++
	return t.meta.lastSeq
}
