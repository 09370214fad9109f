package cli

import (
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/weir/weir"
)

// limitFlags are the flags for the limits of a queue, of its keys, or of one key.
// In their values, "none" is [weir.Inherit] and "unlimited" is [weir.NoLimit].
type limitFlags struct {
	prefix                      string
	concurrency, burst, backlog int
	rate                        weir.Rate
}

// define adds the flags to cmd. prefix begins their names, and scope begins their usage texts.
func (f *limitFlags) define(cmd *cobra.Command, prefix, scope string) {
	f.defineForStarts(cmd, prefix, scope)
	cmd.Flags().Var(into(&f.backlog, parseLimit), prefix+"max-backlog", scope+"refuse new jobs while `N` are waiting")
}

// defineForStarts is define without the flag for a backlog.
func (f *limitFlags) defineForStarts(cmd *cobra.Command, prefix, scope string) {
	f.prefix = prefix
	flags := cmd.Flags()
	flags.Var(into(&f.concurrency, parseLimit), prefix+"concurrency", scope+"run at most `N` jobs at once")
	flags.Var(into(&f.rate, parseRate), prefix+"rate",
		scope+"start at most `N/DUR` jobs, evenly spaced, such as 10/s or 500/15m")
	flags.Var(into(&f.burst, positive(parseCount)), prefix+"burst",
		"with --"+prefix+"rate, let `N` jobs start together after a lull (default 1)")
}

func (f *limitFlags) check() error {
	if f.burst > 0 && f.rate.Count <= 0 {
		return usagef("--%sburst is part of a rate; give --%srate N/DUR with it", f.prefix, f.prefix)
	}
	return nil
}

// values returns the limits. A limit that was given as "none" is returned as the value of cleared.
func (f *limitFlags) values(cleared int) (concurrency int, rate weir.Rate, backlog int) {
	value := func(n int) int {
		if n == weir.Inherit {
			return cleared
		}
		return n
	}
	rate = weir.Rate{Count: value(f.rate.Count), Per: f.rate.Per, Burst: f.burst}
	return value(f.concurrency), rate, value(f.backlog)
}

func parseLimit(s string) (int, error) {
	switch s {
	case "none":
		return weir.Inherit, nil
	case "unlimited":
		return weir.NoLimit, nil
	case "0":
		return 0, errors.New("it must be more than 0; to stop jobs use 'weir pause', and for no limit write none")
	default:
		return positiveOrNone(parseCount)(s)
	}
}

func parseRate(s string) (r weir.Rate, err error) {
	count, per, hasPeriod := strings.Cut(s, "/")
	if !hasPeriod && (s == "none" || s == "unlimited" || s == "0") {
		r.Count, err = parseLimit(s)
		return r, err
	}
	if unit, ok := periods[per]; ok {
		per = "1" + unit
	}
	var periodErr error
	r.Count, err = positive(parseCount)(count)
	r.Per, periodErr = positive(parseDuration)(per)
	if err != nil || periodErr != nil {
		return r, errors.New("write a whole number and a period, both more than 0, " +
			"such as 10/s, 1/2s or 500/15m; or none")
	}
	return r, nil
}

// periods maps the words that can follow the slash of a rate to units of a duration.
var periods = map[string]string{
	"ms": "ms",
	"s":  "s", "sec": "s", "second": "s",
	"m": "m", "min": "m", "minute": "m",
	"h": "h", "hour": "h",
	"d": "d", "day": "d",
}

// describeLimits lists the limits that are set, under the names of their flags.
func describeLimits(prefix string, concurrency int, rate weir.Rate, backlog int) (words []string) {
	if concurrency > 0 {
		words = append(words, fmt.Sprintf("%sconcurrency %d", prefix, concurrency))
	}
	if rate.Count > 0 {
		words = append(words, fmt.Sprintf("%srate %v", prefix, rate))
	}
	if backlog > 0 {
		words = append(words, fmt.Sprintf("%smax-backlog %d", prefix, backlog))
	}
	return words
}
