package sqlite

import (
	"cmp"
	"slices"
	"strings"
)

// This file runs statements on sets of job ids. Such a statement has the marker "{ids}"
// where it tests for membership, as in "WHERE id {ids}". Or it is written out twice,
// with " in a range" and " in a list" after its name.

// minRange is the fewest consecutive ids that are worth a statement of their own.
const minRange = 16

// execForIDs runs a statement on distinct ids, and returns how many rows it changed. It sorts ids.
func (s *session) execForIDs(name string, ids []int64, named args) (changed int) {
	s.forIDs(name, ids, named, func(statement string) { changed += s.exec(statement, named) })
	return changed
}

// forIDs sorts distinct ids and splits them into parts. For each part it puts the part's
// parameters in named, and calls run with the name of the statement that takes them.
//
// Jobs mostly travel with the jobs that they were added with. So consecutive ids become a range,
// which SQLite walks in under half the time that it takes to parse a list and look up each id.
// All other ids go into one list.
func (s *session) forIDs(name string, ids []int64, named args, run func(statement string)) {
	slices.Sort(ids)
	var scattered []int64
	for len(ids) > 0 {
		n := countConsecutive(ids)
		needsNoList := n == len(ids) && scattered == nil
		if n >= minRange || needsNoList {
			named["low"] = ids[0]
			named["high"] = ids[n-1]
			run(s.defineForIDs(name, " in a range", "BETWEEN :low AND :high"))
		} else {
			scattered = append(scattered, ids[:n]...)
		}
		ids = ids[n:]
	}
	if scattered != nil {
		named["ids"] = jsonInts(scattered)
		run(s.defineForIDs(name, " in a list", "IN (SELECT value FROM json_each(:ids))"))
	}
}

// defineForIDs prepares one of the two forms of a statement, and returns its name. test takes the place of "{ids}".
func (s *session) defineForIDs(name, form, test string) string {
	s.define(name+form, func() string {
		return cmp.Or(statements()[name+form], strings.Replace(statements()[name], "{ids}", test, 1))
	})
	return name + form
}

// countConsecutive returns how many ids at the start of a list, which is not empty, count up by one.
func countConsecutive(ids []int64) int {
	n := 1
	for n < len(ids) && ids[n] == ids[n-1]+1 {
		n++
	}
	return n
}
