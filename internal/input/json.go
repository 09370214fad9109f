package input

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"

	"github.com/weir/weir/internal/rawjson"
)

const jsonSpace = " \t\r\n"

// jsonDecoder reads the [JSON] format. It finds where each value ends and
// leaves the grammar to [json.Valid], because a [json.Decoder] neither counts
// lines nor bounds the size of a value.
type jsonDecoder struct {
	text  *text
	place place
	buf   []byte
}

// A place is a position between the records of a JSON file.
type place int

const (
	atStart place = iota
	betweenValues
	afterOpen
	afterElement
	afterComma
	afterClose
)

func (d *jsonDecoder) next() ([]byte, int, error) {
	if err := d.seekValue(); err != nil {
		return nil, 0, err
	}
	first := d.line()
	if err := d.readValue(); err != nil {
		return nil, 0, err
	}
	if len(d.buf) > d.text.limit {
		return nil, 0, badInput(first, fmt.Errorf("%w, or look for an unclosed quote or bracket", tooLarge("value", d.text.limit)))
	}
	if !hasNUL(d.buf) && !json.Valid(d.buf) {
		offset, err := syntaxError(d.buf)
		return nil, 0, badInput(first+newlines(d.buf[:offset]), err)
	}
	return d.buf, first, checkEncoding(first, d.buf)
}

func (d *jsonDecoder) line() int { return d.text.ended + 1 }

// seekValue consumes the space and punctuation before the next record.
func (d *jsonDecoder) seekValue() error {
	for {
		c, err := d.skipSpace()
		inArray := d.place == afterOpen || d.place == afterElement || d.place == afterComma
		switch {
		case errors.Is(err, io.EOF) && inArray:
			return badInput(d.line(), errors.New("the input ends before the array's closing ]; is the file complete?"))
		case err != nil:
			return err
		case d.place == atStart && c == '[':
			d.place = afterOpen
		case d.place == afterElement && c == ',':
			d.place = afterComma
		case d.place == afterComma && c == ']':
			return badInput(d.line(), errors.New("invalid JSON: a comma comes before the array's closing ]; remove it"))
		case inArray && c == ']':
			d.place = afterClose
		case d.place == afterElement:
			return badInput(d.line(), fmt.Errorf("invalid JSON: found %q where a comma or ] should follow an element", c))
		case d.place == afterClose:
			return badInput(d.line(), errors.New("more follows the array of records; join the arrays into one, or pass --format jsonl if each line is a record"))
		case inArray:
			d.place = afterElement
			return nil
		default:
			d.place = betweenValues
			return nil
		}
		d.text.consume(1)
	}
}

// skipSpace returns the next byte that is not space, without consuming it.
func (d *jsonDecoder) skipSpace() (byte, error) {
	for {
		chunk, err := d.text.peek(1)
		if err != nil {
			return 0, err
		}
		rest := bytes.TrimLeft(chunk, jsonSpace)
		d.advance(chunk[:len(chunk)-len(rest)])
		if len(rest) > 0 {
			return rest[0], nil
		}
	}
}

// readValue reads into buf until the value or the input ends, or the limit is passed.
func (d *jsonDecoder) readValue() error {
	d.buf = d.buf[:0]
	var value rawjson.Extent
	for done := false; !done && len(d.buf) <= d.text.limit; {
		chunk, err := d.text.peek(1)
		if errors.Is(err, io.EOF) {
			break
		}
		if err != nil {
			return err
		}
		var n int
		n, done = value.Scan(chunk)
		d.buf = append(d.buf, chunk[:n]...)
		d.advance(chunk[:n])
	}
	return nil
}

func (d *jsonDecoder) advance(over []byte) {
	d.text.ended += newlines(over)
	d.text.consume(len(over))
}

// syntaxError says what is wrong with a value that is not JSON, and at which byte.
func syntaxError(value []byte) (offset int, err error) {
	err = json.Unmarshal(value, new(json.RawMessage))
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		offset = max(int(syntax.Offset)-1, 0)
	}
	const context = 30
	near := value[max(offset-context, 0):min(offset+context, len(value))]
	return offset, fmt.Errorf("invalid JSON near %#q: %w", bytes.ToValidUTF8(near, nil), err)
}
