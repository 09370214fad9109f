package server

import (
	"bytes"

	"github.com/weir/weir/internal/flow"
	"github.com/weir/weir/internal/store"
)

// This file is the part of the guard for labels. A label is looked up under the [flow.Links.Call] that a client
// has chosen. So a confined token that gave the call of others' jobs could wait for one that is hidden from it.

// rebindLabels gives new calls to the jobs of a confined token, and refuses a label that is not among those jobs.
// A client can merge several calls into one request, so they are kept apart.
func (g *guard) rebindLabels(jobs []store.Spec) (changed bool, err error) {
	if !g.token.isConfined() {
		return false, nil
	}
	labelled := map[int]*flow.Links{}
	calls := map[string][]*flow.Links{}
	for i := range jobs {
		if i > 0 && labelled[i-1] == nil && bytes.Equal(jobs[i-1].Meta, jobs[i].Meta) {
			continue
		}
		links, err := flow.LinksOf(&jobs[i].Body)
		if err != nil {
			return false, err
		}
		if links.Label != "" || len(links.AfterLabels) > 0 {
			labelled[i] = &links
			calls[links.Call] = append(calls[links.Call], &links)
		}
	}
	for _, call := range calls {
		if err := flow.BindLabels(call); err != nil {
			return false, err
		}
	}
	for i, links := range labelled {
		if err := links.Write(&jobs[i].Body); err != nil {
			return false, err
		}
	}
	return len(labelled) > 0, nil
}

// rebindLater is rebindLabels for jobs that the engine is to add.
func (g *guard) rebindLater(later []flow.Job) (changed bool, err error) {
	if !g.token.isConfined() {
		return false, nil
	}
	jobs := make([]store.Spec, len(later))
	for i := range later {
		jobs[i] = later[i].Spec()
	}
	if changed, err := g.rebindLabels(jobs); err != nil || !changed {
		return false, err
	}
	for i := range jobs {
		later[i] = flow.JobOf(&jobs[i])
	}
	return true, nil
}

// rebindPost is rebindLabels for the jobs of a post. It returns the post to write in its place.
func (g *guard) rebindPost(post *store.Post, jobs []flow.Job) (*store.Post, error) {
	if changed, err := g.rebindLater(jobs); err != nil || !changed {
		return post, err
	}
	rebound, err := flow.Then("", "", jobs)
	if err != nil {
		return nil, err
	}
	rebound.Topic = post.Topic
	return rebound, nil
}
