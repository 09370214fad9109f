package cli

import (
	"fmt"
	"strings"
	"time"

	"github.com/rivo/uniseg"
)

// plural returns a count with its noun, such as "1 job" or "2 jobs". The noun's plural must end in s.
func plural(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprintf("%d %s", n, noun)
}

// A count is a number of jobs, and what is true of them.
type count struct {
	n    int
	what string
}

// listCounts returns a list such as "2 ready, 1 paused". It leaves out counts of zero, so the list may be empty.
func listCounts(counts ...count) string {
	var parts []string
	for _, c := range counts {
		if c.n > 0 {
			parts = append(parts, fmt.Sprintf("%d %s", c.n, c.what))
		}
	}
	return strings.Join(parts, ", ")
}

// listNames joins names for a message, and abridges a long list.
func listNames(names []string) string {
	const maxWidth = 200
	return abridge(strings.Join(names, ", "), maxWidth)
}

// age rounds d down to one unit, for a column of a table.
func age(d time.Duration) string {
	const day = 24 * time.Hour
	switch {
	case d < 2*time.Minute:
		return fmt.Sprintf("%ds", max(d, 0)/time.Second)
	case d < 2*time.Hour:
		return fmt.Sprintf("%dm", d/time.Minute)
	case d < 2*day:
		return fmt.Sprintf("%dh", d/time.Hour)
	}
	return fmt.Sprintf("%dd", d/day)
}

// shortDuration is like [age], but tells apart durations of less than ten seconds.
func shortDuration(d time.Duration) string {
	switch {
	case d < time.Second:
		return fmt.Sprintf("%dms", d.Milliseconds())
	case d < 10*time.Second:
		return d.Truncate(100 * time.Millisecond).String()
	}
	return age(d)
}

// percent writes a fraction as a whole percentage. Only nothing is written as 0%.
func percent(fraction float64) string {
	if fraction > 0 && fraction <= 0.005 {
		return "<1%"
	}
	return fmt.Sprintf("%.0f%%", 100*fraction)
}

// abridge escapes s and fits it into a number of columns. It drops the middle,
// since the end of a path or an error tells as much as the start.
func abridge(s string, columns int) string {
	// Cut a huge text first, so that not all of it has to be escaped and measured.
	const bytesPerColumn = 16 // few characters take more
	if keep := bytesPerColumn * columns; len(s) > 2*keep {
		s = s[:keep] + "…" + s[len(s)-keep:]
	}
	s = escape(s)
	width := uniseg.StringWidth(s)
	if width <= columns {
		return s
	}
	start := head(s, (columns-1)/2)
	end := s[len(head(s, width-columns/2+1)):]
	return start + "…" + end
}

// head returns as many whole characters from the start of s as fit into a number of columns.
func head(s string, columns int) string {
	for g := uniseg.NewGraphemes(s); g.Next(); {
		columns -= g.Width()
		if columns < 0 {
			from, _ := g.Positions()
			return s[:from]
		}
	}
	return s
}
