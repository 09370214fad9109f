package input

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"strings"
)

// A Format is a way to lay out records in a file.
type Format string

// The formats, by the names that users give them.
const (
	// JSONL is one JSON value a line.
	JSONL Format = "jsonl"
	// JSON is the elements of one array, or else JSON values one after another.
	JSON Format = "json"
	// CSV is a header and rows. A row becomes an object of strings.
	CSV Format = "csv"
	// Lines is plain text. A line becomes {"line":"..."}.
	Lines Format = "lines"
)

// ErrFormat means that the format is unknown, or was not given and is not evident.
var ErrFormat = errors.New("pass --format jsonl, json, csv or lines")

// byExtension leaves out ".txt", which spreadsheets give to tables as well.
var byExtension = map[string]Format{
	".jsonl":  JSONL,
	".ndjson": JSONL,
	".json":   JSON,
	".csv":    CSV,
	".tsv":    CSV,
}

func newDecoder(t *text, opts Options) (decoder, error) {
	format := cmp.Or(opts.Format, byExtension[strings.ToLower(filepath.Ext(opts.Name))])
	if format == "" {
		var err error
		if format, err = sniff(t); err != nil {
			return nil, err
		}
	}
	switch Format(strings.ToLower(string(format))) {
	case JSONL:
		return &jsonlDecoder{text: t}, nil
	case JSON:
		return &jsonDecoder{text: t}, nil
	case CSV:
		return newCSVDecoder(t, opts.KeyField, opts.UniqueField)
	case Lines:
		return newLinesDecoder(t, opts.KeyField, opts.UniqueField)
	}
	return nil, fmt.Errorf("unknown format %q; %w", format, ErrFormat)
}

// sniff recognizes JSON objects, alone or in an array. Nothing else is evident:
// any table is also lines of text, and [1,2] is either two records or one.
func sniff(t *text) (Format, error) {
	for n := 1; ; {
		head, err := t.peek(n)
		final := errors.Is(err, io.EOF) || errors.Is(err, bufio.ErrBufferFull)
		if err != nil && !final {
			return "", err
		}
		n = len(head) + 1
		head = bytes.TrimLeft(head, jsonSpace)
		first, _, whole := bytes.Cut(head, []byte("\n"))
		switch start := firstTwo(head); {
		case start == "" && errors.Is(err, io.EOF):
			return JSONL, nil // no records, in any format
		case start == "[{" || start == "[]":
			return JSON, nil
		case start == `{"` || start == "{}":
			// JSON reads the same records, but only JSONL resumes after a bad one.
			if json.Valid(first) {
				return JSONL, nil
			}
			if whole || final {
				return JSON, nil
			}
		case len(start) == 2 || final:
			return "", fmt.Errorf("cannot tell the format of the input; %w", ErrFormat)
		}
	}
}

// firstTwo returns up to two bytes from the start of b, passing over space between them.
func firstTwo(b []byte) string {
	if len(b) == 0 {
		return ""
	}
	rest := bytes.TrimLeft(b[1:], jsonSpace)
	return string(b[:1]) + string(rest[:min(len(rest), 1)])
}
