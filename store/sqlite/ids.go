package sqlite

import "slices"

// minRun is the shortest run of ids that is worth a statement of its own.
const minRun = 16

// execFor runs a statement whose "{ids}" is a test for being among ids, which
// are distinct, and returns how many rows it changed. It sorts ids.
func (s *session) execFor(name string, ids []int64, named args) (changed int) {
	s.forIDs(name, ids, named, func(statement string) { changed += s.exec(statement, named) })
	return changed
}

// forIDs defines statements that between them cover the ids, and calls each with the
// name of one once it has put the values for that in named.
//
// Jobs mostly travel with the ones that they were added with. A run of
// consecutive ids becomes a range, which SQLite walks in under half the time
// that it takes to parse a list and look up each id.
func (s *session) forIDs(name string, ids []int64, named args, each func(statement string)) {
	run := func(variant, test string) { each(s.variant(name, variant, "{ids}", test)) }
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
}
