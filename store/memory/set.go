package memory

import (
	"cmp"
	"time"

	"github.com/google/btree"
)

// set is an ordered set. An element must leave it before its order changes.
type set[T any] = btree.BTreeG[T]

func newSet[T any](e *engine, less func(a, b T) bool) *set[T] {
	return btree.NewG(16, func(a, b T) bool {
		e.steps++
		return less(a, b)
	})
}

// byTime returns a set of jobs in order of one of their times, then of id.
func byTime(e *engine, when func(*job) time.Time) *set[*job] {
	return newSet(e, func(a, b *job) bool {
		return cmp.Or(when(a).Compare(when(b)), cmp.Compare(a.ID, b.ID)) < 0
	})
}

// first returns the least element of s, or nil.
func first[T any](s *set[*T]) *T {
	least, _ := s.Min()
	return least
}
