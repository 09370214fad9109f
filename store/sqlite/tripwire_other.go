//go:build !linux

package sqlite

// tripwire is for Linux only. Other systems poll.
type tripwire struct{ tripped chan struct{} }

func newTripwire(string) *tripwire { return nil }
func (*tripwire) arm() bool        { return false }
func (*tripwire) close()           {}
