package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/cli/command"
	"github.com/weir/weir/internal/cli/runs"
	"github.com/weir/weir/internal/store/valid"
)

// errHalted is why a run with --halt stops.
var errHalted = errors.New("a job has failed")

// A runWorker runs the commands of "weir run", in the process that owns the run or in one that has joined it.
type runWorker struct {
	*app
	flags    *runFlags
	template *command.Template
	kind     string
	stops    *shutdown

	opened         weir.Store
	client         *weir.Client
	isStorePrivate bool
	hints          *runs.Hints // nil in a process that has joined
}

func runWorkerName() string {
	host, _ := os.Hostname() // the name is still usable without the host
	return fmt.Sprintf("%s:%d", host, os.Getpid())
}

// workerClient returns a client for the worker. An owner's does not log failed jobs, since it lists them at the end.
func (w *runWorker) workerClient(onEvent func(weir.Event)) *weir.Client {
	log := w.console.logger()
	if w.flags.join == "" {
		log = slog.New(withoutFailures{log.Handler()})
	}
	return weir.New(runs.Paced(w.opened, log), &weir.Config{Logger: log, OnEvent: onEvent})
}

type withoutFailures struct{ slog.Handler }

func (h withoutFailures) Handle(ctx context.Context, r slog.Record) error {
	if r.Message == "job failed" {
		return nil
	}
	return h.Handler.Handle(ctx, r)
}

// work runs the jobs of a queue until stops.stopping ends. Running jobs may then go on for any time,
// but for no more than their grace once graceBegins has ended.
func (w *runWorker) work(graceBegins context.Context, queue string, onEvent func(weir.Event)) error {
	runner, err := command.NewRunner(w.template, command.Options{
		Env:         w.environment(),
		Stdin:       w.flags.stdin,
		ReapOrphans: true,
	})
	if err != nil {
		return err
	}
	defer func() { _ = runner.Close() }()
	context.AfterFunc(w.stops.halt, func() { _ = runner.Close() })

	graceOver, endGrace := context.WithCancel(w.stops.halt)
	defer endGrace()
	context.AfterFunc(graceBegins, func() { time.AfterFunc(w.flags.grace, endGrace) })
	defer whenDone(w.stops.signalled, w.announceStop)()

	h := &runHandler{
		runWorker: w,
		runner:    runner,
		guard:     &attemptGuard{stops: w.stops, log: w.console.logger(), giveUpAfter: commandGiveUpAfter},
	}
	worker := weir.Worker{
		Client:      w.workerClient(onEvent),
		Handlers:    []weir.Handler{weir.HandleAny(h.handle)},
		Queues:      []string{queue},
		Name:        runWorkerName(),
		Concurrency: w.fitConcurrency(w.flags.concurrency, descriptorsPerCommand),
		Reserve:     -1,
		Grace:       valid.MaxDuration,
		Halt:        graceOver.Done(),
	}
	return worker.Run(w.stops.stopping)
}

func (w *runWorker) announceStop() {
	if w.flags.grace > 0 {
		w.console.say("stopping: running jobs have %v to finish; a second Ctrl-C stops at once", w.flags.grace)
	}
}

// environment returns the commands' environment. A weir among them must not use the private store for its own jobs.
func (w *runWorker) environment() []string {
	env := commandEnvironment(os.Environ(), w.location(), w.flags.passEnv)
	return slices.DeleteFunc(env, func(pair string) bool {
		return w.isStorePrivate && strings.HasPrefix(pair, "WEIR_STORE=")
	})
}

// A runHandler runs the command for a job, and stores its output however it ends.
type runHandler struct {
	*runWorker
	runner *command.Runner
	guard  *attemptGuard
}

func (h *runHandler) handle(ctx context.Context, job *weir.Run) error {
	if job.Kind != h.kind { // Somebody else has added it, or the run has started afresh with another command.
		return weir.Snooze(time.Second)
	}
	return h.guard.attempt(ctx, job, func() (failureCause, error) {
		err := h.execute(ctx, job)
		cause, outcome := judgeCommand(err)
		if h.flags.halt && err != nil && cause != causeOverload && cause != causeSetup {
			h.haltIfFinal(ctx, job, err)
		}
		return cause, outcome
	})
}

// haltIfFinal stops the worker before this job's slot is free, so that the next job does not start.
func (h *runHandler) haltIfFinal(ctx context.Context, job *weir.Run, err error) {
	isOwnFault := ctx.Err() == nil || errors.Is(context.Cause(ctx), weir.ErrTimeout)
	if isOwnFault && (job.Attempt >= job.MaxAttempts || command.IsPermanent(err)) {
		h.stops.quit(errHalted)
	}
}

func (h *runHandler) execute(ctx context.Context, job *weir.Run) error {
	ctx, abort := context.WithCancelCause(ctx)
	defer abort(nil)
	// The output of a command that has timed out is still to be stored, so the job's context will not do for that.
	capture := runs.NewCapture(h.stops.halt, h.client, job.Queue, abort)
	out, runErr := h.runner.Run(ctx, command.Input{
		Payload: job.Payload,
		Env:     jobEnvironment(job),
		Stdout:  capture.Stdout(),
		Stderr:  capture.Stderr(),
	})
	output, err := capture.Finish(out.Unfinished)
	if runErr == nil && err == nil {
		if h.hints != nil {
			h.hints.Expect(job.ID, output)
		}
		return job.SetResult(output)
	}
	abort(nil) // With an ended context, a checkpoint is stored along with the outcome and costs no wait.
	_ = job.Checkpoint(ctx, output)
	return cmp.Or(err, runErr)
}
