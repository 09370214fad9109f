package runs

import (
	"context"
	"errors"
	"slices"

	"github.com/weir/weir/internal/store"
)

var errUnfinished = errors.New("its output may be incomplete, since a background process still had it open; " +
	"have the command wait for that process, or redirect its output")

// print prints the output of the entries whose turn has come.
func (t *Tracker) print(ctx context.Context) error {
	for {
		due := t.toPrint[:min(len(t.toPrint), jobsPerRead)]
		if i := slices.IndexFunc(due, func(e *entry) bool { return e.state == "" }); i >= 0 {
			due = due[:i]
		}
		if len(due) == 0 {
			return nil
		}
		ids := []int64{} // A nil list would select every job.
		for _, e := range due {
			if e.result == nil {
				ids = append(ids, e.id)
			}
		}
		jobs, err := t.read(ctx, store.Filter{IDs: ids})
		if err != nil {
			return err
		}
		for _, e := range due {
			if err := t.printEntry(ctx, e, jobs[e.id]); err != nil {
				return err
			}
			t.toPrint[0] = nil
			t.toPrint = t.toPrint[1:]
			t.outstanding--
			t.outstandingBytes -= len(e.payload)
		}
	}
}

// printEntry prints one job's output. A success whose output is not whole becomes a failure.
func (t *Tracker) printEntry(ctx context.Context, e *entry, job *store.Job) error {
	var err error
	switch {
	case e.result != nil:
		err = t.printOutput(ctx, parseOutput(e.result))
	case job == nil, job.State != e.state:
		err = errOutputLost
	case job.State == store.Failed:
		err = t.printOutput(ctx, parseOutput(job.Checkpoint))
	case job.State == store.Succeeded:
		err = t.printOutput(ctx, parseOutput(job.Result))
	}
	switch {
	case !errors.Is(err, errOutputLost) && !errors.Is(err, errUnfinished):
		return err
	case e.state != store.Succeeded:
		return nil
	}
	t.Succeeded--
	t.fail(e, "the command succeeded, but "+err.Error())
	return t.run.delete(ctx, []int64{e.id}) // The next owner must run it again.
}

func (t *Tracker) printOutput(ctx context.Context, output storedOutput) error {
	if err := t.run.copyStream(ctx, t.stdout, output.Stdout); err != nil {
		return err
	}
	if output.Stderr != nil { // Both streams may lead to one file.
		if err := t.stdout.Flush(); err != nil {
			return err
		}
	}
	if err := t.run.copyStream(ctx, t.output.Stderr, output.Stderr); err != nil {
		return err
	}
	if output.Unfinished != nil {
		return errUnfinished
	}
	return nil
}
