package server

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/event/activity"
)

// keySnapshot is all of a queue's keys at one time. The dashboard's tables of keys are made from it.
type keySnapshot struct {
	keys    []weir.KeyStats // those with the most ready jobs first
	byName  map[string]*weir.KeyStats
	takenAt time.Time

	waitingKeys     int // keys that have ready jobs
	readyJobs       int
	competingWeight float64 // the total weight of the keys that compete
	hasSlotTime     bool
}

func takeKeySnapshot(ctx context.Context, client *weir.Client, queue string) (*keySnapshot, error) {
	keys, err := client.Keys(ctx, queue)
	if err != nil {
		return nil, err
	}
	slices.SortStableFunc(keys, func(a, b weir.KeyStats) int { return cmp.Compare(b.Ready, a.Ready) })
	s := &keySnapshot{keys: keys, byName: make(map[string]*weir.KeyStats, len(keys)), takenAt: time.Now()}
	for i := range keys {
		key := &keys[i]
		s.byName[key.Key] = key
		s.readyJobs += key.Ready
		s.hasSlotTime = s.hasSlotTime || key.SlotTime > 0
		if key.Ready > 0 {
			s.waitingKeys++
		}
		if competes(key) {
			s.competingWeight += key.InForce.Weight
		}
	}
	return s, nil
}

// competes reports whether a key is asking for a share of the workers now.
func competes(key *weir.KeyStats) bool { return key.Ready+key.Running > 0 && !key.Paused }

// ranLately reports whether a key has had recent runs. A key that keeps up with its jobs is
// empty in most snapshots, but takes its share of the workers all the same.
func ranLately(key *weir.KeyStats, history *activity.History) bool {
	return history.Keys[key.Key].Runs >= 1 && !key.Paused
}

// keyTable shows how a queue's work is divided among its keys.
type keyTable struct {
	Rows    []keyRow `json:"rows"`
	Matches int      `json:"matches"` // keys that match the search
	Waiting int      `json:"waiting"` // keys that have ready jobs
	Ready   int      `json:"ready"`   // ready jobs of all keys
	Age     age      `json:"age"`
	// Flooded says that the first row's key has most of a large backlog, and that there are other rows.
	Flooded bool `json:"flooded"`
}

type keyRow struct {
	Stats *weir.KeyStats `json:"stats"`
	// Share is the key's fraction of the recent work.
	Share float64 `json:"share"`
	// Due is the fraction that the key's weight entitles it to, among the keys that compete.
	Due float64 `json:"due"`
}

// table returns the table of the keys that match a search.
func (s *keySnapshot) table(queue *weir.QueueStats, history *activity.History, search string, rows int) *keyTable {
	chosen, matches := s.chooseKeys(history, search, rows)
	t := &keyTable{Rows: []keyRow{}, Matches: matches, Waiting: s.waitingKeys, Ready: s.readyJobs, Age: age(s.takenAt)}

	totalWeight := s.competingWeight
	for name := range history.Keys {
		key := s.find(name, queue)
		if ranLately(key, history) && !competes(key) {
			totalWeight += key.InForce.Weight
		}
	}
	sharesTime := queue.Settings.Share == weir.ShareTime
	for name := range chosen {
		key := s.find(name, queue)
		row := keyRow{Stats: key, Share: history.Keys[name].Share(history.All, sharesTime)}
		if sharesTime && s.hasSlotTime { // Unlike the history, the snapshot counts runs that have not ended.
			row.Share = key.SlotShare
		}
		if competes(key) || ranLately(key, history) {
			row.Due = key.InForce.Weight / totalWeight
		}
		t.Rows = append(t.Rows, row)
	}

	slices.SortFunc(t.Rows, compareRows)
	if len(t.Rows) > 1 {
		backlog := t.Rows[0].Stats.Ready
		t.Flooded = backlog >= largeBacklog && 2*backlog > t.Ready
	}
	return t
}

// chooseKeys picks among the keys that match a search: the n with the most ready jobs, the
// n/2 with the most recent work, and an exact match. It also counts the matches.
func (s *keySnapshot) chooseKeys(history *activity.History, search string, n int) (chosen map[string]bool, count int) {
	chosen = map[string]bool{}
	matches := containsFold(search)
	for i := range s.keys {
		name := s.keys[i].Key
		if !matches(name) {
			continue
		}
		count++
		isExactMatch := search != "" && name == search
		if count <= n || isExactMatch {
			chosen[name] = true
		}
	}
	busiest := slices.DeleteFunc(history.Busiest(), func(name string) bool { return !matches(name) })
	for _, name := range busiest[:min(n/2, len(busiest))] {
		chosen[name] = true
	}
	return chosen, count
}

// compareRows orders rows by backlog and then by share, the largest first. Both are rounded,
// so that a few jobs that come and go do not shuffle the rows.
func compareRows(a, b keyRow) int {
	const jobsPerStep, shareSteps = 10, 50
	return cmp.Or(
		cmp.Compare(b.Stats.Ready/jobsPerStep, a.Stats.Ready/jobsPerStep),
		cmp.Compare(int(shareSteps*b.Share), int(shareSteps*a.Share)),
		cmp.Compare(a.Stats.Key, b.Stats.Key),
	)
}

// find returns a key's stats. A key that has neither jobs nor settings gets the queue's defaults.
func (s *keySnapshot) find(name string, queue *weir.QueueStats) *weir.KeyStats {
	if key := s.byName[name]; key != nil {
		return key
	}
	return &weir.KeyStats{Key: name, InForce: weir.KeySettings{
		Weight:      1,
		Concurrency: queue.Settings.KeyConcurrency,
		Rate:        queue.Settings.KeyRate,
		MaxBacklog:  queue.Settings.KeyMaxBacklog,
	}}
}
