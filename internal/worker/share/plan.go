package share

// Plan sets a free slot aside for the claim of an offer's job.
func (p *Planner) Plan(o *Offer) {
	q := o.Queue
	q.planned++
	// Slots that are being saved up for a run count only once it is whole, or the run could be cut short.
	if run := max(1, q.RunLength); o.usage() == &q.crowd && q.planned%run == 0 {
		q.crowd.planned += run
	}
	if o.Lane == nil {
		p.busy++
		return
	}
	if o.Lane.planned == 0 {
		q.plannedLanes = append(q.plannedLanes, o.Lane)
	}
	o.Lane.planned++
	p.takeSlot(o.Lane.key, &o.Lane.key.planned)
}

// PlanUnseen sets up to most free slots aside for jobs that the queue may have got since its latest
// status. They could all be of one key, so it stops at the reserve. isLikely says that there is a reason
// to expect such a job, which is then worth one slot of the reserve. It returns the number of slots.
func (q *Queue) PlanUnseen(most int, isLikely bool) int {
	p := q.planner
	slots := p.unreservedSlots()
	if slots == 0 && q.planned == 0 && isLikely && !q.expectsRefusal() {
		slots = 1
	}
	slots = min(slots, most)
	q.planned += slots
	p.busy += slots
	return slots
}

// PlanPool sets up to most free slots aside for jobs that any queues may have got since their latest statuses.
// It takes half of those that are outside the reserve, and returns their number.
func (p *Planner) PlanPool(most int) int {
	p.pooled = min(most, p.unreservedSlots()/2)
	p.busy += p.pooled
	return p.pooled
}

// Pooled returns how many slots PlanPool has set aside.
func (p *Planner) Pooled() int { return p.pooled }

// CancelPlans frees all the slots that were set aside for claims.
func (p *Planner) CancelPlans() {
	p.busy -= p.pooled
	p.pooled = 0
	for _, q := range p.queues {
		if q.planned == 0 {
			continue
		}
		q.suspendPlans()
		for _, l := range q.plannedLanes {
			l.planned = 0
		}
		q.plannedLanes = q.plannedLanes[:0]
		q.planned = 0
		q.crowd.planned = 0
	}
}

// suspendPlans takes the queue's planned slots out of the counts of the planner and the keys.
func (q *Queue) suspendPlans() {
	p := q.planner
	p.busy -= q.plannedForAnyone()
	for _, l := range q.plannedLanes {
		for range l.planned {
			p.returnSlot(l.key, &l.key.planned)
		}
	}
}

// resumePlans undoes suspendPlans.
func (q *Queue) resumePlans() {
	p := q.planner
	p.busy += q.plannedForAnyone()
	for _, l := range q.plannedLanes {
		for range l.planned {
			p.takeSlot(l.key, &l.key.planned)
		}
	}
}

func (q *Queue) plannedForAnyone() int {
	slots := q.planned
	for _, l := range q.plannedLanes {
		slots -= l.planned
	}
	return slots
}
