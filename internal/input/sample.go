package input

import (
	"bytes"
	"errors"
	"io"
	"slices"
	"strings"
)

const sampleSize = 64

// A sample is the first lines of a table, from which its layout is inferred.
type sample []line

// readSample starts at the first line that holds more than delimiters.
func readSample(t *text) (sample, error) {
	var s sample
	for len(s) < sampleSize {
		l, err := t.readLine()
		if errors.Is(err, io.EOF) {
			break
		}
		if err != nil {
			return nil, err
		}
		if len(s) == 0 && !l.cut && len(bytes.Trim(l.text, delimiters+" ")) == 0 {
			continue
		}
		l.text = bytes.Clone(l.text)
		if s = append(s, l); l.cut {
			break
		}
	}
	return s, nil
}

// cutDeclaration removes the line "sep=;" with which Excel is told the delimiter.
func (s sample) cutDeclaration() (rest sample, delimiter string) {
	if len(s) == 0 {
		return s, ""
	}
	declared, ok := strings.CutPrefix(strings.ToLower(strings.Trim(string(s[0].text), `" `)), "sep=")
	if !ok || declared == "" || strings.Trim(declared, declared[:1]) != "" {
		return s, ""
	}
	return s[1:], declared[:1]
}

// then returns a source of the sample's lines, followed by those of more.
func (s sample) then(more func() (line, error)) func() (line, error) {
	return func() (line, error) {
		if len(s) == 0 {
			return more()
		}
		l := s[0]
		s = s[1:]
		return l, nil
	}
}

// rows splits the sample at a delimiter. It leaves out blank rows, and those that
// do not parse, which are reported when the table is read in earnest.
func (s sample) rows(delimiter byte, limit int) (rows []row, misquoted bool) {
	r := rowReader{
		readLine:  s.then(func() (line, error) { return line{}, io.EOF }),
		delimiter: delimiter,
		limit:     limit,
	}
	for afterBlank := false; ; {
		next, err := r.read()
		if errors.Is(err, io.EOF) {
			return rows, misquoted
		}
		misquoted = misquoted || errors.Is(err, errAfterQuote)
		if next.width() > 0 {
			next.cells, next.setApart = slices.Clone(next.cells), afterBlank
			rows = append(rows, next)
		}
		afterBlank = err == nil && next.width() == 0
	}
}
