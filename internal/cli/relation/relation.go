// Package relation describes how a job is tied to others, for a command's environment and a webhook's headers.
package relation

import (
	"strconv"
	"strings"

	"github.com/weir/weir"
)

// A Fact has a name in the style of a header, without the prefix. Its value is empty if it does not apply to the job.
type Fact struct{ Name, Value string }

// Variable returns the fact as NAME=value. An environment cannot carry NUL, which an error's text may have.
func (f Fact) Variable() string {
	name := strings.ToUpper(strings.ReplaceAll(f.Name, "-", "_"))
	return "WEIR_" + name + "=" + strings.ReplaceAll(f.Value, "\x00", "\ufffd")
}

// Facts tells of a job's group, of the group that it follows, and of the failure for which it was added.
func Facts(run *weir.Run) []Fact {
	facts := []Fact{{"Group", run.Group}}
	facts = append(facts, about(run.FinalOf, groupFacts)...)
	return append(facts, about(run.Failure, failureFacts)...)
}

// about returns the facts about a subject, with empty values if it is nil.
func about[T any](subject *T, describe func(*T) []Fact) []Fact {
	if subject != nil {
		return describe(subject)
	}
	facts := describe(new(T))
	for i := range facts {
		facts[i].Value = ""
	}
	return facts
}

func groupFacts(group *weir.GroupInfo) []Fact {
	return []Fact{
		{"Final-Of", group.Name},
		{"Final-Total", strconv.Itoa(group.Total)},
		{"Final-Succeeded", strconv.Itoa(group.Succeeded)},
		{"Final-Failed", strconv.Itoa(group.Failed)},
		{"Final-Cancelled", strconv.Itoa(group.Cancelled)},
		{"Final-Expired", strconv.Itoa(group.Expired)},
	}
}

func failureFacts(failure *weir.Ending) []Fact {
	return []Fact{
		{"Failure-Id", strconv.FormatInt(failure.ID, 10)},
		{"Failure-State", string(failure.State)},
		{"Failure-Error", failure.Error},
	}
}

// IDs returns the ids of some jobs, separated by commas.
func IDs(endings []weir.Ending) string {
	ids := make([]string, len(endings))
	for i, ending := range endings {
		ids[i] = strconv.FormatInt(ending.ID, 10)
	}
	return strings.Join(ids, ",")
}
