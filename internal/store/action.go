package store

import "slices"

// Action is something that an operator does to a job.
type Action int

// The actions.
const (
	// RetryJob applies [Job.Retry].
	RetryJob Action = iota + 1
	// CancelJob applies [Job.Cancel].
	CancelJob
	// DeleteJob removes the job and its history at once. If the job is running, its
	// claim lasts until the worker has stopped it, and the outcome is dropped.
	DeleteJob
	// UrgeJob applies [Job.Urge].
	UrgeJob
	// RestartJob applies [Job.Restart] to a finished job, and deletes its attachments that do not last.
	// In all else it is RetryJob.
	RestartJob
)

// IsRetry reports whether the action is RetryJob or RestartJob.
func (a Action) IsRetry() bool { return a == RetryJob || a == RestartJob }

// Accepts reports whether the action applies to a job in state s. allowed lists the
// states that the caller wants to act on. If it is empty, every state is allowed.
func (a Action) Accepts(s State, allowed []State) bool {
	if len(allowed) > 0 && !slices.Contains(allowed, s) {
		return false
	}
	switch a {
	case RetryJob:
		return s == Scheduled || s.Final()
	case RestartJob:
		return s.Final()
	case CancelJob:
		return !s.Final()
	case UrgeJob:
		return s.Waiting()
	default:
		return true
	}
}

// Accepted returns all the states for which [Action.Accepts] is true.
func (a Action) Accepted(allowed []State) []State {
	return slices.DeleteFunc(slices.Clone(States), func(s State) bool { return !a.Accepts(s, allowed) })
}

// actionVerbs calls a manual retry "revive", because "retry" is the verb of a verdict.
var actionVerbs = map[Action]string{
	RetryJob:   "revive",
	CancelJob:  "cancel",
	DeleteJob:  "delete",
	UrgeJob:    "urge",
	RestartJob: "restart",
}

// Verb returns the name of the action in stores written in SQL or Lua.
func (a Action) Verb() string { return actionVerbs[a] }

// Among returns the elements of ids that are also in subset, in the order of ids.
func Among(ids, subset []int64) []int64 {
	sorted := slices.Sorted(slices.Values(subset))
	return slices.DeleteFunc(slices.Clone(ids), func(id int64) bool {
		_, found := slices.BinarySearch(sorted, id)
		return !found
	})
}
