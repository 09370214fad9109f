package fair

// Band is the bookkeeping for the lanes of one queue at one priority. The zero
// value is a band with no lanes.
type Band struct {
	VirtualTime int64  // the pass at which a lane that was empty starts
	MaxPass     int64  // no lane's pass is higher; Serve keeps it a stride beyond the lane it serves
	Weight      Weight // the total weight of the runnable lanes
	Ready       int    // the total jobs in the runnable lanes
}

// Add counts a job that joins the back of l with sequence number seq.
func (b *Band) Add(l *Lane, seq int64) {
	if l.Ready == 0 {
		l.TieBreaker = seq
	}
	b.update(l, l.Ready+1, l.Until)
}

// Return counts a job that was taken from l and comes back unfinished, and refunds its stride.
//
// The refund stops at the band's virtual time. Otherwise many returned jobs would put the
// lane so far behind that new keys had to wait for all of them.
func (b *Band) Return(l *Lane, seq int64) {
	b.Add(l, seq)
	if l.Pass > b.VirtualTime {
		l.Pass = max(l.Pass-l.Weight.stride(), b.VirtualTime)
	}
}

// Remove counts a job that leaves l without being served.
func (b *Band) Remove(l *Lane) { b.update(l, l.Ready-1, l.Until) }

// Block blocks l until a time. An until of 0 unblocks it.
func (b *Band) Block(l *Lane, until int64) { b.update(l, l.Ready, until) }

// SetWeight changes l's weight. It rescales the lane's distance from the band's virtual
// time, so that the change takes effect from the next job. But it never moves a lane that
// is behind further behind, because that would give the lane credit.
func (b *Band) SetWeight(l *Lane, w Weight) {
	if w == l.Weight {
		return
	}
	if l.Runnable() {
		b.Weight += w - l.Weight
	}
	inDebt := l.Pass > b.VirtualTime
	creditShrinks := l.Runnable() && w > l.Weight
	if inDebt || creditShrinks {
		distance := float64(l.Pass-b.VirtualTime) * float64(l.Weight) / float64(w)
		l.Pass = b.VirtualTime + int64(min(distance, maxDistance))
	}
	l.Weight = w
	b.MaxPass = max(b.MaxPass, l.Pass)
	b.update(l, l.Ready, l.Until)
}

// ServeInRun takes a job from l that is not the last of its run: see [Terms.Run]. The last
// job is taken with [Band.Serve], which advances the band's virtual time.
func (b *Band) ServeInRun(l *Lane) {
	l.Pass += l.Weight.stride()
	b.update(l, l.Ready-1, l.Until)
}

// Serve takes one job from l, which must be the least runnable lane, or have been that when
// its run began. rival is the least of the other runnable lanes, or nil if there are none. Lanes
// that have reached their caps count for neither: see [Terms.Caps].
func (b *Band) Serve(l, rival *Lane) {
	bandStride := b.Weight.stride()
	laneStride := l.Weight.stride()
	l.Pass += laneStride
	b.MaxPass = max(b.MaxPass, l.Pass+laneStride)
	b.update(l, l.Ready-1, l.Until)

	next := rival
	if l.Runnable() && (rival == nil || Compare(l, rival) < 0) {
		next = l
	}
	if next == nil {
		return
	}
	// Virtual time advances with every job. Otherwise a stream of one-job keys would hold
	// it still, and starve a backlog.
	advanced := b.VirtualTime + bandStride
	// It stays less than one job ahead of the next lane. Otherwise a new key would wait for
	// more than one round.
	advanced = min(advanced, next.Pass+next.Weight.stride()-1)
	// It never goes back, and it keeps up with the next lane. Otherwise a new key would start
	// with credit.
	b.VirtualTime = max(b.VirtualTime, next.Pass, advanced)
}

// CanForget reports whether l can be deleted: it is empty, and a new lane in its place
// would start at the same pass. Until then the lane remembers its debt, so that a key
// gains nothing by emptying its lane and coming back.
func (b *Band) CanForget(l *Lane) bool {
	return l.Ready == 0 && l.Pass <= b.VirtualTime
}

// update sets l's Ready and Until, and keeps the band's totals right. If the lane is
// coming back after being empty or blocked, update also limits the credit that it brings.
func (b *Band) update(l *Lane, ready int, until int64) {
	if l.Runnable() {
		b.Weight -= l.Weight
		b.Ready -= l.Ready
	}

	if ready != 0 {
		wasEmpty := l.Ready == 0
		resumed := l.Until == Paused && until != Paused
		unblocked := l.Until != 0 && until == 0
		switch {
		case wasEmpty || resumed:
			l.Pass = max(l.Pass, b.VirtualTime)
		case unblocked:
			l.Pass = max(l.Pass, b.VirtualTime-b.maxLagCredit(l))
		}
	}
	l.Ready = ready
	l.Until = until
	b.MaxPass = max(b.MaxPass, l.Pass)

	if l.Runnable() {
		b.Weight += l.Weight
		b.Ready += l.Ready
	}
	if b.Ready == 0 {
		// No lane is waiting to be served, so all debts are forgiven.
		b.VirtualTime = max(b.VirtualTime, b.MaxPass)
	}
}

// maxLagCredit returns how far behind the band's virtual time a lane may stay when a limit
// unblocks it. The lane has had jobs all along. If it forfeited every pick that it missed,
// a key that reaches its limit with every job would lose most of its share.
//
// The credit must cover one round, which is one stride of the lightest lane. The band does
// not track that lane, but MaxPass is one to two of its strides beyond the virtual time. If
// that lead is at most two of l's own strides, then l is about as light as any lane.
func (b *Band) maxLagCredit(l *Lane) int64 {
	stride := l.Weight.stride()
	if lead := b.MaxPass - b.VirtualTime; lead > 2*stride {
		return lead
	}
	return stride
}

const (
	// rebaseAt keeps virtual time far from overflow, and exact in a float64.
	rebaseAt = 1 << 52
	// rebaseTo leaves room for runnable lanes that are behind the virtual time.
	rebaseTo = rebaseAt / 4
)

// Rebase moves the band's virtual time back if it has grown large. It returns the distance,
// usually 0, which the caller must subtract from every lane's pass. If that makes the pass
// of a lane that is not runnable negative, the caller may set it to 0.
func (b *Band) Rebase() int64 {
	if b.VirtualTime < rebaseAt {
		return 0
	}
	distance := b.VirtualTime - rebaseTo
	b.VirtualTime = rebaseTo
	b.MaxPass = max(0, b.MaxPass-distance)
	return distance
}
