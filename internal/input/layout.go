package input

import "fmt"

// delimiters are the ones that are tried when a file declares none.
const delimiters = "\t,;|"

// A layout is one way to read a sample as a table. It leaves out blank rows.
type layout struct {
	delimiter byte
	misquoted bool  // in some row, a closing quote is not at a delimiter
	titles    []row // above the header
	header    row
	body      []row // below the header
}

// inferLayout picks, of the given delimiters, the one under which most rows
// agree with the header. With no evidence for any, the table is one column wide.
func inferLayout(s sample, candidates string, limit int) (layout, error) {
	var best, rival layout
	for _, delimiter := range []byte(candidates) {
		rows, misquoted := s.rows(delimiter, limit)
		l := findHeader(rows)
		l.delimiter, l.misquoted = delimiter, misquoted
		switch {
		case l.score() > best.score(), best.score() == 0 && (delimiter == ',' || len(candidates) == 1):
			best, rival = l, layout{}
		case l.score() == best.score() && best.delimiter != '\t': // unlike commas, tabs are seldom text
			rival = l
		}
	}
	if rival.score() > 0 {
		return layout{}, badInput(best.header.line, fmt.Errorf(
			"columns could be separated by %q or by %q; say which in a first line such as sep=%c",
			best.delimiter, rival.delimiter, rival.delimiter))
	}
	return best, nil
}

// score counts the rows, header included, that the delimiter splits alike. A
// layout that accounts for every row beats all that do not, as the wrong
// delimiter finds more rows when quoted cells span lines.
func (l layout) score() int {
	if len(l.header.cells) < 2 {
		return 0
	}
	score := 1 + l.agreeing()
	if len(l.titles) == 0 && score == 1+len(l.body) && !l.misquoted {
		score += sampleSize
	}
	return score
}

// agreeing counts the rows of the body that have a cell for each name, and no more.
func (l layout) agreeing() int {
	n, width := 0, l.header.width()
	for _, r := range l.body {
		if r.width() <= width && width <= len(r.cells) {
			n++
		}
	}
	return n
}
