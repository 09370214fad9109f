package store

import "errors"

// The errors that callers tell apart. Stores wrap them.
var (
	// ErrNotFound means that no job has the id.
	ErrNotFound = errors.New("no such job")
	// ErrUncertain means that a call which adds jobs failed, but may have committed.
	ErrUncertain = errors.New("the jobs may or may not have been added")
	// ErrFull means that jobs were refused for lack of capacity. A [FullError] wraps it.
	ErrFull = errors.New("too many pending jobs, try again later")
	// ErrTooLarge means that a server or a proxy refused a request for its size.
	ErrTooLarge = errors.New("the request is too large")
	// ErrStale means that the store has already seen a later [Request] of the same lease.
	ErrStale = errors.New("a later exchange has overtaken this one")
	// ErrConflict means that a record no longer has the version that a [Swap] expects.
	ErrConflict = errors.New("the schedule has changed meanwhile")
	// ErrBarred means that jobs were refused because the [Spec.Unless] of one of them exists.
	ErrBarred = errors.New("the group is closed")
	// ErrNotHeld means that a claim has ended, or that its job has been deleted.
	ErrNotHeld = errors.New("the worker no longer holds the job")
	// ErrDenied means that the caller's credentials do not allow the call.
	ErrDenied = errors.New("permission denied")
	// ErrClosed means that [Store.Close] has been called.
	ErrClosed = errors.New("the store is closed")
	// ErrNoStore means that the store does not exist, and was not to be created.
	ErrNoStore = errors.New("there is no store")
	// ErrOlderFormat means that the store must be migrated first.
	ErrOlderFormat = errors.New("the store was written by an older version of weir")
	// ErrNewerFormat means that this program is too old for the store.
	ErrNewerFormat = errors.New("the store was written by a newer version of weir")
)

// The reasons for which a store that can be reached refuses a call. Stores wrap them.
var (
	// ErrNoSpace refuses only writes, and may clear by itself.
	ErrNoSpace = errors.New("the store's disk is full")
	// ErrReadOnly refuses only writes, and may clear by itself.
	ErrReadOnly = errors.New("the store is read-only")
	// ErrReplaced refuses every call, until the store is opened again.
	ErrReplaced = errors.New("the store was deleted or replaced while it was open")
)

// Cause returns [ErrReplaced], [ErrNoSpace] or [ErrReadOnly] if err wraps it, and otherwise nil.
func Cause(err error) error {
	for _, cause := range []error{ErrReplaced, ErrNoSpace, ErrReadOnly} {
		if errors.Is(err, cause) {
			return cause
		}
	}
	return nil
}
