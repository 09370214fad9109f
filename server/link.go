package server

import (
	"context"
	"encoding/json"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/flow"
	"github.com/weir/weir/internal/store/valid"
)

// This file has the fields of a new job that tie it to others.

// references is a list of ids or labels. It checks the length of its JSON as metadata does, where it will be stored.
type references []string

func (r *references) UnmarshalJSON(data []byte) error {
	if len(data) > longestEscape*valid.MaxMeta {
		return valid.Size("after", data, valid.MaxMeta)
	}
	*r = nil
	return json.Unmarshal(data, (*[]string)(r))
}

// linkOptions returns nil for a job that has no links.
func (j *newJob) linkOptions() (options []weir.Option, err error) {
	if j.Group != nil {
		options = append(options, weir.Group(*j.Group))
	}
	if j.Label != "" {
		options = append(options, weir.Label(j.Label))
	}
	if len(j.After) > 0 {
		ids, err := parseIDs("after", j.After)
		if err != nil {
			return nil, err
		}
		options = append(options, weir.After(ids...))
	}
	if len(j.AfterLabel) > 0 {
		options = append(options, weir.AfterLabel(j.AfterLabel...))
	}
	if j.Anyway {
		options = append(options, weir.Anyway())
	}
	if j.OnFailure != nil {
		hook, err := j.OnFailure.spec()
		if err != nil {
			return nil, apiErrorWithin("on_failure.", err)
		}
		options = append(options, weir.OnFailure(hook))
	}
	return options, nil
}

var byMemberParameter = param[string]("by_member",
	"The id of the running job that makes the request. The jobs can then join its group, even if that is closed.")

// contextForEnqueue returns the call's context as that of the running member that the request names, if any.
func (c *call) contextForEnqueue() (context.Context, error) {
	if !c.query.Has(byMemberParameter.name) {
		return c.ctx, nil
	}
	id, err := parseID(byMemberParameter.name, c.query.Get(byMemberParameter.name))
	if err != nil {
		return nil, err
	}
	group, err := c.guard().groupOfRunning(c.ctx, id)
	return context.WithValue(c.ctx, flow.MemberKey{}, flow.RunningMember{ID: id, Group: group}), err
}
