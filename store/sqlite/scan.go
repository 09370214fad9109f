package sqlite

import (
	"slices"
	"strings"

	"github.com/weir/weir/internal/store"
)

// This file decides which jobs one page of List looks at.

const (
	// maxScan is how many jobs one page looks at, however few of them match.
	maxScan = 5000
	// minScanOfKey is how many jobs a page may look at for each of the filter's keys, however many those are.
	minScanOfKey = 100
)

// scan is the jobs that a page looks at.
type scan struct {
	source string // the name of the query for their ids: see sql/list.sql
	end    int64  // the id of the last one, or 0 if the scan goes to the end of the source
}

// idRange returns the least and the greatest id of the scan.
func (s scan) idRange(f *store.Filter) (low, high int64) {
	if s.end == 0 {
		return f.Range()
	}
	return f.RangeThrough(s.end)
}

// passes reports whether the scan gets further than another, in the filter's order.
func (s scan) passes(other scan, f *store.Filter) bool {
	switch {
	case s.end == 0 || other.end == 0:
		return other.end != 0
	case f.Newest:
		return s.end < other.end
	default:
		return s.end > other.end
	}
}

// planScan returns the scan for a filter's next page. If several sources have all matches, it takes the one
// that gets furthest. So a name that many keys use is found as quickly as a name among a key's many jobs.
func (t *txn) planScan(f *store.Filter) scan {
	switch {
	case len(f.IDs) > 0:
		return scan{source: "source_ids"}
	case !f.Sifts():
		return scan{source: "source_all"}
	}
	var best scan
	for i, source := range t.sourcesOf(f) {
		s := t.boundScan(source, f)
		if i == 0 || s.passes(best, f) {
			best = s
		}
		if best.end == 0 {
			break
		}
	}
	return best
}

// sourcesOf names the queries whose ids include all of the filter's matches, the most promising first.
func (t *txn) sourcesOf(f *store.Filter) (sources []string) {
	if f.Name != "" && !t.unmigrated {
		sources = append(sources, "source_name")
	}
	keysAreIndexed := !t.unmigrated && !slices.Contains(f.Keys, "")
	switch {
	case keysAreIndexed && len(f.Keys) == 1:
		sources = append(sources, "source_key")
	case keysAreIndexed && len(f.Keys) > 1:
		sources = append(sources, "source_keys")
	}
	switch {
	case f.OnlyRunning():
		sources = append(sources, "source_held")
	case f.OnlyUnusual():
		sources = append(sources, "source_status")
	case len(sources) == 0:
		sources = append(sources, "source_all")
	}
	return sources
}

// boundScan returns the scan of a source that ends about maxScan jobs on, unless there are not that many.
func (t *txn) boundScan(source string, f *store.Filter) scan {
	s := scan{source: source}
	if source != "source_key" && source != "source_keys" {
		t.shorten(&s, source, f, args{"scan": maxScan, "name": f.Name})
		return s
	}
	// Each key has a part of the index to itself, and the scan ends where the first key has used up its share.
	share := max(maxScan/len(f.Keys), minScanOfKey)
	for _, key := range f.Keys {
		t.shorten(&s, "source_key", f, args{"scan": share, "key": key})
	}
	return s
}

// shorten moves the end of a scan to the id that scan_end finds in a source, if it finds one.
func (t *txn) shorten(s *scan, source string, f *store.Filter, named args) {
	named["low"], named["high"] = s.idRange(f)
	t.row(t.defineListing("scan_end", source, f), named, &s.end)
}

// defineListing prepares the form of a statement that has a source and the filter's order, and returns its name.
func (t *txn) defineListing(statement, source string, f *store.Filter) string {
	order := "ASC"
	if f.Newest {
		order = "DESC"
	}
	name := statement + " " + source + " " + order
	t.define(name, func() string {
		options := "weir_option"
		attachments := "weir_attachment"
		if t.unmigrated {
			options = statements()["no_options"]
			attachments = statements()["no_attachments"]
		}
		replacer := strings.NewReplacer(
			"{source}", statements()[source], "{order}", order, "{options}", options, "{attachments}", attachments)
		return replacer.Replace(statements()[statement])
	})
	return name
}
