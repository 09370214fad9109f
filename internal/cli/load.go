package cli

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"sync/atomic"

	"github.com/weir/weir"
)

// A loader adds the batches of a file in order. Wherever it stops, the input therefore falls into three
// consecutive parts: settled, in doubt, and not added.
type loader struct {
	to      weir.Enqueuer
	stdout  *output
	console *console

	added             atomic.Int64 // atomic because the progress bar reads it
	skipped, replaced int
	rejects           rejects
	settled           span // the records that were either added or rejected
	inDoubt           span // the batch whose commit has an unknown outcome
}

// A span is a run of consecutive records. It counts them as well as giving their lines, since one line of JSON
// can hold many records.
type span struct {
	records     int
	first, last int // line numbers
}

func (s span) plus(batch []record) span {
	if s.records == 0 {
		s.first = batch[0].line
	}
	return span{records: s.records + len(batch), first: s.first, last: batch[len(batch)-1].line}
}

func (s span) lines() string {
	if s.first == s.last {
		return fmt.Sprintf("line %d", s.first)
	}
	return fmt.Sprintf("lines %d to %d", s.first, s.last)
}

// run adds all records of src. It returns nil if it reached the end of the input.
func (l *loader) run(reading, committing context.Context, src *source) error {
	return src.each(reading, l.console, func(batch []record) error { return l.commit(committing, batch) })
}

// commit adds the good records of a batch in one call, and reports the bad records.
func (l *loader) commit(ctx context.Context, batch []record) error {
	specs := make([]weir.Spec, 0, len(batch))
	for i := range batch {
		if batch[i].err == nil {
			specs = append(specs, batch[i].spec)
		}
	}
	receipts, err := l.to.Enqueue(ctx, specs...)
	doesNotFit := errors.Is(err, weir.ErrBacklogFull) || errors.Is(err, weir.ErrTooLarge)
	if invalid, ok := errors.AsType[*weir.InvalidError](err); ok && invalid.Field == "cost" {
		return invalid // All records have the same cost, so the job's number in its batch would only mislead.
	}
	switch {
	case err == nil:
		l.rejectBadRecords(batch)
		l.countOutcomes(receipts)
		l.settled = l.settled.plus(batch)
		return l.printIDs(receipts)
	case errors.Is(err, weir.ErrUncertain):
		l.rejectBadRecords(batch)
		l.inDoubt = span{}.plus(batch)
	case doesNotFit && len(batch) > 1:
		return l.commitInHalves(ctx, batch)
	}
	return err
}

// commitInHalves adds a batch that did not fit as a whole. The input is thus added up to the first record that
// does not fit, wherever the batches happen to begin.
func (l *loader) commitInHalves(ctx context.Context, batch []record) error {
	half := len(batch) / 2
	if err := l.commit(ctx, batch[:half]); err != nil {
		return err
	}
	return l.commit(ctx, batch[half:])
}

func (l *loader) rejectBadRecords(batch []record) {
	for i := range batch {
		if r := &batch[i]; r.err != nil {
			l.rejects.add(r.line, r.err)
		}
	}
}

func (l *loader) countOutcomes(receipts []weir.Receipt) {
	for _, r := range receipts {
		switch r.Outcome {
		case weir.Skipped:
			l.skipped++
		case weir.Replaced:
			l.replaced++
		default:
			l.added.Add(1)
		}
	}
}

// printIDs prints the ids of the jobs, unless standard output is a terminal.
// It ignores a closed pipe, which is no reason to leave the input half added.
func (l *loader) printIDs(receipts []weir.Receipt) error {
	if isTerminal(l.stdout.file) {
		return nil
	}
	var ids []byte
	for _, r := range receipts {
		ids = strconv.AppendInt(ids, r.ID, 10)
		ids = append(ids, '\n')
	}
	if _, err := l.stdout.Write(ids); !errors.Is(err, errPipeClosed) {
		return err
	}
	return nil
}

// report tells the user what became of every record. stopped is the error that run returned.
func (l *loader) report(queue string, stopped error) error {
	if stopped != nil {
		l.console.printError(stopped)
	}
	summary := fmt.Sprintf("added %s to queue %q", plural(int(l.added.Load()), "job"), queue)
	if l.replaced > 0 {
		summary += fmt.Sprintf(", replaced %d", l.replaced)
	}
	if l.skipped > 0 {
		summary += ", skipped " + plural(l.skipped, "duplicate")
	}
	if stopped == nil && l.rejects.count == 0 {
		l.console.say("%s", summary)
		return nil
	}
	if l.added.Load() > 0 || l.replaced+l.skipped > 0 {
		summary += ", from " + l.settled.lines()
	}
	l.console.say("%s", summary)
	l.rejects.report()

	if stopped != nil {
		l.reportRest()
	}
	return errReported
}

// reportRest tells the user about the records after the settled part, when the loader has stopped early.
func (l *loader) reportRest() {
	records := l.settled.records
	lastLine := l.settled.last
	if l.inDoubt.records > 0 {
		l.console.say("in doubt: records %d to %d, on %s; "+
			"the good ones were all added or none was, see 'weir ls --newest'",
			records+1, records+l.inDoubt.records, l.inDoubt.lines())
		records += l.inDoubt.records
		lastLine = l.inDoubt.last
	}
	if records == 0 {
		l.console.say("not added: all of the input")
		return
	}
	l.console.say("not added: everything after record %d, which is on line %d", records, lastLine)
}
