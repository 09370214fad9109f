package input

import (
	"bytes"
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

// ErrFormat means that the format is unknown, is not evident, or does not go with another option.
var ErrFormat = errors.New("pass --format jsonl, json, csv or lines")

// byExtension leaves out ".txt", which spreadsheets give to tables as well.
var byExtension = map[string]Format{
	".jsonl":  JSONL,
	".ndjson": JSONL,
	".json":   JSON,
	".csv":    CSV,
	".tsv":    CSV,
}

// extension is that of the file's name in lower case, without any ".gz" after it.
func (o Options) extension() string {
	return filepath.Ext(strings.TrimSuffix(strings.ToLower(o.Name), ".gz"))
}

// statedFormat returns the format that the options ask for, or "" if they leave it open.
func (o Options) statedFormat() (Format, error) {
	format := Format(strings.ToLower(string(o.Format)))
	describesTable := o.Delimiter != 0 || o.Columns != nil || o.SkipFooter != nil
	switch {
	case o.Null && (describesTable || o.Encoding != nil || (format != "" && format != Lines)):
		return "", fmt.Errorf("-0 reads a plain list of names, byte for byte; leave it out, and %w", ErrFormat)
	case o.Null:
		return Lines, nil
	case describesTable && format != "" && format != CSV:
		return "", fmt.Errorf("--delimiter, --columns and --skip-footer are for csv only; leave them out, and %w",
			ErrFormat)
	case describesTable:
		return CSV, nil
	case format != "":
		return format, nil
	}

	switch extension := o.extension(); extension {
	case ".xlsx", ".xls", ".ods", ".numbers":
		return "", fmt.Errorf("cannot read a %s file; save it as CSV, or if it is text, %w", extension, ErrFormat)
	default:
		return byExtension[extension], nil
	}
}

func newDecoder(r io.Reader, opts Options) (decoder, error) {
	format, err := opts.statedFormat()
	if err != nil {
		return nil, err
	}
	lines, err := openLines(r, format, opts)
	if err != nil {
		return nil, err
	}
	if format == "" {
		format, err = sniff(lines, opts.OrLines)
		if err != nil {
			return nil, err
		}
	}

	switch format {
	case JSONL:
		return &jsonlDecoder{lines: lines, stated: opts.Format != ""}, nil
	case JSON:
		return newJSONDecoder(lines), nil
	case CSV:
		return newCSVDecoder(lines, opts)
	case Lines:
		return newListDecoder(lines, opts)
	}
	return nil, fmt.Errorf("unknown format %q; %w", format, ErrFormat)
}

// sniff recognizes JSON objects, alone or in an array. Nothing else is evident:
// any table is also lines of text, and [1,2] is either two records or one.
func sniff(lines *lineReader, orLines bool) (Format, error) {
	head, err := lines.peekUntil(func(head []byte) bool {
		head = bytes.TrimLeft(head, jsonSpace)
		if orLines && len(head) > 0 && head[0] != '{' && head[0] != '[' {
			return true // A first line of one character must not wait for the second.
		}
		return len(firstTwo(head)) == 2 && (head[0] != '{' || bytes.ContainsRune(head, '\n'))
	})
	head = bytes.TrimLeft(head, jsonSpace)
	firstLine, _, _ := bytes.Cut(head, []byte("\n"))

	switch firstTwo(head) {
	case "[{", "[]":
		return JSON, nil
	case `{"`, "{}":
		// JSON reads the same records, but only JSONL resumes after a bad one.
		if json.Valid(firstLine) {
			return JSONL, nil
		}
		return JSON, nil
	case "":
		if errors.Is(err, io.EOF) {
			return JSONL, nil // there are no records, in any format
		}
	}
	if err != nil && !errors.Is(err, io.EOF) && len(firstTwo(head)) < 2 {
		return "", explainRead(lines.count+1, err)
	}
	if orLines {
		return Lines, nil
	}
	return "", fmt.Errorf("cannot tell the format of the input; %w", ErrFormat)
}

// firstTwo returns up to two bytes from the start of b, passing over space between them.
func firstTwo(b []byte) string {
	if len(b) == 0 {
		return ""
	}
	rest := bytes.TrimLeft(b[1:], jsonSpace)
	return string(b[:1]) + string(rest[:min(len(rest), 1)])
}
