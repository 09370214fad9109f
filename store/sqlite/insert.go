package sqlite

import (
	"slices"
	"strconv"
	"strings"
)

// This file inserts many rows with one statement. Such a statement has the marker "{rows}"
// after VALUES, and after all of its named parameters.

// Each number of rows needs a prepared statement of its own. To keep those few, an insert has 1, 4, 16 or 64 rows.
const (
	insertSizeFactor = 4
	maxInsertSize    = 64
)

// fitInsert returns how many of n rows go into the next insert.
func fitInsert(n int) int {
	size := 1
	for size*insertSizeFactor <= min(n, maxInsertSize) {
		size *= insertSizeFactor
	}
	return size
}

// placeholders returns the text for "{rows}": a number of rows, each with width parameters.
func placeholders(rows, width int) string {
	row := "(" + strings.Join(slices.Repeat([]string{"?"}, width), ", ") + ")"
	return strings.Join(slices.Repeat([]string{row}, rows), ", ")
}

// insertRows runs an insert for rows of equal width, in order, and returns how many it added.
func (s *session) insertRows(name string, named args, rows [][]any) (added int) {
	for len(rows) > 0 {
		size := fitInsert(len(rows))
		variant := name + " " + strconv.Itoa(size)
		s.define(variant, func() string {
			return strings.Replace(statements()[name], "{rows}", placeholders(size, len(rows[0])), 1)
		})
		added += s.exec(variant, named, slices.Concat(rows[:size]...)...)
		rows = rows[size:]
	}
	return added
}
