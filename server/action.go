package server

import (
	"cmp"
	"context"
	"net/http"
	"strconv"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/api/problem"
	"github.com/weir/weir/internal/store"
	"github.com/weir/weir/internal/store/valid"
)

// selection chooses the jobs for a bulk action. A job must match every field that is set, so
// an empty list matches no job.
type selection struct {
	IDs    []string     `json:"ids,omitempty"`
	Queues []string     `json:"queues,omitempty"`
	Keys   []string     `json:"keys,omitempty"`
	Kinds  []string     `json:"kinds,omitempty"`
	States []weir.State `json:"states,omitempty"`
	Error  *string      `json:"error,omitempty" doc:"A part of the job's error."`
	Since  *string      `json:"since,omitempty" format:"date-time" doc:"It last changed at or after this."`
	Until  *string      `json:"until,omitempty" format:"date-time" doc:"It last changed before this."`
	Unique *string      `json:"unique,omitempty" doc:"The job's unique name. With it, a cancel takes only waiting jobs unless states are given, and only the default key's unless keys are."`
	Group  *string      `json:"group,omitempty" doc:"The name of the job's group."`
	Meta   metadata     `json:"meta,omitempty" doc:"The job's metadata has all of these entries."`
	Limit  int          `json:"limit,omitempty"`
	All    bool         `json:"all,omitempty" doc:"It must be set if nothing else selects."`
	DryRun bool         `json:"dry_run,omitempty" doc:"Only count the jobs."`
}

// count is the answer to a bulk action.
type count struct {
	Count      int          `json:"count"`
	PassedOver int          `json:"passed_over,omitempty" doc:"How many of the selected jobs are left as they are."`
	Reasons    []passedOver `json:"reasons,omitempty" doc:"Why, for the first 100 of them."`
}

type passedOver struct {
	ID     string `json:"id"`
	Reason string `json:"reason"`
}

const maxReasons = 100

// applyAndCount carries out a bulk action, and collects the reasons for the jobs that it leaves unchanged.
func applyAndCount(ctx context.Context, client *weir.Client, bulk weir.Bulk) (result count, err error) {
	bulk.PassedOver = func(id int64, reason error) {
		result.PassedOver++
		if len(result.Reasons) < maxReasons {
			result.Reasons = append(result.Reasons, passedOver{ID: strconv.FormatInt(id, 10), Reason: reason.Error()})
		}
	}
	n, err := client.Apply(ctx, bulk)
	result.Count = n
	return result, err
}

func actionRoutes() []route {
	return []route{
		singleAction(route{
			pattern: "POST /v1/jobs/{id}/retry",
			id:      "retryJob",
			summary: "Make a finished or scheduled job ready now",
		}, (*weir.Client).Retry),
		singleAction(route{
			pattern: "POST /v1/jobs/{id}/restart",
			id:      "restartJob",
			summary: "Run a finished job from the start, without its steps, signals and checkpoint",
		}, (*weir.Client).Restart),
		singleAction(route{
			pattern: "POST /v1/jobs/{id}/cancel",
			id:      "cancelJob",
			summary: "Cancel a job. A running one is stopped by its worker",
		}, (*weir.Client).Cancel),
		singleAction(route{
			pattern: "DELETE /v1/jobs/{id}",
			id:      "deleteJob",
			summary: "Delete a job and its history",
		}, (*weir.Client).Delete),
		singleAction(route{
			pattern: "POST /v1/jobs/{id}/urge",
			id:      "urgeJob",
			summary: "Put a waiting job ahead of its key's other waiting jobs",
		}, (*weir.Client).Urge),
		bulkAction(weir.ActionRetry,
			"Retry the failed, cancelled and expired jobs that match, or those of the ids or states given"),
		bulkAction(weir.ActionRestart, "Like a retry of finished jobs, but they run from the start"),
		bulkAction(weir.ActionCancel, "Cancel the jobs that match"),
		bulkAction(weir.ActionDelete, "Delete the jobs that match"),
		bulkAction(weir.ActionUrge, "Make urgent the waiting jobs that match"),
	}
}

// singleAction completes a route that acts on the job whose id is in the path.
func singleAction(r route, act func(*weir.Client, context.Context, int64) error) route {
	r.role = Admin
	r.tenants = ownJobs
	r.status = http.StatusNoContent
	return handle(r, func(c *call, _ *none) (none, error) {
		id, err := parseID("id", c.r.PathValue("id"))
		if err != nil {
			return none{}, err
		}
		return none{}, act(c.client, c.ctx, id)
	})
}

func bulkAction(action weir.Action, summary string) route {
	return handle(route{
		pattern: "POST /v1/jobs/" + string(action),
		id:      string(action) + "Jobs",
		tenants: ownJobs,
		summary: summary,
		query: []parameter{
			param[bool]("progress", "Answer with server-sent events: progress, and then done or problem."),
		},
		role:       Admin,
		maxBody:    mediumBody,
		noDeadline: true,
	}, func(c *call, in *selection) (count, error) { return applyToSelection(c, action, in) })
}

