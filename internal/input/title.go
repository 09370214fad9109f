package input

import (
	"fmt"
	"slices"
	"strings"
)

// findHeader divides rows into titles, header and body. The header is the first
// row, unless a later one is wider than all above it, most rows below agree with
// it, and what is above looks like a title: lone cells, or a block that a blank
// row sets apart.
func findHeader(rows []row) layout {
	if len(rows) == 0 {
		return layout{}
	}
	at := func(i int) layout { return layout{titles: rows[:i], header: rows[i], body: rows[i+1:]} }
	widest, loneCells := 0, true
	for i, r := range rows {
		standsOut := r.filled() > 1 && (loneCells || r.setApart && r.width() > widest)
		if l := at(i); i > 0 && standsOut && 2*l.agreeing() >= max(len(l.body), 1) {
			return l
		}
		widest, loneCells = max(widest, r.width()), loneCells && r.isLoneCell()
	}
	return at(0)
}

// isLoneCell reports whether a row holds one cell only. The header ",name", of
// an index and one column, does not count.
func (r row) isLoneCell() bool {
	return r.filled() == 1 && (len(r.cells) != 2 || r.width() != 2)
}

// skipColumnTitles finds the header of a single column, where a title has the
// same shape: it is the row that names the key field, or else the first row that
// is not a # comment.
func (l layout) skipColumnTitles(keyField string) layout {
	rows := append([]row{l.header}, l.body...)
	i := slices.IndexFunc(rows, func(r row) bool { return r.names(keyField) })
	if i < 0 {
		i = slices.IndexFunc(rows, func(r row) bool { return !strings.HasPrefix(r.cells[0], "# ") })
	}
	if i > 0 {
		l.titles, l.header, l.body = rows[:i], rows[i], rows[i+1:]
	}
	return l
}

func (r row) names(keyField string) bool {
	return keyField != "" && requireFields(r.cells, keyField) == nil
}

// checkTitles refuses a layout whose first row is as likely to be a title as the
// header of a single column. A header that names the key field lifts the doubt.
func (l layout) checkTitles(keyField string) error {
	switch {
	case len(l.body) == 0, l.header.names(keyField):
		return nil
	case len(l.header.cells) == 1 && l.header.isPhrase() && l.body[0].setApart:
		return badInput(l.header.line, fmt.Errorf(
			"%.60q could be a title or the header of a single column; delete it if it is a title, or else the blank line below it",
			l.header.cells[0]))
	case l.titlesCouldBeData():
		return badInput(l.titles[0].line, fmt.Errorf(
			"%.60q could be a title or the header of a single column; delete the lines above line %d if that is the header, or else put quotes around the values that hold %q",
			l.titles[0].cells[0], l.header.line, l.delimiter))
	}
	return nil
}

// titlesCouldBeData reports whether the table may be one column, with the
// delimiter in some values, as when "name" is right above "Smith, John".
func (l layout) titlesCouldBeData() bool {
	switch {
	case len(l.titles) == 0, len(l.titles[0].cells) > 1, len(l.header.cells) == 1, l.header.setApart:
		return false
	case l.titles[0].isPhrase() && len(l.titles) <= 2:
		return false
	}
	namesAboveNumbers := !slices.ContainsFunc(l.header.cells, hasDigit) && slices.ContainsFunc(l.body[0].cells, hasDigit)
	return !namesAboveNumbers
}

func (r row) isPhrase() bool { return len(strings.Fields(r.cells[0])) > 1 }

func hasDigit(s string) bool { return strings.ContainsAny(s, "0123456789") }
