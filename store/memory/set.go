package memory

import "github.com/google/btree"

// set is an ordered set. An element must be taken out before a field that orders it changes.
type set[T any] = btree.BTreeG[T]

const btreeDegree = 16

// newSet returns an empty set in the order of compare. It counts its comparisons in e.
func newSet[T any](e *engine, compare func(a, b T) int) *set[T] {
	return btree.NewG(btreeDegree, func(a, b T) bool {
		e.comparisons++
		return compare(a, b) < 0
	})
}

// first returns the least element of s, or nil if s is empty.
func first[T any](s *set[*T]) *T {
	least, _ := s.Min()
	return least
}

// firstWhere returns the least element of a set that matches, or the zero value if none does.
func firstWhere[T any](s *set[T], match func(T) bool) (found T) {
	s.Ascend(func(element T) bool {
		if !match(element) {
			return true
		}
		found = element
		return false
	})
	return found
}
