package input

import (
	"fmt"
	"slices"
	"strings"
)

// indexName is given to a first column that has values but no name, which is
// how pandas and R write a table's index.
const indexName = "column1"

// A header names the columns of a table.
type header struct {
	line    int
	names   []string // empty for a column that must stay empty
	indexed bool     // the first name is indexName, and not from the file
}

// newHeader takes the names from a row. The rows of body show whether an
// unnamed first column is an index or a margin.
func newHeader(r row, body []row) (header, error) {
	h := header{line: r.line}
	for _, cell := range r.cells[:r.width()] {
		h.names = append(h.names, strings.TrimSpace(cell))
	}
	if isNumber(h.names[0]) {
		return header{}, badInput(h.line, fmt.Errorf("%s looks like data, not a header; add a first line that names the columns", list(h.names)))
	}
	if h.names[0] == "" && slices.ContainsFunc(body, func(r row) bool { return !isBlank(r.cells[0]) }) {
		h.names[0], h.indexed = indexName, true
	}
	seen := make(map[string]int, len(h.names))
	for i, name := range h.names {
		if first, ok := seen[name]; ok && name != "" {
			return header{}, badInput(h.line, fmt.Errorf("columns %d and %d are both named %.60q; rename one", first+1, i+1, name))
		}
		seen[name] = i
	}
	return h, nil
}

// isNumber also takes dates and times that are written in digits.
func isNumber(s string) bool {
	return hasDigit(s) && strings.Trim(s, "0123456789+-.,:/ ") == ""
}

// check refuses a row that lacks a cell for a name, or has a value without one.
func (h header) check(r row) error {
	if len(r.cells) < len(h.names) {
		return fmt.Errorf("the row has %s, but the header on line %d has %d; give each column a cell, even if empty",
			count(len(r.cells), "cell"), h.line, len(h.names))
	}
	for i, cell := range r.cells {
		if (i >= len(h.names) || h.names[i] == "") && !isBlank(cell) {
			return fmt.Errorf("column %d holds %.40q, but has no name in the header on line %d; name it, put quotes around a cell that holds the delimiter, or delete line %[3]d if it is a title",
				i+1, cell, h.line)
		}
	}
	return nil
}

// repeatedBy reports whether r is the header again, as in files that were
// joined. In a single column it could as well be a value.
func (h header) repeatedBy(r row) bool {
	return len(h.names) > 1 && slices.EqualFunc(h.names, r.cells[:r.width()], func(name, cell string) bool {
		cell = strings.TrimSpace(cell)
		return name == cell || h.indexed && name == indexName && cell == ""
	})
}

func count(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}
