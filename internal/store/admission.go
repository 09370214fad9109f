package store

import "time"

// Admission is what became of a job that was to be added.
type Admission int

// The admissions.
const (
	// Added means that the job was added, and replaced no other.
	Added Admission = iota
	// Skipped means that the job's name was taken. The receipt has the id of the job that has it.
	Skipped
	// Replaced means that the job was added in place of a waiting job.
	Replaced
)

func (a Admission) String() string { return [...]string{"added", "skipped", "replaced"}[a] }

// Plan tells a store written in Go what to do with a [Spec].
type Plan struct {
	Receipt
	Qualifier   string // selects the name record that the job uses: see [Names]
	Name        Name   // the new value of that record
	Predecessor int64  // the id of the job that the new job waits for, or 0
	Due         time.Time
}

// PlanAll returns a plan for each job of one enqueue, and changes nothing. The jobs' ids
// count up from firstID. recordsOf returns the stored records of the name of specs[i].
func PlanAll(specs []Spec, firstID int64, recordsOf func(i int) Names, jobs Jobs, now time.Time) []Plan {
	plans := make([]Plan, len(specs))
	severalKinds := hasSeveralKinds(specs)
	// Two kinds in this call must not both take the same plain record.
	plainTaken := map[Path]bool{}
	for i := range specs {
		s := &specs[i]
		id := firstID + int64(i)
		if s.Unique.Name == "" {
			plans[i] = s.plan(id, Name{}, jobs, now)
			continue
		}
		path := s.Unique.In(&s.Body)
		records := recordsOf(i)
		qualifier := records.Qualifier(s.Kind, jobs, now)
		if plainTaken[path] {
			qualifier = s.Kind
		}
		plans[i] = s.plan(id, records[qualifier], jobs, now)
		plans[i].Qualifier = qualifier
		if severalKinds && qualifier == "" && plans[i].Admission != Skipped {
			plainTaken[path] = true
		}
	}
	return plans
}

func hasSeveralKinds(specs []Spec) bool {
	for i := range specs {
		if specs[i].Kind != specs[0].Kind {
			return true
		}
	}
	return false
}

// plan returns the plan for one job, which gets id if it is added. record is the zero
// Name if the job has no unique name, or is the first to use it.
func (s *Spec) plan(id int64, record Name, jobs Jobs, now time.Time) Plan {
	p := Plan{Receipt: Receipt{ID: id}, Name: record, Due: after(now, max(0, s.Delay, s.At.Sub(now)))}
	p.Name.Latest = id
	p.Name.Since = now.UnixMicro()
	p.Name.KeptUntil = 0

	if record.Latest != 0 {
		holder := record.Holder(jobs)
		switch {
		case holder == nil && record.kept(jobs, now):
			return skipInFavourOf(record.Latest, record)
		case holder == nil && record.Deleted != 0 && s.Sequence == "":
			p.waitForRunning(record.Deleted)
		case holder == nil:
			// The name is free.
		case s.OnDuplicate == Skip:
			return skipInFavourOf(holder.ID, record)
		case holder.State == Running:
			p.waitForRunning(holder.ID)
		default:
			p.Predecessor = holder.ID
			p.Admission = Replaced
			if holder.Spent == 0 {
				p.Name.Since = record.Since
			}
			if s.OnDuplicate == Throttle {
				p.Due = throttledDue(p.Due, holder, now)
			}
		}
	}

	if s.MaxWait > 0 {
		waited := now.Sub(time.UnixMicro(p.Name.Since))
		waitLeft := max(0, s.MaxWait-waited)
		p.Due = after(now, min(p.Due.Sub(now), waitLeft))
	}
	return p
}

// skipInFavourOf returns the plan for a job that is not added, because the job with
// holderID has its name.
func skipInFavourOf(holderID int64, record Name) Plan {
	return Plan{Receipt: Receipt{ID: holderID, Admission: Skipped}, Name: record}
}

// waitForRunning makes the new job the successor of a job that a worker holds.
func (p *Plan) waitForRunning(id int64) {
	p.Predecessor = id
	p.Name.Leader = id
}

// throttledDue returns the due time of a new job that inherits the time of the job it replaces.
// A backoff or a snooze was meant for the replaced job alone, so it never puts off the new
// job beyond ownDue.
func throttledDue(ownDue time.Time, replaced *Job, now time.Time) time.Time {
	if !replaced.Fresh && ownDue.Before(replaced.RunAt) {
		return ownDue
	}
	return after(now, max(0, replaced.RunAt.Sub(now)))
}