func applyToSelection(c *call, action weir.Action, in *selection) (count, error) {
	bulk, err := in.bulk(action)
	if err != nil {
		return count{}, err
	}
	if action == weir.ActionCancel && in.isOneName() {
		return cancelUnique(c, in)
	}
	if err := c.reserveFor(bulk); err != nil {
		return count{}, err
	}
	stream, err := c.queryBool("progress")
	if err != nil {
		return count{}, err
	}
	if stream {
		return count{}, c.applyWithProgress(c.client, bulk)
	}
	result, err := applyAndCount(c.ctx, c.client, bulk)
	return result, apiError(err)
}

// reserveFor reserves the memory for whole pages of jobs, if a bulk action has to read their metadata.
func (c *call) reserveFor(bulk weir.Bulk) error {
	if len(bulk.Filter.Meta) == 0 && bulk.Filter.Group == "" {
		return nil
	}
	return c.beginWork(readsPage)
}

func (s *selection) bulk(action weir.Action) (weir.Bulk, error) {
	err := cmp.Or(
		refuseEmpty("error", s.Error),
		refuseEmpty("since", s.Since),
		refuseEmpty("until", s.Until),
		refuseEmpty("unique", s.Unique),
		refuseEmpty("group", s.Group),
	)
	if err != nil {
		return weir.Bulk{}, err
	}
	if s.Meta != nil && len(s.Meta) == 0 {
		return weir.Bulk{}, valid.Errorf("meta", "it is empty; leave it out to select by other fields")
	}
	filter := weir.Filter{
		Queues: s.Queues,
		Keys:   s.Keys,
		Kinds:  s.Kinds,
		States: s.States,
		Unique: orZero(s.Unique),
		Group:  orZero(s.Group),
		Meta:   s.Meta,
		Error:  orZero(s.Error),
		Limit:  s.Limit,
	}
	if action == weir.ActionCancel && s.Unique != nil { // These defaults agree with cancelUnique.
		if filter.Keys == nil {
			filter.Keys = []string{""}
		}
		if filter.States == nil {
			filter.States = []weir.State{weir.Scheduled, weir.Ready}
		}
	}
	filter.IDs, err = parseIDs("ids", s.IDs)
	if err != nil {
		return weir.Bulk{}, err
	}
	filter.Since, filter.Until, err = parseTimeRange(orZero(s.Since), orZero(s.Until))
	if err != nil {
		return weir.Bulk{}, err
	}
	return weir.Bulk{Action: action, Filter: filter, All: s.All, DryRun: s.DryRun}, nil
}

// refuseEmpty refuses a field that is "". Such a value usually comes from an unset variable,
// and treating it as a missing field would select more jobs than were meant.
func refuseEmpty(field string, text *string) error {
	if text != nil && *text == "" {
		return valid.Errorf(field, "it is empty; leave it out to select by other fields")
	}
	return nil
}

// isOneName reports whether the selection is a unique name in one queue and key, with nothing else but kinds.
func (s *selection) isOneName() bool {
	byTime := s.Since != nil || s.Until != nil
	byMeta := s.Meta != nil || s.Group != nil
	hasOtherFields := s.IDs != nil || s.States != nil || s.Error != nil || byMeta || byTime || s.DryRun
	return s.Unique != nil && len(s.Queues) == 1 && len(s.Keys) <= 1 && !hasOtherFields
}

// cancelUnique cancels the jobs that wait under the selection's one name. Unlike a filter, it fails if there is none.
func cancelUnique(c *call, s *selection) (count, error) {
	if store.IsEmpty(s.Keys) || store.IsEmpty(s.Kinds) {
		return count{}, nil
	}
	var key string
	if len(s.Keys) == 1 {
		key = s.Keys[0]
	}
	ids, err := c.client.CancelUniqueOf(c.ctx, s.Queues[0], key, *s.Unique, s.Kinds...)
	return count{Count: len(ids)}, apiError(err)
}

// applyWithProgress carries out a bulk action, and answers with server-sent events.
func (c *call) applyWithProgress(client *weir.Client, bulk weir.Bulk) error {
	const progressEvery = 100 * time.Millisecond
	var sentAt time.Time
	bulk.Progress = func(done int) {
		if time.Since(sentAt) > progressEvery {
			_ = c.event("progress", count{Count: done}) // If the client has gone, the context ends the action.
			sentAt = time.Now()
		}
	}
	result, err := applyAndCount(c.ctx, client, bulk)
	err = apiError(err)
	switch {
	case err == nil:
		return c.event("done", result)
	case c.answered:
		return c.event("problem", problem.Of(err))
	default:
		return err
	}
}
