package cli

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/weir/weir"
)

// This file has the parts of "weir show" that tell of a job's steps, and of the jobs that it is tied to.

func (a *app) printSteps(steps []weir.StepInfo) {
	if len(steps) == 0 {
		return
	}
	fmt.Fprintln(a.stdout, "\nsteps")
	for _, step := range steps {
		line := fmt.Sprintf("%s  %s %q, %s", timestamp(step.StartedAt), step.Type, step.Name, stepStatus(step))
		if step.Child != 0 {
			line += fmt.Sprintf(", job %d", step.Child)
		}
		const maxResultWidth = 200 // --json has all of it
		if step.Error != "" {
			line += "\n" + escapeLines(step.Error)
		} else if len(step.Result) > 0 {
			line += "\n" + abridge(string(step.Result), maxResultWidth)
		}
		fmt.Fprintln(a.stdout, " ", indent(line, 6))
	}
}

func stepStatus(step weir.StepInfo) string {
	switch {
	case !step.FinishedAt.IsZero():
		return "took " + step.FinishedAt.Sub(step.StartedAt).Round(time.Millisecond).String()
	case !step.Until.IsZero():
		return "unfinished, until " + timestamp(step.Until)
	default:
		return "unfinished"
	}
}

func signalsText(names []string) string {
	if len(names) == 0 {
		return ""
	}
	return strings.Join(names, ", ") + " (not yet received)"
}

func idText(id int64) string {
	if id == 0 {
		return ""
	}
	return strconv.FormatInt(id, 10)
}

func idsText(ids weir.IDs) string {
	texts := make([]string, len(ids))
	for i, id := range ids {
		texts[i] = idText(id)
	}
	return strings.Join(texts, ", ")
}

func finalOfText(group *weir.GroupInfo) string {
	if group == nil {
		return ""
	}
	return fmt.Sprintf("group %q: %s", group.Name, cmp.Or(memberCounts(group), "no members"))
}

func endingText(e *weir.Ending) string {
	if e == nil {
		return ""
	}
	return (&weir.JobError{Job: &weir.JobInfo{ID: e.ID, State: e.State, Error: e.Error}}).Error()
}
