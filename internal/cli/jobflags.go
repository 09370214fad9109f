package cli

import (
	"encoding/json"
	"errors"
	"strings"

	"github.com/spf13/cobra"

	"github.com/weir/weir"
)

// jobFlags are the flags that set a job's options. "add", "cron set" and "group close" have them.
type jobFlags struct {
	options     []weir.Option
	onDuplicate weir.Duplicate
	urgent      bool
}

func (f *jobFlags) define(cmd *cobra.Command) {
	options := &f.options
	onDuplicate := func(s string) weir.Option {
		f.onDuplicate = weir.Duplicate(s)
		return weir.OnDuplicate(f.onDuplicate)
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.Var(option(options, parseNonEmpty, weir.Queue), "queue", "put the job in queue `Q` (default KIND)")
	flags.Var(option(options, verbatim, weir.Key), "key", "the tenant `K`; a queue's keys share its workers fairly")
	flags.Var(option(options, parseInt, weir.Priority), "priority", "start before jobs with a higher `N` (default 0)")
	flags.BoolVar(&f.urgent, "urgent", false, "start before the waiting jobs of its queue, key and priority")
	flags.Var(option(options, parseNonEmpty, weir.Sequence), "sequence",
		"run one at a time and in order with its key's other jobs of sequence `NAME`")
	flags.Var(option(options, parseCost, cost), "cost",
		"`NAME=N`: a run uses N of the rate of the limit NAME (repeatable; default 1)")
	flags.Var(option(options, parseDuration, weir.Expire), "expire",
		"do not start or retry the job later than `DUR` after it is first due")
	flags.Var(option(options, parseInt, weir.Attempts), "attempts", "fail for good after `N` failed runs (default 25)")
	flags.Var(option(options, parseDuration, weir.Backoff), "backoff",
		"wait `DUR` for the first retry, then twice as long (default 1s)")
	flags.Var(option(options, parseDuration, weir.Timeout), "timeout", "stop a run after `DUR`")
	flags.Var(option(options, parseInt, weir.MaxStalls), "max-stalls", "survive `N` deaths of its worker (default 3)")
	flags.Var(option(options, parsePair, meta), "meta", "keep `NAME=VALUE` with the job (repeatable)")
	flags.Var(option(options, parseNonEmpty, onFailure), "on-failure",
		"add a job of `KIND` if this one fails for good or expires")
	flags.Var(option(options, parseNonEmpty, weir.Unique), "unique",
		"allow one unfinished job with this `NAME` in its kind, queue and key")
	flags.Var(option(options, parseNonEmpty, onDuplicate), "on-duplicate",
		"`WHAT` to do if the name is taken: skip, replace, or throttle to\nreplace but keep the time (default skip)")
	flags.Var(option(options, parseDuration, weir.UniqueFor), "unique-for",
		"keep the name taken for `DUR` after a success")
	flags.Var(option(options, parseDuration, weir.MaxWait), "max-wait",
		"with replace, postpone the job by no more than `DUR` in all")
	flags.Var(option(options, parseDuration, weir.Delay), "in", "start after `DUR`")
	completeFlag(cmd, "on-duplicate", oneOf(weir.Skip, weir.Replace, weir.Throttle))
}

// allOptions returns the options of all the flags that were given.
func (f *jobFlags) allOptions() []weir.Option {
	if f.urgent {
		return append(f.options, weir.Urgent())
	}
	return f.options
}

func checkUniqueFlags(cmd *cobra.Command) error {
	flag := anyGiven(cmd, "on-duplicate", "unique-for", "max-wait")
	hasName := anyGiven(cmd, "unique", "unique-field") != ""
	if flag != "" && !hasName {
		return usagef("--%s is for a job with a name; give one with --unique", flag)
	}
	return nil
}

func (a *app) noteDuplicate(r weir.Receipt) {
	switch r.Outcome {
	case weir.Skipped:
		a.console.say("skipped: job %d has that unique name", r.ID)
	case weir.Replaced:
		a.console.say("replaced the waiting job with that unique name")
	}
}

// option returns a flag that appends an option to *options.
func option[T any](options *[]weir.Option, parse func(string) (T, error), with func(T) weir.Option) flagFunc {
	return func(s string) error {
		v, err := parse(s)
		*options = append(*options, with(v))
		return err
	}
}

func verbatim(s string) (string, error) { return s, nil }

func parsePair(s string) ([2]string, error) {
	name, value, ok := strings.Cut(s, "=")
	if !ok {
		return [2]string{}, errors.New("write NAME=VALUE")
	}
	return [2]string{name, value}, nil
}

func meta(pair [2]string) weir.Option { return weir.Meta(pair[0], pair[1]) }

func onFailure(kind string) weir.Option {
	return weir.OnFailure(weir.Define[json.RawMessage](kind).Spec([]byte("{}")))
}

// A limitCost is the value of --cost.
type limitCost struct {
	limit string
	n     int
}

// parseCost splits at the last equals sign, since a limit's name may have one.
func parseCost(s string) (limitCost, error) {
	i := strings.LastIndexByte(s, '=')
	if i < 0 {
		return limitCost{}, errors.New("write NAME=N, as in tokens=1500")
	}
	n, err := parseInt(s[i+1:])
	return limitCost{limit: s[:i], n: n}, err
}

func cost(c limitCost) weir.Option { return weir.Cost(c.limit, c.n) }
