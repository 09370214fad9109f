// Package audit keeps the log of who changed a setting, or acted on jobs.
//
// [Log.Watch] wraps a store, and writes an entry after each call that has changed something. It works on the store's
// calls because those are all that a server sees of a remote client. So every route, and every command that
// uses a watched store, is covered without a line of its own.
//
// Each entry is an internal record. Another record, the head, numbers the entries.
package audit

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"
)

// Actor is whoever has made a change.
type Actor struct {
	By   string `json:"by,omitempty" doc:"The token's name, the user who ran the command, or the program."`
	Via  string `json:"via" enum:"http,cli,go"`
	From string `json:"from,omitempty" doc:"The client's address, or the name of the machine."`
	// ByTenant says that the actor is confined to the entry's key. Its name and address are then the tenant's data.
	ByTenant bool `json:"by_tenant,omitempty" doc:"The token is confined to the key."`
}

// The ways to reach a store.
const (
	ViaHTTP = "http"
	ViaCLI  = "cli"
	ViaGo   = "go"
)

type addressKey struct{}

// WithAddress returns a context whose changes are recorded as coming from an address.
func WithAddress(ctx context.Context, address string) context.Context {
	return context.WithValue(ctx, addressKey{}, address)
}

// Entry is one change. It never has a payload, a result or a unique name.
type Entry struct {
	ID int64     `json:"id,string"`
	At time.Time `json:"at"`
	Actor

	Action  string `json:"action" doc:"set, delete, retry, restart, cancel, urge or erase."`
	Subject string `json:"subject" doc:"jobs, group, queue, key, tenant, plan, limit or schedule."`
	Queue   string `json:"queue,omitempty" doc:"For jobs, only if all of them have it."`
	Key     string `json:"key,omitempty" doc:"For jobs, only if all of them have it."`
	Name    string `json:"name,omitempty" doc:"That of the group, the plan, the limit or the schedule."`

	Jobs    string            `json:"jobs,omitempty" doc:"The ids, as in 7,12-15."`
	Count   int               `json:"count,omitempty" doc:"How many jobs."`
	Changes map[string]string `json:"changes,omitempty" doc:"The new value of each setting."`
	Erased  bool              `json:"erased,omitempty" doc:"Its tenant has been erased, and so is not named."`
}

const (
	actionSet    = "set"
	actionDelete = "delete"
	actionCancel = "cancel"
	actionErase  = "erase"

	subjectJobs     = "jobs"
	subjectGroup    = "group"
	subjectQueue    = "queue"
	subjectKey      = "key"
	subjectTenant   = "tenant"
	subjectPlan     = "plan"
	subjectLimit    = "limit"
	subjectSchedule = "schedule"
)

// Target says for people what the entry is about, as in `key "acme" in queue "mail"`.
func (e *Entry) Target() string {
	text := e.Subject
	switch {
	case e.Count == 1 && e.Jobs != "":
		text = "job " + e.Jobs
	case e.Jobs != "":
		text = fmt.Sprintf("%d jobs", e.Count)
	case e.Name != "":
		text += fmt.Sprintf(" %q", e.Name)
	case e.Subject == subjectQueue:
		return fmt.Sprintf("queue %q", e.Queue)
	}

	isOfKey := e.Subject == subjectKey || e.Subject == subjectTenant
	switch {
	case e.Erased && isOfKey:
		text += " (erased)"
	case e.Erased:
		text += " of an erased tenant"
	case isOfKey:
		text += fmt.Sprintf(" %q", e.Key)
	case e.Key != "":
		text += fmt.Sprintf(" of key %q", e.Key)
	}
	if e.Queue != "" {
		text += fmt.Sprintf(" in queue %q", e.Queue)
	}
	return text
}

// Details returns for people the entry's changes, or the ids of its jobs.
func (e *Entry) Details() string {
	switch {
	case e.Action == actionErase:
		return fmt.Sprintf("jobs=%d", e.Count)
	case e.Count > 1:
		return e.Jobs
	}
	var parts []string
	for _, name := range slices.Sorted(maps.Keys(e.Changes)) {
		parts = append(parts, name+"="+e.Changes[name])
	}
	return strings.Join(parts, " ")
}

// formatIDs lists ids in order, with a range for each run of them.
func formatIDs(ids []int64) string {
	ids = slices.Sorted(slices.Values(ids))
	var parts []string
	for len(ids) > 0 {
		run := 1
		for run < len(ids) && ids[run] == ids[run-1]+1 {
			run++
		}
		if run == 1 {
			parts = append(parts, fmt.Sprint(ids[0]))
		} else {
			parts = append(parts, fmt.Sprintf("%d-%d", ids[0], ids[run-1]))
		}
		ids = ids[run:]
	}
	return strings.Join(parts, ",")
}

func (e *Entry) hasJob(id int64) bool {
	for part := range strings.SplitSeq(e.Jobs, ",") {
		firstText, lastText, isRange := strings.Cut(part, "-")
		if !isRange {
			lastText = firstText
		}
		first, _ := strconv.ParseInt(firstText, 10, 64) // What is no number becomes 0, which is no job's id.
		last, _ := strconv.ParseInt(lastText, 10, 64)
		if first <= id && id <= last {
			return true
		}
	}
	return false
}
