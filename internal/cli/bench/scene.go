package bench

import (
	"slices"
	"time"
)

// The times that the jobs of the scenes take.
const (
	quickJob  = 20 * time.Millisecond
	mediumJob = 100 * time.Millisecond
	slowJob   = 2 * time.Second
	hangs     = time.Duration(1<<63 - 1)
)

// otherTenant is the key whose lot a scene measures.
const otherTenant = "B"

// A Scene is a workload that shows how tenants share workers. Tenant A is the greedy one, and B is the other.
type Scene struct {
	Name  string
	Story string

	// backlogs have jobs until the scene ends. Those that hang arrive one after another, and the others together.
	backlogs []backlog
	weight   float64 // B's, unless it is 0

	afterOtherTenant bool // B has had a job before the backlogs arrive
	lateWorkers      bool // the workers start once the backlogs are there
	probes           bool // B sends a quick job now and then
}

// A backlog is a tenant's jobs, all alike, in one or more kinds. Each kind has its own queue.
type backlog struct {
	tenant   string
	takes    time.Duration
	kinds    []int
	priority int
}

// Scenes returns all the scenes. The one that needs a store which has never had two keys is first.
func Scenes() []Scene {
	first := []int{0}
	slowAndQuick := []backlog{
		{tenant: "A", takes: slowJob, kinds: first},
		{tenant: otherTenant, takes: quickJob, kinds: first},
	}
	alone := []backlog{{tenant: "A", takes: mediumJob, kinds: first}}
	hanging := func(tenant string) backlog { return backlog{tenant: tenant, takes: hangs, kinds: first} }
	urgent := hanging("A")
	urgent.priority = -1
	hang := func(name, story string, backlogs ...backlog) Scene {
		return Scene{Name: name, Story: story, backlogs: backlogs, afterOtherTenant: true, probes: true}
	}
	late := hang("hang-late", "A's jobs hang, and are there before the workers", hanging("A"))
	late.lateWorkers = true

	return []Scene{
		{Name: "one-key", Story: "A has a backlog, and is the store's only key", backlogs: alone, lateWorkers: true},
		{Name: "slow", Story: "A's jobs take 2 s, and B's 20 ms", backlogs: slowAndQuick, lateWorkers: true},
		{
			Name:  "kinds",
			Story: "A has a backlog in nine kinds, and B in one",
			backlogs: []backlog{
				{tenant: "A", takes: mediumJob, kinds: []int{0, 1, 2, 3, 4, 5, 6, 7, 8}},
				{tenant: otherTenant, takes: mediumJob, kinds: []int{9}},
			},
			lateWorkers: true,
		},
		hang("hang", "A's jobs hang, and B sends a short job now and then", hanging("A")),
		{
			Name:        "weight",
			Story:       "A's jobs take 2 s, and B's 20 ms at weight 3",
			backlogs:    slowAndQuick,
			weight:      3,
			lateWorkers: true,
		},
		hang("hang-priority", "A's jobs hang, and have the better priority", urgent),
		hang("hang-three", "Three tenants' jobs hang, one after another", hanging("A1"), hanging("A2"), hanging("A3")),
		late,
		{Name: "lone", Story: "A has a backlog, and B has had a job", backlogs: alone, afterOtherTenant: true},
	}
}

// MainScenes returns the three scenes that show what weir does by default.
func MainScenes() []Scene {
	return slices.DeleteFunc(Scenes(), func(s Scene) bool {
		return !slices.Contains([]string{"slow", "kinds", "hang"}, s.Name)
	})
}

// kinds returns how many kinds the scene uses.
func (s *Scene) kinds() (n int) {
	for _, b := range s.backlogs {
		n = max(n, slices.Max(b.kinds)+1)
	}
	return n
}

// hasRivals reports whether B has a backlog too.
func (s *Scene) hasRivals() bool {
	return slices.ContainsFunc(s.backlogs, func(b backlog) bool { return b.tenant == otherTenant })
}
