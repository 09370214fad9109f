package input

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// A line is one line of text without its ending.
type line struct {
	number int
	text   []byte
	cut    bool // the line is longer than the limit, and text is only its start
}

func (l line) blank() bool { return !l.cut && len(bytes.TrimSpace(l.text)) == 0 }

// text is the input as UTF-8, read in chunks or in lines of bounded length.
type text struct {
	r     *bufio.Reader
	limit int
	ended int // how many lines have been consumed

	buf     []byte
	afterCR bool // a line feed that comes next belongs to the line before
	midLine bool // the rest of a cut line is still to be dropped
}

func newText(r io.Reader, limit int) *text {
	// The fallback is Nop because a UTF-8 decoder would replace invalid bytes,
	// which checkEncoding must see.
	decoded := transform.NewReader(r, unicode.BOMOverride(transform.Nop))
	return &text{r: bufio.NewReaderSize(decoded, 64<<10), limit: limit}
}

// peek returns all that is buffered, waiting only until that is n bytes.
func (t *text) peek(n int) ([]byte, error) {
	return t.r.Peek(max(n, t.r.Buffered()))
}

// consume drops n bytes that peek has returned.
func (t *text) consume(n int) {
	_, _ = t.r.Discard(n) // cannot fail within the buffer
}

// readLine returns the next line, valid until the next call. A line ends with
// LF, CRLF or CR. One past the limit is returned, cut, without waiting for its end.
func (t *text) readLine() (line, error) {
	for t.midLine {
		if err := t.fill(); err != nil {
			return line{}, err
		}
	}
	number := t.ended + 1
	if err := t.fill(); err != nil && (!errors.Is(err, io.EOF) || len(t.buf) == 0) {
		return line{}, err
	}
	// Files joined with cat keep their byte-order marks.
	return line{number, bytes.TrimPrefix(t.buf, []byte("\uFEFF")), len(t.buf) > t.limit}, nil
}

// fill reads into buf up to the end of the line, or until it passes the limit.
func (t *text) fill() error {
	t.buf = t.buf[:0]
	for len(t.buf) <= t.limit {
		chunk, err := t.peek(1)
		if err != nil {
			return err
		}
		secondHalf := t.afterCR && chunk[0] == '\n'
		t.afterCR = false
		if secondHalf {
			t.consume(1)
			continue
		}
		if i := bytes.IndexAny(chunk, "\r\n"); i >= 0 {
			t.buf = append(t.buf, chunk[:i]...)
			t.afterCR, t.midLine = chunk[i] == '\r', false
			t.ended++
			t.consume(i + 1)
			return nil
		}
		t.buf = append(t.buf, chunk...)
		t.consume(len(chunk))
	}
	t.midLine = true
	return nil
}

// readRecord returns the next line that is not blank, for the formats in which
// a line is a record.
func (t *text) readRecord() (line, error) {
	for {
		l, err := t.readLine()
		switch {
		case err != nil:
			return line{}, err
		case l.cut && !hasNUL(l.text):
			return line{}, badRecord(l.number, tooLarge("line", t.limit))
		case !l.blank():
			return l, checkEncoding(l.number, l.text)
		}
	}
}

func hasNUL(b []byte) bool { return bytes.IndexByte(b, 0) >= 0 }

var errNUL = errors.New("found a NUL byte, as in a binary file, UTF-16 without a byte-order mark or the output of find -print0; save the input as UTF-8 text")

// checkEncoding refuses text, which starts on the given line, unless it is UTF-8.
func checkEncoding(number int, b []byte) error {
	if before, _, found := bytes.Cut(b, []byte{0}); found {
		return badInput(number+newlines(before), errNUL)
	}
	if utf8.Valid(b) {
		return nil
	}
	for i := 0; ; {
		r, size := utf8.DecodeRune(b[i:])
		if r == utf8.RuneError && size == 1 {
			return badRecord(number+newlines(b[:i]), fmt.Errorf("byte 0x%02X is not valid UTF-8; save the file as UTF-8, or convert it with iconv", b[i]))
		}
		i += size
	}
}

func newlines(b []byte) int { return bytes.Count(b, []byte("\n")) }
