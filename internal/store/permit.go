package store

import (
	"slices"
	"time"
)

// Permit records that one claim counts against the limits of its queue and key. A permit
// lasts as long as its claim, even if the job is deleted or the limit is lifted. Jobs
// under no limit take no permit, so a queue with no limits pays nothing for them.
type Permit struct {
	Key string
}

// NeedsPermits reports whether the key's jobs take permits.
func (s *QueueSettings) NeedsPermits(key *KeySettings) bool {
	return s.Limits.Slows() || s.LimitsOf(key).Slows()
}

// CountPermit records in the status that a claimed job of the key has taken a permit.
func (s *Status) CountPermit(queue *QueueSettings, key *KeySettings) {
	s.TookPermits = true
	for _, rate := range []Rate{queue.Limits.Rate, queue.LimitsOf(key).Rate} {
		spacing := time.Duration(rate.Spacing()) * time.Microsecond
		if spacing > 0 && (s.Spacing == 0 || spacing < s.Spacing) {
			s.Spacing = spacing
		}
	}
}

// KeysWithPermits returns the distinct keys of all the claims, in order. It returns nil
// if no claim took a permit.
func (s *Status) KeysWithPermits() []string {
	if !s.TookPermits {
		return nil
	}
	keys := make([]string, len(s.Claims))
	for i := range s.Claims {
		keys[i] = s.Claims[i].Key
	}
	slices.Sort(keys)
	return slices.Compact(keys)
}
