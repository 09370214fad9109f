package redis_test

import (
	"slices"
	"strconv"
	"testing"

	"github.com/weir/weir/internal/store"
	"github.com/weir/weir/internal/testing/storetest/live"
	"github.com/weir/weir/internal/testing/testserver"
)

// addCrowd adds a job with the key "rare" and the unique name "name" after some of other keys. It returns the job's id.
func addCrowd(t *testing.T, s store.Store, crowd int) int64 {
	var specs []store.Spec
	for i := range crowd {
		specs = append(specs, specOf("q", strconv.Itoa(i%100), "0"))
	}
	rare := specOf("q", "rare", "0")
	rare.Unique.Name = "name"
	id := must(s.Enqueue(t.Context(), store.Tx{}, append(specs, rare)))[crowd].ID
	must(s.Apply(t.Context(), store.CancelJob, []int64{id}, nil)) // That frees the name.
	return id
}

// expectRare checks that the jobs of addCrowd are found by key and by name, in both orders.
func expectRare(t *testing.T, s store.Store, ids []int64) {
	t.Helper()
	for _, f := range []store.Filter{{Keys: []string{"rare"}}, {Name: "name"}} {
		live.Equal(t, "oldest first", idsOf(t, s, f), ids)
		f.Newest = true
		found := idsOf(t, s, f)
		slices.Reverse(found)
		live.Equal(t, "newest first", found, ids)
	}
}

// blocksRead counts the whole blocks of jobs that a server reads during a call.
func blocksRead(t *testing.T, r *testserver.Redis, call func()) int {
	check(r.Do("config", "resetstat"))
	call()
	return callsOf(t, r, "hgetall")
}

func TestASearchReadsOnlyFingerprintsAndWhatItFinds(t *testing.T) {
	t.Parallel()
	r := ownServer(t)
	s := store.Of(open(t, r.URL()))
	var ids []int64
	for range 3 {
		ids = append(ids, addCrowd(t, s, 10_000))
	}
	live.Equal(t, "blocks read", blocksRead(t, r, func() { expectRare(t, s, ids) }), 0)

	const searches = 4
	live.Equal(t, "strings of fingerprints read", callsOf(t, r, "get"), searches*int(ids[2]/1024+1))
	live.Equal(t, "at most a few values read for each job", callsOf(t, r, "hget") <= searches*len(ids)*3, true)
}

func TestJobsOfFormat1AreFoundAndFingerprinted(t *testing.T) {
	t.Parallel()
	r := ownServer(t)
	opened := open(t, r.URL())
	s := store.Of(opened)
	ids := []int64{addCrowd(t, s, 2500)}

	// The fingerprints are put back as they were, as if a program of format 1 had added these jobs.
	const meta = "weir:{0}:meta"
	fingerprinted := must(r.Client.HGet(t.Context(), meta, "fingerprinted").Result())
	ids = append(ids, addCrowd(t, s, 100), addCrowd(t, s, 5000))
	check(r.Do("hset", meta, "fingerprinted", fingerprinted))
	for _, key := range must(r.Client.Keys(t.Context(), "*_fingerprints:[3-9]").Result()) {
		check(r.Do("del", key))
	}
	for _, key := range []string{"weir:{0}:key_fingerprints:2", "weir:{0}:name_fingerprints:2"} {
		stored := must(r.Client.Get(t.Context(), key).Result())
		check(r.Do("set", key, stored[:2*(ids[0]%1024+1)]))
	}
	expectRare(t, s, ids)

	ids = append(ids, addCrowd(t, s, 2000))
	expectRare(t, s, ids)
	live.NewLease(t, opened).Sweep()
	live.Equal(t, "blocks read after a sweep", blocksRead(t, r, func() { expectRare(t, s, ids) }), 0)
}

func TestAFewJobsDoNotKeepTheFingerprintsOfMany(t *testing.T) {
	t.Parallel()
	r := ownServer(t)
	s := store.Of(open(t, r.URL()))
	ids := []int64{addCrowd(t, s, 1000), addCrowd(t, s, 2100)}
	crowd := slices.DeleteFunc(idsOf(t, s, store.Filter{}), func(id int64) bool { return slices.Contains(ids, id) })
	must(s.Apply(t.Context(), store.DeleteJob, crowd, nil))
	live.Equal(t, "bytes of fingerprints", r.Client.StrLen(t.Context(), "weir:{0}:key_fingerprints:0").Val(), int64(1))
	expectRare(t, s, ids)

	must(s.Apply(t.Context(), store.DeleteJob, ids, nil))
	live.Equal(t, "fingerprints", keysWith(t, r.Client, "*", "_fingerprints:"), []string(nil))
}
