package fair

// PerStart is the amount of a charge that costs a lane as much as starting one job does.
const PerStart = 1000

const (
	// maxCreditStrides is how far behind its band a lane can be once it is charged, in its own strides.
	maxCreditStrides = 16
	// maxDistance bounds how far a charge takes a lane from its band's virtual time. It keeps
	// the pass exact in a float64.
	maxDistance = 1 << 50
)

// Charge moves l back in the order, or forward if the amount is negative. Workers use it to make
// a key pay for the time that its jobs have taken. It does nothing if no lane is runnable, since
// nobody is waiting then. The order of several charges to different lanes makes no difference.
//
// A lane that workers have passed over falls behind its band. It first loses most of that credit,
// so a charge of 0 has a use too. A refund can make a pass negative.
func (b *Band) Charge(l *Lane, amount int64) {
	if b.Ready == 0 {
		return
	}
	stride := l.Weight.stride()
	earliest := b.VirtualTime - maxCreditStrides*stride
	if l.Ready == 0 {
		earliest = b.VirtualTime
	}
	cost := min(max(float64(stride)*float64(amount)/PerStart, -maxDistance), maxDistance)

	l.Pass = max(l.Pass, earliest) + int64(cost)
	l.Pass = min(max(l.Pass, b.VirtualTime-maxDistance), b.VirtualTime+maxDistance)
	b.MaxPass = max(b.MaxPass, l.Pass)
}
