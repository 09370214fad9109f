package sqlite_test

import (
	"os"
	"slices"
	"strconv"
	"testing"

	"github.com/weir/weir/internal/store"
	"github.com/weir/weir/internal/testing/storetest/live"
	"github.com/weir/weir/store/sqlite"
)

func namedSpec(key, name string) store.Spec {
	spec := specOf("q", key)
	spec.Unique.Name = name
	return spec
}

func TestSearchCostIsFlat(t *testing.T) {
	t.Parallel()
	f := fixture(t)
	t.Cleanup(func() { check(f.Store.Close()) })
	c := &caller{Store: store.Of(f.Store), t: t}
	c.add(namedSpec("rare", "common"), namedSpec("big", "rare"), specOf("q", "scarce"))

	// One key has many names, and many keys have one name.
	added := 0
	grow := func(pairs int) {
		var specs []store.Spec
		for range pairs {
			added++
			specs = append(specs, namedSpec("big", strconv.Itoa(added)), namedSpec(strconv.Itoa(added), "common"))
		}
		c.add(specs...)
	}
	searches := map[string]struct {
		filter store.Filter
		found  int
	}{
		"a key":                 {store.Filter{Keys: []string{"rare"}}, 1},
		"a key, newest first":   {store.Filter{Keys: []string{"rare"}, Newest: true}, 1},
		"several keys":          {store.Filter{Keys: []string{"rare", "scarce", "none"}}, 2},
		"a key and a state":     {store.Filter{Keys: []string{"rare"}, States: []store.State{store.Failed}}, 0},
		"a name":                {store.Filter{Name: "rare"}, 1},
		"a name in a large key": {store.Filter{Name: "rare", Keys: []string{"big"}}, 1},
		"a key's common name":   {store.Filter{Name: "common", Keys: []string{"rare"}}, 1},
		"a page of a large key": {store.Filter{Keys: []string{"big", "rare"}, Limit: 10}, 10},
	}
	costs := func() map[string]int64 {
		pages := map[string]int64{}
		for name, search := range searches {
			before := f.Steps()
			live.Equal(t, name, len(c.find(search.filter)), search.found)
			pages[name] = f.Steps() - before
		}
		return pages
	}

	grow(5000)
	costs() // The first read also loads the schema.
	small := costs()
	for range 4 {
		grow(5000)
	}
	for name, pages := range costs() {
		t.Logf("%s: %d pages among 10,000 jobs, and %d among 50,000", name, small[name], pages)
		if pages > 2*small[name] {
			t.Errorf("the cost of finding %s grows with the store", name)
		}
	}
}

func TestLongSearchesMissNothing(t *testing.T) {
	t.Parallel()
	s, _ := open(t, newPath(t))
	c := &caller{Store: store.Of(s), t: t}
	var want []int64
	for _, key := range []string{"a", "b", "a", "c", "a", "b"} {
		c.add(slices.Repeat([]store.Spec{specOf("crowd", key)}, 2499)...)
		ids := c.add(specOf("q", key), specOf("q", key))
		if key != "c" {
			want = append(want, ids...)
		}
	}
	f := store.Filter{Keys: []string{"b", "a", "b"}, Queues: []string{"q"}}
	live.Equal(t, "oldest first", c.find(f), want)
	f.Newest = true
	slices.Reverse(want)
	live.Equal(t, "newest first", c.find(f), want)
}

func TestJobsOfFormat1AreFound(t *testing.T) {
	path := newPath(t)
	db := connect(t, path)
	must(db.Exec(string(must(os.ReadFile("migrations/001_initial.sql"))) + "UPDATE weir_meta SET version = 1"))
	insert := func(id int, key, name string) {
		must(db.Exec("INSERT INTO weir_job VALUES (?1, ?1, 'q', ?2, 'note', 0, 1, NULL, 0, ?3, NULL, '0')", id, key, name))
	}
	expect := func(s *sqlite.Store, ofKey, named []int64) {
		t.Helper()
		c := &caller{Store: store.Of(s), t: t}
		live.Equal(t, "by key", c.find(store.Filter{Keys: []string{"a"}}), ofKey)
		live.Equal(t, "by name", c.find(store.Filter{Name: "é"}), named)
	}
	insert(1, "a", "éé")
	insert(2, "b", store.Qualify("é", "note"))

	reader := must(sqlite.OpenReadOnly(t.Context(), path))
	expect(reader, []int64{1}, []int64{2})
	old := store.Of(reader)
	live.Equal(t, "attachments", must(old.Attachments(t.Context(), 1, "")).Attachments, []store.Attachment(nil))
	live.Equal(t, "backlogs", must(old.KeyBacklogs(t.Context(), []string{"c"})), []int{0})
	check(reader.Close())

	s, _ := open(t, path)
	insert(3, "a", "é")
	expect(s, []int64{1, 3}, []int64{2, 3})
}
