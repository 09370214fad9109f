package cli

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/weir/weir"
)

// filterFlags gives cmd the flags that select jobs, except --limit, whose default differs between commands.
func (a *app) filterFlags(cmd *cobra.Command, f *weir.Filter) {
	flags := cmd.Flags()
	flags.Var(appendNonEmptyTo(&f.Queues), "queue", "only jobs in queue `Q` (repeatable)")
	flags.Var(appendStatesTo(&f.States), "state",
		"only jobs in state `S` (repeatable): scheduled, ready, running,\nsucceeded, failed, cancelled or expired")
	flags.Var(appendTo(&f.Keys), "key", "only jobs with key `K` (repeatable); \"\" is the default key")
	flags.Var(appendNonEmptyTo(&f.Kinds), "kind", "only jobs of kind `K` (repeatable)")
	flags.Var(into(&f.Unique, parseNonEmpty), "unique", "only jobs with the unique `NAME`")
	flags.Var(into(&f.Group, parseNonEmpty), "group", "only members of a group with this `NAME`, in any key")
	flags.Var(addMetaTo(&f.Meta), "meta", "only jobs whose metadata has `NAME=VALUE` (repeatable; all must match)")
	flags.Var(into(&f.Error, parseNonEmpty), "error", "only jobs whose error contains `TEXT`")
	flags.Var(into(&f.Since, parsePast), "since", "only jobs that last changed at or after `TIME`, or a duration ago")
	flags.Var(into(&f.Until, parsePast), "until", "only jobs that last changed before `TIME`, or a duration ago")
	flags.BoolVar(&f.Newest, "newest", false, "begin with the highest id")

	completeFlag(cmd, "queue", a.completeQueue)
	completeFlag(cmd, "state", oneOf(weir.States()...))
}

// appendStatesTo returns a flag that may be repeated, and takes states separated by commas.
func appendStatesTo(states *[]weir.State) flagFunc {
	return func(list string) error {
		for state := range strings.SplitSeq(list, ",") {
			*states = append(*states, weir.State(strings.ToLower(strings.TrimSpace(state))))
		}
		return nil
	}
}

// addMetaTo returns a flag that may be repeated, and takes an entry of metadata.
func addMetaTo(meta *map[string]string) flagFunc {
	return func(s string) error {
		pair, err := parsePair(s)
		if err != nil {
			return err
		}
		name, value := pair[0], pair[1]
		if earlier, found := (*meta)[name]; found && earlier != value {
			return fmt.Errorf("%q is given two values, and no job can have both", name)
		}
		if *meta == nil {
			*meta = map[string]string{}
		}
		(*meta)[name] = value
		return nil
	}
}

// hasCondition reports whether f has a condition that a job could fail.
func hasCondition(f weir.Filter) bool {
	return len(f.Queues) > 0 || len(f.States) > 0 || len(f.Keys) > 0 || len(f.Kinds) > 0 ||
		f.Unique != "" || f.Group != "" || len(f.Meta) > 0 || f.Error != "" || !f.Since.IsZero() || !f.Until.IsZero()
}

// checkTimeRange refuses an empty range of time. It is easy to swap --since and --until when they are durations.
func checkTimeRange(f weir.Filter) error {
	if !f.Until.IsZero() && !f.Since.Before(f.Until) {
		return usagef("--since must be earlier than --until, as in --since 2h --until 1h")
	}
	return nil
}
