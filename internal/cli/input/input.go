// Package input reads job payloads from JSON Lines, JSON, CSV and lists of names.
//
// It takes files as people save them: with a byte-order mark, with any line ending,
// with blank rows, with a title above the header. It reports what it has passed over
// in [Reader.Notes]. If a file can be read in two ways, it returns no record, and its
// error names the flag of "weir add" that settles the matter.
package input

import (
	"bytes"
	"errors"
	"fmt"
	"io"

	"golang.org/x/text/encoding"
)

const defaultMaxBytes = 1 << 20

// Options configure a [Reader]. The zero value reads JSON objects, without keys.
type Options struct {
	// Format is how the input is laid out. If it is empty, the other options or the
	// extension of Name decide. Failing that the first bytes do, which can only prove JSON.
	Format Format
	// OrLines reads the [Lines] format from input whose format would otherwise be unknown.
	OrLines bool
	// Name is the name of the file, if the input has one.
	Name string
	// Encoding is that of text without a byte-order mark. Nil is UTF-8.
	Encoding encoding.Encoding
	// Null reads the [Lines] format from names that end in NUL and can hold any other byte.
	Null bool
	// SkipLines is how many lines to pass over at the start. If it is nil, a title
	// above the header of a CSV file is found.
	SkipLines *int

	// Delimiter separates the cells of a CSV file. If it is 0, it is inferred.
	Delimiter rune
	// Columns names the columns of a CSV file that has no header.
	Columns []string
	// SkipFooter is how many rows to pass over at the end of a CSV file. If it is nil,
	// a last row that looks like a footer is an error.
	SkipFooter *int

	// KeyField names the top-level field that holds each record's key. An exact
	// match wins over one in another letter case. If it is empty, there are no keys.
	KeyField string
	// UniqueField is the same for each record's unique name.
	UniqueField string
	// SequenceField is the same for each record's sequence.
	SequenceField string

	// MaxBytes is the size of the largest payload. Zero means 1 MiB.
	MaxBytes int
}

// namesFields reports whether anything is to be taken from the fields of a record.
func (o *Options) namesFields() bool {
	return o.KeyField != "" || o.UniqueField != "" || o.SequenceField != ""
}

// A Record is one job's worth of input.
type Record struct {
	// Line is where the record starts, counting from 1.
	Line int
	// Payload is valid JSON in UTF-8. It belongs to the caller.
	Payload []byte
	// Key is the string or number in [Options.KeyField], without the space around it.
	Key string
	// Unique is exactly the string or number in [Options.UniqueField].
	Unique string
	// Sequence is the string or number in [Options.SequenceField], without the space around it.
	Sequence string
}

// A RecordError is a fault in the input itself, rather than a failure to read it.
type RecordError struct {
	// Line is where the fault is, counting from 1.
	Line int
	// Err says what is wrong and how to put it right.
	Err error
	// Resumable reports that the fault spoils one record only, so that
	// [Reader.Next] can go on with the one after it.
	Resumable bool
}

func (e *RecordError) Error() string { return fmt.Sprintf("line %d: %v", e.Line, e.Err) }

func (e *RecordError) Unwrap() error { return e.Err }

// badRecord reports a fault that spoils one record.
func badRecord(line int, format string, args ...any) error {
	return &RecordError{Line: line, Err: fmt.Errorf(format, args...), Resumable: true}
}

// badInput reports a fault after which no more of the input can be trusted.
func badInput(line int, format string, args ...any) error {
	return &RecordError{Line: line, Err: fmt.Errorf(format, args...)}
}

func isResumable(err error) bool {
	bad, ok := errors.AsType[*RecordError](err)
	return ok && bad.Resumable
}

func tooLarge(what string, limit int) error {
	return fmt.Errorf("the %s is larger than the payload limit of %d bytes; pass large data by file name or URL",
		what, limit)
}

// A decoder finds the records of one format.
type decoder interface {
	// next returns an entry that is valid until the next call.
	next() (entry, error)
	// notes is [Reader.Notes].
	notes() []string
}

// An entry is a record as its format has it: a JSON value, or the cells of a row.
type entry struct {
	line    int
	value   []byte
	columns *columns // nil for a JSON value
	cells   []string
}

func (e entry) payload() []byte {
	if e.columns != nil {
		return e.columns.encode(e.cells)
	}
	return bytes.Clone(e.value)
}

// A Reader reads records one at a time. It is not safe for concurrent use.
type Reader struct {
	decoder decoder
	opts    Options
	err     error // what ended the input
}

// NewReader returns a Reader of the records in r, which may be compressed with gzip.
//
// It first checks the input for faults that spoil more than one record, and fails with
// [ErrFormat] or a [*RecordError] if it finds one. If r can seek, all of it is checked.
// Of a pipe, only what arrives in the first moment is, so [Reader.Next] may meet such a fault too.
func NewReader(r io.Reader, opts Options) (*Reader, error) {
	if opts.MaxBytes <= 0 {
		opts.MaxBytes = defaultMaxBytes
	}
	r, err := checkAhead(r, opts)
	if err != nil {
		return nil, err
	}
	d, err := newDecoder(r, opts)
	if err != nil {
		return nil, err
	}
	return &Reader{decoder: d, opts: opts}, nil
}

// Next returns the next record, or [io.EOF] after the last. Every error but a
// resumable [*RecordError] is final: later calls return it again.
func (r *Reader) Next() (Record, error) {
	if r.err != nil {
		return Record{}, r.err
	}
	record, err := r.read()
	if !isResumable(err) {
		r.err = err
	}
	return record, err
}

func (r *Reader) read() (Record, error) {
	e, err := r.decoder.next()
	if err != nil {
		return Record{}, err
	}
	record := Record{Line: e.line, Payload: e.payload()}
	if len(record.Payload) > r.opts.MaxBytes {
		return Record{}, badRecord(e.line, "%w", tooLarge("record", r.opts.MaxBytes))
	}
	if err := e.identify(&record, &r.opts); err != nil {
		return Record{}, badRecord(e.line, "%w", err)
	}
	return record, nil
}

// Notes tells the user what has been inferred or passed over so far, one phrase
// each, such as "skipped 2 title lines above the header on line 4". Blank lines
// are not worth a note, so a plain file has none.
func (r *Reader) Notes() []string {
	return r.decoder.notes()
}
