package sqlite

import (
	"slices"
	"strings"
)

// minRun is the shortest run of ids that is worth a statement of its own.
const minRun = 16

// execFor runs a statement whose "{ids}" is a test for being among ids, which
// are distinct, and returns how many rows it changed. It sorts ids.
//
// Jobs mostly travel with the ones that they were added with. A run of
// consecutive ids becomes a range, which SQLite walks in under half the time
// that it takes to parse a list and look up each id.
func (s *session) execFor(name string, ids []int64, named args) (changed int) {
	run := func(variant, test string) {
		s.define(name+variant, func() string { return strings.Replace(statements()[name], "{ids}", test, 1) })
		changed += s.exec(name+variant, named)
	}
	slices.Sort(ids)
	var scattered []int64
	for len(ids) > 0 {
		n := 1
		for n < len(ids) && ids[n] == ids[n-1]+1 {
			n++
		}
		if n >= minRun || n == len(ids) && scattered == nil {
			named["low"], named["high"] = ids[0], ids[n-1]
			run(" in a range", "BETWEEN :low AND :high")
		} else {
			scattered = append(scattered, ids[:n]...)
		}
		ids = ids[n:]
	}
	if scattered != nil {
		named["ids"] = jsonInts(scattered)
		run(" in a list", "IN (SELECT value FROM json_each(:ids))")
	}
	return changed
}
