package cli

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"math"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/spf13/cobra"

	"github.com/weir/weir"
)

func (a *app) waitCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "wait ID...",
		Short: "Wait for jobs to end, and print their results",
		Long: `Wait for jobs to end, and print their results in the order given. The exit
status is 0 only if all have succeeded.`,
		Example: `  weir wait 42 43 && echo both have succeeded
  weir wait $(weir add resize --from images.csv) --timeout 10m`,
		Args: argCount(1, math.MaxInt),
	}
	limit := defineWaitLimit(cmd)
	asJSON := cmd.Flags().Bool("json", false, "print each job as a JSON object, in place of its result")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		ids, err := parseIDs(strings.Join(args, ","))
		if err != nil {
			return err
		}
		ctx := cmd.Context()
		return a.withExistingClient(ctx, func(c *weir.Client) error { return a.awaitAll(ctx, c, ids, *limit, *asJSON) })
	}
	return cmd
}

// awaitAll prints what becomes of each job, in order. It fails at the end unless all have succeeded.
func (a *app) awaitAll(ctx context.Context, c *weir.Client, ids []int64, limit time.Duration, asJSON bool) error {
	waiting, release := boundWait(ctx, limit)
	defer release()
	show, stop := a.console.showCount("jobs ended", len(ids))
	defer stop()
	var verdict error
	reported := 0
	for job, err := range waitInOrder(waiting, c, ids) {
		if err != nil && waiting.Err() != nil {
			job, err = c.Get(ctx, ids[reported])
		}
		switch {
		case err == nil && !job.State.Final():
			return gaveUpOn(waiting, job)
		case err != nil && !errors.Is(err, weir.ErrNotFound):
			return err
		case err == nil:
			a.console.setStatus("")
			err = a.printEnded(job, asJSON)
		}
		if err != nil {
			a.console.printError(err)
			verdict = errReported
		}
		reported++
		show(reported)
	}
	return verdict
}

// maxWaits is how many jobs are waited for at once. Their queues do not prune those.
const maxWaits = 64

// waitInOrder yields what [weir.Client.Wait] returns for each id.
func waitInOrder(ctx context.Context, c *weir.Client, ids []int64) iter.Seq2[*weir.JobInfo, error] {
	type answer struct {
		job *weir.JobInfo
		err error
	}
	return func(yield func(*weir.JobInfo, error) bool) {
		var waits sync.WaitGroup
		defer waits.Wait()
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()

		var pending []chan answer
		for next := 0; next < len(ids) || len(pending) > 0; pending = pending[1:] {
			for ; next < len(ids) && len(pending) < maxWaits; next++ {
				id := ids[next]
				answered := make(chan answer, 1)
				pending = append(pending, answered)
				waits.Go(func() {
					job, err := c.Wait(ctx, id)
					answered <- answer{job, err}
				})
			}
			first := <-pending[0]
			if !yield(first.job, first.err) {
				return
			}
		}
	}
}

// printEnded prints a finished job or its result. It returns an error unless the job has succeeded.
func (a *app) printEnded(job *weir.JobInfo, asJSON bool) error {
	if asJSON {
		_ = writeJSON(a.stdout, job) // the output keeps its error
	}
	if job.State != weir.Succeeded {
		return &weir.JobError{Job: job}
	}
	text, err := wholeResultText(job)
	if !asJSON {
		a.printResult(text)
	}
	return err
}

// await waits for a job that has just been added, and prints its result.
// It fails unless the job succeeds before the limit has passed and before Ctrl-C.
func (a *app) await(ctx context.Context, c *weir.Client, id int64, queue string, limit time.Duration) error {
	waiting, release := boundWait(ctx, limit)
	defer release()
	if isServed(ctx, c, queue) {
		a.console.say("added job %d; waiting for it", id)
	} else {
		a.console.say("added job %d; waiting for it, but no worker serves queue %q yet", id, queue)
	}

	job, err := c.Wait(waiting, id)
	if err != nil && waiting.Err() != nil {
		job, err = c.Get(ctx, id)
	}
	switch {
	case errors.Is(err, weir.ErrDenied):
		return fmt.Errorf("%w; job %d goes on, "+
			"and a token needs the role read to wait for a job that it has not just added", err, id)
	case err != nil:
		return err
	case !job.State.Final():
		return gaveUpOn(waiting, job)
	}
	return a.printEnded(job, false)
}

// gaveUpOn returns the error for a wait that has ended before its job.
func gaveUpOn(waiting context.Context, job *weir.JobInfo) error {
	return fmt.Errorf("%w, and job %d is still %s; it goes on, see 'weir show %[2]d'",
		context.Cause(waiting), job.ID, job.State)
}

// boundWait returns a context that ends at Ctrl-C, or once the limit has passed. Its cause says which.
func boundWait(ctx context.Context, limit time.Duration) (waiting context.Context, release func()) {
	waiting, _, stopCatching := catchInterrupts(ctx)
	if limit == weir.NoLimit {
		return waiting, stopCatching
	}
	waiting, cancel := context.WithTimeoutCause(waiting, limit, fmt.Errorf("waited %v", limit))
	return waiting, func() {
		cancel()
		stopCatching()
	}
}

// defineWaitLimit gives a command that waits the flag --timeout.
func defineWaitLimit(cmd *cobra.Command) *time.Duration {
	limit := time.Duration(weir.NoLimit)
	cmd.Flags().Var(into(&limit, positiveOrNone(parseDuration)), "timeout",
		"give up after `DUR`, and leave the jobs as they are (default none)")
	return &limit
}

// isServed reports whether a live worker serves the queue. The answer is only for a hint, so an error counts as yes.
func isServed(ctx context.Context, c *weir.Client, queue string) bool {
	workers, err := c.Workers(ctx)
	return err != nil || slices.ContainsFunc(workers, func(w weir.WorkerInfo) bool {
		return !w.Overdue && slices.Contains(w.Queues, queue)
	})
}

// printResult prints text exactly, except that it escapes control characters for a terminal.
func (a *app) printResult(text string) {
	if text != "" && isTerminal(a.stdout.file) {
		text = escapeLines(strings.TrimSuffix(text, "\n")) + "\n"
	}
	fmt.Fprint(a.stdout, text)
}
