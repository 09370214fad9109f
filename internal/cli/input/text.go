package input

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/htmlindex"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// ParseEncoding returns the value of [Options.Encoding] for a name that browsers know.
func ParseEncoding(name string) (encoding.Encoding, error) {
	found, err := htmlindex.Get(name)
	switch {
	case err != nil, found == encoding.Replacement:
		return nil, errors.New("write a name such as windows-1252, latin1, macintosh, utf-16le, shift_jis or gbk")
	case found == unicode.UTF8:
		return nil, nil // its decoder would replace invalid bytes, which must be an error
	}
	return found, nil
}

// Text returns r as UTF-8. A byte-order mark overrides from, which is UTF-8 if it is nil.
// Reading fails with [encoding.ErrInvalidUTF8] at the first byte that is not text.
func Text(r io.Reader, from encoding.Encoding) io.Reader {
	if from == nil {
		from = encoding.Nop
	}
	return transform.NewReader(r, transform.Chain(&bomDecoder{Transformer: from.NewDecoder()}, encoding.UTF8Validator))
}

// A bomDecoder applies [unicode.BOMOverride] only to text whose first byte could begin a byte-order mark.
// That function waits for three bytes, and so would hold back a short first line of a slow pipe.
type bomDecoder struct {
	transform.Transformer
	hasBegun bool
}

func (d *bomDecoder) Transform(dst, src []byte, atEOF bool) (nDst, nSrc int, err error) {
	if !d.hasBegun && len(src) > 0 {
		d.hasBegun = true
		if src[0] >= 0xEF {
			d.Transformer = unicode.BOMOverride(d.Transformer)
		}
	}
	return d.Transformer.Transform(dst, src, atEOF)
}

// decompress returns the decompressed content of r if r is a gzip stream, and otherwise r's content unchanged.
func decompress(r io.Reader) (io.Reader, error) {
	buffered := bufio.NewReader(r)
	const gzipMagic = "\x1f\x8b"
	magic, err := buffered.Peek(len(gzipMagic))
	switch {
	case errors.Is(err, io.EOF):
		return bytes.NewReader(magic), nil
	case err != nil:
		return nil, err
	case string(magic) != gzipMagic:
		return buffered, nil
	}
	content, err := gzip.NewReader(buffered)
	if err != nil {
		return nil, explainRead(1, err)
	}
	return content, nil
}

// explainRead says what an error means that was met while reading a line.
func explainRead(line int, err error) error {
	switch {
	case errors.Is(err, encoding.ErrInvalidUTF8):
		return badInput(line, "the text is not UTF-8; name its encoding, as in --encoding windows-1252, "+
			"or pass file names with find -print0 and -0")
	case errors.Is(err, io.ErrUnexpectedEOF):
		return fmt.Errorf("the compressed input is cut off in line %d", line)
	}
	return err
}

func unexpectedNUL(line int) error {
	return badInput(line, "found a NUL byte, which text does not have; pass -0 for the output of find -print0, "+
		"or --encoding utf-16le for UTF-16 without a byte-order mark")
}
