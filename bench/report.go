package main

import (
	"cmp"
	"fmt"
	"io"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
)

// writeReport prints the conditions and the table, as Markdown.
func writeReport(out io.Writer, l lineup, about string, stolen float64, rows []row, o options) {
	fmt.Fprintf(out, "- Machine: %s", describeMachine())
	if d, err := syncTime(o.dir); err == nil {
		fmt.Fprintf(out, "; a synced write takes %v", d.Round(time.Microsecond))
	}
	if stolen >= 0.5 {
		fmt.Fprintf(out, "; its host took %.0f%% of the time", stolen)
	}
	fmt.Fprintf(out,
		".\n- Measured on %s, at commit %s.\n- Store: %s.\n", time.Now().Format(time.DateOnly), revision(), about)
	for _, s := range l.systems() {
		var versions, slots []string
		for _, n := range s.slots {
			slots = append(slots, strconv.Itoa(n))
		}
		for _, module := range s.modules {
			versions = append(versions, ", "+module+" "+versionOf(module))
		}
		fmt.Fprintf(out, "- %s%s: %s.", s.name, strings.Join(versions, ""), s.settings)
		if len(slots) > 0 {
			fmt.Fprintf(out, " A drain uses the best of %s slots.", strings.Join(slots, ", "))
		}
		fmt.Fprintln(out)
	}
	fmt.Fprintf(out, "- Figures are the median (and range) of %s at scale %v, each on a fresh store. "+
		"A ratio above 1 is in weir's favour.\n\n", counted(o.rounds, "round"), o.scale)

	fmt.Fprintln(out, "| Workload | weir | Compared with | Its figure | Ratio | Target | Result | Sizes |")
	fmt.Fprintln(out, "|---|--:|---|--:|--:|---|---|---|")
	for _, r := range rows {
		if r.ours.measured() {
			fmt.Fprintf(out, "| %s |\n", strings.Join(r.cells(), " | "))
		}
	}
}

func (r row) cells() []string {
	var name, figure, ratio, result string
	sizes := r.ours.trial.setup()
	if rival, ok := r.rival(); ok {
		name = cmp.Or(r.versus, rival.trial.system.name)
		figure = rival.format(r.unit)
		ratio = rounded(r.unit.advantage(r.ours.median(), rival.median())) + "×"
		if theirs := rival.trial.setup(); theirs != sizes {
			sizes += "; " + name + ": " + theirs
		}
	}
	switch met, known := r.met(); {
	case met:
		result = "met"
	case known:
		result = "**not met**"
	}
	return []string{r.title, r.ours.format(r.unit), name, figure, ratio, r.target.format(r.unit), result, sizes}
}

func (s series) format(u unit) string {
	text := rounded(s.median()) + " " + u.name
	if v := s.values(); len(v) > 1 {
		text += fmt.Sprintf(" (%s to %s)", rounded(slices.Min(v)), rounded(slices.Max(v)))
	}
	return text
}

func (t target) format(u unit) string {
	switch {
	case t.under > 0:
		return fmt.Sprintf("under %v %s", t.under, u.name)
	case t.atLeast > 0:
		return fmt.Sprintf("at least %s %s", rounded(t.atLeast), u.name)
	case t.to > 0:
		return fmt.Sprintf("%v to %v %s", t.from, t.to, u.name)
	case t.enough > 0:
		return fmt.Sprintf("at least %v×, or %s %s", t.timesAtLeast, rounded(t.enough), u.name)
	case t.timesAtLeast > 0:
		return fmt.Sprintf("at least %s×", rounded(t.timesAtLeast))
	}
	return ""
}

// rounded keeps three significant digits, which is more than the runs agree on.
func rounded(v float64) string {
	v, _ = strconv.ParseFloat(fmt.Sprintf("%.3g", v), 64)
	if math.IsInf(v, 0) || math.IsNaN(v) {
		return fmt.Sprint(v)
	}
	return humanize.Commaf(v)
}

// counted returns a number with its noun, such as "1 key" or "100,000 keys".
func counted(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return humanize.Comma(int64(n)) + " " + noun
}
