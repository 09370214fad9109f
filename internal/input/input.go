// Package input streams job payloads out of JSON Lines, JSON, CSV and plain
// text, in memory bounded by the size of a payload.
//
// It takes files as people save them: with a byte-order mark, in UTF-16, with
// any line ending, with blank rows, with a title above the header. What it
// passes over it reports in [Reader.Notes], and where a file can be read in two
// ways it stops and says so.
package input

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
)

const defaultMaxBytes = 1 << 20

// Options configure a [Reader]. The zero value reads JSON, without keys.
type Options struct {
	// Format is how the input is laid out. If empty, the extension of Name
	// decides, and failing that the first bytes, which can only prove JSON.
	Format Format
	// Name is the name of the file, if the input has one.
	Name string
	// KeyField names the top-level field that holds each record's key. An exact
	// match wins over one in another letter case. If empty, there are no keys.
	KeyField string
	// UniqueField is the same for each record's unique name.
	UniqueField string
	// MaxBytes is the size of the largest payload. Zero means 1 MiB.
	MaxBytes int
}

// A Record is one job's worth of input.
type Record struct {
	// Line is where the record starts, counting from 1.
	Line int
	// Payload is valid JSON in UTF-8. It belongs to the caller.
	Payload []byte
	// Key is the string, or the number as written, in [Options.KeyField].
	Key string
	// Unique is the same for [Options.UniqueField].
	Unique string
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
func badRecord(line int, err error) error {
	return &RecordError{Line: line, Err: err, Resumable: true}
}

// badInput reports a fault after which no more of the input can be trusted.
func badInput(line int, err error) error {
	return &RecordError{Line: line, Err: err}
}

func tooLarge(what string, limit int) error {
	return fmt.Errorf("the %s is larger than the payload limit of %d bytes; pass large data by file name or URL", what, limit)
}

// A decoder finds the payloads of one format.
type decoder interface {
	// next returns a payload, valid until the next call, and its first line.
	next() (payload []byte, line int, err error)
}

// A Reader reads records one at a time. It is not safe for concurrent use.
type Reader struct {
	dec  decoder
	opts Options
	err  error // what ended the input
}

// NewReader returns a Reader of the records in r. It reads as far as it must to
// settle the format and the header of a CSV file, and fails with [ErrFormat] or
// a [*RecordError] if it cannot.
func NewReader(r io.Reader, opts Options) (*Reader, error) {
	if opts.MaxBytes <= 0 {
		opts.MaxBytes = defaultMaxBytes
	}
	dec, err := newDecoder(newText(r, opts.MaxBytes), opts)
	if err != nil {
		return nil, err
	}
	return &Reader{dec: dec, opts: opts}, nil
}

// Next returns the next record, or [io.EOF] after the last. Every error but a
// resumable [*RecordError] is final: later calls return it again.
func (r *Reader) Next() (Record, error) {
	if r.err != nil {
		return Record{}, r.err
	}
	rec, err := r.read()
	if bad, ok := errors.AsType[*RecordError](err); !ok || !bad.Resumable {
		r.err = err
	}
	return rec, err
}

func (r *Reader) read() (Record, error) {
	payload, line, err := r.dec.next()
	if err != nil {
		return Record{}, err
	}
	if len(payload) > r.opts.MaxBytes {
		return Record{}, badRecord(line, tooLarge("record", r.opts.MaxBytes))
	}
	key, err := field(payload, r.opts.KeyField)
	unique, uniqueErr := field(payload, r.opts.UniqueField)
	if err = cmp.Or(err, uniqueErr); err != nil {
		return Record{}, badRecord(line, err)
	}
	return Record{Line: line, Payload: bytes.Clone(payload), Key: key, Unique: unique}, nil
}

// Notes tells the user what has been inferred or passed over so far, one phrase
// each, such as "skipped 2 title lines above the header on line 4". Blank lines
// are not worth a note, so a plain file has none.
func (r *Reader) Notes() []string {
	if d, ok := r.dec.(interface{ notes() []string }); ok {
		return d.notes()
	}
	return nil
}
