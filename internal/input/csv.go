package input

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
)

// csvDecoder reads the [CSV] format.
type csvDecoder struct {
	rows    rowReader
	header  header
	object  *object
	titles  int // how many were skipped
	repeats int // of the header, skipped so far
	totals  int // the line of the latest row, if it looks like a spreadsheet's sums
}

// newCSVDecoder is given the fields that the user has named, of which some may be empty.
func newCSVDecoder(t *text, fields ...string) (*csvDecoder, error) {
	keyField := cmp.Or(fields...) // any of them tells the header from a title
	s, err := readSample(t)
	if err != nil {
		return nil, err
	}
	s, declared := s.cutDeclaration()
	l, err := inferLayout(s, cmp.Or(declared, delimiters), t.limit)
	if err != nil {
		return nil, err
	}
	if len(l.header.cells) == 1 {
		l = l.skipColumnTitles(keyField)
	}
	d := &csvDecoder{
		rows:   rowReader{readLine: s.then(t.readLine), delimiter: l.delimiter, limit: t.limit},
		titles: len(l.titles),
	}
	names, err := d.seekHeader(l.header.line)
	if errors.Is(err, io.EOF) {
		return d, nil
	}
	if err != nil {
		return nil, err
	}
	if err := l.checkTitles(keyField); err != nil {
		return nil, err
	}
	if d.header, err = newHeader(names, l.body); err != nil {
		return nil, err
	}
	if err := requireFields(d.header.names, fields...); err != nil {
		return nil, badInput(d.header.line, err)
	}
	d.rows.trim = names.spaced && len(names.cells) > 1
	d.object = newObject(d.header.names)
	return d, nil
}

// seekHeader reads up to the header, which starts on the given line or later.
// A fault on the way is final, as the faulty row may be the true header.
func (d *csvDecoder) seekHeader(line int) (row, error) {
	for {
		r, err := d.rows.read()
		if bad, ok := errors.AsType[*RecordError](err); ok {
			bad.Resumable = false
		}
		if err != nil || r.line >= line && r.width() > 0 {
			return r, err
		}
	}
}

func (d *csvDecoder) next() ([]byte, int, error) {
	for {
		r, err := d.rows.read()
		switch {
		case err != nil:
			return nil, 0, err
		case r.width() == 0:
			continue
		case d.header.repeatedBy(r):
			d.repeats++
			continue
		}
		if err := d.header.check(r); err != nil {
			return nil, 0, badRecord(r.line, err)
		}
		d.totals = 0
		if label := strings.TrimRight(r.cells[0], "s: "); strings.EqualFold(label, "total") {
			d.totals = r.line
		}
		return d.object.encode(r.cells), r.line, nil
	}
}

func (d *csvDecoder) notes() []string {
	var notes []string
	note := func(applies bool, format string, args ...any) {
		if applies {
			notes = append(notes, fmt.Sprintf(format, args...))
		}
	}
	h := d.header
	note(d.rows.delimiter != ',', "columns are separated by %q", d.rows.delimiter)
	note(d.titles > 0, "skipped %s above the header on line %d", count(d.titles, "title line"), h.line)
	note(slices.ContainsFunc(h.names, isNumber), "took line %d as the header, though it holds numbers: %s", h.line, list(h.names))
	note(h.indexed, "the first column has no name, so it is called %q", indexName)
	note(d.rows.trim, "dropped the spaces around unquoted values, as the header has them too")
	note(d.repeats > 0, "skipped %s of the header", count(d.repeats, "repeat"))
	note(len(h.names) == 1, "read a single column, named %s", list(h.names))
	note(d.totals > 0, "line %d looks like a row of totals, but was read as a record", d.totals)
	return notes
}
