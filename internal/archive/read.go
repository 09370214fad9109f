package archive

import (
	"bufio"
	"bytes"
	"cmp"
	"compress/gzip"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"hash"
	"io"
	"slices"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/weir/weir/internal/flow"
	"github.com/weir/weir/internal/store/valid"
)

const (
	// maxLine is enough for the largest payload with every byte escaped, and the rest of its job.
	maxLine = 2*valid.MaxBatchBytes + 64<<20
	// maxFileID bounds the id in the header, which becomes part of a record's name.
	maxFileID = 64
	// bufferSize is the size of the buffers for reading and writing a file.
	bufferSize = 64 << 10

	gzipMagic = "\x1f\x8b"
)

var errNotAnExport = errors.New("it is not an export of weir's; 'weir add --from' reads other files")

// Check reads a whole file. It returns what the file contains, or an error if any part is invalid.
func Check(ctx context.Context, from io.Reader) (Counts, error) {
	return read(ctx, from, func(*line) error { return nil })
}

// read calls visit for every line except the end line and those that say what the file needs. Each line is validated
// first, but the checksum comes last, so the lines can be trusted only once read has returned nil.
func read(ctx context.Context, from io.Reader, visit func(*line) error) (Counts, error) {
	lines, err := scanLines(from)
	if err != nil {
		return Counts{}, fmt.Errorf("the file is damaged: %w", err)
	}
	p := parser{sum: sha256.New()}
	for number := 1; lines.Scan() && ctx.Err() == nil; number++ {
		if len(bytes.TrimSpace(lines.Bytes())) == 0 {
			continue
		}
		l, err := p.parse(lines.Bytes())
		switch {
		case err != nil && !p.sawHeader:
			return p.counts, err
		case err != nil:
			return p.counts, fmt.Errorf("the file is cut or damaged: line %d: %w", number, err)
		case p.sawEnd || l.Needs != "":
			continue
		}
		if err := visit(l); err != nil {
			return p.counts, err
		}
	}
	switch {
	case ctx.Err() != nil:
		return p.counts, context.Cause(ctx)
	case lines.Err() != nil:
		return p.counts, fmt.Errorf("the file is cut or damaged: %w", lines.Err())
	case !p.sawHeader:
		return p.counts, errors.New("the file is empty")
	case !p.sawEnd:
		return p.counts, errors.New("the file is cut: its last line is missing")
	}
	return p.counts, nil
}

// scanLines returns a scanner of a file's lines, and decompresses the file if it is gzipped.
func scanLines(from io.Reader) (*bufio.Scanner, error) {
	buffered := bufio.NewReaderSize(from, bufferSize)
	var text io.Reader = buffered
	if magic, _ := buffered.Peek(len(gzipMagic)); string(magic) == gzipMagic {
		decompressed, err := gzip.NewReader(buffered)
		if err != nil {
			return nil, err
		}
		text = decompressed
	}
	// A shell's redirection can add a byte-order mark, write UTF-16, and change the line endings.
	lines := bufio.NewScanner(transform.NewReader(text, unicode.BOMOverride(transform.Nop)))
	lines.Buffer(make([]byte, bufferSize), maxLine)
	return lines, nil
}

// parser decodes and validates the lines of one file, in order.
type parser struct {
	sum       hash.Hash // of the lines so far
	counts    Counts
	lastJobID int64
	limits    []string // the names of those so far
	flows     flowParser
	hasFlow   bool // a line has said that the file needs it
	sawHeader bool
	sawEnd    bool
}

// parse decodes and validates the next line.
func (p *parser) parse(text []byte) (*line, error) {
	var l line
	decodeErr := json.Unmarshal(text, &l)
	switch {
	case !p.sawHeader:
		if err := checkHeader(l.Header, decodeErr); err != nil {
			return nil, err
		}
		p.sawHeader = true
	case decodeErr != nil:
		return nil, decodeErr
	case p.sawEnd || l.Header != nil:
		return nil, errors.New("it comes after the end, or begins another file")
	}

	p.counts.add(&l)
	if l.End != nil {
		p.sawEnd = true
		if *l.End != endOf(p.counts, p.sum) {
			return nil, errors.New("the checksum is not that of the lines before it")
		}
	}
	p.sum.Write(text)
	p.sum.Write([]byte{'\n'})
	return &l, p.check(&l)
}

// checkHeader validates the first line. A newer format is reported even if the line did not decode fully, because its
// fields may have changed.
func checkHeader(h *header, decodeErr error) error {
	switch {
	case h == nil:
		return errNotAnExport
	case h.Format > format:
		return fmt.Errorf("its format is version %d, and this weir knows up to %d; upgrade weir", h.Format, format)
	case decodeErr != nil, h.Format < 1, len(h.ID) > maxFileID, valid.Name("id", h.ID) != nil:
		return errNotAnExport
	}
	return nil
}

// check validates a line's contents, as all other input to a store is validated.
func (p *parser) check(l *line) error {
	switch {
	case l.fieldCount() != 1:
		return errors.New("it is of no known sort")
	case !slices.Contains([]string{"", needsOrder, needsCosts, needsFlow}, l.Needs):
		return fmt.Errorf("it needs %.40q, which this weir does not know; upgrade weir", l.Needs)
	case l.Needs == needsFlow:
		p.hasFlow = true
	case l.Job != nil:
		if l.Job.ID <= p.lastJobID {
			return errors.New("the ids do not rise")
		}
		if p.flows.sawAny() {
			return errors.New("a job comes after the groups or the pending jobs")
		}
		p.lastJobID = l.Job.ID
		return l.Job.check()
	case l.isFlow():
		return p.flows.check(l)
	case l.isQuota():
		return p.checkQuota(l)
	case l.Queue != nil:
		return valid.QueueChange(l.Queue.Name, new(l.Queue.change()))
	case l.Key != nil:
		return valid.KeyChange(l.Key.Queue, l.Key.Key, new(l.Key.change()))
	case l.Schedule != nil:
		return p.checkSchedule(l.Schedule)
	}
	return nil
}

func (p *parser) checkSchedule(s *schedule) error {
	if s.Unread != nil {
		if len(s.Unread.Record) == 0 {
			return errors.New("the schedule has no record")
		}
		return cmp.Or(valid.ScheduleName(s.Name), valid.Key("queue", s.Unread.Queue))
	}
	record, err := s.parse()
	if err != nil {
		return err
	}
	if plain := string(plainMeta(record.Job.Meta)); !p.hasFlow && plain != record.Job.Meta {
		record.Job.Meta = plain
		s.Record = record.Bytes()
	}
	spec := record.Job.Spec()
	links, err := flow.LinksOf(&spec.Body)
	return cmp.Or(valid.ScheduleName(s.Name), valid.Spec(&spec, valid.MaxBatchBytes), err, links.Check(&spec))
}
