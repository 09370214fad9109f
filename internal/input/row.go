package input

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"strings"
)

// A row is the cells of one CSV record.
type row struct {
	line     int
	cells    []string
	spaced   bool // a space follows every delimiter, as in "id, name"
	setApart bool // a blank row is right above; known only in a sample
}

// width is the number of cells up to the last that holds something.
func (r row) width() int {
	n := len(r.cells)
	for n > 0 && isBlank(r.cells[n-1]) {
		n--
	}
	return n
}

// filled is the number of cells that hold something.
func (r row) filled() int {
	n := 0
	for _, cell := range r.cells {
		if !isBlank(cell) {
			n++
		}
	}
	return n
}

func isBlank(cell string) bool { return strings.TrimSpace(cell) == "" }

// A rowReader splits lines into rows, by RFC 4180 with two allowances: a quote
// inside an unquoted cell (5" disk) is text, and spaces may surround a quoted
// cell. [encoding/csv] allows the first only with LazyQuotes, under which an
// unclosed quote silently swallows the rows after it.
type rowReader struct {
	readLine  func() (line, error)
	delimiter byte
	limit     int
	trim      bool // drop the spaces around unquoted cells

	row   row
	last  int    // the number of the row's last line so far
	size  int    // of the row so far, in bytes
	rest  string // what is left of the last line
	fault error  // the first error of encoding in the row
}

// read returns the next row, whose cells are valid until the next call.
func (r *rowReader) read() (row, error) {
	r.row, r.size, r.fault = row{cells: r.row.cells[:0], spaced: true}, 0, nil
	if err := r.advance(); err != nil {
		return row{}, err
	}
	for {
		cell, err := r.readCell()
		if err != nil {
			return row{}, err
		}
		r.row.cells = append(r.row.cells, cell)
		if r.rest == "" {
			return r.row, r.fault
		}
		r.rest = r.rest[1:]
		r.row.spaced = r.row.spaced && strings.HasPrefix(r.rest, " ")
	}
}

// advance adds the next line to the row.
func (r *rowReader) advance() error {
	l, err := r.readLine()
	if err != nil {
		return err
	}
	r.row.line, r.last = cmp.Or(r.row.line, l.number), l.number
	r.size += len(l.text)
	switch {
	case hasNUL(l.text):
		return badInput(l.number, errNUL)
	case r.size > r.limit && r.last > r.row.line:
		return badInput(r.row.line, fmt.Errorf("a quote is still open after %d bytes, the payload limit; %s", r.limit, quoteAdvice))
	case l.cut:
		// The unread part may open a quote, so the next row's start is unknown.
		return badInput(l.number, tooLarge("row", r.limit))
	}
	r.fault = cmp.Or(r.fault, checkEncoding(l.number, l.text))
	r.rest = string(l.text)
	return nil
}

// readCell leaves rest empty or at a delimiter.
func (r *rowReader) readCell() (string, error) {
	if inside, ok := strings.CutPrefix(strings.TrimLeft(r.rest, " "), `"`); ok {
		r.rest = inside
		return r.readQuoted()
	}
	end := strings.IndexByte(r.rest, r.delimiter)
	if end < 0 {
		end = len(r.rest)
	}
	cell := r.rest[:end]
	r.rest = r.rest[end:]
	if r.trim {
		cell = strings.Trim(cell, " ")
	}
	return cell, nil
}

const quoteAdvice = `end a quoted cell with a quote, and write a quote inside it as ""`

func (r *rowReader) readQuoted() (string, error) {
	var cell strings.Builder
	for {
		text, rest, found := strings.Cut(r.rest, `"`)
		cell.WriteString(text)
		switch {
		case !found:
			cell.WriteByte('\n')
			r.size++
			if err := r.advance(); errors.Is(err, io.EOF) {
				return "", badInput(r.row.line, errors.New("a quote is never closed; "+quoteAdvice))
			} else if err != nil {
				return "", err
			}
		case strings.HasPrefix(rest, `"`):
			cell.WriteByte('"')
			r.rest = rest[1:]
		default:
			r.rest = strings.TrimLeft(rest, " ")
			return cell.String(), r.checkClosed()
		}
	}
}

var errAfterQuote = errors.New("follows the closing quote; " + quoteAdvice)

// checkClosed refuses text between a closing quote and the next delimiter.
func (r *rowReader) checkClosed() error {
	if r.rest == "" || r.rest[0] == r.delimiter {
		return nil
	}
	if r.last > r.row.line {
		// Most likely a stray quote has run over rows of their own.
		return badInput(r.row.line, fmt.Errorf("a quote stays open until the middle of a cell on line %d; %s", r.last, quoteAdvice))
	}
	err := fmt.Errorf("in column %d, %.20q %w", len(r.row.cells)+1, r.rest, errAfterQuote)
	if i := strings.LastIndex(r.rest, string(r.delimiter)+`"`); i >= 0 && strings.Count(r.rest[i:], `"`)%2 == 1 {
		// A later cell runs on to the next line, which is then no row.
		return badInput(r.row.line, err)
	}
	return badRecord(r.row.line, err)
}
