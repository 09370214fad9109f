package cli

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/cli/command"
	"github.com/weir/weir/internal/cli/webhook"
	"github.com/weir/weir/internal/exactjson"
	"github.com/weir/weir/internal/store/valid"
)

// A commandHandler runs the command for a job of any kind.
type commandHandler struct {
	runner     *command.Runner
	keepResult bool
	guard      *attemptGuard
	mismatches *mismatchChecker
	log        *slog.Logger
}

func (h *commandHandler) handle(ctx context.Context, run *weir.Run) error {
	if err := h.mismatches.check(run); err != nil {
		return err
	}
	return h.guard.attempt(ctx, run, func() (failureCause, error) {
		endings, err := run.Dependencies(ctx)
		if err != nil {
			return causePossibleShutdown, fmt.Errorf("read the results of the jobs that it waited for: %w", err)
		}
		variables, remove, err := dependencyEnvironment(endings)
		if err != nil {
			return causeOverload, fmt.Errorf("write the file for WEIR_AFTER_FILE: %w", err)
		}
		defer remove()

		env := append(jobEnvironment(run), variables...)
		out, err := h.runner.Run(ctx, command.Input{Payload: run.Payload, Env: env})
		if err == nil {
			return causeJob, h.setResult(run, out)
		}
		return judgeCommand(err)
	})
}

// judgeCommand returns what a command's error is to be attributed to, and the error for its job.
func judgeCommand(err error) (failureCause, error) {
	start, notStarted := errors.AsType[*command.StartError](err)
	switch {
	case err == nil:
		return causeJob, nil
	case command.IsPermanent(err):
		return causeJob, weir.Permanent(err)
	case notStarted && start.Temporary():
		return causeOverload, err
	case notStarted:
		return causeSetup, err
	case command.WasStopped(err):
		return causeLikelyShutdown, err
	}
	return causePossibleShutdown, err
}

func (h *commandHandler) setResult(run *weir.Run, out command.Output) error {
	if !h.keepResult {
		return nil
	}
	result, err := commandResult(out)
	if err != nil {
		return err
	}
	if out.Unfinished {
		h.log.Warn("a background process still had the command's output open, so the result is marked as unfinished; "+
			"wait for that process, or redirect its output", "id", run.ID)
	}
	return run.SetResult(result)
}

// webhookHandler delivers a job of any kind. It stops the worker if the endpoint answers 410 Gone.
func webhookHandler(sender *webhook.Sender, guard *attemptGuard) weir.Handler {
	return weir.HandleAny(func(ctx context.Context, run *weir.Run) error {
		return guard.attempt(ctx, run, func() (failureCause, error) {
			body, err := sender.Send(ctx, run)
			_, unanswered := errors.AsType[webhook.NoAnswerError](err)
			switch {
			case err == nil:
				return causeJob, setAnswer(run, body)
			case errors.Is(err, webhook.ErrNotSent):
				return causeOverload, err
			case unanswered: // the receiver may be part of the service that is being stopped
				return causePossibleShutdown, err
			case errors.Is(err, webhook.ErrGone):
				guard.stops.quit(webhook.ErrGone)
			}
			return causeJob, err
		})
	})
}

// setAnswer stores a webhook's response body as the job's result: unchanged if it is JSON, and otherwise as text.
func setAnswer(run *weir.Run, body []byte) error {
	if len(body) == 0 {
		return nil
	}
	result := json.RawMessage(body)
	if valid.NewOutput("result", body) != nil {
		result = exactjson.Text(body)
	}
	if len(result) > weir.MaxResult {
		return webhook.TooLarge()
	}
	return run.SetResult(result)
}
