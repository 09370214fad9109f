package cli

import (
	"errors"
	"fmt"
	"math/big"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/weir/weir"
)

// A flagFunc is a flag that is implemented by a function, which is called with each value on the command line.
// The help cannot derive the value's name or default from it, so the flag's usage text must give both.
type flagFunc func(string) error

func (f flagFunc) Set(s string) error { return f(s) }
func (flagFunc) String() string       { return "" }
func (flagFunc) Type() string         { return "value" }

// into returns a flag that parses its value into *p.
func into[T any](p *T, parse func(string) (T, error)) flagFunc {
	return func(s string) (err error) {
		*p, err = parse(s)
		return err
	}
}

// appendTo returns a flag that may be repeated, and appends its values to *p.
func appendTo(p *[]string) flagFunc {
	return func(s string) error {
		*p = append(*p, s)
		return nil
	}
}

// appendNonEmptyTo is like [appendTo], but refuses an empty value.
func appendNonEmptyTo(p *[]string) flagFunc {
	return func(s string) error {
		if _, err := parseNonEmpty(s); err != nil {
			return err
		}
		return appendTo(p)(s)
	}
}

// refuseMissingValues refuses a flag whose value is another of cmd's flags. A shell produces such a command line from
// "--key $KEY --dry-run" when the variable is empty, and --dry-run would silently become the key.
func refuseMissingValues(cmd *cobra.Command, args []string) error {
	lookUp := func(arg string) *pflag.Flag {
		if name, isFlag := strings.CutPrefix(arg, "--"); isFlag {
			return cmd.Flags().Lookup(name)
		}
		return nil
	}
	for i := 0; i+1 < len(args) && args[i] != "--"; i++ {
		flag := lookUp(args[i])
		if flag == nil || flag.NoOptDefVal != "" {
			continue
		}
		next, _, _ := strings.Cut(args[i+1], "=")
		if lookUp(next) != nil {
			return usagef("%s has no value, and is followed by %s; if that is its value, join them with =",
				args[i], next)
		}
	}
	return nil
}

// anyGiven returns the first of the named flags that is on the command line, or "".
func anyGiven(cmd *cobra.Command, names ...string) string {
	if i := slices.IndexFunc(names, cmd.Flags().Changed); i >= 0 {
		return names[i]
	}
	return ""
}

// parseNonEmpty refuses the empty string, which is most often an unset variable.
func parseNonEmpty(s string) (string, error) {
	if s == "" {
		return "", errors.New("it is empty")
	}
	return s, nil
}

func parseInt(s string) (int, error) {
	n, err := strconv.Atoi(s)
	if err != nil {
		return 0, errors.New("write a whole number, such as 10")
	}
	return n, nil
}

func parseCount(s string) (int, error) {
	n, err := parseInt(s)
	if n < 0 {
		return 0, errors.New("it is negative")
	}
	return n, err
}

// positive makes a parser refuse zero, which the library would take for "not set".
func positive[T int | time.Duration](parse func(string) (T, error)) func(string) (T, error) {
	return func(s string) (T, error) {
		v, err := parse(s)
		if err == nil && v == 0 {
			return 0, errors.New("it must be more than 0")
		}
		return v, err
	}
}

// positiveOrNone makes a parser take a positive value, or "none" for [weir.NoLimit].
func positiveOrNone[T int | time.Duration](parse func(string) (T, error)) func(string) (T, error) {
	return func(s string) (T, error) {
		if s == "none" {
			return weir.NoLimit, nil
		}
		v, err := positive(parse)(s)
		if err != nil {
			return 0, fmt.Errorf("%w; for no limit, write none", err)
		}
		return v, nil
	}
}

// daysTerm matches the part of a duration that counts days.
var daysTerm = regexp.MustCompile(`[0-9.]+d`)

// parseDuration is like [time.ParseDuration], but also takes the unit d for 24 hours, and refuses negative durations.
func parseDuration(s string) (time.Duration, error) {
	d, err := time.ParseDuration(daysTerm.ReplaceAllStringFunc(s, daysInHours))
	switch {
	case err != nil:
		return 0, errors.New("write a duration with its unit, such as 500ms, 30s, 1h30m or 7d")
	case d < 0:
		return 0, errors.New("it is negative")
	}
	return d, nil
}

// daysInHours turns a term such as "0.7d" into hours, with no rounding. It returns a malformed term unchanged.
func daysInHours(term string) string {
	n, ok := new(big.Rat).SetString(strings.TrimSuffix(term, "d"))
	if !ok {
		return term
	}
	n.Mul(n, big.NewRat(24, 1))
	decimals, _ := n.FloatPrec()
	return n.FloatString(max(decimals, 1)) + "h"
}

var timeLayouts = []string{time.RFC3339, time.DateTime, "2006-01-02 15:04", "2006-01-02T15:04:05", "2006-01-02T15:04"}

// parseTime takes RFC 3339, or a date and a time of day in the local zone. It refuses times before 1970,
// because they include the zero time, which the library would take for "not set".
func parseTime(s string) (time.Time, error) {
	for _, layout := range timeLayouts {
		t, err := time.ParseInLocation(layout, s, time.Local)
		if err != nil {
			continue
		}
		if t.UTC().Year() < 1969 { // in zones east of UTC, 1970 begins while it is still 1969 in UTC
			return time.Time{}, errors.New("it is before 1970")
		}
		return t, nil
	}
	return time.Time{}, errors.New(
		`write a local time such as "2030-01-31 09:00", or RFC 3339 such as 2030-01-31T09:00:00Z`)
}

// parsePast takes a time, or a duration, which stands for the time that long ago.
func parsePast(s string) (time.Time, error) {
	if d, err := parseDuration(s); err == nil {
		return time.Now().Add(-d), nil
	}
	t, err := parseTime(s)
	if err != nil {
		return t, fmt.Errorf("%w, or a duration such as 15m", err)
	}
	return t, nil
}

// parseIDs parses at least one id. They are separated by commas, or by the spaces and line ends of a command's output.
func parseIDs(list string) ([]int64, error) {
	var ids []int64
	for part := range strings.SplitSeq(list, ",") {
		if strings.TrimSpace(part) == "" { // That is most often an unset variable.
			return nil, usagef("an id is missing")
		}
		for word := range strings.FieldsSeq(part) {
			id, err := parseID(word)
			if err != nil {
				return nil, err
			}
			ids = append(ids, id)
		}
	}
	return ids, nil
}

func parseID(s string) (int64, error) {
	id, err := strconv.ParseInt(s, 10, 64)
	if err != nil || id < 1 {
		return 0, usagef("%q is not a job's id; 'weir ls' lists them", s)
	}
	return id, nil
}
