package weir

import (
	"fmt"
	"time"

	"github.com/weir/weir/internal/store"
	"github.com/weir/weir/internal/worker"
)

// This file has the errors with which a handler says what is to become of its job.

// Snooze is for a handler to return. The job runs again after d, with no attempt spent.
func Snooze(d time.Duration) error {
	return worker.Directive(store.Snooze, d, fmt.Errorf("snoozed for %v", d))
}

// SnoozeKey is for a handler to return when an outside service has told the job's
// tenant to slow down. None of the key's jobs in this queue is claimed for d, by any
// worker. The job then goes first, with no attempt spent. [Client.ResumeKey] ends it early.
func SnoozeKey(d time.Duration) error {
	return worker.Directive(store.SnoozeKey, d, fmt.Errorf("snoozed its key for %v", d))
}

// SnoozeLimit is for a handler to return when the outside service behind a named limit has told it to slow down.
// No job of any queue that uses the limit starts for d, on any worker. The job then runs again, with no attempt
// spent. A longer snooze of the limit, and any pause, stay as they are.
func SnoozeLimit(limit string, d time.Duration) error {
	return worker.SnoozeLimit(limit, d, fmt.Errorf("snoozed limit %q for %v", limit, d))
}

// RetryAfter is for a handler to return. The attempt fails with err, and the
// wait for the next one is d, in place of the job's [Backoff].
func RetryAfter(d time.Duration, err error) error {
	if err == nil {
		err = fmt.Errorf("asked to be retried after %v", d)
	}
	return worker.Directive(store.Retry, d, err)
}

// Permanent is for a handler to return. The job fails with err, and gets no
// further attempt. Permanent(nil) is nil.
func Permanent(err error) error {
	if err == nil {
		return nil
	}
	return worker.Directive(store.Fail, 0, err)
}
