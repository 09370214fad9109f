//go:build !linux

package sqlite

// The line is for Linux only. On other systems every writer tries each lockPoll.
type place struct{}

func joinLine(string) *place { return nil }
func (*place) ahead() int    { return 0 }
func (*place) leave()        {}
