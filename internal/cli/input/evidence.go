package input

import (
	"regexp"
	"slices"
	"strings"
)

// CSV does not mark its header. This file weighs what speaks for and against a row being one.

// A shape is a class of values, such as numbers or addresses, that are seldom the name of a column.
// An ordinary word has no shape.
type shape string

const (
	word    shape = ""
	address shape = "address" // of a mailbox, a page or a file
	number  shape = "number"
)

// shapes are tried in order. A year is set apart from other numbers, since it often names a column.
var shapes = []struct {
	shape   shape
	pattern *regexp.Regexp
}{
	{address, regexp.MustCompile(`^[^\s@]+@[^\s@]+\.[^\s@]+$|^[a-z][a-z0-9+]*://|^(\.\.?|~)?/\S|^[A-Za-z]:\\`)},
	{"year", regexp.MustCompile(`^(19|20)\d\d$`)},
	{number, regexp.MustCompile(`^[-+]?\d+([.,]\d+)?$`)},
	{"boolean", regexp.MustCompile(`^(?i:true|false|yes|no)$`)},
	{"hexadecimal", regexp.MustCompile(`^(?i:[0-9a-f]{12,}|[0-9a-f]{8}(-[0-9a-f]{4,12}){4})$`)},
	{"file or host", regexp.MustCompile(`\S\.[a-z][a-z0-9]{1,3}$`)},
}

var digits = regexp.MustCompile(`\d+`)

// shapeOf returns a cell's shape. The shape of a date or a code is its text with each number replaced by 0.
func shapeOf(cell string) shape {
	const longest = 2000 // the start of a longer cell says as much
	cell = cell[:min(len(cell), longest)]
	for _, s := range shapes {
		if s.pattern.MatchString(cell) {
			return s.shape
		}
	}
	if digits.MatchString(cell) {
		return shape(digits.ReplaceAllString(cell, "0"))
	}
	return word
}

// commonNames are words that the names of columns often end in, such as "name" in "first_name".
var commonNames = strings.Fields(`
	account action address age amount arg argument body category channel city client code command comment company
	count country currency customer date department description directory domain email file filename firstname folder
	from group host hostname id image index input item job key kind label language lastname line link location login
	mail message name note number order org organization output owner path phone plan price priority product project
	prompt quantity query question recipient region repo role sku slug source state status subject surname tag target
	task team tenant term text time title to topic type uri url user username uuid value version word zip`)

// lastWord matches the last word of names such as "Unit price", "user_id", "userID" and "address2".
var lastWord = regexp.MustCompile(`(\p{Lu}?\p{Ll}+|\p{Lu}+)\P{L}*$`)

// commonName returns the one of commonNames that a short cell ends in, or "".
func commonName(cell string) string {
	const longest = 40
	if len(cell) > longest {
		return ""
	}
	match := lastWord.FindStringSubmatch(cell)
	if match == nil {
		return ""
	}
	last := strings.ToLower(match[1])
	for _, name := range []string{last, strings.TrimSuffix(last, "s")} {
		if slices.Contains(commonNames, name) {
			return name
		}
	}
	return ""
}

// evidence is what a row's cells, and the cells below them, say about that row being the header.
type evidence struct {
	// weight is how strongly the cells suggest a header.
	weight int
	// columns is how many columns have added to weight.
	columns int
	// asked reports that the row has the fields that the user has named.
	asked bool
	// value is a cell that is clearly a value and no name, if there is one.
	value string
	// recurs reports that one of its cells comes again in that column, as values do.
	recurs bool
}

func (e evidence) isConfirmed() bool { return e.asked || e.weight > 0 && e.value == "" }

// weigh compares a row with the rows below it.
func weigh(candidate row, below []row, opts Options) evidence {
	var e evidence
	e.asked = opts.namesFields() && requireFields(candidate.cells, opts) == nil

	// Files that were joined have their header more than once.
	below = slices.DeleteFunc(slices.Clone(below), func(r row) bool { return slices.Equal(r.cells, candidate.cells) })
	const mostColumns = 100
	for i := range min(candidate.width(), mostColumns) {
		e.add(candidate.cell(i), valuesIn(below, i))
	}
	return e
}

// valuesIn returns the cells of a column that are not blank.
func valuesIn(rows []row, column int) []string {
	var values []string
	for _, r := range rows {
		if value := r.cell(column); value != "" {
			values = append(values, value)
		}
	}
	return values
}

// add weighs one cell against the values below it.
func (e *evidence) add(cell string, values []string) {
	if cell == "" {
		return
	}
	if slices.Contains(values, cell) {
		e.recurs = true
	}
	// "user_1" above "user_2", or "Main Street" above "High Street", is no name.
	name := commonName(cell)
	hasSameName := func(value string) bool { return commonName(value) == name }
	isCommonName := name != "" && !slices.ContainsFunc(values, hasSameName)

	own := shapeOf(cell)
	byShape := map[shape]int{}
	for _, value := range values {
		byShape[shapeOf(value)]++
	}
	matchesColumn := own != word && byShape[own] > 0 && 2*byShape[own] >= len(values)
	if own == address || own == number || matchesColumn && !isCommonName {
		e.value = cell
		return
	}

	weight := 0
	if isCommonName {
		weight += 2
	}
	// A word above values that are mostly not words is probably a name, and more so if none of them is a word.
	if own == word && 2*byShape[word] < len(values) {
		weight++
		if byShape[word] == 0 {
			weight++
		}
	}
	if weight > 0 {
		e.weight += weight
		e.columns++
	}
}
